"""The one way an event enters a run: cut, masked, written, folded, and told to whoever watches."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from threading import Condition
from typing import TypeVar

from orchestrator.ledger.fold import fold, fold_all
from orchestrator.ledger.state import State
from orchestrator.transcript.client_cuts import cut_event
from orchestrator.transcript.events import Ended, Event, Intent
from orchestrator.transcript.redaction import Redactor
from orchestrator.transcript.store import Writer

E = TypeVar("E", bound=Event)
Watcher = Callable[[Event, State], None]


class Journal:
    def __init__(self, writer: Writer | None, redactor: Redactor, past: Iterable[Event] = ()) -> None:
        self.writer, self.redactor = writer, redactor
        self.state = fold_all(past)
        self.watchers: list[Watcher] = []
        self.changed = Condition()

    @contextmanager
    def turn(self, lane: str) -> Iterator[State]:
        """Hold the state still, so that a decision and its record are one step."""
        with self.changed:
            yield self.state

    def append(self, event: E) -> E:
        masked = type(event).model_validate(self.redactor.redact(cut_event(event.model_dump(mode="json"))))
        with self.turn(event.lane):
            masked.seq, masked.time = self.state.seq + 1, round(time.time(), 3)
            self.commit(masked)
        return masked

    def commit(self, event: Event) -> None:
        """Write and fold an event that is already numbered. The caller holds the lock."""
        if self.writer:
            about_to_change = isinstance(event, Intent) and not event.undo
            self.writer.append(event, sync=isinstance(event, Intent | Ended), required=about_to_change)
        fold(self.state, event)
        for watch in self.watchers:
            watch(event, self.state)
        self.changed.notify_all()

    def wait(self, until: Callable[[State], bool], timeout_s: float | None = None) -> bool:
        with self.changed:
            return self.changed.wait_for(lambda: until(self.state), timeout_s)
