"""Cases that are joined by commas start together, and then take turns on the card."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from benchmarks.gpu.cases import running
from benchmarks.gpu.servers import Server

_card = threading.Lock()
_starting: set[int] = set()
_unchecked: set[int] = set()


@contextmanager
def started(server: Server, *, is_checked: bool = True) -> Iterator[None]:
    try:
        with ExitStack() as stack:
            _starting.add(server.port)
            _unchecked.update([server.port] if is_checked else [])
            try:
                stack.enter_context(running(server))
            finally:
                _starting.discard(server.port)
            yield
    finally:
        _unchecked.discard(server.port)


@contextmanager
def for_a_check_up(server: Server) -> Iterator[None]:
    """Nothing else runs or starts meanwhile."""
    _wait_while(_starting)
    with _card:
        yield
    _unchecked.discard(server.port)


@contextmanager
def for_a_timed_run() -> Iterator[None]:
    """Only what is not timed runs meanwhile."""
    after_the_check_ups()
    with _card:
        yield


def after_the_check_ups() -> None:
    _wait_while(_unchecked)


def _wait_while(ports: set[int]) -> None:
    while ports:
        time.sleep(0.2)
