"""A real supervisor's restart deploys nothing but our change, and destroys nothing."""

import pytest

from tests.support import crashing
from tests.support.launching import value_of
from tests.support.testhost.deployments import KEY, NAME, Container, Service, Unit, Workload, eventually

pytestmark = [pytest.mark.engine, pytest.mark.timeout(900)]
SMALL, LARGER = ("-c", "512"), {"-c": 768}
NEW_KEY = "sk-rotated-but-not-deployed-0815"


def refusal(server, *options):
    """The server is the very same start afterwards."""
    before = server.result("server_inspect")["pid"], server.servers()
    done = server.tool("server_restart", (*server.named, *options), set=LARGER)
    assert not done["ok"] and (server.result("server_inspect")["pid"], server.servers()) == before, done
    return done["error"]


def line_of(server, *flags):
    return " ".join([f"{server.engine}/bin/llama-server", *server.arguments(server.models, *SMALL, *flags)])


def test_a_units_pending_variables_are_not_deployed_by_a_change_or_its_undo(deployed):
    server = deployed(Unit)
    server.deploy(*SMALL, variables="XDG_CACHE_HOME=/data/cache\n")
    server.wait_until_up()
    server.host.run("echo '# only a comment' >> /etc/llm.env")
    done = server.tool("server_restart", set=LARGER)
    assert done["ok"], done

    server.host.run("cp /etc/llm.env /etc/llm.old; sed -i 's|^XDG_CACHE.*|PATH=/opt/other|' /etc/llm.env")
    assert "which changes PATH, XDG_CACHE_HOME" in refusal(server)
    server.host.run(f"mv /etc/llm.old /etc/llm.env; sed -i s/{KEY}/{NEW_KEY}/ /etc/llm.env")
    error = refusal(server)
    assert "/etc/llm.env" in error and "--api-key" in error and NEW_KEY not in server.printed
    refused = server.command("undo", done["run"])
    assert refused["status"] == 3 and value_of("--api-key", *server.servers()) == KEY

    server.host.run(f"systemctl stop {NAME}")
    started = server.command("undo", done["run"])  # one that is down is started, and is not called the same
    assert started["status"] == 3 and "not as before: --api-key" in started["left_changed"][0]["why"]
    assert server.answers() and value_of("-c", *server.servers()) == "512"


def test_an_edited_script_what_it_sources_and_a_reloaded_unit_are_named(deployed):
    server = deployed(Unit)
    server.host.write("/srv/llm/settings", "BATCH=256\n")
    script = '#!/bin/sh\n. "$(dirname "$0")/settings"\n'
    script += f'exec {line_of(server)} -b $BATCH "$@" > /srv/llm/log 2>&1\n'
    server.host.write("/srv/llm/run.sh", script, "755")
    server.deploy(exec_start="/srv/llm/run.sh")
    server.wait_until_up()

    server.host.run("echo BATCH=128 > /srv/llm/settings; echo >> /srv/llm/run.sh")
    server.host.run(f"echo Nice=5 >> {server.path}; systemctl daemon-reload")
    error = refusal(server)
    assert all(path in error for path in ("/srv/llm/settings", "/srv/llm/run.sh", server.path))

    done = server.tool("server_restart", (*server.named, "--accept-changed"), set=LARGER)
    assert done["ok"] and "also differs in --batch-size" in done["stderr"], done
    assert "listening on" in server.host.run("cat /srv/llm/log.history")

    server.host.run(f"echo BATCH=64 > /srv/llm/settings; systemctl restart {NAME}")
    server.wait_until_up()
    assert server.command("undo", done["run"])["status"] == 3  # that value was never accepted


def test_a_difference_that_no_file_shows_fails_the_verification(deployed):
    server = deployed(Unit)
    server.deploy(*SMALL)
    server.wait_until_up()
    server.host.run("systemctl set-environment LLAMA_ARG_BATCH=128")
    try:
        done = server.tool("server_restart", set=LARGER)
    finally:
        server.host.run("systemctl unset-environment LLAMA_ARG_BATCH")
    assert not done["ok"] and "LLAMA_ARG_BATCH" in done["error"], done


def test_a_stop_that_destroys_what_the_start_needs_is_refused(deployed):
    server = deployed(Unit)
    line, writing = line_of(server, "--api-key-file", "/run/llm/key"), f"echo {KEY} > /run/llm/key"
    server.host.run(f"mkdir -p /run/llm; {writing}; sleep 0.1")
    server.deploy(exec_start=f"{line}\nRuntimeDirectory=llm")
    server.wait_until_up()
    assert "/run/llm/key (--api-key-file) is in the RuntimeDirectory" in refusal(server, "--accept-changed")
    server.remove()

    server.host.run(f"mkdir -p /run/llm; {writing}; sleep 0.1")
    server.deploy(exec_start=f"{line}\nExecStopPost=/bin/rm -f /run/llm/key")
    server.wait_until_up()
    assert "runs `/bin/rm -f /run/llm/key` at a stop" in refusal(server)
    server.remove()

    server.deploy(exec_start=f"{line}\nRuntimeDirectory=llm\nExecStartPre=/bin/sh -c '{writing}'")
    server.wait_until_up()
    done = server.tool("server_restart", set=LARGER)
    assert done["ok"], done


def test_the_units_that_a_stop_takes_down_are_named_and_come_back(deployed):
    server = deployed(Unit)
    server.deploy(*SMALL)
    server.wait_until_up()
    ties = {
        "gateway": f"Requires={NAME}.service",
        "meter": f"BindsTo={NAME}.service",
        "ui": "PartOf=gateway.service",
    }
    for name, tie in ties.items():
        service = f"ExecStartPre=/bin/test ! -e /run/{name}.broken\nExecStart=/bin/sleep 3600"
        text = f"[Unit]\n{tie}\nAfter={NAME}.service\nStartLimitIntervalSec=0\n[Service]\n{service}\n"
        server.host.write(f"/etc/systemd/system/{name}.service", text)
    names = " ".join(ties)
    server.host.run(f"systemctl daemon-reload; systemctl start {names}")
    try:
        failed = server.tool("server_restart", set={"-m": "/no/such.gguf"})
        assert (
            not failed["ok"] and "also stops gateway.service, meter.service, ui.service" in failed["stderr"]
        )
        assert server.host.run(f"systemctl is-active {names}").split() == ["active"] * 3

        server.host.run("touch /run/ui.broken")
        done = server.tool("server_restart", set=LARGER)
        assert not done["ok"] and "ui.service is failed" in done["error"] and server.answers(), done
    finally:
        server.host.attempt(
            f"systemctl stop {names}; cd /etc/systemd/system; rm {{gateway,meter,ui}}.service"
        )
        server.host.attempt("rm -f /run/ui.broken; systemctl reset-failed")


def test_a_containers_swapped_mounts_edited_files_and_sidecar_are_named(deployed):
    server = deployed(Container)
    server.host.run("mkdir -p /srv/c/logs; cd /srv/c; echo chatml > chat.jinja; touch settings")
    server.host.write(
        "/srv/c/run.sh", '#!/bin/sh\n. /c/settings\nexec /engine/bin/llama-server "$@"\n', "755"
    )
    mounts = ["-v", "/srv/c:/c", "-v", "/srv/c/chat.jinja:/chat.jinja", "--entrypoint=/c/run.sh"]
    server.deploy(*SMALL, "--chat-template-file", "/chat.jinja", "--log-file", "/c/logs/llm", options=mounts)
    server.wait_until_up()
    done = server.tool("server_restart", set={"-c": 640})
    assert done["ok"] and "listening on" in server.host.run("cat /srv/c/logs/llm.history"), done

    server.undo(done)
    assert "listening on" in server.host.run(f"cat ~/.local/state/orchestrator/logs/{server.port}.history")

    server.host.run("cd /srv/c; echo zephyr > new; mv new chat.jinja; echo 'export GGML_A=1' > settings")
    error = refusal(server)
    assert "/srv/c/chat.jinja (--chat-template-file)" in error and "/srv/c/settings" in error

    server.host.run(
        f"docker run -d --name proxy --network container:{NAME} --entrypoint sleep local/llama.cpp 600"
    )
    assert "proxy shares a namespace" in refusal(server, "--accept-changed")


@pytest.mark.heavy
def test_a_compose_projects_pending_key_is_named_and_its_log_is_kept(deployed):
    server = deployed(Service)
    server.deploy(*SMALL)
    server.wait_until_up()
    server.host.write("/srv/stack/.env", f"KEY={NEW_KEY}\n", "600")
    assert "no longer describes the container" in refusal(server)

    done = server.tool("server_restart", (*server.named, "--accept-changed"), set=LARGER)
    assert done["ok"] and value_of("--api-key", *server.servers()) == NEW_KEY, done
    assert "listening on" in server.host.run(f"cat ~/.local/state/orchestrator/logs/{server.port}.history")


@pytest.mark.heavy
def test_a_pods_changed_secret_and_mounted_file_are_named(deployed):
    server = deployed(Workload)
    server.host.run(f"rm -rf /data/m; mkdir /data/m; cp {server.models}/{server.model} /data/m")
    server.host.run("echo chatml > /data/m/chat.jinja")
    server.models = "/data/m"
    server.deploy(*SMALL, "--chat-template-file", "/models/chat.jinja")
    server.wait_until_up()
    eventually(lambda: server.result("server_inspect")["uptime_s"] > 2)
    assert server.result("server_inspect")["cannot_restart"] is None

    server.host.run("echo zephyr > /data/m/chat.jinja")
    server.host.run(f"""kubectl patch secret {NAME} -p '{{"stringData": {{"key": "{NEW_KEY}"}}}}'""")
    error = refusal(server)
    assert f"the Secret {NAME} was changed" in error and "/models/chat.jinja" in error
    server.host.run(f"kubectl delete secret {NAME}")
    assert f"its Secret {NAME} is gone" in refusal(server, "--accept-changed")


@pytest.mark.parametrize(
    "kind", [Unit, *(pytest.param(kind, marks=pytest.mark.heavy) for kind in (Container, Service, Workload))]
)
def test_a_start_that_fails_while_nobody_is_connected_gives_way_to_the_launch_as_found(deployed, kind):
    server = deployed(kind)
    server.deploy(*SMALL)
    server.wait_until_up()
    as_found, (running,) = server.definition(), server.servers()
    change = ["tool", "server_restart", "--args", '{"set": {"-m": "/no/such.gguf"}}', "--yes"]
    words = [*change, *server.login, *server.named, "--transcripts", server.runs]
    crashing.crash(server.folder, *words, at=crashing.After("applied"))

    if kind is Workload:  # its old pod serves all along
        eventually(lambda: server.definition()[0] == as_found[0])
    server.wait_until_up()
    assert server.servers() == [running]
    server.undo({"run": "last"})
    eventually(lambda: server.definition() == as_found)
