"""Cases that are joined by commas start together, and then take turns on the card."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from benchmarks.gpu.cases import running
from benchmarks.gpu.servers import Server

_card = threading.Lock()
_restless: set[int] = set()  # starting, or in a check-up that needs no turn
_unchecked: set[int] = set()
mending: set[str] = set()  # the cases beside which the next ones may start


@contextmanager
def started(server: Server, *, is_checked: bool = True) -> Iterator[None]:
    try:
        with ExitStack() as stack:
            _restless.add(server.port)
            _unchecked.update([server.port] if is_checked else [])
            try:
                stack.enter_context(running(server))
            finally:
                _restless.discard(server.port)
            yield
    finally:
        _unchecked.discard(server.port)


@contextmanager
def for_a_check_up() -> Iterator[None]:
    """Nothing else runs or starts meanwhile."""
    _wait_while(_restless)
    with _card:
        yield
    time.sleep(0.5)  # so that another gets the next turn


@contextmanager
def beside_the_starts(server: Server) -> Iterator[None]:
    """For a server that hardly uses the card, and whose check-up is long."""
    _restless.add(server.port)
    try:
        yield
    finally:
        _restless.discard(server.port)


@contextmanager
def for_a_timed_run(server: Server) -> Iterator[None]:
    """Only what is not timed runs meanwhile."""
    _unchecked.discard(server.port)
    after_the_check_ups()
    with _card:
        mending.add(server.folder.name)
        yield


def after_the_check_ups() -> None:
    _wait_while(_unchecked)


def _wait_while(ports: set[int]) -> None:
    while ports:
        time.sleep(0.2)
