"""The data of the page's plots, with every label and figure already in words."""

from typing import Any

from orchestrator.ledger import facts
from orchestrator.ledger.fold import as_each_case_ended
from orchestrator.ledger.state import State
from orchestrator.views.figures import SHARES, metric_name
from orchestrator.views.measures import UNITS, value_words
from orchestrator.views.summary import Summary

HALVINGS = 24
FARTHEST = 100  # times the largest figure, beyond which a threshold is not looked for


def axis(metric: str) -> dict[str, Any]:
    unit = UNITS.get(metric, "")
    name = "checks passed" if metric == "score" else metric_name(metric)
    return {
        "id": metric,
        "name": name,
        "unit": unit,
        "share": metric in SHARES,
        "plotted": metric != "started",
    }


def scales(state: State) -> list[dict[str, Any]]:
    """For each case: the largest figure, so that its plots share one scale, and the lines to draw."""
    found = []
    for then in [*as_each_case_ended(state), state]:
        largest = max((trial.value or 0 for trial in then.case.trials), default=0)
        found.append({"metric": then.case.metric, "largest": largest, "lines": _lines(then, largest)})
    return found


def _lines(state: State, largest: float) -> list[dict[str, Any]]:
    case, goal = state.case, state.goal
    if goal is None or case.first is None or case.is_check or case.is_start:
        return []
    lines = []
    if (threshold := _threshold(state, largest)) is not None:
        side = "from" if goal.traits.higher_is_better else "up to"
        words = f"healthy {side} {value_words(goal.metric, threshold)}"
        lines.append({"kind": "threshold", "value": threshold, "words": words})
    reference = facts.scope(state, case.first).get("reference")
    if isinstance(reference, int | float):
        words = f"reference {value_words(goal.metric, reference)}"
        lines.append({"kind": "reference", "value": reference, "words": words})
    return lines


def _threshold(state: State, largest: float) -> float | None:
    """The figure at which `healthy_if` turns, found by trying figures, so that any playbook has its line."""
    first = state.case.first
    assert first is not None
    low, high = 0.0, FARTHEST * (largest or 1)
    at_low, at_high = (facts.would_meet_goal(state, first, end) for end in (low, high))
    if {at_low, at_high} != {True, False}:
        return None
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if facts.would_meet_goal(state, first, middle) == at_low else (low, middle)
    return float(f"{high:.4g}")


def experiments(summary: Summary) -> list[dict[str, Any]]:
    return [vars(each) | {"axis": axis(each.metric)} for each in summary.trials]
