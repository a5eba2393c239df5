"""The rest of what real systemd, Docker, Compose and Kubernetes do, around a real llama-server."""

import json
import os
import re
import signal
import subprocess
from functools import partial

import pytest

from tests.support.launching import value_of, wait_until
from tests.support.running import COMMAND
from tests.support.testhost.deployments import KEY, NAME, PORT, Container, Service, Unit, Workload, eventually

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
    eventually(lambda: server.definition() == as_found)

    odd = "two words; $(x) 'q' 100% ${HOME}"
    done = server.tool("server_restart", set=LARGER | {"--alias": odd}, env={"GGML_NOTE": odd})
    assert done["ok"] and "768" in done["result"]["own_file_diff"], done
    server.wait_until_up()
    assert context_of(server) == "768" and KEY not in server.printed
    server.undo(done)
    server.wait_until_up()
    assert (context_of(server), server.definition()) == ("512", as_found)


@every_kind
def test_a_playbook_fixes_a_running_server_for_good_and_undo_leaves_nothing(deployed, kind, tmp_path):
    server = serving(deployed, kind, *SMALL, "--grammar", "root::=[0-9]+")
    as_found = server.definition()
    question = {"prompt": "The capital of France is", "max_tokens": 3, "temperature": 0}
    (tmp_path / "ask.json").write_text(json.dumps(question))
    check = ["--var", f"request={tmp_path / 'ask.json'}", "--var", "expect=Paris"]
    done = server.run("failing_check", *check, target=None if kind is Workload else ("--port", server.port))
    assert done["outcome"] == "fixed" and "outlives" in done["report"], done["stderr"]

    server.restart()
    server.wait_until_up()
    (running,) = server.servers()
    assert "--grammar" not in running and value_of("-c", running) == "512"

    server.undo(done)
    server.wait_until_up()
    assert server.definition() == as_found and KEY not in server.printed


def has_reached(server, step):
    """A step is an event in the transcript, or a file that the change leaves on the host."""
    state = server.host.path("/root/.local/state/orchestrator")
    for path in server.runs.glob("*/transcript.jsonl"):
        if f'"type":"{step}"' in path.read_text() or any(state.glob(f"**/{path.parent.name}/{step}")):
            return True
    return False


@every_kind
def test_undo_recovers_from_sigkill_at_each_step(deployed, kind):
    server = serving(deployed, kind)
    as_found = server.definition()
    while_stopping = [] if kind is Workload else ["step.*.receipt"]  # Kubernetes does that by itself
    for at, step in enumerate(["intent", "begun.*", *while_stopping, "applied", "verified"]):
        server.runs = server.folder / f"runs-{at}"
        change = ["tool", "server_restart", "--args", json.dumps({"set": LARGER}), "--yes"]
        argv = [*COMMAND, *change, *server.login, *server.named, "--transcripts", server.runs]
        process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, start_new_session=True)
        wait_until(partial(has_reached, server, step), 300)
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        server.undo({"run": "last"})
        server.wait_until_up()
        assert (context_of(server), server.definition()) == ("512", as_found), step


def test_undo_leaves_a_server_running_whose_earlier_model_is_gone(deployed):
    server = deployed(Unit)
    server.host.run(f"ln -sf {server.models}/{server.model} /srv/old.gguf")
    server.deploy(exec_start=f"{server.engine}/bin/llama-server -m /srv/old.gguf -t 1 -c 512 --port {PORT}")
    server.wait_until_up()
    done = server.tool("server_restart", set={"-m": f"{server.models}/{server.model}"})
    server.host.run("rm /srv/old.gguf")
    refused = server.command("undo", done["run"])
    assert refused["status"] == 3 and "/srv/old.gguf" in refused["stderr"] and server.answers()


def with_own_models(deployed, kind):
    """In a folder that the test may spoil."""
    server = deployed(kind)
    copying = 'rm -rf /data/models*; mkdir /data/models; cp "$1" /data/models/; cp "$1" /data/models/new.gguf'
    server.host.run(copying, f"{server.models}/{server.model}")
    server.models = "/data/models"
    return server


@every_kind
def test_undo_returns_to_the_working_launch_if_the_earlier_one_no_longer_starts(deployed, kind):
    server = with_own_models(deployed, kind)
    server.deploy(*SMALL)
    server.wait_until_up()
    new = f"{server.models if kind is Unit else '/models'}/new.gguf"
    done = server.tool("server_restart", set={"-m": new})
    server.host.run(f"cd {server.models}; mv {server.model} whole; echo damaged > {server.model}")
    if kind is Container:
        server.host.run(f"docker exec {NAME} sh -c 'echo edited > /etc/note'")

    refused = server.command("undo", done["run"], "--accept-changed")
    assert refused["status"] == 3 and "was started again" in refused["left_changed"][0]["why"], refused
    server.wait_until_up()
    assert [value_of("-m", each) for each in server.servers()] == [new]
    assert kind is not Container or server.host.run(f"docker exec {NAME} cat /etc/note") == "edited"

    server.host.run(f"cd {server.models}; mv whole {server.model}")
    server.undo(done, "--accept-changed")


def test_a_unit_is_not_stopped_without_its_folder_or_its_program(deployed):
    server = deployed(Unit)
    server.host.run(f"mkdir -p /srv/work; ln -sf {server.engine}/bin/llama-server /srv/llama-server")
    command = " ".join(["/srv/llama-server", *server.arguments(server.models, *SMALL)])
    server.deploy(exec_start=f"{command}\nWorkingDirectory=/srv/work")
    server.wait_until_up()
    done = server.tool("server_restart", set=LARGER)
    for spoil, named in [
        ("rmdir /srv/work", "working folder /srv/work is gone"),
        ("mkdir /srv/work; rm /srv/llama-server", "program /srv/llama-server is gone"),
    ]:
        server.host.run(spoil)
        assert named in server.command("undo", done["run"])["left_changed"][0]["why"]
        assert not server.tool("server_restart")["ok"] and context_of(server) == "768"


def test_a_container_is_not_stopped_for_files_that_only_it_still_sees(deployed):
    server = with_own_models(deployed, Container)
    script = 'echo chatml > /dev/shm/chat.jinja; exec /engine/bin/llama-server "$@"'
    image = ("--entrypoint=sh", "local/llama.cpp", "-c", script, "sh")
    server.deploy(*SMALL, "--chat-template-file", "/dev/shm/chat.jinja", image=image)
    server.wait_until_up()
    for spoil, named in [
        ("true", "/dev/shm/chat.jinja (--chat-template-file) is in a tmpfs"),
        ("mv /data/models /data/models.old", "/data/models, which is mounted at /models, is gone"),
        ("mkdir /data/models", f"/data/models/{server.model} (--model) is gone"),
    ]:
        server.host.run(spoil)
        assert named in server.tool("server_restart", set=LARGER)["error"]
    assert context_of(server) == "512"


def test_compose_goes_back_from_a_dead_trial_that_wrote_a_file_but_not_to_another_image(deployed):
    server = serving(deployed, Service)
    as_found = server.definition()
    failed = server.tool("server_restart", set={"-m": "/no/such.gguf", "--log-file": "/root/trial.log"})
    assert not failed["ok"] and server.answers() and server.definition() == as_found, failed
    assert server.host.run(f"ls ~/.local/state/orchestrator/runs/{failed['run']}/layer-*/root") == "trial.log"

    done = server.tool("server_restart", set=LARGER)
    server.host.run(f"docker tag local/llama.cpp local/kept; docker commit -p=false {NAME} local/llama.cpp")
    try:
        refused = server.command("undo", done["run"])
    finally:
        server.host.run("docker tag local/kept local/llama.cpp; docker rmi local/kept")
    assert "no longer the image" in refused["left_changed"][0]["why"] and context_of(server) == "768"
    server.undo(done)


def test_a_start_that_hangs_under_a_supervisor_has_its_stacks_taken(deployed):
    server = serving(deployed, Unit)
    server.host.run("rm -f /srv/pipe.jinja; mkfifo /srv/pipe.jinja")
    impatient = (*server.named, "--start-timeout", "10")
    failed = server.tool("server_restart", impatient, set={"--chat-template-file": "/srv/pipe.jinja"})
    assert "The start hung" in failed["error"] and "llama-server (process " in failed["error"], failed
    assert context_of(server) == "512"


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


@pytest.mark.parametrize(("more", "outcome"), [("", "fixed"), (f" --api-key {KEY}", "diagnosed")])
def test_a_flag_in_a_units_variable_is_mended_unless_a_secret_would_move(deployed, more, outcome):
    server = deployed(Unit)
    command = " ".join([f"{server.engine}/bin/llama-server", *server.arguments(server.models)])
    server.deploy(exec_start=f"{command} $OPTIONS", variables=f'OPTIONS="--ctx-sise 512{more}"\n')
    server.wait_until_looping()
    as_found = server.definition()
    done = server.run("startup_failure")
    assert done["outcome"] == outcome and "--ctx-size 512" in done["report"], done["stderr"]
    assert server.host.attempt(f"grep -rl {KEY} /etc/systemd/system").stdout == ""
    for to_paste in re.findall(r"(?s)git -C .*?\nEND\n", done["report"]):
        server.host.run(to_paste.replace(" apply ", " apply --check ", 1))
    server.undo(done)
    assert server.definition() == as_found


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


# The paths are from the source of SGLang and of NVIDIA's container toolkit.
MADE_AGAIN = [
    "/root/.cache/sglang/triton/AB12/kernel.cubin",
    "/etc/ld.so.conf.d/00-compat-1234567.conf",
    "/etc/ld.so.conf.d/00-nvcr-1234567.conf",
    "/usr/lib/x86_64-linux-gnu/gbm/nvidia-drm_gbm.so",
    "/usr/lib/x86_64-linux-gnu/libGLX_indirect.so.0",
    "/usr/lib/x86_64-linux-gnu/nvidia/xorg/libglxserver_nvidia.so",
    "/usr/lib/x86_64-linux-gnu/vdpau/libvdpau_nvidia.so.580.65.06",
    "/usr/lib64/xorg/modules/drivers/nvidia_drv.so",
    "/usr/share/X11/xorg.conf.d/10-nvidia.conf",
]


def test_compose_does_not_take_a_compile_cache_or_the_drivers_files_for_data(deployed):
    service = serving(deployed, Service)
    write = 'cd "$(mktemp -d)"; for path; do install -D /etc/hostname ".$path"; done'
    service.host.run(f"{write}; tar -c . | docker cp - {NAME}:/", *MADE_AGAIN)
    assert set(MADE_AGAIN) <= set(service.host.run(f"docker diff {NAME}").split())
    done = service.tool("server_restart", set=LARGER)
    assert done["ok"] and context_of(service) == "768", done


def test_a_trial_pod_can_write_its_locks_and_caches_and_the_volume_is_untouched(deployed):
    fleet = deployed(Workload)
    fleet.host.run(
        "mkdir -p /srv/shared/deep/vllm/graphs; cd /srv/shared; echo beside > notes; cd deep/vllm; "
        "echo old > graphs/key; touch model.lock; truncate -s 20M weights"
    )
    fleet.host.run(
        "programs=$(ls /usr/bin/{cp,find,ln,mkdir,rm}); docker create --name tools local/llama.cpp; "
        "tar -ch $programs $(ldd $programs | grep -o '/lib/[^ ]*' | sort -u) | docker cp - tools:/; "
        "docker commit tools local/llama.cpp:tools; docker rm tools; "
        "docker save local/llama.cpp:tools | ctr -a /run/cri.sock -n k8s.io images import -"
    )
    contents = partial(fleet.host.run, "find /srv/shared -printf '%p %s %T@\\n' | sort")
    manifest = fleet.manifest(*SMALL, replicas=2)
    spec = manifest["spec"]["template"]["spec"]
    spec["containers"][0]["image"] = "local/llama.cpp:tools"
    spec["volumes"].append({"name": "shared", "hostPath": {"path": "/srv/shared"}})
    spec["containers"][0]["volumeMounts"].append({"name": "shared", "mountPath": "/shared"})
    spec["containers"][0]["env"].append({"name": "VLLM_CACHE_ROOT", "value": "/shared/deep/vllm"})
    fleet.apply(manifest)
    fleet.wait_until_up()
    as_found = contents()

    change = f"/tool server_restart {json.dumps({'set': LARGER})}"
    tried = fleet.command("chat", *fleet.login, *fleet.named, "--yes", "--allow-live", "-m", change)
    (trial,) = [pod["metadata"]["name"] for pod in fleet.pods() if "app" not in pod["metadata"]["labels"]]
    inside = partial(
        fleet.host.attempt, f'kubectl exec {trial} -c server -- sh -ec "cd /shared/deep/vllm; $1"'
    )
    wrote = inside(": > model.lock; mkdir graphs/new; echo new >> graphs/key; cat graphs/key /shared/notes")
    assert wrote.stdout.split() == ["old", "new", "beside"], wrote.stderr + tried["stderr"]
    assert "Read-only" in inside("test -s weights; echo more >> weights").stderr
    assert contents() == as_found
    fleet.undo(tried)


def test_a_models_copy_is_seen_inside_and_the_source_tools_say_why_not(deployed):
    server = serving(deployed, Container)
    as_found = server.definition()
    assert "runs in a container" in server.tool("python_outline", path="/app/server.py")["error"]
    copy = {"path": f"/models/{server.model}", "to": "/data/copy.gguf", "config": {"general.name": "copy"}}
    copying = f"/tool model_copy {json.dumps(copy)}"
    run = server.command("chat", *server.login, *server.named, "--yes", "-m", copying)["run"]
    restart = f"/tool server_restart {json.dumps({'set': {'-m': copy['to']}})}"
    done = server.command("chat", "--resume", run, "--yes", "-m", restart)
    (running,) = server.servers()
    assert copy["to"] in running and server.answers(), done["stderr"]
    server.undo(done)
    assert server.definition() == as_found and not server.host.path(copy["to"]).exists()


def test_a_fleet_is_patched_once_after_trials_on_one_extra_pod(deployed):
    fleet = deployed(Workload)
    fleet.deploy("--ctx-sise", "512", replicas=2)
    fleet.wait_until_looping()
    as_found, replicas = fleet.definition(), {pod["metadata"]["name"] for pod in fleet.pods()}

    change = json.dumps({"unset": ["--ctx-sise"], "set": LARGER})
    tried = fleet.command("chat", *fleet.login, *fleet.named, "--yes", "-m", f"/tool server_restart {change}")
    (trial,) = [pod for pod in fleet.pods() if pod["metadata"]["name"] not in replicas]
    assert "app" not in trial["metadata"]["labels"] and fleet.definition() == (*as_found[:2], 3)
    fleet.undo(tried)
    assert {pod["metadata"]["name"] for pod in fleet.pods()} == replicas

    done = fleet.run("startup_failure")
    assert done["outcome"] == "fixed" and "The change is in the Deployment" in done["report"], done["stderr"]
    assert "LLAMA_API_KEY=" not in done["report"] + done["stderr"]
    assert fleet.get(f"deploy/{NAME}")["metadata"]["generation"] == 2 and len(fleet.pods()) == 2
    fleet.undo(done)
    eventually(lambda: fleet.definition() == as_found)


def test_a_fleet_is_not_put_back_while_any_replica_has_a_client(deployed):
    fleet = serving(deployed, Workload, replicas=2)
    done = fleet.tool("server_restart", set=LARGER)
    assert done["ok"], done
    fleet.wait_until_up()
    last, changed = max(fleet.pods(), key=lambda pod: pod["metadata"]["name"]), fleet.definition()
    body = json.dumps({"prompt": "Hi", "n_predict": 1})
    head = f"POST /completion HTTP/1.0\r\nAuthorization: Bearer {KEY}\r\nContent-Length: {len(body)}"
    fleet.host.write("/srv/request", f"{head}\r\n\r\n{body}")
    ask = f"exec 3<>/dev/tcp/{last['status']['podIP']}/{PORT}; cat /srv/request >&3; cat <&3"
    fleet.host.run('systemd-run -u client bash -c "$1"', f"while sleep 1; do {ask}; done")
    try:
        refused = fleet.command("undo", done["run"])
    finally:
        fleet.host.run("systemctl stop client")
    assert "live traffic" in refused["left_changed"][0]["why"] and fleet.definition() == changed
    fleet.undo(done)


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


def test_a_script_in_a_config_map_is_read_while_its_pod_loops(deployed):
    server = deployed(Workload)
    line = " ".join(["exec /engine/bin/llama-server", *server.arguments("/models", "--ctx-sise", "512")])
    server.host.run('kubectl create configmap start --from-literal=run.sh="$1"', line)
    manifest = server.manifest()
    pod = manifest["spec"]["template"]["spec"]
    pod["volumes"].append({"name": "start", "configMap": {"name": "start"}})
    pod["containers"][0] |= {"command": ["sh", "/start/run.sh"], "args": []}
    pod["containers"][0]["volumeMounts"].append({"name": "start", "mountPath": "/start"})
    server.apply(manifest)
    server.wait_until_looping()
    done = server.run("startup_failure")
    assert (done["outcome"], done["restarts"]) == ("diagnosed", 0), done["stderr"]
    assert "--- /start/run.sh" in done["report"]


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
    eventually(lambda: server.result("supervisor_inspect")["troubles"])
    done = server.command("run", "startup_failure", *server.login, *server.named, "--read-only")
    assert cause in [each["id"] for each in done["hypotheses"] if each["cause"]], done["stderr"]
