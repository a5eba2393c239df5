import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from orchestrator_tools.errors import ToolError
from tests.host.waiting import is_running, wait_until


@pytest.fixture
def spawn(tmp_path):
    receipts = []

    def spawn(host, argv, env=None, **more):
        paths = {"log": str(tmp_path / "log"), "receipt": str(tmp_path / "receipt")}
        host.spawn(argv, cwd="/", env=env or {}, **paths, **more)
        receipts.append(json.loads((tmp_path / "receipt").read_text()))
        return receipts[-1]

    yield spawn
    for receipt in receipts[:1]:
        if is_running(receipt["pid"]):
            os.kill(receipt["pid"], signal.SIGKILL)


def test_a_server_starts_clean_and_exact_and_outlives_the_agent(host, open_host, spawn, tmp_path, user):
    (tmp_path / "log").write_text("before\n")
    first = open_host(exec_prefix="env --ignore-signal=HUP,USR1 --block-signal=USR2", python=sys.executable)
    argv, env = ["odd \udcff name", "600"], {"A": "\udcfe=\n", "EMPTY": ""}
    before = time.time()
    receipt = spawn(first, argv, env, executable="/bin/sleep", uid=user.pw_uid, cpus=[0])
    assert before - 0.02 < receipt["started"] < time.time() + 0.01
    assert spawn(first, argv) == receipt
    first.close()
    pid = receipt["pid"]
    [process], detail = (
        [process for process in host.processes() if process.pid == pid],
        host.process_detail(pid),
    )
    assert (process.argv, detail.env, detail.cpus) == (argv, env, [0])
    assert (process.started, process.session, process.user) == (receipt["started"], pid, user.pw_name)
    assert (receipt["log_offset"], detail.open_files) == (7, [str(tmp_path / "log")])
    status = Path(f"/proc/{pid}/status").read_text()
    assert f"SigBlk:\t{0:016}\nSigIgn:\t{0:016}" in status and f"Groups:\t{user.pw_gid} \n" in status
    assert sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"]


def test_only_that_very_process_is_signalled_and_it_is_reaped(host, spawn):
    receipt = spawn(host, ["sleep", "600"])
    assert not host.signal(receipt["pid"], receipt["started"] - 1, signal.SIGKILL)
    assert host.signal(receipt["pid"], receipt["started"], signal.SIGKILL)
    wait_until(lambda: not os.path.exists(f"/proc/{receipt['pid']}"))
    assert host.process_detail(receipt["pid"]) is None


def test_a_server_that_cannot_start_leaves_no_receipt(host, spawn, tmp_path):
    with pytest.raises(ToolError, match="/no/server: No such file"):
        spawn(host, ["/no/server"])
    assert not (tmp_path / "receipt").exists()


def test_a_retitled_process_has_an_unknown_environment_and_a_known_reader(host):
    script = "import setproctitle as s; s.setproctitle('worker ' * 40); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=-1, stdout=-1) as worker:
        worker.stdout.readline()
        detail = host.process_detail(worker.pid)
        worker.communicate(b"\n")
    assert (detail.env, detail.pipe_readers) == (None, [os.getpid()])


def test_a_listener_names_its_process(host):
    with socket.create_server(("127.0.0.1", 0)) as server:
        [found] = [listener for listener in host.listeners() if listener.port == server.getsockname()[1]]
    assert (found.address, found.pids) == ("127.0.0.1", [os.getpid()])


def test_a_listener_is_followed_to_a_child_and_from_a_parent_that_has_closed_it(host):
    def holders():
        return next(each.pids for each in host.listeners() if each.port == port)

    server = socket.create_server(("127.0.0.1", 0))
    port = server.getsockname()[1]
    assert holders() == [os.getpid()]
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[server.fileno()]) as child:
        assert set(holders()) == {os.getpid(), child.pid}
        server.close()
        assert holders() == [child.pid]


@pytest.mark.root
def test_a_host_without_proc_says_so_and_still_runs_commands(open_host):
    prefix = """unshare --mount sh -c 'mount -t tmpfs tmpfs /proc && exec "$@"' sh"""
    host = open_host(exec_prefix=prefix, python=sys.executable)
    assert host.run("echo hi").stdout == "hi\n"
    with pytest.raises(ToolError, match="no Linux /proc"):
        host.processes()


def test_a_claim_holds_across_users_until_its_agent_ends(open_host, user, tmp_path):
    first, name = open_host(), str(tmp_path)
    other = open_host(exec_prefix=f"sudo -n -u {user.pw_name}", python="/usr/bin/python3")
    assert [first.claim(name, "run-1"), first.claim(name, "run-1")] == [None, None]
    assert other.claim(name, "run-2") == "run-1"
    first.close()
    assert other.claim(name, "run-2") is None
