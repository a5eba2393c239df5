"""Lost links: through a real sshd and a proxy that cuts and freezes."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from orchestrator_tools.errors import CannotContinueError, InterruptedStepError
from orchestrator_tools.host import link
from tests.host.waiting import is_running, wait_until
from tests.support.proxy import Proxy

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def short_timeout(monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_LINK_TIMEOUT", "1")


@pytest.fixture
def proxy(sshd):
    with Proxy(sshd.port) as proxy:
        yield proxy


@pytest.fixture
def through_proxy(sshd, proxy, user, tmp_path, open_host):
    config = sshd.write_config(tmp_path / "config", Port=proxy.port, User=user.pw_name)
    return lambda **more: open_host(host=sshd.alias, ssh_config=str(config), **more)


@pytest.mark.parametrize("transport", ["paramiko", "openssh"])
def test_a_read_survives_a_freeze_and_the_former_agent_leaves(
    through_proxy, proxy, host, tmp_path, transport
):
    notices = []
    remote = through_proxy(transport=transport, notify=notices.append)
    former = remote.identity
    remote.claim(str(tmp_path), "run-1")
    proxy.freeze(after_bytes=50_000)
    assert len(remote.run("head -c 100000 /dev/zero").stdout) == 100_000
    assert not is_running(former.pid)
    assert [notice.split()[0] for notice in notices] == ["Lost", "Reconnected"]
    assert host.claim(str(tmp_path), "run-2") == "run-1"


def test_a_step_that_may_have_run_is_never_sent_again(through_proxy, proxy, user):
    host, count = through_proxy(), Path(user.pw_dir, "count")
    with ThreadPoolExecutor() as pool:
        step = pool.submit(host.run, "echo $$ >> ~/count; sleep 600", repeatable=False)
        wait_until(lambda: count.exists() and count.read_text())
        proxy.cut()
        assert isinstance(step.exception(), InterruptedStepError)
    [pid] = host.read("~/count").split()
    wait_until(lambda: not is_running(int(pid)))


def test_a_host_that_stays_away_is_given_up_and_can_come_back(through_proxy, proxy, monkeypatch):
    monkeypatch.setattr(link, "RECONNECT_S", 0.5)
    host = through_proxy()
    proxy.refusing = True
    proxy.cut()
    with pytest.raises(CannotContinueError, match="Could not reconnect"):
        host.now()
    proxy.refusing = False
    assert host.run("true").code == 0


def test_an_agent_whose_client_is_silent_ends_with_its_children(through_proxy, proxy):
    host = through_proxy()
    child = int(host.run("sleep 600 & echo $!").stdout)
    proxy.freeze()
    wait_until(lambda: not is_running(host.identity.pid) and not is_running(child))


def test_a_long_command_is_not_mistaken_for_a_dead_link(open_host):
    assert open_host().run("sleep 2", repeatable=False).code == 0


def test_a_suspended_agent_is_replaced(open_host):
    host = open_host()
    former = host.identity.pid
    os.kill(former, signal.SIGSTOP)
    assert host.run("true").code == 0
    assert not is_running(former)


def test_a_resumed_run_takes_its_claim_over_for_good(open_host, tmp_path):
    old, resumed = open_host(), open_host()
    old.claim(str(tmp_path), "run-1")
    assert resumed.claim(str(tmp_path), "run-1") is None
    with pytest.raises(CannotContinueError, match="run-1 took over"):
        old.now()


@contextmanager
def container(pid_file):
    argv = ["unshare", "--pid", "--mount-proc", "--kill-child", "sh", "-c", "echo; exec sleep 600"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as outer:
        outer.stdout.readline()
        pid_file.write_text(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
        try:
            yield
        finally:
            os.kill(int(pid_file.read_text()), signal.SIGKILL)


@pytest.mark.root
def test_a_container_made_anew_is_entered_again(open_host, tmp_path):
    prefix = f"""sh -c 'exec nsenter --pid --mount -t $(cat {tmp_path}/pid) "$@"' sh"""
    with container(tmp_path / "pid"):
        host = open_host(exec_prefix=prefix, python=sys.executable)
        first = host.identity
    with container(tmp_path / "pid"):
        assert [process.pid for process in host.processes()] == [1, host.identity.pid]
        assert host.identity.started > first.started
