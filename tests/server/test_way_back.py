"""No stop without a way back, on a real llama-server through a real sshd."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest

from orchestrator.lab import processes
from orchestrator_tools.supervisors.wrappers import CLOCK_SLACK_S
from tests.support import crashing, parts
from tests.support.crashing import After
from tests.support.launching import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.engine]

TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}"


def test_what_is_gone_since_the_start_is_named_and_nothing_is_stopped(host):
    template = host.folder / "chat.jinja"
    template.write_text(TEMPLATE)
    host.start("--chat-template-file", template, "--alias", "/not/a/file")
    for path in (host.model, template):
        path.rename(host.folder / "aside")
        assert f"{path} (--" in host.refused_restart()
        (host.folder / "aside").rename(path)
    shutil.rmtree(host.work)
    assert f"working folder {host.work} is gone" in host.refused_restart()


def test_a_shard_that_is_gone_is_named(host):
    split = Path(parts.llama_server()).with_name("llama-gguf-split")
    words = [split, "--split-max-tensors", "200", host.model, host.work / "part"]
    subprocess.run(words, check=True, capture_output=True)
    host.start("-m", "part-00001-of-00002.gguf")
    (host.work / "part-00002-of-00002.gguf").unlink()
    assert "part-00002-of-00002.gguf (--model) is gone" in host.refused_restart()


def test_a_program_that_is_gone_is_named(host):
    real = Path(parts.llama_server()).resolve()
    host.program.unlink()
    shutil.copy(real, host.program)
    host.start(before=f"LD_LIBRARY_PATH={real.parents[1]}/lib GGML_BACKEND_PATH={_backend(real)}")
    host.program.unlink()
    assert f"its program {host.program} is gone" in host.refused_restart()


def _backend(program):
    return next(iter(sorted(program.parent.glob("libggml-cpu*.so"))), "")


def test_undo_leaves_a_working_server_if_the_earlier_model_is_gone_or_broken(host):
    host.start()
    (host.work / "other.gguf").symlink_to(host.model.resolve())
    done = host.restart(args={"set": {"--model": "other.gguf"}})
    pid = host.pid
    host.model.unlink()
    refused = host.command("undo", done["run"])
    assert (refused["status"], host.pid) == (3, pid) and "model.gguf" in refused["left_changed"][0]["why"]

    host.model.write_text("not a model")
    failed = host.command("undo", done["run"], "--accept-changed")
    assert failed["status"] == 3 and "other.gguf" in host.argv and host.is_up()


@pytest.mark.parametrize(
    ("runner", "text"),
    [
        ("bash", "STAGE={work}\ntrap 'rm -rf \"$STAGE\"' EXIT\n{line}\n"),
        ("bash", "setsid {line} &\nwait\nrm {work}/*.gguf\n"),
        (sys.executable, "import os, shutil\nos.system('exec {line}')\nshutil.rmtree('{work}')\n"),
    ],
    ids=["trap", "own-session", "python"],
)
def test_a_script_that_would_remove_the_staged_model_is_refused(host, runner, text):
    script = host.folder / "serve"
    script.write_text(text.format(work=host.work, line=f"{host.line()} > {host.log} 2>&1"))
    host.shell(f"{runner} {script}")
    assert re.search("parent script|may own it", host.refused_restart()) and host.model.exists()


@pytest.mark.parametrize("in_place", [True, False])
def test_a_waiting_script_that_was_edited_in_place_is_not_woken(host, in_place):
    script, text = host.folder / "serve.sh", f"{host.line()} > {host.log} 2>&1\necho ended\n"
    script.write_text(text)
    host.shell(f"bash {script}")
    time.sleep(2 * CLOCK_SLACK_S)
    if not in_place:
        script.unlink()
    script.write_text(f"# This moves every line.\n{text}")
    assert "was written to since it began" in host.refused_restart() if in_place else host.restart()["ok"]


def test_a_script_that_waits_is_refused_unless_what_it_goes_on_to_do_is_harmless(host):
    script, line = host.folder / "serve.sh", f"{host.line()} > {host.log} 2>&1"
    script.write_text(f"cd work\n{line}\nrm -f server.pid\ntouch {host.folder}/deregistered\n")
    host.shell(f"cd ..; bash {script.name}")
    assert f"go on to run `touch {host.folder}/deregistered`" in host.refused_restart()
    host.stop()

    script.write_text(f"{line}\nrm -f server.pid\n")
    host.shell(f"bash {script}")
    done = host.restart()
    assert done["ok"] and "waits on the server" in host.warnings(done)


@pytest.mark.heavy
def test_a_start_that_spins_in_silence_is_given_up(host):
    host.start()
    found, template = host.argv, host.folder / "endless.jinja"
    template.write_text("{% for each in range(999) %}" * 4 + "{% endfor %}" * 4 + TEMPLATE)
    done = host.restart("--start-timeout", 3, args={"set": {"--chat-template-file": str(template)}})
    assert "busy, but logged nothing new for 15 s" in done["error"]
    assert host.argv == found and done["server"]["state"] == "up"


def test_a_slurm_job_is_refused(host):
    host.start(before="SLURM_JOB_ID=4711")
    assert "Slurm job 4711" in host.refused_restart()


def agents_of(host):
    """Those behind this test's sshd, by their parentage."""
    everyone = {int(p.name): processes.read_process(int(p.name)) for p in Path("/proc").glob("[0-9]*")}

    def is_behind_sshd(process):
        return process and (
            process.pid == host.sshd.process.pid or is_behind_sshd(everyone.get(process.parent))
        )

    return [each for each in everyone.values() if is_behind_sshd(each) and "-Xutf8" in each.argv]


def kill_the_agent(host, command):
    for agent in agents_of(host):
        os.kill(agent.pid, signal.SIGKILL)


def press_ctrl_c_twice(host, command):
    os.killpg(command.process.pid, signal.SIGINT)
    wait_until(lambda: "leaves at once" in command.stderr)
    os.killpg(command.process.pid, signal.SIGINT)
    assert "A restart was under way" in command.result()["stderr"]


@pytest.mark.parametrize(
    "cut_short", [kill_the_agent, pytest.param(press_ctrl_c_twice, marks=pytest.mark.heavy)]
)
def test_a_run_that_is_cut_short_between_the_stop_and_the_start_leaves_a_server(host, cut_short):
    # A worker that outlives the server holds the stop open.
    worker = "sh -c 'trap \"\" TERM; exec sleep 600' &"
    host.shell(f"({worker} exec {host.line()} >> {host.log} 2>&1) &")
    found, old = host.argv, processes.read_process(host.pid)
    with crashing.Command(host.folder, *host.restart_words()) as command:
        wait_until(lambda: not processes.is_running(old))
        cut_short(host, command)
    for each in processes.find(host.folder):
        if each.argv[0] == "sleep":
            os.kill(each.pid, signal.SIGKILL)

    wait_until(host.is_up)
    assert "--threads-http" in host.argv
    assert (host.command("undo", "last")["status"], host.argv) == (0, found)


def test_a_launch_that_dies_while_nobody_is_connected_gives_way_to_the_earlier_one(host):
    host.start()
    found, old = host.argv, host.pid
    (host.work / "broken.gguf").write_text("not a model")
    words = host.restart_words({"set": {"--model": "broken.gguf"}})
    crashing.crash(host.folder, *words, at=After("handover.perform"))

    wait_until(host.is_up)
    assert host.argv == found and host.pid != old
    undone = host.command("undo", "last")
    assert (undone["status"], undone["left_changed"], host.argv) == (0, [], found)


@pytest.fixture
def owner(host):
    name = "orch" + uuid.uuid4().hex[:8]
    subprocess.run(["useradd", "-m", "-k", "/dev/null", "-b", host.folder, "-p", "*", name], check=True)
    yield name
    host.close()
    subprocess.run(["userdel", "-f", name], capture_output=True, check=True)


def test_a_log_that_the_login_cannot_write_is_named(host, owner):
    # As with `sudo -u USER server > log`. The capability lets it reach the parts in our private home.
    become = f"setpriv --reuid {owner} --regid {owner} --clear-groups"
    prefix = f"{become} --inh-caps +dac_read_search --ambient-caps +dac_read_search"
    host.start(before=prefix)
    host.state = host.folder / owner / "state"
    assert f"cannot write its log {host.log}" in host.refused_restart("--exec-prefix", prefix)
