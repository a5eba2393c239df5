"""Whether the symptom is there at all. One passing run, or one noisy figure, does not say."""

import math
from typing import Any

from orchestrator.ledger import facts
from orchestrator.ledger.entries import Lane, Trial
from orchestrator.ledger.state import State
from orchestrator.method import judge
from orchestrator.transcript import events as e

FAILURES_WANTED = 3  # they tell how often a check fails, and so how many passes will show a cure
MOST_RUNS_WHILE_PASSING, MOST_RUNS = 20, 60
MOST_MEASUREMENTS = 10
BUDGET_S = 45
SHORT_S = 15
SHORT_MARGIN = 0.15  # on a GPU, two short measurements of one process have been further apart than this
PERFECT = 1e12


def passed(state: State, result: dict[str, Any] | None, server: str) -> bool | None:
    """Whether a new result passes, if the symptom is a check. None leaves it to the goal's metric."""
    goal = state.goal
    if goal is None or result is None:
        return None
    trial = Trial(0, state.config_of(server), result, state.servers[server].start)
    if not (state.case.is_check or _fails_whatever_the_metric(state, trial)):
        return None
    found = facts.meets_goal(state, trial)
    return False if found is None and result.get("failure") else found


def _fails_whatever_the_metric(state: State, trial: Trial) -> bool:
    """A playbook may name a metric, while `healthy_if` is about something else, such as the text."""
    assert state.goal is not None
    if state.case.first is not None or state.case.is_start:
        return False
    extremes = (facts.would_meet_goal(state, trial, figure) for figure in (0, PERFECT))
    return facts.meets_goal(state, trial) is False and all(found is False for found in extremes)


def needs_another_run(state: State, lane: Lane) -> bool:
    trial = state.baseline
    last = next(
        (event for event in reversed(lane.events) if not isinstance(event, e.Requested | e.Said)), None
    )
    has_just_measured = isinstance(last, e.Measured) and last.error is None
    if not has_just_measured or trial is None or trial is not state.case.trials[-1]:
        return False
    if trial.is_settled or state.servers[trial.server].is_down:
        return False
    has_time = trial.seconds < BUDGET_S
    if not trial.passes:
        return is_too_close_to_tell(state) and has_time and len(trial.figures) < MOST_MEASUREMENTS
    if all(trial.passes):
        return has_time and len(trial.passes) < MOST_RUNS_WHILE_PASSING
    return trial.passes.count(False) < FAILURES_WANTED and len(trial.passes) < MOST_RUNS


def is_too_close_to_tell(state: State) -> bool:
    """Whether the threshold lies within the noise of the speed that was found."""
    goal, trial = state.goal, state.baseline
    if goal is None or trial is None or trial is not state.case.first:
        return False
    if not goal.traits.is_speed or not trial.figures:
        return False
    ends = {facts.would_meet_goal(state, trial, end) for end in interval(trial, goal.metric)}
    return ends == {True, False}


def interval(trial: Trial, metric: str) -> tuple[float, float]:
    """Where the true figure lies, 95 times in 100."""
    if len(trial.figures) > 1:
        margin = judge.margin(trial.figures)
    else:
        margin = judge.margin((trial.result or {}).get("samples", {}).get(metric, []))
        margin = max(margin, SHORT_MARGIN if 0 < trial.seconds < SHORT_S else 0)
    value = trial.value or 0
    return value / math.exp(margin), value * math.exp(margin)
