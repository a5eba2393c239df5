"""Rules out that a check passed only because a start was a lucky one.

A script may hold a threshold on speed, and each start has a speed of its own. Then it passes on some starts
and fails on others, however often it is run on each. So here a start counts as one toss of a coin, whose
bias is unknown.
"""

import math
from typing import Any

from orchestrator.ledger.entries import Trial
from orchestrator.method.evidence import PLAIN_RESTART, Evidence, Needs, Try
from orchestrator.method.symptom import Cure
from orchestrator.transcript.actions import COMMAND_CHECK, REQUEST_CHECK, Reason, Verdict, because
from orchestrator_tools import registry

FALSE_CAUSES = 0.01  # the share of experiments on such a check that may confirm an innocent change


def may_decide(evidence: Evidence) -> bool:
    """We know why our own probes and a request fail. Of anything else we see only that it did."""
    tool, baseline = evidence.goal.measure.tool, evidence.baseline
    if (baseline.result or {}).get("server_down"):
        return False
    if tool == REQUEST_CHECK:
        return baseline.failure == "hang"  # its timeout is a threshold too
    return tool == COMMAND_CHECK or not registry.sends_load(tool)


def allowed_chance(suspects: int, guilty: int) -> float:
    """Luck could have pointed at any suspect, so they share what is allowed.

    Single ones get two thirds of it, pairs two thirds of the rest, and so on.
    """
    return float(FALSE_CAUSES * 2 / 3**guilty / math.comb(suspects, guilty))


def chance(passed: int, failed: int) -> float:
    """That starts pass and fail in one given order by luck, with the coin that makes it likeliest."""
    share = passed / (passed + failed)
    return share**passed * (1 - share) ** failed


def starts_to_come(passed: int, failed: int, allowed: float) -> list[bool]:
    """The fewest further starts that rule luck out. True is one with the change, as the last always is."""
    starts = []
    while chance(passed + 1, failed) > allowed:
        with_change = passed < failed
        starts.append(with_change)
        if with_change:
            passed += 1
        else:
            failed += 1
    return [*starts, True]


def contradiction(evidence: Evidence) -> Verdict | None:
    """A change that passed has failed on a later start. To search on would give luck another try."""
    passed = set()
    for trial in _measured(evidence):
        if all(trial.passes):
            passed.add(trial.config)
        elif trial.config in passed:
            return evidence.verdict("inconclusive", because("cure_failed_later"), after=trial, by_luck=True)
    return None


def rule_out(
    evidence: Evidence, cure: Cure, figures: list[dict[str, Any]], passes_wanted: int
) -> Reason | Verdict:
    """Starts the server with the cure and without it until luck is ruled out, or that is in vain."""
    changes, allowed = cure.changes, allowed_chance(cure.suspects, cure.guilty)
    if failure := evidence.failure([]):
        return evidence.gave_up(failure)
    passed, failed = _sides(evidence)
    # A check may also fail only now and then, so a start gets as many runs as any other took to fail.
    longest, latest = max(len(trial.passes) for trial in failed), evidence.latest_trials
    for last in latest:
        is_control = last.config == evidence.baseline.config
        if is_control and all(last.passes) and len(last.passes) < max(longest, passes_wanted):
            raise Needs(Try([PLAIN_RESTART], repeat=True, server=last.server))
        if last in evidence.trials_with(changes) and len(last.passes) < longest:
            raise Needs(Try(changes, repeat=True, server=last.server))
        if is_control and last not in failed:
            why = because("control_passed", trials=figures)
            return evidence.verdict("inconclusive", why, after=last, by_luck=True)
    is_on_the_cure = any(last in passed and last in evidence.trials_with(changes) for last in latest)
    is_on_the_cure &= evidence.running.is_on_copies or evidence.in_force(changes)

    # The host's load may have eased meanwhile, so the launch as found must fail again after the first pass.
    if not any(control.seq > passed[0].seq for control in evidence.trials_with([])):
        to_come = [False, *starts_to_come(len(passed), len(failed) + 1, allowed)]
    elif is_on_the_cure and chance(len(passed), len(failed)) <= allowed:
        return because("not_luck", trials=figures, passed=len(passed), failed=len(failed))
    else:
        to_come = starts_to_come(len(passed), len(failed), allowed)
    most = evidence.most_restarts
    needed = evidence.restarts_at_last_trial + math.ceil(len(to_come) / evidence.width)
    if needed > most:
        why = because(
            "may_be_luck", trials=figures, passed=len(passed), failed=len(failed), needed=needed, most=most
        )
        return evidence.verdict("inconclusive", why, after=evidence.trials_with(changes)[-1])
    if evidence.running.is_on_copies:
        raise Needs([Try.on_new_start(changes if with_change else []) for with_change in to_come])
    if not to_come[0]:
        raise Needs(Try.on_new_start([]))
    if Try(changes).restarts or not evidence.in_force(changes):
        raise Needs(Try(changes))
    raise Needs(Try.on_new_start(changes))


def _sides(evidence: Evidence) -> tuple[list[Trial], list[Trial]]:
    """The starts that passed with a change, and those that failed as the baseline did."""
    baseline, trials = evidence.baseline, _measured(evidence)
    passed = [trial for trial in trials if all(trial.passes) and trial.config != baseline.config]
    failed = [trial for trial in trials if not all(trial.passes) and trial.failure == baseline.failure]
    return passed, [baseline, *failed]


def _measured(evidence: Evidence) -> list[Trial]:
    return [trial for trial in evidence.trials if trial.passes]
