"""One agent at the end of one pipe: starting it, matching answers to requests, and the heartbeat."""

import json
import secrets
import zlib
from base64 import b64encode
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from importlib.resources import files
from itertools import count
from queue import SimpleQueue
from threading import Event, Lock, Thread
from typing import Any

from orchestrator_tools.errors import UserError
from orchestrator_tools.host.pipes import Pipe, one_line
from orchestrator_tools.host.values import Identity

# -I keeps the working folder and PYTHON* variables out of the imports; -S, the host's packages.
PYTHON_ARGUMENTS = ["-I", "-S", "-Xutf8", "-c", "import sys;exec(sys.stdin.buffer.readline()) # orchestrator"]
HEARTBEAT = b"\n"
BEATS_PER_TIMEOUT = 5
AGENT_PATIENCE = 4  # the agent waits this many of our timeouts before it gives us up

Reply = dict[str, Any]


class LinkLostError(Exception):
    """The request may or may not have reached the agent."""


def start_timeout(link_timeout_s: float) -> float:
    """How long a login, or the agent's start, may take."""
    return max(2 * link_timeout_s, 5)


@cache
def _bundle() -> bytes:
    folder = files("orchestrator_tools.host.agent")
    sources = {
        file.name[:-3]: file.read_text("utf-8") for file in folder.iterdir() if file.name.endswith(".py")
    }
    return b64encode(zlib.compress(json.dumps(sources).encode()))


def _bootstrap(settings: dict[str, Any]) -> bytes:
    """One line that even an old Python 3 can parse, sent without waiting for an answer."""
    statements = [
        "sys.version_info >= (3, 8) or sys.exit('Python %d.%d is too old.' % sys.version_info[:2])",
        "import binascii, json, zlib",
        f"sources = json.loads(zlib.decompress(binascii.a2b_base64({_bundle()!r})))",
        "exec(sources['loader'])",
        f"start(sources, {settings!a})",
    ]
    return ";".join(statements).encode() + b"\n"


class Connection:
    def __init__(self, pipe: Pipe, timeout_s: float, state_dir: str | None, former: Identity | None) -> None:
        """Start the agent, which first makes the `former` one leave."""
        self.lost = Event()
        self._pipe = pipe
        self._timeout_s = timeout_s
        self._marker = f"orchestrator-ready-{secrets.token_hex(8)}"
        self._greeting: Future[Reply] = Future()
        self._pending = {0: self._greeting}
        self._ids = count(1)
        self._lock = Lock()
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._silent_beats = 0
        self._timed_out = False
        settings = {
            "marker": self._marker,
            "state_dir": state_dir,
            "former": former and (former.pid, former.started),
            "heartbeat_s": timeout_s / BEATS_PER_TIMEOUT,
            "silence_s": timeout_s * AGENT_PATIENCE,
        }
        self._outbox.put(_bootstrap(settings))
        for loop in (self._write, self._read, self._beat):
            Thread(target=loop, daemon=True, name="host link").start()
        try:
            self.identity = Identity(**self._greeting.result())
        except BaseException as error:
            try:
                if isinstance(error, LinkLostError):
                    raise UserError(self._why_no_agent()) from None
                raise
            finally:
                self.close()

    def send(self, operation: str, arguments: dict[str, Any]) -> tuple[int, Future[Reply]]:
        number, reply = next(self._ids), Future[Reply]()
        frame = json.dumps({"id": number, "op": operation, "args": arguments}).encode() + b"\n"
        with self._lock:
            if self.lost.is_set():
                reply.set_exception(LinkLostError())
            else:
                self._pending[number] = reply
                self._outbox.put(frame)
        return number, reply

    def cancel(self, number: int) -> None:
        self._outbox.put(b'{"cancel":%d}\n' % number)

    def close(self) -> None:
        self._give_up()
        self._pipe.close()

    def _give_up(self) -> None:
        with self._lock:
            self.lost.set()
            pending, self._pending = self._pending, {}
        self._outbox.put(None)
        for reply in pending.values():
            reply.set_exception(LinkLostError())

    def _write(self) -> None:
        with suppress(OSError, EOFError):  # the reader or the heartbeat will notice
            while (frame := self._outbox.get()) and not self.lost.is_set():
                self._pipe.send(frame)

    def _lines(self) -> Iterator[bytes]:
        parts: list[bytes] = []
        while chunk := self._pipe.receive():
            if self._greeting.done():
                self._silent_beats = 0
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                yield b"".join([*parts, end])
                parts = []
            parts.append(rest)

    def _read(self) -> None:
        try:
            with suppress(OSError, EOFError):
                for line in self._lines():
                    self._deliver(line)
        finally:
            self._give_up()

    def _deliver(self, line: bytes) -> None:
        """A line that is no answer is a heartbeat, or was printed by the login's start-up files."""
        if not self._greeting.done():
            line = line.partition(self._marker.encode())[2]
        if (start := line.find(b'{"')) < 0:
            return
        try:
            message = json.loads(line[start:])
        except ValueError:
            self._give_up()  # an answer was garbled, and would be waited for in vain
            return
        with self._lock:
            reply = self._pending.pop(message.get("id", 0), None)
        if reply:
            reply.set_result(message)

    def _beat(self) -> None:
        """Counts beats rather than seconds, so a laptop that slept gives the link a fresh chance."""
        interval = self._timeout_s / BEATS_PER_TIMEOUT
        start_beats = start_timeout(self._timeout_s) / interval
        while not self.lost.wait(interval):
            started = self._greeting.done()
            self._silent_beats = 0 if self._pipe.waits_for_user() else self._silent_beats + 1
            if self._silent_beats > (BEATS_PER_TIMEOUT if started else start_beats):
                self._timed_out = True
                self.close()
            elif started:
                self._outbox.put(HEARTBEAT)

    def _why_no_agent(self) -> str:
        status, errors = self._pipe.last_words()
        said = one_line(errors)
        if self._timed_out:
            return (
                f"The host did not start Python in time. {said} Check the network, and that neither the "
                "login's start-up files nor --exec-prefix wait for input."
            )
        if status == 0 and not said:
            return "Python ended without reading its input. --exec-prefix must pass it on: `docker exec -i`."
        return (
            f"Could not start Python on the host: {said or 'the connection closed.'}\nName a Python 3.8 or "
            "later with --python PATH; if you gave --exec-prefix, check that it works without a terminal."
        )
