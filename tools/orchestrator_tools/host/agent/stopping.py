"""Stops a server's whole tree. Only recorded processes are signalled, each checked by its start time."""

from __future__ import annotations

import signal
import subprocess
import threading
import time
from typing import Any, Callable

from . import commands, processes
from .base import OperationError, cancellable

ORPHAN_GRACE_S = 10
KILL_GRACE_S = 60
COMMAND_GRACE_S = 60  # beyond the time to drain
SAME_START_S = 0.5
POLL_S = 0.02


class NotStoppedError(OperationError):
    """The attempt failed, and the server is as it was."""


def stop(old: list[tuple[int, float]], command: str | None, drain_s: float) -> None:
    """Returns once every rank has exited and freed its GPU memory. `command` is the user's way to stop it."""
    tree = _with_descendants(old)
    if command is None:
        _by_signals(tree, drain_s)
    else:
        _by_command(tree, command, drain_s)


def _by_signals(tree: list[dict[str, Any]], drain_s: float) -> None:
    """Let the parents drain, then insist."""
    pids = {process["pid"] for process in tree}
    parents = [process for process in tree if process["parent"] not in pids]
    _signal_and_wait(parents, signal.SIGTERM, drain_s)
    _signal_and_wait(tree, signal.SIGTERM, ORPHAN_GRACE_S)
    _signal_and_wait(tree, signal.SIGKILL, KILL_GRACE_S)
    if left := _alive(tree):
        raise OperationError(
            f"Process {left[0]['pid']} survived SIGKILL, so nothing new was started. Check dmesg."
        )
    if tree and not _wait(lambda: not pids & _gpu_users(), KILL_GRACE_S):
        raise OperationError("The old server has exited, but its GPU memory is not free. Check nvidia-smi.")


def _by_command(tree: list[dict[str, Any]], command: str, drain_s: float) -> None:
    with cancellable(threading.Event()):
        done = commands.run(command, "~", None, "", drain_s + COMMAND_GRACE_S, 1 << 16)
    # Even a command that failed may have set the server draining.
    if not _wait(lambda: not _alive(tree), drain_s):
        left, said = _alive(tree), (done["stderr"] or done["stdout"]).strip()[-300:]
        error = NotStoppedError if done["code"] and left == tree else OperationError
        raise error(f"The `stop` command left process {(left or tree)[0]['pid']} running. It said: {said!r}")


def _with_descendants(recorded: list[tuple[int, float]]) -> list[dict[str, Any]]:
    everyone = processes.processes()
    tree = [
        process
        for process in everyone
        if any(process["pid"] == pid and abs(process["started"] - at) < SAME_START_S for pid, at in recorded)
    ]
    for process in tree:  # it grows as children are met
        tree += [child for child in everyone if child["parent"] == process["pid"] and child not in tree]
    return tree


def _signal_and_wait(targets: list[dict[str, Any]], number: int, patience_s: float) -> None:
    signalled = [each for each in targets if processes.signal(each["pid"], each["started"], number)]
    _wait(lambda: not _alive(signalled), patience_s)


def _alive(tree: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [process for process in tree if processes.is_alive(process["pid"], process["started"])]


def _gpu_users() -> set[int]:
    query = ["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"]
    try:
        listed = subprocess.run(query, capture_output=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return set()
    return {int(word) for word in listed.split() if word.isdigit()}


def _wait(done: Callable[[], bool], patience_s: float) -> bool:
    deadline = time.monotonic() + patience_s
    while not done():
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_S)
    return True
