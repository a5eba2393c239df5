"""A stored run told again by the live run's own view, whole or narrowed to one question."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator.views import patches, report
from orchestrator.views.narration import STATUS_STYLES, Line, narrate
from orchestrator.views.playback import CHANGE_EVENTS, aside
from orchestrator.views.reasons import claim_of, reason_of, standing_of
from orchestrator.views.summary import left_changed, summarize
from orchestrator.views.terminal import TerminalView, print_lines, stamp
from orchestrator.views.text import diff_text
from orchestrator_tools.errors import UserError, did_you_mean

Pace = Callable[[e.Event, bool], None]
"""Waits before an event. It is told whether the event puts anything on the screen."""


@dataclass(frozen=True)
class Focus:
    """An event is shown if it meets all of these."""

    hypothesis: str | None = None
    task: str | None = None
    changes: bool = False

    def __bool__(self) -> bool:
        return self != Focus()

    def check(self, state: State) -> None:
        named = (
            (
                "hypothesis",
                self.hypothesis,
                list({id: None for case in state.cases for id in case.hypotheses}),
            ),
            ("task", self.task, list(state.lanes)),
        )
        for noun, given, known in named:
            if given is not None and given not in known:
                hint = did_you_mean(given, known) if known else " It has none."
                raise UserError(f"This run has no {noun} {given!r}.{hint}")


class Retelling:
    def __init__(self, view: TerminalView, state: State, focus: Focus, pace: Pace | None = None) -> None:
        self.view, self.state, self.focus, self.pace = view, state, focus, pace
        self._told: set[int] = set()

    def tell(self, events: Iterable[e.Event]) -> None:
        """`state` holds each event by the time it arrives."""
        narrowed = bool(self.focus)
        for event in events:
            for shown in self._in_focus(event) if narrowed else [event]:
                if self.pace:
                    self.pace(shown, bool(narrate(shown, self.state)))
                self.view.show(shown, self.state)
                if self.focus.changes:
                    self._audit(shown)

    def close(self) -> None:
        console = self.view.console
        if not self.focus:
            return report.show(console, summarize(self.state))
        lines = []
        if found := self.state.hypothesis(self.focus.hypothesis or ""):
            cited = ", ".join(f"#{seq}" for seq in found.evidence)
            lines += [Line(standing_of(found), f"{found.id}: {claim_of(found)}", STATUS_STYLES[found.status])]
            reason = reason_of(found)
            parts = {"reason": reason, "not tested": found.untested, "evidence": cited}
            lines += [Line(verb, words) for verb, words in parts.items() if words]
        if self.focus.changes:
            left = [f"{each.summary} ({each.why})" for each in left_changed(self.state)]
            lines += [Line("left changed", words, "bold") for words in left or ["Nothing."]]
        if lines:
            console.print()
        return print_lines(console, lines)

    def _in_focus(self, event: e.Event) -> list[e.Event]:
        if isinstance(event, e.Started):
            return [event]  # it says which run this is, and whether it is the lab
        events = [event] if self.focus.hypothesis is None else self._about(self.focus.hypothesis, event)
        if (task := self.focus.task) is not None:
            events = [x for x in events if x.lane == task or (isinstance(x, e.TaskStarted) and x.id == task)]
        return [each for each in events if each.type in CHANGE_EVENTS or not self.focus.changes]

    def _about(self, id: str, event: e.Event) -> list[e.Event]:
        """Evidence is known for what it is only once it is cited, so it is shown just before that."""
        running = self.state.experiment
        match event:
            case e.Decided(step=a.Update(findings=findings)):
                own = [finding for finding in findings if finding.id == id and finding.status]
                narrowed = event.model_copy(update={"step": a.Update(findings=own)})
                return [*self._untold(seq for finding in own for seq in finding.evidence), narrowed]
            case e.Judged() if event.hypothesis == id:
                return self._untold([*event.verdict.evidence, event.seq])
        testing = running and running.spec.hypothesis == id and running.lane == event.lane
        return self._untold([event.seq]) if testing and event.type != "task_started" else []

    def _untold(self, numbers: Iterable[int]) -> list[e.Event]:
        new = sorted(set(numbers) - self._told)
        self._told.update(new)
        return [self.state.events[seq] for seq in new if seq in self.state.events]

    def _audit(self, event: e.Event) -> None:
        console = self.view.console
        if isinstance(event, e.Prepared | e.Approval) and not narrate(event, self.state):
            print_lines(console, [aside(event)], stamp(event, self.state), event.lane)
        if isinstance(event, e.Prepared) and event.preview and event.preview.diff:
            patch = patches.relative(event.preview.diff, patches.source_roots(self.state))
            print_lines(console, [Line("in", patch.root, "dim")] if patch.root else [], " " * 11)
            console.print(diff_text(patch.text), soft_wrap=True)
