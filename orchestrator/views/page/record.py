"""What the page's scripts draw, noted as the fold goes by. A step is an event's place in the record."""

from collections import defaultdict
from typing import Any, NamedTuple

from orchestrator.ledger.case import Case
from orchestrator.ledger.entries import Change, Trial
from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator.views import patches, trials
from orchestrator.views.measures import has_draft, recall_words, value_words
from orchestrator.views.narration import STATUS_STYLES, Line, narrate
from orchestrator.views.page import charts
from orchestrator.views.playback import CHANGE_EVENTS, aside, working_seconds
from orchestrator.views.reasons import claim_of, reason_of, standing_of
from orchestrator.views.summary import Summary
from orchestrator.views.text import count

EXPERIMENTS = ""  # the timeline's top row, which is no lane
SHORTEST_WAIT_S = 0.05
ENDINGS = {  # an event that ends a stretch of work, which began with the one before it in its lane
    "probed": ("probe", "Probes"),
    "measured": ("measure", "Measure"),
    "copied": ("change", "Start copies"),
    "replied": ("model", "Model"),
    "prepared": ("wait", "Prepare"),
    "approval": ("wait", "Wait for approval"),
}
FATES = {
    "proposed": "not made",
    "dropped": "not made",
    "undone": "put back",
    "lost": "lost in a restart",
    "in_force": "the same launch",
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
    words: str  # the status, as a reader is told it
    claim: str
    reason: str
    evidence: tuple[int, ...]


def _found(event: e.Event) -> list[Line]:
    """A terminal shows a check-up's findings after the story, so they are not part of it."""
    if not (isinstance(event, e.Decided) and isinstance(event.step, a.Checkup)):
        return []
    named = {each.id: each for each in event.step.findings if each.severity}
    lines = [Line(str(each.severity), f"{id}: {each.claim}", "yellow") for id, each in named.items()]
    return [Line("check-up", count(len(named), "finding") if named else "no finding", "bold"), *lines]


class Record:
    def __init__(self, state: State) -> None:
        self.state = state
        self.events: list[e.Event] = []
        self.lines: list[list[Line]] = []
        self.quiet: list[bool] = []
        self.clock: list[float] = []
        self.spans: list[Span] = []
        self.board: dict[tuple[int, str], list[Standing]] = defaultdict(list)  # by case and id
        self.case_starts = [0]
        self.trails: dict[str, list[int]] = defaultdict(list)
        self.measurements: list[dict[str, Any]] = []
        self._checks: list[tuple[dict[str, Any], Case, Trial]] = []  # whose runs are pooled later
        self._latest: dict[str, int] = {}  # by lane
        self._intents: dict[str, int] = {}
        self._experiment: int | None = None
        self._last_change = "As found"
        self._checkup: int | None = None

    def add(self, event: e.Event) -> None:
        """`state` already holds the event."""
        step, lines = len(self.events), narrate(event, self.state) or _found(event)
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
        for measurement, case, trial in self._checks:
            measurement["figures"][a.PASSED] = (trial.value, trials.shown(case, trial))
        measured = [name for each in self.measurements for name in each["figures"]]
        metrics = sorted(dict.fromkeys(measured), key=lambda name: name != summary.metric)
        self._name_by_their_plots(summary)
        roots = patches.source_roots(self.state)
        return {
            "events": self.events,
            "lines": self.lines,
            "quiet": self.quiet,
            "clock": [round(seconds, 3) for seconds in self.clock],
            "lanes": [(x.id, x.task.title if x.task else "") for x in self.state.lanes.values()],
            "spans": self.spans + cut_short,
            "statuses": list(STATUS_STYLES),
            "board": [(case, id, history) for (case, id), history in self.board.items()],
            "opensAt": None if summary.metric else self._checkup,
            "caseStarts": self.case_starts,
            "metrics": [charts.axis(name) for name in metrics],
            "scales": charts.scales(self.state),
            "experiments": charts.experiments(summary),
            "measurements": self.measurements,
            "ceilingShare": summary.checkup.figures.get("ceiling_share") if summary.checkup else None,
            "changes": [
                {"id": id, "steps": steps, "left": id in left, "fate": left.get(id) or self._fate(id)}
                | self._patch(id, roots)
                for id, steps in self.trails.items()
            ],
        }

    def _name_by_their_plots(self, summary: Summary) -> None:
        """A trial of a bisection or a search has the same name in both plots."""
        labels = {row.seq: row.label for each in summary.trials for row in each.rows if row.out}
        for each in self.measurements:
            each["label"] = labels.get(self.events[each["step"]].seq, each["label"])

    def _patch(self, id: str, roots: list[str]) -> dict[str, str | None]:
        change = self.state.changes.get(id)
        patch = patches.relative(change.preview.diff if change else "", roots)
        return {"root": patch.root, "diff": patch.text}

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
        if event.type in ("probed", "copied") and self.spans and self.spans[-1][2:] == (first, kind, label):
            self.spans[-1] = self.spans[-1]._replace(last=step)  # these run side by side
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
        label = f"Put back: {change.preview.summary}" if kind == "undo" else change.preview.summary
        return Span(self.events[first].lane, first, last, kind, label)

    def _decided(self, step: int, decision: a.Step) -> None:
        if isinstance(decision, a.Update):
            self._note_board(step, [finding.id for finding in decision.findings])
        elif isinstance(decision, a.Checkup):
            self._note_checkup(step, decision)
        elif decision.kind == "conclude":
            self._note_board(step, list(self.state.case.hypotheses))
        elif decision.kind == "experiment":
            self._experiment = step
        elif decision.kind == "goal":
            self.case_starts += [step] * (len(self.state.cases) - len(self.case_starts))
            self._note_board(step, list(self.state.case.hypotheses))

    def _judged(self, step: int, event: e.Judged) -> None:
        self._note_board(step, list(self.state.case.hypotheses))
        if self._experiment is not None:
            kind = event.verdict.status or "open"
            self.spans.append(Span(EXPERIMENTS, self._experiment, step, kind, event.hypothesis))
            self._experiment = None

    def _note_board(self, step: int, ids: list[str]) -> None:
        for id in ids:
            each, history = self.state.case.hypotheses[id], self.board[len(self.state.cases) - 1, id]
            untested = each.untested if each.untested and each.untested not in each.reason else ""
            reason = f"{reason_of(each)} {untested}".strip()
            now = (each.status, standing_of(each), claim_of(each), reason, tuple(each.evidence))
            if not history or history[-1][1:] != now:
                history.append(Standing(step, *now))

    def _note_checkup(self, step: int, checkup: a.Checkup) -> None:
        self._checkup = step
        for each in sorted(checkup.findings, key=lambda each: not each.severity):
            status = "suspected" if each.severity else each.status or "open"
            words, claim = each.severity or standing_of(each), each.claim if each.severity else ""
            standing = Standing(step, status, words, claim or "", each.reason or "", tuple(each.evidence))
            if not (history := self.board[len(self.state.cases) - 1, each.id]):  # playbooks share hypotheses
                history.append(standing)

    def _measured(self, step: int, event: e.Probed | e.Measured) -> None:
        result, case, running = event.result or {}, self.state.case, self.state.experiment
        samples = result["samples"] if isinstance(result.get("samples"), dict) else None
        is_trial = isinstance(event, e.Measured) and bool(result)
        is_check = isinstance(event, e.Measured) and event.passed is not None
        trial = next((each for each in reversed(case.trials) if each.server == event.call.server), None)
        is_further_run = is_check and trial is not None and trial.seq != event.seq
        if is_further_run or not (is_trial or samples is not None):
            return
        names = [*([case.metric] if is_trial and case.metric else []), *(samples or [])]
        if not has_draft(result) and case.metric != "accept_length":
            names = [name for name in names if name != "accept_length"]
        figures = {name: float(result[name]) for name in names if isinstance(result.get(name), int | float)}
        measurement = {
            "step": step,
            "experiment": running.spec.hypothesis if running else "" if is_trial else event.call.tool,
            "label": self._in_force(event.call.server) if is_trial else self._beside_the_trials(result),
            "figures": {name: (value, value_words(name, value)) for name, value in figures.items()},
            "recall": recall_words(result),
            "waits": result.get("waits", []),
        }
        self.measurements.append(measurement)
        if is_check and trial:
            self._checks.append((measurement, case, trial))

    def _beside_the_trials(self, result: dict[str, Any]) -> str:
        """A probe may measure another workload, which is then all that sets it apart."""
        first = self.state.case.first
        usual, own = (first.result or {}).get("workload") if first else None, result.get("workload")
        return f"{self._last_change}, on {own}" if usual and own and own != usual else self._last_change

    def _in_force(self, server: str) -> str:
        """What sets the latest trial apart."""
        if self.state.servers[server].role == "copy":
            (started,) = self.lines[self.events.index(self.state.events[self.state.servers[server].start])]
            return f"A copy, {started.text}"
        config, running = self.state.case.trials[-1].config, self.state.experiment
        if not config:
            return "As found, after a restart" if self.state.subject.restarts else "As found"
        if running is None:
            return self._last_change
        if config == running.baseline.config:
            return "Without the change"
        labels = (arm.label for arm in running.spec.arms if arm.changes == running.wanted)
        return next(labels, "") or self._last_change
