"""Commands with a deadline and capped output."""

from __future__ import annotations

import os
import selectors
import shutil
import signal
import subprocess
import threading
import time
from base64 import b64decode
from contextlib import suppress
from functools import lru_cache
from typing import Any

from .base import as_text, cancel_flag, changing, existing, shown

TICK_S = 0.05
LAST_OUTPUT_S = 0.2  # how long to keep reading after the command itself has exited

_running: set[Command] = set()


class CappedOutput:
    """Keeps the start and the end of a stream."""

    def __init__(self, limit: int) -> None:
        self.head_size = limit // 2
        self.tail_size = limit - self.head_size
        self.head = bytearray()
        self.tail = bytearray()
        self.dropped = 0

    def add(self, chunk: bytes) -> None:
        room = self.head_size - len(self.head)
        self.head += chunk[:room]
        self.tail += chunk[room:]
        excess = max(0, len(self.tail) - self.tail_size)
        del self.tail[:excess]
        self.dropped += excess

    def text(self) -> str:
        gap = f"\n[... {self.dropped} bytes left out ...]\n" if self.dropped else ""
        return as_text(bytes(self.head + gap.encode() + self.tail))


class Command:
    """A process group and its pipes. It is ours to end for as long as it holds those pipes."""

    def __init__(self, argv: list[str], cwd: str | None, env: dict[str, str], stdin: bytes, limit: int):
        pipe = subprocess.PIPE
        with changing:
            self.process = subprocess.Popen(
                argv, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
            )
            _running.add(self)
        self.unsent = memoryview(stdin)
        self.stdout, self.stderr = CappedOutput(limit), CappedOutput(limit)
        self.pipes = selectors.DefaultSelector()
        assert self.process.stdin and self.process.stdout and self.process.stderr
        os.set_blocking(self.process.stdin.fileno(), False)
        self.pipes.register(self.process.stdin, selectors.EVENT_WRITE)
        self.pipes.register(self.process.stdout, selectors.EVENT_READ, self.stdout)
        self.pipes.register(self.process.stderr, selectors.EVENT_READ, self.stderr)

    def wait(self, deadline: float) -> int | None:
        """The exit status, or None if the deadline or a cancellation ended it."""
        while self.process.poll() is None and time.monotonic() < deadline and not cancel_flag().is_set():
            if self.pipes.get_map():
                self._pump()
            else:
                with suppress(subprocess.TimeoutExpired):
                    self.process.wait(TICK_S)
        code = self.process.returncode
        if code is None:
            self.kill()
        last_call = time.monotonic() + LAST_OUTPUT_S
        while self.pipes.get_map() and time.monotonic() < last_call:
            self._pump()
        return code

    def release(self) -> None:
        """Keep draining for whatever still holds the pipes, so that it never blocks on them."""
        while self.pipes.get_map():
            self._pump()
            time.sleep(0.005)
        self.pipes.close()
        self.process.wait()
        _running.discard(self)

    def kill(self) -> None:
        if self.process.returncode is not None and os.path.exists(f"/proc/{self.process.pid}"):
            return  # the id has passed to another process
        with suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def _pump(self) -> None:
        for key, _ in self.pipes.select(TICK_S):
            if not (self._collect(key.fd, key.data) if key.data else self._feed(key.fd)):
                pipe: Any = key.fileobj
                self.pipes.unregister(pipe)
                pipe.close()

    def _collect(self, descriptor: int, output: CappedOutput) -> bool:
        chunk = os.read(descriptor, 1 << 16)
        output.add(chunk)
        return bool(chunk)

    def _feed(self, descriptor: int) -> bool:
        try:
            self.unsent = self.unsent[os.write(descriptor, self.unsent[: 1 << 16]) :]
        except BrokenPipeError:
            return False
        return len(self.unsent) > 0


def run(
    command: str | list[str],
    cwd: str | None,
    env: dict[str, str] | None,
    stdin: str,
    timeout_s: float,
    limit: int,
) -> dict[str, Any]:
    began = time.monotonic()
    argv = [*_shell(), command] if isinstance(command, str) else command
    if not argv:
        raise ValueError("The command is empty.")
    folder = existing(cwd) if cwd else None
    try:
        child = Command(argv, folder, _login_environment() if env is None else env, b64decode(stdin), limit)
    except (FileNotFoundError, PermissionError) as error:
        if error.filename == folder:
            raise
        status = 127 if isinstance(error, FileNotFoundError) else 126  # as a shell would answer
        complaint = shown(f"{argv[0]}: {error.strerror}\n")
        return {"code": status, "stdout": "", "stderr": complaint, "dropped_bytes": 0, "seconds": 0.0}
    result = {
        "code": child.wait(began + timeout_s),
        "stdout": child.stdout.text(),
        "stderr": child.stderr.text(),
        "dropped_bytes": child.stdout.dropped + child.stderr.dropped,
        "seconds": time.monotonic() - began,
    }
    if child.pipes.get_map() or result["code"] is None:
        threading.Thread(target=child.release, daemon=True).start()
    else:
        child.release()  # before we answer, so that what it detached is never taken for ours
    return result


def end_all() -> None:
    for command in list(_running):
        command.kill()


@lru_cache(maxsize=None)
def _shell() -> list[str]:
    bash = shutil.which("bash")
    return [bash, "--norc", "-c"] if bash else ["/bin/sh", "-c"]  # under sshd, bash -c reads ~/.bashrc


@lru_cache(maxsize=None)
def _login_environment() -> dict[str, str]:
    """The environment as it was before Python added LC_CTYPE to it."""
    env = dict(os.environ)
    with suppress(OSError), open("/proc/self/environ", "rb") as file:
        env.pop("LC_CTYPE", None)
        for entry in os.fsdecode(file.read()).split("\0"):
            if entry.startswith("LC_CTYPE="):
                env["LC_CTYPE"] = entry.partition("=")[2]
    return env
