"""The default lab run over a real sshd, through a proxy that cuts or freezes the connection."""

import random

import pytest

from tests.support import crashing
from tests.support.crashing import After, Command, pause
from tests.support.proxy import Proxy
from tests.support.sshd import Sshd

pytestmark = pytest.mark.slow


@pytest.fixture
def sshd(tmp_path):
    with Sshd(tmp_path) as sshd:
        yield sshd


@pytest.fixture
def proxy(sshd):
    with Proxy(sshd.port) as proxy:
        yield proxy


@pytest.mark.parametrize(
    "fault, transport", [("cut", "paramiko"), ("freeze", "paramiko"), ("cut", "openssh")]
)
def test_a_link_that_fails_in_every_change_alters_nothing(tmp_path, lab, sshd, proxy, fault, transport):
    found, seeded = lab.snapshot(), random.Random(f"{fault} {transport}")
    words = [*crashing.over_ssh(tmp_path, lab, sshd, proxy), "--transport", transport]
    points = [pause("intent", nth) for nth in (1, 2, 3)]

    with Command(tmp_path, *words, at=points, **crashing.IMPATIENT) as command:
        for _ in points:
            command.wait_for_pause()
            getattr(proxy, fault)(after_bytes=seeded.randrange(1, 20_000))
            command.go_on()
        result = command.result()

    assert proxy.faults >= 2  # the second may replace the first before it strikes
    assert "Reconnected to" in result["stderr"]
    crashing.assert_two_faults_fixed(result, lab)
    assert crashing.starts(lab) - 1 == result["restarts"]
    crashing.assert_nothing_written_twice(tmp_path)

    struck = proxy.faults
    with Command(tmp_path, "undo", "last", at=pause("intent"), **crashing.IMPATIENT) as command:
        command.wait_for_pause()
        getattr(proxy, fault)(after_bytes=seeded.randrange(1, 20_000))
        command.go_on()
        assert command.result()["status"] == 0
    assert proxy.faults == struck + 1
    crashing.assert_as_found(lab, found)


def test_undo_ends_the_agent_that_a_dead_link_left_holding_the_lock(tmp_path, lab, sshd, proxy):
    found = lab.snapshot()
    with Command(tmp_path, *crashing.over_ssh(tmp_path, lab, sshd, proxy), at=pause("applied")) as command:
        command.wait_for_pause()
        proxy.freeze()

    crashing.assert_undoes(tmp_path, lab, found)


def test_a_host_that_stays_out_of_reach_keeps_its_server_and_is_undone_later(tmp_path, lab, sshd, proxy):
    found, words = lab.snapshot(), crashing.over_ssh(tmp_path, lab, sshd, proxy)
    with Command(tmp_path, *words, at=pause("intent", 2), reconnect_s=1) as command:
        command.wait_for_pause()
        proxy.refusing = True
        proxy.cut()
        command.go_on()
        lost = command.result()

    assert lost["status"] == 3
    assert "Could not reconnect" in lost["stderr"]
    assert "orchestrator undo" in lost["stderr"]
    assert "Traceback" not in lost["stderr"]
    assert "EAGLE3" in lab.snapshot().argv

    proxy.refusing = False
    crashing.crash(tmp_path, "undo", "last", at=After("resumed"))
    crashing.assert_undoes(tmp_path, lab, found)
