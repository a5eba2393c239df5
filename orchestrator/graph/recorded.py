"""The world as a transcript remembers it, so that the real graph can be driven again offline."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar, cast

from orchestrator.graph.journal import Journal
from orchestrator.ledger.entries import Change
from orchestrator.ledger.fold import fold
from orchestrator.ledger.state import State
from orchestrator.transcript import events as e
from orchestrator.transcript.actions import Ask, Call, CopyStart
from orchestrator.transcript.redaction import Redactor
from orchestrator_tools.contract import ServerStatus, Verification

E = TypeVar("E", bound=e.Event)
FROM_OUTSIDE = (e.Started, e.StopAsked, e.Said, e.Requested)
STALLED_AFTER_S = 5


class Halt(SystemExit):
    """Ends a lane without the tidying that an error would start. A thread dies of it in silence."""


class CutShort(Halt):
    """The lane goes back to planning, as it did when it was recorded."""


class OfflineJournal(Journal):
    """Keeps its events in memory, and lets the lanes take them in any order."""

    def __init__(self) -> None:
        super().__init__(None, Redactor())
        self.trouble: str | None = None

    def halt(self, trouble: str) -> NoReturn:
        with self.changed:
            self.trouble = self.trouble or trouble
            self.changed.notify_all()
        raise Halt

    def append(self, event: E) -> E:
        with self.turn(event.lane):
            event = event.model_copy(update={"seq": self.state.seq + 1, "time": self.state.now})
            self.commit(event)
        return event

    def expects(self, kind: type[e.Event]) -> bool:
        return True

    def cut_short(self, lane: str) -> None:
        """Raises CutShort if the record shows that an error ended this node early."""


class LockstepJournal(OfflineJournal):
    """Lets a lane act only when the record's next event is its own, and holds it to that event."""

    def __init__(self, record: list[e.Event], differ: Callable[[e.Event, e.Event], str | None]) -> None:
        super().__init__()
        self.coming = deque(record)
        self._differ = differ

    @property
    def process_ended(self) -> bool:
        """The process that wrote the record stopped here: at the end, or before a resume."""
        return self.trouble is not None or not self.coming or isinstance(self.coming[0], e.Resumed)

    @contextmanager
    def turn(self, lane: str) -> Iterator[State]:
        with self.changed:
            while True:
                while self.coming and isinstance(self.coming[0], FROM_OUTSIDE):
                    self.commit(self.coming.popleft())
                if self.process_ended:
                    raise Halt
                if (expected := self.coming[0]).lane == lane:
                    break
                if not self.changed.wait(STALLED_AFTER_S) and self.coming and self.coming[0] is expected:
                    self.halt(
                        f"Step #{expected.seq} is in lane {expected.lane}, which the graph does not run."
                    )
            yield self.state

    def append(self, event: E) -> E:
        with self.turn(event.lane):
            if difference := self._differ(self.coming[0], event):
                if not isinstance(event, e.Decided):
                    self.cut_short(event.lane)
                self.halt(difference)
            recorded = self.coming.popleft()
            self.commit(recorded)
        return cast(E, recorded)

    def cut_short(self, lane: str) -> None:
        if self.state.lanes[lane].stopping and self.expects(e.Decided):
            raise CutShort

    def expects(self, kind: type[e.Event]) -> bool:
        return isinstance(self.coming[0], kind)


class RecordedWorld:
    """Answers each question as it was answered then, with the same changes in force."""

    def __init__(self, record: list[e.Event], journal: OfflineJournal) -> None:
        self._journal = journal
        self._answers: dict[Any, deque[Any]] = defaultdict(deque)
        state = State()
        for event in record:
            if isinstance(event, e.Probed | e.Measured):
                self._answers["probe", event.call.key, state.config_of(event.call.server)].append(event)
            elif isinstance(event, e.Copied):
                self._answers[event.type, *(call.key for call in event.start.calls)].append(event)
            elif isinstance(event, e.Permission):
                self._answers[event.type, event.about.key].append(event)
            elif isinstance(event, e.Prepared):
                self._answers[event.type, _identity(event.call)].append(event)
            elif change := state.changes.get(getattr(event, "change", "")):
                self._answers[event.type, _identity(change.call)].append(event)
            elif isinstance(event, e.Replied | e.Looked):
                self._answers[event.type, event.lane].append(event)
            fold(state, event)

    def probe(self, lane: str, calls: list[Call]) -> list[e.Probed]:
        with self._journal.turn(lane) as state:
            found = [
                self._take(lane, ("probe", call.key, state.config_of(call.server)), call.key)
                for call in calls
            ]
        return [
            e.Probed(call=each.call, result=each.result, error=each.error, seconds=each.seconds)
            for each in found
        ]

    def prepare(self, lane: str, change: str, call: Call) -> e.Prepared:
        prepared: e.Prepared = self._take(lane, ("prepared", _identity(call)), call.key)
        return prepared.model_copy(update={"change": change, "call": call})

    def approve(self, lane: str, change: Change) -> e.Approval:
        return cast(e.Approval, self._about(lane, "approval", change))

    def permit(self, lane: str, question: Ask) -> e.Permission:
        key = question.about.key
        return cast(e.Permission, self._take(lane, ("permission", key), f"an answer about {key}"))

    def look(self, lane: str) -> e.Looked:
        if not isinstance(self._journal, LockstepJournal) and not self._answers["looked", lane]:
            return e.Looked(server=ServerStatus(state="unknown"))  # no decision of a playbook rests on it
        return cast(e.Looked, self._take(lane, ("looked", lane), "a last look at the server"))

    def stage(self, lane: str, change: Change) -> None:
        """Nothing is saved, since nothing is changed."""

    def apply(self, lane: str, change: Change) -> e.Applied:
        return cast(e.Applied, self._about(lane, "applied", change))

    def verify(self, lane: str, change: Change) -> e.Verified:
        return cast(e.Verified, self._about(lane, "verified", change))

    def undo(self, lane: str, change: Change) -> None:
        """Only its verification is on record."""

    def verify_undo(self, lane: str, change: Change) -> Verification:
        with self._journal.turn(lane):
            if not self._journal.expects(e.Undone):  # a look after a crash, which found it not yet undone
                return Verification(ok=False, detail="")
        return cast(e.Undone, self._about(lane, "undone", change)).check

    def start_copies(self, lane: str, starts: list[CopyStart]) -> list[e.Copied]:
        keys = [[call.key for call in start.calls] for start in starts]
        found = [self._take(lane, ("copied", *each), f"a copy with {', '.join(each)}") for each in keys]
        return [event.model_copy(update={"start": start}) for event, start in zip(found, starts, strict=True)]

    def end_copies(self, lane: str) -> None:
        """None runs."""

    def release(self, lane: str) -> None:
        """There are no locks to release."""

    def consult(self, lane: str) -> e.Replied:
        return cast(e.Replied, self._take(lane, ("replied", lane), "another reply from the model"))

    def wait(self, until: Callable[[State], bool], timeout_s: float | None) -> None:
        if not isinstance(self._journal, LockstepJournal):  # there, waiting for its turn is the wait
            self._journal.wait(lambda state: until(state) or self._journal.trouble is not None)

    def _about(self, lane: str, kind: str, change: Change) -> e.Event:
        event: e.Event = self._take(lane, (kind, _identity(change.call)), f"how {change.call.key} was {kind}")
        return event.model_copy(update={"change": change.id})

    def _take(self, lane: str, key: Any, wanted: str) -> Any:
        with self._journal.turn(lane) as state:
            if not self._answers[key]:
                self._journal.cut_short(lane)
                self._journal.halt(
                    f"After step #{state.seq} it asks for what the record does not hold: {wanted}"
                )
            return self._answers[key].popleft().model_copy()


def _identity(call: Call) -> str:
    """Without the id of an earlier change, which depends on how the events were numbered."""
    args = {name: value for name, value in call.args.items() if name != "base"}
    return call.model_copy(update={"args": args}).key
