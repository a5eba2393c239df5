"""What the page's scripts draw, noted as the fold goes by. A step is an event's place in the record."""

from collections import defaultdict
from typing import Any, NamedTuple

from orchestrator.ledger.entries import Change
from orchestrator.ledger.state import State
from orchestrator.method.figures import metric_name
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator.views.narration import STATUS_STYLES, Line, narrate
from orchestrator.views.playback import CHANGE_EVENTS, aside, working_seconds
from orchestrator.views.reasons import reason_of
from orchestrator.views.summary import Summary

EXPERIMENTS = ""  # the timeline's top row, which is no lane
SHORTEST_WAIT_S = 0.05
ENDINGS = {  # an event that ends a stretch of work, which began with the one before it in its lane
    "probed": ("probe", "Probes"),
    "measured": ("measure", "Measure"),
    "replied": ("model", "Model"),
    "prepared": ("wait", "Prepare"),
    "approval": ("wait", "Wait for approval"),
}
FATES = {
    "proposed": "not made",
    "dropped": "not made",
    "undone": "put back",
    "lost": "lost in a restart",
    "in_force": "changed no setting",
}


class Span(NamedTuple):
    lane: str
    first: int
    last: int
    kind: str
    label: str


class Standing(NamedTuple):
    """A hypothesis, from one step until its next standing."""

    step: int
    status: str
    claim: str
    reason: str
    evidence: tuple[int, ...]


class Record:
    def __init__(self, state: State) -> None:
        self.state = state
        self.events: list[e.Event] = []
        self.lines: list[list[Line]] = []
        self.quiet: list[bool] = []
        self.clock: list[float] = []
        self.spans: list[Span] = []
        self.board: dict[str, list[Standing]] = defaultdict(list)
        self.trails: dict[str, list[int]] = defaultdict(list)
        self.measurements: list[dict[str, Any]] = []
        self._latest: dict[str, int] = {}  # by lane
        self._intents: dict[str, int] = {}
        self._experiment: int | None = None
        self._last_change = "As found"

    def add(self, event: e.Event) -> None:
        """`state` already holds the event."""
        step, lines = len(self.events), narrate(event, self.state)
        self.clock.append(self.clock[-1] + working_seconds(self.events[-1], event) if step else 0)
        self.events.append(event)
        self.lines.append(lines or [aside(event)])
        self.quiet.append(not lines)
        if event.type in ENDINGS:
            self._stretch(step, event)
        if event.type in CHANGE_EVENTS:
            self._change(step, event)
        elif isinstance(event, e.Decided):
            self._decided(step, event.step)
        elif isinstance(event, e.Probed | e.Measured):
            self._measured(step, event)
        elif isinstance(event, e.Judged):
            self._judged(step, event)
        self._latest[event.lane] = step

    def data(self, summary: Summary) -> dict[str, Any]:
        left = {each.id: each.why for each in summary.left_changed}
        cut_short = [
            self._change_span(self.state.changes[id], first, len(self.events) - 1, "failed")
            for id, first in self._intents.items()
        ]
        metrics = [summary.metric, *(name for each in self.measurements for name in each["metrics"])]
        return {
            "events": self.events,
            "lines": self.lines,
            "quiet": self.quiet,
            "clock": [round(seconds, 3) for seconds in self.clock],
            "lanes": [(x.id, x.task.title if x.task else "") for x in self.state.lanes.values()],
            "spans": self.spans + cut_short,
            "statuses": list(STATUS_STYLES),
            "board": list(self.board.items()),
            "metrics": [(name, metric_name(name)) for name in dict.fromkeys(metrics) if name],
            "measurements": self.measurements,
            "changes": [
                {"id": id, "steps": steps, "left": id in left, "fate": left.get(id) or self._fate(id)}
                for id, steps in self.trails.items()
            ],
        }

    def _fate(self, id: str) -> str:
        change = self.state.changes.get(id)
        if change is None:
            return "not made" if len(self.trails[id]) == 1 else "its record is incomplete"
        replaced = change.status == "in_force" and change.launch_after != change.launch_before
        return "replaced by a later launch" if replaced else FATES[change.status]

    def _stretch(self, step: int, event: e.Event) -> None:
        first, (kind, label) = self._latest.get(event.lane, step), ENDINGS[event.type]
        if isinstance(event, e.Prepared) and event.preview:
            label += f": {event.preview.summary}"
        if kind == "probe" and self.spans and self.spans[-1][2:4] == (first, kind):
            self.spans[-1] = self.spans[-1]._replace(last=step)  # probes run side by side
        elif kind != "wait" or self.clock[step] - self.clock[first] > SHORTEST_WAIT_S:
            self.spans.append(Span(event.lane, first, step, kind, label))

    def _change(self, step: int, event: e.Event) -> None:
        id = getattr(event, "change", "")
        self.trails[id].append(step)
        if (change := self.state.changes.get(id)) is None:
            return
        if isinstance(event, e.Intent):
            self._intents[id] = step
        elif isinstance(event, e.Verified | e.Undone) and id in self._intents:
            kind = "failed" if not event.check.ok else "undo" if event.type == "undone" else "change"
            self.spans.append(self._change_span(change, self._intents.pop(id), step, kind))
            if event.check.ok and not change.chore and (change.call.args or not change.is_restart):
                self._last_change = self.spans[-1].label

    def _change_span(self, change: Change, first: int, last: int, kind: str) -> Span:
        label = "Put back: " * (kind == "undo") + change.preview.summary
        return Span(self.events[first].lane, first, last, kind, label)

    def _decided(self, step: int, decision: a.Step) -> None:
        if isinstance(decision, a.Update):
            self._note_board(step, [finding.id for finding in decision.findings])
        elif decision.kind == "conclude":
            self._note_board(step, list(self.state.case.hypotheses))
        elif decision.kind == "experiment":
            self._experiment = step

    def _judged(self, step: int, event: e.Judged) -> None:
        self._note_board(step, list(self.state.case.hypotheses))
        if self._experiment is not None:
            kind = event.verdict.status or "open"
            self.spans.append(Span(EXPERIMENTS, self._experiment, step, kind, event.hypothesis))
            self._experiment = None

    def _note_board(self, step: int, ids: list[str]) -> None:
        for id in ids:
            each, history = self.state.case.hypotheses[id], self.board[id]
            untested = each.untested if each.untested and each.untested not in each.reason else ""
            now = (each.status, each.claim, f"{reason_of(each)} {untested}".strip(), tuple(each.evidence))
            if not history or history[-1][1:] != now:
                history.append(Standing(step, *now))

    def _measured(self, step: int, event: e.Probed | e.Measured) -> None:
        result = event.result or {}
        samples = result.get("samples")
        if not (isinstance(samples, dict) or (result and event.type == "measured")):
            return
        running = self.state.experiment
        self.measurements.append(
            {
                "step": step,
                "experiment": running.spec.hypothesis if running else "",
                "label": self._in_force() if event.type == "measured" else self._last_change,
                "metrics": list(samples) if isinstance(samples, dict) else [],
            }
        )

    def _in_force(self) -> str:
        """What sets the latest trial apart."""
        config, running = self.state.case.trials[-1].config, self.state.experiment
        if not config:
            return "As found, after a restart" if self.state.restarts else "As found"
        if running is None:
            return self._last_change
        if config == running.baseline.config:
            return "Without the change"
        if running.spec.design == "bisect":  # its arms are named for the last of many suspects taken out
            return self._last_change
        labels = (arm.label for arm in running.spec.arms if arm.changes == running.wanted)
        return next(labels, "") or self._last_change
