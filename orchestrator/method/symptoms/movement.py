"""Whether a check that still fails has moved. Half a cure fails too, and must not be ruled out."""

import math
from fractions import Fraction
from typing import Any

from orchestrator.ledger.entries import Trial
from orchestrator.method.evidence import Evidence
from orchestrator.playbook.expressions import paths
from orchestrator.transcript import events as e

BEHIND_A_PASS = ("text", "figure")  # what `passed` is decided by
STEADY_RUNS = 3
MOST_PARTS = 64  # of a score


def moved(evidence: Evidence, trial: Trial) -> str | None:
    """The first thing that the check reads which is now unlike every run of the baseline."""
    runs, after = baseline_runs(evidence), trial.result or {}
    for name in names_read(evidence):
        if _stands_apart(after.get(name), [run.get(name) for run in runs], evidence.rules.proved_gain):
            return name
    return None


def names_read(evidence: Evidence) -> list[str]:
    """The fields of a result that decide whether the check passes."""
    names = [path[0] for path in paths(evidence.goal.healthy_if)]
    return [*names, *BEHIND_A_PASS] if "passed" in names else names


def baseline_runs(evidence: Evidence) -> list[dict[str, Any]]:
    """A trial keeps the result of one run. These are the results of all of them."""
    baseline, events = evidence.baseline, evidence.state.events.values()
    runs = [event for event in events if isinstance(event, e.Measured) and event.seq >= baseline.seq]
    return [run.result or {} for run in runs[: len(baseline.passes)]]


def has_no_noise(evidence: Evidence) -> bool:
    """The check reads a figure that was the same to its last digit in every run of the baseline."""
    runs = baseline_runs(evidence)
    figures = ([run.get(name) for run in runs] for name in names_read(evidence))
    fine = [each for each in figures if any(map(_is_fine_grained, each))]
    return len(runs) >= STEADY_RUNS and bool(fine) and all(each.count(each[0]) == len(each) for each in fine)


def _is_fine_grained(value: Any) -> bool:
    """A score such as 7 of 8 may come again by chance."""
    if not (isinstance(value, float) and math.isfinite(value)) or float(f"{value:.2g}") == value:
        return False
    digits = len(f"{value:.6f}".rstrip("0").partition(".")[2])
    return round(float(Fraction(value).limit_denominator(MOST_PARTS)), digits) != round(value, digits)


def _stands_apart(value: Any, earlier: list[Any], margin: float) -> bool:
    """A fraction shifts a little with any change, however steady it is from run to run."""
    if len(earlier) > 1 and all(each == earlier[0] for each in earlier) and not _is_fine_grained(earlier[0]):
        return bool(value != earlier[0])
    if not earlier or not all(isinstance(each, int | float) for each in [value, *earlier]):
        return False
    sizes = [abs(each) for each in earlier]
    return not min(sizes) / (1 + margin) <= abs(value) <= max(sizes) * (1 + margin)
