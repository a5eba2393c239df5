"""The rest of what real systemd, Docker, Compose and Kubernetes do, around a real llama-server."""

import json
import os
import signal
import subprocess
import time

import pytest

from tests.support.launching import value_of, wait_until
from tests.support.running import COMMAND
from tests.support.testhost.deployments import KEY, NAME, PORT, Container, Service, Unit, Workload

pytestmark = [pytest.mark.engine, pytest.mark.heavy, pytest.mark.timeout(1500)]
every_kind = pytest.mark.parametrize("kind", [Unit, Container, Service, Workload])
SMALL, LARGER = ("-c", "512"), {"-c": 768}


def serving(deployed, kind, *flags, **options):
    server = deployed(kind)
    server.deploy(*(flags or SMALL), **options)
    server.wait_until_up()
    return server


def context_of(server):
    (running,) = server.servers()
    return value_of("-c", running)


@every_kind
def test_a_running_server_is_read_changed_and_put_back(deployed, kind):
    server = serving(deployed, kind)
    as_found = server.definition()
    found = server.result("server_inspect", target=None if kind is Workload else ())
    assert found["running"] and found["settings"]["context_length"] == 512 and found["supervisor"]
    assert server.result("model_inspect", path=found["model_path"])["tensor_count"] > 100
    assert any("listening" in line for line in server.result("server_logs", lines=500)["lines"])

    failed = server.tool("server_restart", set={"-m": "/no/such.gguf"})
    assert "died while starting" in failed["error"], failed
    wait_until(lambda: server.definition() == as_found)

    odd = "two words; $(x) 'q' 100% ${HOME}"
    done = server.tool("server_restart", set=LARGER | {"--alias": odd}, env={"GGML_NOTE": odd})
    assert done["ok"] and "768" in done["result"]["own_file_diff"], done
    server.wait_until_up()
    assert context_of(server) == "768" and KEY not in server.printed
    server.undo(done)
    server.wait_until_up()
    assert (context_of(server), server.definition()) == ("512", as_found)


@every_kind
def test_undo_recovers_from_sigkill_at_each_step(deployed, kind):
    server = serving(deployed, kind)
    as_found = server.definition()
    for at, (event, delay_s) in enumerate([("intent", 0), ("intent", 0.7), ("applied", 0), ("verified", 0)]):
        server.runs = server.folder / f"runs-{at}"
        words = [
            "tool",
            "server_restart",
            "--args",
            json.dumps({"set": LARGER}),
            *server.login,
            *server.named,
        ]
        argv = [*COMMAND, *map(str, words), "--yes", "--transcripts", server.runs]
        process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, start_new_session=True)

        def has_come(event=event):
            return any(f'"{event}"' in path.read_text() for path in server.runs.glob("*/transcript.jsonl"))

        wait_until(has_come, 300)
        time.sleep(delay_s)
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        server.undo({"run": "last"})
        server.wait_until_up()
        assert (context_of(server), server.definition()) == ("512", as_found), (event, delay_s)


def test_a_wrapper_script_is_never_rewritten_and_gets_a_diff(deployed):
    server = deployed(Unit)
    command = " ".join([f"{server.engine}/bin/llama-server", *server.arguments(server.models, *SMALL)])
    server.host.write("/srv/run.sh", f"#!/bin/sh\nexec {command}\n", "755")
    server.deploy(exec_start="/srv/run.sh")
    server.wait_until_up()
    as_found = server.definition()
    error = server.tool("server_restart", set=LARGER)["error"]
    assert "--- /srv/run.sh" in error and "-c 768" in error and server.definition() == as_found

    server.remove()
    server.deploy(exec_start=f"""/bin/sh -c 'exec {command} --api-key "$KEY"'""")
    server.wait_until_up()
    assert server.tool("server_restart", set=LARGER)["ok"] and context_of(server) == "768"
    assert KEY not in server.host.run(f"systemctl cat {NAME}")


def test_another_user_changes_a_unit_by_sudo_or_is_told_why_not(deployed):
    server = serving(deployed, Unit)
    as_found = server.definition()
    server.host.run("id ops || useradd -m -p '*' ops; rm -f /etc/sudoers.d/ops")
    server.login = ["--host", f"ops@{server.host.alias}", *server.login[2:], "--python", "/usr/bin/python3"]
    assert "takes root" in server.tool("server_restart", set=LARGER)["error"]
    server.host.write("/etc/sudoers.d/ops", "ops ALL=(ALL) NOPASSWD: ALL\n", "440")
    done = server.tool("server_restart", set=LARGER, env={"GGML_NOTE": "new"})
    assert done["ok"] and context_of(server) == "768", done
    server.undo(done)
    assert server.definition() == as_found


def test_a_user_unit_is_found_and_changed(deployed):
    server = deployed(Unit)
    command = " ".join([f"{server.engine}/bin/llama-server", *server.arguments(server.models, *SMALL)])
    own = "XDG_RUNTIME_DIR=/run/user/0 systemctl --user"
    server.host.write("/root/.config/systemd/user/llm.service", f"[Service]\nExecStart={command}\n")
    server.host.run(f"systemctl start user@0; {own} daemon-reload; {own} start llm")
    try:
        server.wait_until_up()
        done = server.tool("server_restart", target=(), set=LARGER)
        assert done["ok"] and "/root/.config/systemd/user/llm.service.d" in done["result"]["lasting"], done
        server.undo(done)
        assert context_of(server) == "512" and server.host.run("ls ~/.config/systemd/user") == "llm.service"
    finally:
        server.host.attempt(f"{own} stop llm; rm -r ~/.config/systemd/user; {own} daemon-reload")


def test_a_new_container_has_all_of_the_old_ones_configuration_and_data(deployed):
    server = deployed(Container)
    server.host.run("docker network create front; docker network create back")
    options = [
        "--restart=on-failure:7",
        "--network=front",
        "--network-alias=model",
        "--shm-size=77m",
        "--init",
    ]
    server.deploy(*SMALL, options=options)
    server.host.run(f"docker network connect --alias inner back {NAME}")
    server.host.run(f"docker exec {NAME} sh -c 'echo kept > /scratch/a; echo edited > /etc/note'")
    server.wait_until_up()
    old, as_found = server.inspected(), server.definition()
    done = server.tool("server_restart", set=LARGER)
    assert done["ok"], done
    new = server.inspected()
    differs = {"Cmd": None, "Hostname": None, "Image": None, "Mounts": None, "OomKillDisable": None}
    assert new["Id"] != old["Id"] and new["Image"] == old["Image"]
    assert all(new[part] | differs == old[part] | differs for part in ("Config", "HostConfig"))
    networks = new["NetworkSettings"]["Networks"]
    assert "model" in networks["front"]["Aliases"] and "inner" in networks["back"]["Aliases"]
    assert server.host.run(f"docker exec {NAME} cat /scratch/a /etc/note") == "kept\nedited"
    policy = server.host.run(f"docker inspect -f '{{{{.HostConfig.RestartPolicy.Name}}}}' {old['Id']}")
    assert policy == "no"
    server.undo(done)
    assert server.definition() == as_found


def test_a_container_is_not_stopped_where_data_would_go_with_it(deployed):
    passing = serving(deployed, Container, options=["--rm"])
    error = passing.tool("server_restart", set=LARGER)["error"]
    assert "--rm" in error and "+ -c 768" in error and context_of(passing) == "512"
    passing.remove()

    service = serving(deployed, Service)
    service.host.run(f"docker exec {NAME} sh -c 'echo weights > /root/model.gguf'")
    error = service.tool("server_restart", set=LARGER)["error"]
    assert "/root/model.gguf" in error and f"--- {Service.path}" in error and context_of(service) == "512"


def test_a_fleet_is_patched_once_after_trials_on_one_extra_pod(deployed):
    fleet = deployed(Workload)
    fleet.deploy("--ctx-sise", "512", replicas=2)
    fleet.wait_until_looping()
    as_found, replicas = fleet.definition(), {pod["metadata"]["name"] for pod in fleet.pods()}

    tried = fleet.tool("server_restart", unset=["--ctx-sise"], set=LARGER)
    assert tried["ok"] and "Only a trial pod" in tried["result"]["lasting"], tried
    (trial,) = [pod for pod in fleet.pods() if pod["metadata"]["name"] not in replicas]
    assert "app" not in trial["metadata"]["labels"] and fleet.definition() == (*as_found[:2], 3)
    fleet.undo(tried)
    assert {pod["metadata"]["name"] for pod in fleet.pods()} == replicas

    done = fleet.run("startup_failure")
    assert done["outcome"] == "fixed" and "The change is in the Deployment" in done["report"], done["stderr"]
    assert fleet.get(f"deploy/{NAME}")["metadata"]["generation"] == 2 and len(fleet.pods()) == 2
    fleet.undo(done)
    wait_until(lambda: fleet.definition() == as_found, 120)


def test_a_pod_with_a_host_port_makes_way_for_the_next(deployed):
    server = deployed(Workload)
    manifest = server.manifest(*SMALL)
    manifest["spec"]["template"]["spec"]["hostNetwork"] = True
    manifest["spec"]["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": PORT}]
    server.apply(manifest)
    server.wait_until_up()
    as_found = server.definition()
    done = server.tool("server_restart", set=LARGER)
    assert done["ok"] and server.definition()[0]["strategy"] == as_found[0]["strategy"], done
    server.undo(done)
    assert server.definition() == as_found


def test_a_statefulset_gets_a_diff_instead(deployed):
    server = deployed(Workload)
    server.apply(server.manifest("--ctx-sise", "512") | {"kind": "StatefulSet"})
    server.wait_until_looping()
    done = server.run("startup_failure", target=("--kube", f"default/sts/{NAME}"))
    assert (done["outcome"], done["restarts"]) == ("diagnosed", 0), done["stderr"]
    assert "StatefulSet" in done["report"] and "+- --ctx-size" in done["report"]


@pytest.mark.parametrize(
    ("amendment", "cause"),
    [
        ({"image": "local/llama.cpp:absent"}, "image-pull"),
        ({"resources": {"limits": {"nvidia.com/gpu": 1}}}, "no-gpu-to-run-on"),
        (
            {
                "command": ["sh", "-c", 'sleep 600; exec /engine/bin/llama-server "$@"', "sh"],
                "livenessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 1},
            },
            "slow-start-killed",
        ),
    ],
)
def test_what_only_kubernetes_knows_is_named(deployed, amendment, cause):
    server = deployed(Workload)
    manifest = server.manifest(*SMALL)
    manifest["spec"]["template"]["spec"]["containers"][0] |= amendment
    server.apply(manifest)
    wait_until(lambda: server.result("supervisor_inspect")["troubles"], 240)
    done = server.command("run", "startup_failure", *server.login, *server.named, "--read-only")
    assert cause in [each["id"] for each in done["hypotheses"] if each["cause"]], done["stderr"]
