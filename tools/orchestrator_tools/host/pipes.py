"""A transport is only a way to get a byte pipe to a command on the host."""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from threading import Thread
from typing import Protocol

from orchestrator_tools.errors import UserError

CHUNK = 1 << 16


class LoginError(UserError):
    """The host's key or our credentials were refused. Trying again would not help."""


class Pipe(Protocol):
    def send(self, data: bytes) -> None:
        """Raises OSError once the pipe is broken."""

    def receive(self) -> bytes:
        """Blocks. Empty at the end."""

    def close(self) -> None:
        """Also ends a `send` or `receive` that another thread is in."""

    def waits_for_user(self) -> bool:
        """Whether a question is open, so that silence is no fault."""

    def last_words(self) -> tuple[int | None, str]:
        """The command's exit status and error output. Raises UserError if the login itself failed."""


class ErrorTail:
    """Drains an error stream, and keeps its end for a message."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._kept = b""
        self._thread = Thread(target=self._drain, args=(read,), daemon=True)
        self._thread.start()

    def _drain(self, read: Callable[[int], bytes]) -> None:
        with suppress(OSError, ValueError):
            while chunk := read(CHUNK):
                self._kept = (self._kept + chunk)[-4000:]

    def text(self) -> str:
        self._thread.join(0.5)
        return self._kept.decode(errors="replace")


def one_line(output: str, lines: int = 3) -> str:
    """The last lines of a program's output, with nothing in them that a terminal would obey."""
    kept = [line.strip() for line in output.splitlines() if line.strip()][-lines:]
    return "".join(char if char.isprintable() else "?" for char in " ".join(kept))[-500:]


class ProcessPipe:
    """A local command, in a session of its own so that the terminal's Ctrl-C does not reach it."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            argv, env=env, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, start_new_session=True
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._input, self._output = self._process.stdin, self._process.stdout
        self._errors = ErrorTail(self._process.stderr.read)

    def send(self, data: bytes) -> None:
        unsent = memoryview(data)
        try:
            while unsent:
                unsent = unsent[self._input.write(unsent) :]
        except ValueError:
            raise BrokenPipeError from None

    def receive(self) -> bytes:
        return self._output.read(CHUNK)

    def close(self) -> None:
        self._input.close()
        for patience_s, number in ((0.3, signal.SIGTERM), (4, signal.SIGKILL)):
            if self._exit_status(patience_s) is None:
                with suppress(OSError):
                    os.killpg(self._process.pid, number)
        self._exit_status(1)

    def waits_for_user(self) -> bool:
        return False

    def last_words(self) -> tuple[int | None, str]:
        return self._exit_status(1), self._errors.text()

    def _exit_status(self, patience_s: float) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience_s)
        return self._process.returncode
