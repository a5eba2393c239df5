"""Stops one server and starts the next, as one step that nothing on our side can cut in two.

A process of its own does it, detached from the agent. It then stays to watch the start: if that fails while
no run is connected to go back, it starts the earlier launch itself.
"""

from __future__ import annotations

import fcntl
import json
import os
import time
from contextlib import suppress
from typing import IO, Any

from . import claims, detached, processes, servers, stopping, web
from .base import OperationError, cancel_flag, resolve, shown
from .writing import make_private_folder, write_private

POLL_S = 0.02
WATCH_S = 0.5
RECONNECT_S = 3  # a run whose link has only blinked is back by then, and goes back by itself
APPEAR_WITHIN_S = 15  # after a user's start command has returned


def perform(job: dict[str, Any]) -> dict[str, Any]:
    """Returns the outcome once the new server is launched. Asked again, it only waits for that."""
    processes.require_proc()
    job["outcome"] = resolve(job["outcome"])
    with _turn(os.path.dirname(job["outcome"])) as turn:
        if not os.path.exists(job["outcome"]):
            # It inherits the lock, so there is no moment at which a second one could begin.
            detached.run("handover", job, turn.fileno())
    wait(os.path.dirname(job["outcome"]))
    try:
        with open(job["outcome"]) as file:
            outcome: dict[str, Any] = json.load(file)
    except FileNotFoundError:
        raise OperationError("The process that was to restart the server ended before it had.") from None
    return outcome


def wait(folder: str) -> None:
    """Until no server of this run is between its stop and its start."""
    _turn(resolve(folder)).close()


def _turn(folder: str, patient: bool = False) -> IO[str]:
    """A lock that is held until the file is closed. The file names the latest handover."""
    make_private_folder(folder)
    file = open(os.open(f"{folder}/handover.lock", os.O_RDWR | os.O_CREAT, 0o600), "r+")  # noqa: SIM115
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return file
        if not patient and cancel_flag().is_set():
            file.close()
            raise OperationError("Cancelled.")
        time.sleep(POLL_S)


def carry_out(job: dict[str, Any], lock: int) -> None:
    if os.fork():
        return  # so that it is nobody's child, and ending the agent's tree does not end it
    with open(lock, "r+") as turn:
        outcome = _stop_and_start(job["stop"], job["start"])
        with suppress(OSError):  # a full disk
            turn.truncate(0)
            os.write(lock, os.fsencode(job["outcome"]))
            write_private(job["outcome"], json.dumps(outcome).encode())
        if not job["guard"] or outcome["unharmed"] or os.fork():
            os._exit(0)  # the server's parent is gone before anyone looks at it
    _Guard(job).watch()


def _stop_and_start(stop: dict[str, Any] | None, start: dict[str, Any] | None) -> dict[str, Any]:
    try:
        if stop:
            stopping.stop(**stop)
        if start:
            servers.spawn(**start)
    except (OperationError, OSError, ValueError) as error:
        return {"error": shown(str(error)), "unharmed": isinstance(error, stopping.NotStoppedError)}
    return {"error": None, "unharmed": False}


class _Guard:
    """Watches a start until it serves, fails, or is followed by another."""

    def __init__(self, job: dict[str, Any]) -> None:
        self.job, self.guard = job, job["guard"]
        self.folder = os.path.dirname(job["outcome"])
        self.by_commands = job["stop"]["command"] is not None
        self.receipt: dict[str, Any] | None = None
        with suppress(OSError), open(job["start"]["receipt"]) as file:
            self.receipt = json.load(file)
        self.alive_at = self.logged_at = time.monotonic()
        self.log = b""

    def watch(self) -> None:
        while self._is_wanted() and not self._serves():
            silent = time.monotonic() - self.logged_at > self.guard["silence_s"]
            if silent and self.by_commands:
                return  # its log is out of our sight, so silence says nothing
            if silent or self._has_died():
                self._go_back_once_alone()
                return
            time.sleep(WATCH_S)

    def _is_wanted(self) -> bool:
        try:
            with open(f"{self.folder}/handover.lock", "rb") as file:
                is_latest = file.read() == os.fsencode(self.job["outcome"])
        except OSError:
            return False
        return is_latest and not os.path.exists(self.job["outcome"] + ".verified")

    def _serves(self) -> bool:
        if self.receipt:
            with suppress(OSError), open(self.receipt["log"], "rb") as file:
                file.seek(self.receipt["log_offset"] + len(self.log))
                if more := file.read():
                    self.log, self.logged_at = self.log + more, time.monotonic()
        early, ready = self.guard["early_line"], self.guard["ready_line"]
        if early and early.encode() in self.log and ready.encode() not in self.log:
            return False  # it answers, but may still die in its warm-up
        return web.answers(self.guard["url"])

    def _has_died(self) -> bool:
        if self.receipt is None:
            return True
        launched = processes.is_alive(self.receipt["pid"], self.receipt["started"])
        if not self.by_commands:
            return not launched
        arguments = self.guard["arguments"]
        if launched or any(each["argv"][-len(arguments) :] == arguments for each in processes.processes()):
            self.alive_at = time.monotonic()
        return time.monotonic() - self.alive_at > APPEAR_WITHIN_S

    def _go_back_once_alone(self) -> None:
        accompanied_at = time.monotonic()
        while self.guard["claim"] and time.monotonic() - accompanied_at < RECONNECT_S:
            if not self._is_wanted():
                return
            if claims.is_held(self.guard["claim"]):
                accompanied_at = time.monotonic()
            time.sleep(WATCH_S)
        with _turn(self.folder, patient=True):
            if not self._is_wanted() or self._serves():
                return
            with suppress(OperationError):
                stopping.stop(**{**self.job["stop"], "old": self._remains()})
            if not any(each["port"] == self.guard["port"] for each in processes.listeners()):
                servers.spawn(**self.guard["fallback"])

    def _remains(self) -> list[tuple[int, float]]:
        if self.receipt is None or self.by_commands:
            return []
        pid, started = self.receipt["pid"], self.receipt["started"]
        if processes.start_time(pid) is not None and not processes.is_alive(pid, started):
            return []  # the id has passed to another process
        return [(each["pid"], each["started"]) for each in processes.processes() if each["session"] == pid]
