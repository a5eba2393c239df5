"""Reads a record for its confirmed causes, and for what was seen before and after each fix."""

from dataclasses import dataclass, field
from typing import Any

from orchestrator.ledger import facts
from orchestrator.ledger.case import Case
from orchestrator.ledger.entries import Config, Hypothesis
from orchestrator.ledger.fold import fold
from orchestrator.ledger.state import State
from orchestrator.transcript import events as e
from orchestrator.transcript.actions import Goal

Report = dict[str, Any]


@dataclass(frozen=True)
class Cause:
    hypothesis: Hypothesis
    before: Report  # from server_inspect. It is empty if nobody looked.
    after: Report
    as_found: Report = field(default_factory=dict)  # before the run had changed anything

    @property
    def culprits(self) -> list[str]:
        """What a search or a bisection singled out."""
        return self.hypothesis.verdict.culprits if self.hypothesis.verdict else []


@dataclass
class Symptom:
    goal: Goal
    playbook: str | None  # the text of the one that set the goal
    names: dict[str, Any]  # what its expressions saw in the end
    causes: list[Cause] = field(default_factory=list)


@dataclass(frozen=True)
class _Inspection:
    seq: int
    config: Config
    report: Report


@dataclass
class Findings:
    state: State
    symptoms: list[Symptom]
    quick: list[str]  # the ids of changes that were kept without proof


def read(record: list[e.Event]) -> Findings:
    state, inspections = State(), []
    confirmed: dict[tuple[int, str], tuple[Case, Hypothesis, int]] = {}
    names: dict[int, dict[str, Any]] = {}
    for event in record:
        fold(state, event)
        if isinstance(event, e.Probed) and event.call.tool == "server_inspect" and event.result:
            inspections.append(_Inspection(event.seq, state.config_in_force(), event.result))
        if isinstance(event, e.Judged) and state.goal:
            names[state.case.opened] = facts.scope(state)
            for each in state.case.hypotheses.values():
                if each.status == "confirmed":
                    confirmed.setdefault((state.case.opened, each.id), (state.case, each, event.seq))

    judged = (each for case in state.cases for each in case.hypotheses.values())
    quick = [each.id for each in judged if each.verdict and each.verdict.unproved]
    symptoms: dict[int, Symptom] = {}
    for (opened, id), (case, _, seq) in confirmed.items():
        hypothesis = case.hypotheses.get(id)
        if case.goal is None or hypothesis is None or hypothesis.status != "confirmed":
            continue
        same = next((each for each in symptoms.values() if each.goal.asks_the_same(case.goal)), None)
        symptom = same or symptoms.setdefault(
            opened, Symptom(case.goal, _playbook(state, opened), names[opened])
        )
        symptom.causes.append(_cause(hypothesis, seq, inspections))
    return Findings(state, list(symptoms.values()), quick)


def _cause(hypothesis: Hypothesis, confirmed_at: int, inspections: list[_Inspection]) -> Cause:
    """The two looks must differ by this fix alone, or another change would be taken for part of it."""
    fix = {call.key for call in hypothesis.fix}
    without = [each for each in inspections if each.seq < confirmed_at and fix.isdisjoint(each.config)]
    before = min(reversed(without), key=lambda each: len(each.config), default=None)
    pairs = (
        (one, other)
        for one in reversed(without)
        for other in inspections
        if other.seq > one.seq and set(other.config) == set(one.config) | fix
    )
    as_found = next((each.report for each in inspections if not each.config), {})
    if pair := next(pairs, None):
        return Cause(hypothesis, pair[0].report, pair[1].report, as_found)
    return Cause(hypothesis, before.report if before else {}, {}, as_found)


def _playbook(state: State, opened: int) -> str | None:
    event = state.events[opened]
    if not (isinstance(event, e.Decided) and event.by == "playbook"):
        return None
    return (state.lanes[event.lane].task or state.started).playbook
