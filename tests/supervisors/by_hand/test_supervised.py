"""Servers that something else keeps alive."""

import json
import re
import shlex
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from ruamel.yaml import YAML

from orchestrator.transcript.events import Intent
from orchestrator_tools.context import Memory
from orchestrator_tools.host.values import Process
from orchestrator_tools.supervisors import custody
from orchestrator_tools.values.server import Census, Server
from tests.support.launching import STEPS, value_of
from tests.support.parts import program
from tests.support.running import orchestrator

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("loop", ["while true; do LINE; sleep 1; done", "until LINE; do :; done"])
def test_a_respawning_loop_is_refused(rig, loop):
    rig.script("keep.sh", loop.replace("LINE", rig.line))
    rig.shell("bash -e keep.sh")
    before, done = rig.server(), rig.restart()
    assert "kept by a loop" in done["error"] and "`start`, `stop` and `logs`" in done["error"]
    assert rig.server() == before


@pytest.fixture
def supervisorctl(rig):
    """The server under a real supervisord, set up as Debian's is, with a folder of programs."""
    rig.script("launch", f"exec {rig.line}\n")
    config = rig.script(
        "supervisord.conf",
        """
[supervisord]
nodaemon=true
logfile=%(here)s/supervisord.log
pidfile=%(here)s/supervisord.pid
[unix_http_server]
file=%(here)s/socket
[supervisorctl]
serverurl=unix://%(here)s/socket
[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface
[include]
files=%(here)s/conf.d/*.conf
""",
    )
    (rig.folder / "conf.d").mkdir()
    settings = f"autorestart=true\nstartsecs=0\nredirect_stderr=true\nstdout_logfile={rig.log}\n"
    rig.script("conf.d/llm.conf", f"[program:llm]\ncommand=sh {rig.folder}/launch\n{settings}")
    daemon = subprocess.Popen([program("supervisord"), "-c", config], env=rig.env, stdout=subprocess.DEVNULL)
    rig.wait_for_server()
    yield f"supervisorctl -c {config}"
    daemon.kill()
    daemon.wait()


def test_under_supervisord_a_whole_run_changes_nothing_and_says_why_once(rig, supervisorctl):
    before, files = rig.server(), rig.lab.snapshot().files
    assert "kept by supervisord" in rig.restart()["error"]
    done = rig.run("low_accept_length")
    assert (done["outcome"], done["restarts"], done["left_changed"]) == ("diagnosed", 0, [])
    assert not any(isinstance(event, Intent) for event in rig.events())
    story = done["stderr"]
    assert story.count("kept by supervisord") == 1 and story.index("kept by") < story.index("measure")
    assert "kept by supervisord" in (rig.runs / done["run"] / "report.md").read_text()
    assert (rig.server(), rig.lab.snapshot().files) == (before, files)


def documented_recipe(rig, supervisorctl):
    """The one in docs/targets.md, with this test's paths."""
    page = (Path(__file__).parents[3] / "docs/targets.md").read_text()
    text = re.search(r"```yaml\n(# supervisord.*?)```", page, re.DOTALL)[1]
    text = text.replace("/var/log/llm.log", str(rig.log)).replace("supervisorctl", supervisorctl)
    recipe = YAML(typ="safe").load(re.sub("/etc/supervisor|/srv/llm", str(rig.folder), text))
    return {key: recipe[key] for key in ("start", "stop", "logs")}


def test_the_documented_recipe_for_supervisord_leaves_the_users_files_alone(rig, supervisorctl):
    rig.options |= documented_recipe(rig, supervisorctl)
    own_files = {path: path.read_text() for path in (rig.folder / "launch", rig.folder / "conf.d/llm.conf")}
    before, odd = rig.server(), "two words; $(touch x) 'q'"
    first = rig.restart(env={"SGLANG_NOTE": odd})
    assert first["ok"], first
    rig.restart_and_undo(exactly=False)
    assert (rig.server().parent, rig.server().env["SGLANG_NOTE"]) == (before.parent, odd)

    failed = rig.restart(set={"--speculative-draft-model-path": "/no/such/draft"})
    assert "died while starting" in failed["error"]
    assert rig.server().argv == before.argv
    assert "what they wrote is not put back" in (rig.runs / failed["run"] / "report.md").read_text()
    assert {path: path.read_text() for path in own_files} == own_files
    assert (rig.folder / "orchestrator-launch").stat().st_mode & 0o077 == 0


def process(pid, parent, name, session):
    return Process(pid, parent, session, 0, name, "root", 0, [name], 0, 1)


MACHINE = [process(1, 0, "firecracker", 0), process(2, 0, "kthreadd", 0)]
LOGIN = "0::/user.slice/user-0.slice/session-4.scope"


@pytest.mark.parametrize(
    ("others", "parent", "cgroup", "expected"),
    [
        (MACHINE, 1, "0::/", None),
        (MACHINE, 1, LOGIN, None),
        (MACHINE, 1, "0::/system.slice/cron.service", None),
        (MACHINE, 1, "0::/system.slice/ours.service", None),
        (MACHINE, 1, "0::/system.slice/llm.service", "systemd (llm.service)"),
        ([process(1, 0, "tini", 0), process(5, 1, "env", 0)], 5, "0::/", "its container"),
        ([process(1, 0, "sleep", 0)], 1, "0::/", None),
        ([process(1, 0, "supervisord", 0), process(5, 1, "launcher", 0)], 5, "0::/", "supervisord"),
        ([process(1, 0, "supervisord", 1), process(5, 1, "sshd", 5)], 5, "0::/", None),
    ],
)
def test_process_trees_that_this_machine_cannot_make(others, parent, cgroup, expected):
    ours = process(9, parent, "python", 0)
    host = SimpleNamespace(
        identity=SimpleNamespace(pid=50),
        process_detail=lambda pid: SimpleNamespace(cgroup="0::/system.slice/ours.service"),
        run=lambda argv: SimpleNamespace(stdout="same same"),
    )
    census = Census({each.pid: each for each in [*others, ours]}, [])
    server = Server(None, census, ours, SimpleNamespace(cgroup=cgroup))
    found = custody.supervisor(SimpleNamespace(host=host, memory=Memory()), server)
    assert (found and found.partition(",")[0]) == expected


@pytest.mark.parametrize(("our_parent", "expected"), [(6, None), (5, "a loop in process 5")])
def test_a_loop_around_the_job_that_runs_us_and_the_server_does_not_keep_the_server(our_parent, expected):
    loop = Process(5, 1, 0, 0, "bash", "root", 0, ["bash", "-c", "while true; do job; done"], 0, 1)
    server, agent = process(9, 6, "python", 0), process(50, our_parent, "python", 0)
    census = Census({each.pid: each for each in [*MACHINE, loop, process(6, 5, "job", 0), server, agent]}, [])
    host = SimpleNamespace(
        identity=SimpleNamespace(pid=50), run=lambda argv: SimpleNamespace(stdout="same same")
    )
    found = Server(None, census, server, SimpleNamespace(cgroup="0::/"))
    assert custody.supervisor(SimpleNamespace(host=host, memory=Memory()), found) == expected


def test_a_stop_command_that_stops_nothing_is_named(rig):
    rig.nohup()
    before = rig.server()
    rig.options |= {"start": "true", "stop": "echo no such unit >&2; exit 5", "drain_timeout": 0.3}
    done = rig.restart()
    assert "no such unit" in done["stderr"] and not done["ok"]
    assert rig.server() == before and value_of(STEPS, before.argv) == "1"
    assert "NOT PUT BACK" not in (rig.runs / done["run"] / "report.md").read_text()


def use_own_commands(rig, **added):
    """Gives the target a `start` that adds these variables, and a `stop`, which it returns."""
    stop = f"kill $(cat {rig.script('pid', str(rig.server().pid))})"
    variables = shlex.join(f"{name}={value}" for name, value in (rig.env | added).items())
    rig.options |= {"stop": stop, "start": f'eval "exec env {variables} $ORCHESTRATOR_COMMAND"'}
    return stop


def test_what_the_server_inherits_from_our_start_spoils_no_later_trial(rig, tmp_path):
    del rig.env["OPENBLAS_NUM_THREADS"]  # a suspect that this `start` would bring back
    rig.nohup()
    use_own_commands(rig)
    rig.options["start"] = f"echo $$ > {rig.folder}/pid; {rig.options['start']}"
    (target := tmp_path / "target.yaml").write_text(json.dumps(rig.options))
    check = ["--var", "check=false", "--max-restarts", 3]
    done = orchestrator(tmp_path, "run", "failing_check", "--target", target, *check, "--yes")
    assert "in place of the last experiment" in done.stdout and "did not receive" not in done.stdout


def test_the_commands_are_shown_and_undo_leaves_a_server_that_someone_else_gave_another_gpu(rig):
    rig.nohup()
    stop = use_own_commands(rig)
    done = rig.restart()
    assert done["ok"] and stop in done["stderr"], done
    rig.argv = rig.server().argv
    rig.close()
    rig.env["CUDA_VISIBLE_DEVICES"] = "1"
    rig.nohup()
    theirs = rig.server().pid
    rig.script("pid", str(theirs))

    refused = rig.command("undo", done["run"], "--target", rig.target())

    assert (refused["status"], rig.server().pid) == (3, theirs)


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_start_that_was_never_verified_makes_only_its_own_server_ours(rig, is_replaced):
    rig.nohup()
    use_own_commands(rig, OMP_ADDED_BY_START=1)
    done = rig.restart("--accept-changed")
    rig.forget_after("applied")
    next((rig.folder / "state").rglob("handover-*.verified")).unlink()
    if is_replaced:
        rig.close()
        rig.env["CUDA_VISIBLE_DEVICES"] = "1"
        rig.nohup()
    running = rig.server().pid
    rig.script("pid", str(running))

    undone = rig.command("undo", done["run"], "--target", rig.target(), "--accept-changed")

    assert (undone["status"], rig.server().pid == running) == ((3, True) if is_replaced else (0, False)), (
        undone
    )
