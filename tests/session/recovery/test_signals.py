import os
import pty
import shlex
import signal
import subprocess

import pytest

from orchestrator.transcript import events as e
from orchestrator.transcript import store
from tests.support import crashing
from tests.support.crashing import After, Command, run
from tests.support.running import COMMAND, confirmed, environment

pytestmark = pytest.mark.slow


def report(folder):
    return (store.find_run("last", folder / "runs") / "report.md").read_text()


def assert_server_as_found(lab, found):
    """A clean-up that was finished may stay."""
    now = lab.snapshot()
    assert (now.argv, now.env) == (found.argv, found.env)
    assert crashing.health(lab) == 200


@pytest.mark.parametrize(
    "point",
    [
        After("handover.perform", send=signal.SIGINT),
        After("applied", send=signal.SIGTERM),
        After("task_started", send=signal.SIGHUP),
    ],
    ids=lambda point: point.send.name,
)
def test_a_signal_during_a_restart_puts_the_host_back_and_writes_the_report(
    tmp_path, lab, investigate, point
):
    found = lab.snapshot()

    stopped = run(tmp_path, *investigate, at=point)

    assert (stopped["status"], stopped["outcome"], stopped["left_changed"]) == (3, "stopped", [])
    crashing.assert_as_found(lab, found)
    assert "Stopped before the end." in report(tmp_path)


@pytest.mark.parametrize(
    "point", [After("intent", 2, signal.SIGINT), After("applied", 3, signal.SIGINT)], ids=str
)
def test_a_stopped_run_is_resumed_to_the_same_end(tmp_path, lab, investigate, point):
    stopped = run(tmp_path, *investigate, at=point)
    assert stopped["outcome"] == "stopped"
    assert {left["why"] for left in stopped["left_changed"]} <= {"part of the fix", "a clean-up"}
    assert "--speculative-num-steps 3" not in " ".join(lab.snapshot().argv)

    crashing.assert_two_faults_fixed(run(tmp_path, "resume", "last"), lab)


def test_a_fix_that_a_stop_took_back_is_found_again(tmp_path, lab, investigate):
    found = lab.snapshot()
    run(tmp_path, *investigate, "--restore", at=After("applied", 3, signal.SIGINT))
    crashing.assert_as_found(lab, found)

    resumed = run(tmp_path, "resume", "last")

    assert confirmed(resumed) == {"eagle3-run-as-eagle", "draft-capped"}, resumed["stderr"]
    crashing.assert_as_found(lab, found)


def test_a_second_ctrl_c_leaves_at_once_with_the_command_that_undoes(tmp_path, lab, investigate):
    found = lab.snapshot()
    twice = [After("applied", send=signal.SIGINT), After("stop_asked", send=signal.SIGINT)]

    left = run(tmp_path, *investigate, "--transcripts", tmp_path / "my runs", at=twice)

    assert left["status"] == 3
    assert lab.snapshot().argv != found.argv
    program, *words = shlex.split(left["stderr"].rpartition("To put the host back: ")[2])
    assert (program, run(tmp_path, *words)["status"]) == ("orchestrator", 0)
    crashing.assert_as_found(lab, found)


def test_closing_the_terminal_puts_the_host_back(tmp_path, lab, investigate):
    found, (window, terminal) = lab.snapshot(), pty.openpty()
    words = ["setsid", "--ctty", *COMMAND, *investigate]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    with subprocess.Popen(words, env=environment(tmp_path, TERM="xterm"), **streams) as process:
        os.close(terminal)
        shown = b""
        while b"Restart the server" not in shown:
            shown += os.read(window, 1 << 16)
        os.close(window)

    assert process.returncode == 3
    assert_server_as_found(lab, found)
    assert "Stopped by SIGHUP." in report(tmp_path)


def test_a_run_that_is_still_going_is_neither_resumed_nor_undone(tmp_path, lab, investigate):
    with Command(tmp_path, *investigate, at=crashing.pause("measured")) as first:
        first.wait_for_pause()
        for command in ("resume", "undo"):
            refused = run(tmp_path, command, "last")
            assert refused["status"] == 2
            assert "is still going" in refused["error"]
    assert not any(isinstance(event, e.Resumed) for event in crashing.last_events(tmp_path))
