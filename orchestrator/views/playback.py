"""A stored run, folded one event at a time, with whatever is wrong with the record put into words."""

from collections.abc import Iterator
from pathlib import Path

from orchestrator.ledger.fold import fold
from orchestrator.ledger.state import State
from orchestrator.transcript import events as e
from orchestrator.transcript import store
from orchestrator.views.narration import Line

LONGEST_PAUSE_S = 1.0
MOST_NAMED = 10
CHANGE_EVENTS = {"prepared", "approval", "intent", "applied", "verified", "undone"}


class Playback:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = State()
        self._reader = store.Reader(folder)
        self._unusable: list[str] = []

    def advance(self) -> Iterator[e.Event]:
        """The events written since the last call. `state` holds each one by the time it is yielded."""
        for event in self._reader.read():
            if not self.state.events and not isinstance(event, e.Started):
                known = {"run": self.folder.resolve().name, "where": "an unknown host", "time": event.time}
                self.state.started = self.state.started.model_copy(update=known)
            if event.type == "measured" and not self._has_sound_figures(event):
                self._unusable.append(f"Event #{event.seq} is damaged: its result cannot be used.")
                continue
            fold(self.state, event)
            yield event

    def _has_sound_figures(self, event: e.Event) -> bool:
        """A tool's result is plain JSON, which parsing does not check."""
        result = getattr(event, "result", None) or {}
        metrics = ["accept_length", "tok_s", self.state.goal.metric if self.state.goal else ""]
        positions = result.get("by_position") or []
        return (
            isinstance(result.get("workload"), str | None)
            and all(isinstance(result.get(name), int | float | None) for name in metrics)
            and isinstance(positions, list)
            and all(isinstance(share, int | float) for share in positions)
        )

    def finish(self) -> None:
        for _ in self.advance():
            pass

    def damage(self) -> list[str]:
        """What has been found wrong so far."""
        found = self._reader.damage + self._unusable
        held = self.state.events
        if (missing := max(held, default=0) - len(held)) > len(found):
            first = next(seq for seq in range(1, len(held) + 2) if seq not in held)
            found.append(f"Events are missing from the record: {missing}, starting with #{first}.")
        transcript = self.folder / store.TRANSCRIPT
        if not store.is_being_written(self.folder) and transcript.stat().st_size > self._reader.offset:
            found.append(f"The last line of {transcript} is cut short.")
        more = len(found) - MOST_NAMED
        return [*found[:MOST_NAMED], f"And {more} more."] if more > 0 else found


def working_seconds(earlier: e.Event | None, event: e.Event) -> float:
    """The time between two events, less the hours for which a run can wait to be spoken to or resumed."""
    seconds = max(0.0, event.time - earlier.time) if earlier else 0.0
    waited = event.type in ("resumed", "said", "requested")
    return min(seconds, LONGEST_PAUSE_S) if waited else seconds


def aside(event: e.Event) -> Line:
    """Words for an event that the live story passes over and an audit wants."""
    if isinstance(event, e.Decided):
        return Line("decided", f"{event.step.kind.replace('_', ' ')}, by {event.by}", "dim")
    match event:
        case e.Prepared(preview=preview) if preview:
            return Line("prepared", preview.summary, "dim")
        case e.Approval():
            return Line("approved" if event.granted else "declined", event.reason, "dim")
        case e.Applied():
            return Line("applied", "not believed until verified", "dim")
        case e.Requested(request=request):
            return Line("asked", request.name, "dim")
        case e.Replied(requests=requests):
            return Line("model", "calls " + (", ".join(each.name for each in requests) or "nothing"), "dim")
        case e.Ended(outcome=outcome):
            return Line("ended", (outcome or "").replace("_", " "), "dim")
    return Line(event.type.replace("_", " "), "", "dim")
