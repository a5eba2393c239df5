"""The agent's loop: one line of JSON per request, each served on a thread of its own."""

from __future__ import annotations

import json
import os
import pwd
import queue
import signal
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from typing import Any

from . import commands, processes
from .base import OperationError, cancel_flag, cancellable, changing, resolve, shown

HEARTBEAT = b"\n"
FINISH_CHANGE_S = 3


class Agent:
    def __init__(self, silence_s: float, heartbeat_s: float) -> None:
        self.silence_s = silence_s
        self.heartbeat_s = heartbeat_s
        self.heard = time.monotonic()
        self.outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.jobs: dict[int, threading.Event] = {}
        self.leaving = False

    def serve(self, greeting: bytes) -> None:
        """Work until the pipe closes, the client falls silent or a signal arrives."""
        self.outbox.put(greeting)
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            signal.signal(number, lambda *_: self.leave())
        for loop in (self._read, self._write):
            threading.Thread(target=loop, daemon=True).start()
        while time.monotonic() - self.heard < self.silence_s:
            time.sleep(min(self.heartbeat_s, 0.5))
        self.leave()

    def leave(self) -> None:
        self.leaving = True
        changing.acquire(timeout=FINISH_CHANGE_S)
        commands.end_all()
        os._exit(0)

    def _read(self) -> None:
        parts: list[bytes] = []
        answered = 0.0
        try:
            while chunk := os.read(0, 1 << 16):
                self.heard = time.monotonic()
                # Any bytes earn a heartbeat, so a long upload is not mistaken for a dead link.
                if self.heard - answered > self.heartbeat_s / 2 and (parts or chunk[:1] == HEARTBEAT):
                    answered = self.heard
                    self.outbox.put(HEARTBEAT)
                *ends, rest = chunk.split(b"\n")
                for end in ends:
                    self._accept(b"".join([*parts, end]))
                    parts = []
                if rest:
                    parts.append(rest)
        finally:
            self.leave()

    def _write(self) -> None:
        try:
            with open(1, "wb", closefd=False) as pipe:
                while True:
                    pipe.write(self.outbox.get())
                    pipe.flush()
        finally:
            self.leave()

    def _accept(self, line: bytes) -> None:
        if not line or self.leaving:
            return
        request = json.loads(line)
        if "cancel" in request:
            with suppress(KeyError):
                self.jobs[request["cancel"]].set()
            return
        self.jobs[request["id"]] = threading.Event()
        threading.Thread(target=self._answer, args=(request,), daemon=True).start()

    def _answer(self, request: dict[str, Any]) -> None:
        with cancellable(self.jobs[request["id"]]):
            reply = _perform(request["op"], request["args"])
        del self.jobs[request["id"]]
        self.outbox.put(_frame({"id": request["id"], **reply}))


def _perform(operation: str, arguments: dict[str, Any]) -> dict[str, Any]:
    module, function = operation.split(".")
    try:
        if cancel_flag().is_set():
            raise OperationError("Cancelled.")
        # Imported on first use: http.client and ssl alone would double the agent's start.
        return {"result": getattr(import_module("." + module, __package__), function)(**arguments)}
    except (OperationError, ValueError, OverflowError) as error:  # such as a NUL in a path
        return {"error": shown(str(error))}
    except OSError as error:
        subject = error.filename or arguments.get("path") or function
        return {"error": shown(f"{subject}: {error.strerror or error} (as user {_user()}).")}
    except Exception:
        import traceback

        return {"bug": shown(traceback.format_exc())}


def _frame(message: dict[str, Any]) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def _user() -> str:
    return processes.user_name(os.geteuid())


def _reset_signals() -> None:
    """Children inherit ignored and blocked signals, but not handlers: so ignore with a handler."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in signal.valid_signals():
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def _network() -> str:
    try:
        with open("/proc/sys/kernel/random/boot_id") as boot:
            return f"{boot.read().strip()} {os.readlink('/proc/self/ns/net')}"
    except OSError:
        return os.uname().nodename


def _identity(state_dir: str | None) -> dict[str, Any]:
    with suppress(KeyError):  # `sudo` and `nsenter` may pass on the home of whoever called them
        if "HOME" in os.environ and not os.access(os.environ["HOME"], os.X_OK):
            os.environ["HOME"] = pwd.getpwuid(os.geteuid()).pw_dir
    state_home = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return {
        "hostname": os.uname().nodename,
        "network": _network(),
        "user": _user(),
        "uid": os.geteuid(),
        "home": resolve("~"),
        "python": sys.executable,
        "state_dir": resolve(state_dir or state_home + "/orchestrator"),
        "pid": os.getpid(),
        "started": processes.start_time(os.getpid()) or time.time(),
    }


def main(settings: dict[str, Any]) -> None:
    _reset_signals()
    if settings["former"]:
        processes.end_agent(*settings["former"])
    greeting = settings["marker"].encode() + _frame(_identity(settings["state_dir"]))
    Agent(settings["silence_s"], settings["heartbeat_s"]).serve(greeting)
