import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from orchestrator_tools.errors import InterruptedStepError, ToolError, UserError
from tests.host.waiting import is_running, wait_until
from tests.support import parts


def test_a_command_gets_its_input_folder_and_environment(host, tmp_path):
    done = host.run("cat; pwd; echo $A >&2; exit 3", cwd=str(tmp_path), env={"A": "b"}, stdin=b"in\xff\n")
    assert (done.code, done.stdout, done.stderr) == (3, f"in\\xff\n{tmp_path}\n", "b\n")


def test_a_missing_program_answers_as_in_a_shell(host):
    assert host.run(["no-such-program"]).code == 127
    with pytest.raises(ToolError, match="does not exist"):
        host.run(["true"], cwd="/no/such/folder")


def test_commands_run_side_by_side(host, tmp_path):
    barrier = f"cd {tmp_path}; touch $$; until [ $(ls | wc -l) = 12 ]; do sleep 0.1; done"
    with ThreadPoolExecutor(12) as pool:
        assert {done.code for done in pool.map(host.run, [barrier] * 12)} == {0}


def test_the_deadline_ends_the_whole_group(host):
    done = host.run("sleep 600 & echo $!; wait", timeout_s=0.5)
    assert done.code is None
    wait_until(lambda: not is_running(int(done.stdout)))


@pytest.mark.slow
def test_a_gigabyte_of_output_loses_its_middle_in_little_memory(open_host):
    host = open_host()
    done = host.run("echo first; head -c 1000000000 /dev/zero; echo last", limit=100)
    assert done.stdout.startswith("first\n") and done.stdout.endswith("last\n")
    assert done.dropped_bytes == 10**9 + 11 - 100
    peak_kb = Path(f"/proc/{host.identity.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    assert int(peak_kb) < 50_000


def test_a_daemon_holding_the_pipes_ends_with_the_agent_but_a_detached_one_stays(open_host):
    host = open_host()
    holder = int(host.run("sleep 600 & echo $!").stdout)
    detached = int(host.run("nohup sleep 600 >/dev/null 2>&1 & echo $!").stdout)
    assert is_running(holder)
    host.close()
    wait_until(lambda: not is_running(holder))
    assert is_running(detached)
    os.kill(detached, signal.SIGKILL)


def test_a_stop_kills_the_command(host, tmp_path):
    stop, file = threading.Event(), tmp_path / "pid"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(host.watching(stop).run, f"echo $$ > {file}; sleep 600")
        wait_until(lambda: file.exists() and file.read_text())
        stop.set()
        assert isinstance(running.exception(), InterruptedStepError)
    wait_until(lambda: not is_running(int(file.read_text())))
    assert host.run("true").code == 0


def test_the_agent_imports_nothing_from_its_folder_and_adds_nothing_to_the_environment(
    open_host, tmp_path, monkeypatch
):
    (tmp_path / "json.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    host = open_host(exec_prefix=f"env -i PYTHONPATH={tmp_path}", python=sys.executable)
    assert host.run(["env"]).stdout == f"PYTHONPATH={tmp_path}\n"


def test_an_exec_prefix_changes_the_user(open_host, user):
    host = open_host(exec_prefix=f"sudo -n -u {user.pw_name}", python="/usr/bin/python3")
    assert (host.identity.user, host.identity.home) == (user.pw_name, user.pw_dir)
    assert host.process_detail(os.getpid()).env is None
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as ours:
        process = next(process for process in host.processes() if process.pid == ours.pid)
        with pytest.raises(ToolError, match="another user"):
            host.signal(process.pid, process.started, signal.SIGTERM)


@pytest.mark.parametrize(
    ("prefix", "message"),
    [
        ("env -C /no/folder", "/no/folder"),
        ("'", "quotes"),
        ("nowhere", "Cannot run"),
        ("true", "-i"),
    ],
)
def test_a_broken_exec_prefix_is_explained(open_host, prefix, message):
    with pytest.raises(UserError, match=message):
        open_host(exec_prefix=prefix)


def test_what_sudo_says_of_a_broken_exec_prefix_is_passed_on(open_host):
    with pytest.raises(UserError, match="no-such-user"):
        open_host(exec_prefix=f"{parts.program('sudo')} -n -u no-such-user")
