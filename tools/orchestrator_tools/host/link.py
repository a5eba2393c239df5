"""A connection that comes back: reconnects with back-off, and repeats what is safe to repeat."""

import math
import os
import secrets
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from enum import Enum, auto
from threading import Event, Lock, Thread
from typing import Any

from orchestrator_tools.errors import (
    CannotContinueError,
    ContainerDownError,
    InterruptedStepError,
    ToolError,
    UserError,
)
from orchestrator_tools.host.connection import Connection, LinkLostError, Reply
from orchestrator_tools.host.pipes import LoginError, Pipe
from orchestrator_tools.host.values import Identity

TIMEOUT_VARIABLE = "ORCHESTRATOR_LINK_TIMEOUT"
RECONNECT_S = 120
LONGEST_PAUSE_S = 5
MOST_SENDS = 8  # a request that itself breaks the link must not be repeated for ever
STOP_CHECK_S = 0.05


class Effect(Enum):
    """What a request does to the host, and so what a lost link or a stop means for it."""

    READS = auto()
    IDEMPOTENT = auto()
    ONCE = auto()


def link_timeout() -> float:
    """How long the host may be silent before the link counts as lost."""
    text = os.environ.get(TIMEOUT_VARIABLE) or "15"
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise UserError(f"{TIMEOUT_VARIABLE} is {text!r}. Set it to a number of seconds, or unset it.")


class Link:
    def __init__(
        self,
        open_pipe: Callable[[], Pipe],
        name: str,
        state_dir: str | None,
        notify: Callable[[str], None],
        is_down: Callable[[], bool] = lambda: False,
    ) -> None:
        """`is_down` tells a container that is stopped, and so not worth waiting for, from a lost link."""
        self.is_down = is_down
        self._open_pipe = open_pipe
        self._name = name
        self._state_dir = state_dir
        self._notify = notify
        self._timeout_s = link_timeout()
        self._token = secrets.token_hex(8)
        self._claims: dict[str, str] = {}
        self._closed = Event()
        self._lock = Lock()
        self._reconnecting: Future[Connection] | None = None
        self._gave_up = False
        self._connection = None if is_down() else Connection(open_pipe(), self._timeout_s, state_dir, None)

    @property
    def identity(self) -> Identity:
        return (self._connection or self._live_connection(None)).identity

    def call(self, operation: str, arguments: dict[str, Any], effect: Effect, stop: Event | None) -> Any:
        for _ in range(MOST_SENDS):
            connection = self._live_connection(stop)
            number, reply = connection.send(operation, arguments)
            if not _finishes(reply, stop):
                connection.cancel(number)
                if effect is not Effect.READS:
                    wait([reply])  # the caller will verify, so nothing may take effect later
                raise InterruptedStepError("The step was stopped.")
            try:
                return _unwrap(reply.result())
            except LinkLostError:
                if effect is Effect.ONCE:
                    raise InterruptedStepError(
                        f"The connection to {self._name} was lost, so the step may or may not have run."
                    ) from None
        raise CannotContinueError(f"The connection to {self._name} keeps dropping. Check the network.")

    def claim(self, name: str, holder: str, stop: Event | None) -> str | None:
        arguments = {"name": name, "holder": holder, "link": self._token, "resuming": True}
        other: str | None = self.call("claims.claim", arguments, Effect.IDEMPOTENT, stop)
        if other is None:
            self._claims[name] = holder
        return other

    def close(self) -> None:
        with self._lock:
            self._closed.set()
        if self._connection:
            self._connection.close()

    def _live_connection(self, stop: Event | None) -> Connection:
        if stop and stop.is_set():
            raise InterruptedStepError("The step was stopped.")
        with self._lock:
            self._require_open()
            if self._connection and not self._connection.lost.is_set():
                return self._connection
            if self._reconnecting is None or self._reconnecting.done():
                self._reconnecting = Future()
                Thread(target=self._reconnect_into, args=(self._reconnecting,), daemon=True).start()
            reconnecting = self._reconnecting
        if not _finishes(reconnecting, stop):
            raise InterruptedStepError("The step was stopped.")
        return reconnecting.result()

    def _require_open(self) -> None:
        if self._closed.is_set():
            raise InterruptedStepError(f"The connection to {self._name} is closed.")

    def _reconnect_into(self, outcome: Future[Connection]) -> None:
        """On a thread of its own, so that a stopped lane leaves while the others keep waiting."""
        try:
            if self._connection:
                Thread(target=self._connection.close, daemon=True).start()
            self._notify(f"Lost the connection to {self._name}. Reconnecting.")
            connection = self._reconnect()
            self._notify(f"Reconnected to {self._name}.")
            outcome.set_result(connection)
        except BaseException as error:
            outcome.set_exception(error)

    def _reconnect(self) -> Connection:
        # Once we have given up, each later call gets one try: putting things back must not hang too.
        deadline = time.monotonic() + (0 if self._gave_up else RECONNECT_S)
        pause = 0.1
        while True:
            if self.is_down():
                raise ContainerDownError(
                    f"Nothing runs behind --exec-prefix on {self._name}. Start the container, and try again."
                )
            try:
                return self._connect_again()
            except (UserError, LinkLostError) as error:
                if isinstance(error, LoginError) or time.monotonic() >= deadline:
                    self._gave_up = True
                    raise CannotContinueError(
                        f"Could not reconnect to {self._name}. {error}".strip()
                    ) from None
            self._closed.wait(pause)
            self._require_open()
            pause = min(2 * pause, LONGEST_PAUSE_S)

    def _connect_again(self) -> Connection:
        former = self._connection.identity if self._connection else None
        connection = Connection(self._open_pipe(), self._timeout_s, self._state_dir, former)
        try:
            for name, holder in list(self._claims.items()):
                arguments = {"name": name, "holder": holder, "link": self._token, "resuming": False}
                if other := _unwrap(connection.send("claims.claim", arguments)[1].result()):
                    raise LoginError(f"Meanwhile {other} took over {name}. Wait for it to finish.")
            with self._lock:
                self._require_open()
                self._connection, self._gave_up = connection, False
        except BaseException:
            connection.close()
            raise
        return connection


def _finishes(future: Future[Any], stop: Event | None) -> bool:
    """Wait for `future`. False if `stop` is set first."""
    while not wait([future], STOP_CHECK_S if stop else None).done:
        if stop and stop.is_set():
            return False
    return True


def _unwrap(reply: Reply) -> Any:
    if "error" in reply:
        raise ToolError(reply["error"])
    if "bug" in reply:
        raise RuntimeError(f"The agent failed on the host:\n{reply['bug']}")
    return reply["result"]
