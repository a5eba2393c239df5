"""Tests a change against a check, which passes or fails, and may fail only sometimes.

One failure shows that a change is no cure. How many passes show that it is one depends on how often the
check has failed.
"""

from typing import Any

from orchestrator.ledger import facts
from orchestrator.ledger.entries import Trial
from orchestrator.method import limits, movement
from orchestrator.method.designs import lucky_starts
from orchestrator.method.evidence import PLAIN_RESTART, Evidence, Next, Symptom, Try
from orchestrator.method.judge import MOST_PASSES, Reading, passes_needed, stand_far_apart
from orchestrator.playbook.expressions import truth
from orchestrator.transcript.actions import Call, Calls, Verdict

LUCK, LUCK_IF_QUICK = 0.005, 0.05  # the chance that so many passes in a row mean nothing
MOST_STARTS = 4  # on each side, for a figure that varies from start to start


def symptom_with(evidence: Evidence, changes: list[Call]) -> Try | Symptom:
    blocks = evidence.blocks(changes)
    if evidence.failure(changes) or any(map(evidence.spoiled, blocks)):
        return "different"
    if failing := next((block for block in blocks if not all(block.passes)), None):
        return "same" if failing.failure == evidence.baseline.failure else "different"
    if not blocks:
        return Try(changes)
    # By what was known when the trial began, so that a later failure never sends us back to it.
    wanted = _passes_wanted(evidence, blocks[0].seq)
    passes = sum(len(block.passes) for block in blocks)
    return "gone" if passes >= (wanted or MOST_PASSES) else Try(changes, repeat=True)


def _passes_wanted(evidence: Evidence, before: int) -> int | None:
    if evidence.baseline.is_settled:
        return 1
    earlier = [trial for trial in _same_failures(evidence) if trial.seq < before]
    runs = [passed for trial in earlier for passed in trial.passes]
    if runs == [False] and _is_one_crash(evidence):
        runs.append(False)  # the control, which must fail too before anything is confirmed
    return passes_needed(runs.count(False), len(runs), LUCK_IF_QUICK if evidence.is_quick else LUCK)


def _is_one_crash(evidence: Evidence) -> bool:
    """A crash cannot be repeated without a restart, so one is all that a search begins with."""
    crashed = bool((evidence.baseline.result or {}).get("server_down"))
    return crashed and evidence.baseline.passes == [False] and not evidence.is_quick


def _settle_one_crash(evidence: Evidence, changes: list[Call], story: str) -> Try | Verdict | None:
    """The passes were counted on a control that fails at once. If it took longer, more are needed."""
    if not _is_one_crash(evidence):
        return None
    blocks = evidence.blocks(changes)
    wanted = _passes_wanted(evidence, max(trial.seq for trial in evidence.case.trials) + 1)
    if wanted is None:
        return evidence.verdict("inconclusive", f"{story}, but it crashes too seldom to judge.", blocks[-1])
    return Try(changes, repeat=True) if sum(len(block.passes) for block in blocks) < wanted else None


def _same_failures(evidence: Evidence) -> list[Trial]:
    failing = [trial for trial in evidence.case.trials if not all(trial.passes)]
    return [trial for trial in failing if trial.failure == evidence.baseline.failure]


def cannot_be_judged(evidence: Evidence) -> Verdict | None:
    passes = evidence.baseline.passes
    if all(passes):
        return evidence.verdict("skipped", "Not tested: the check passes as it is, so no change can gain.")
    if _passes_wanted(evidence, evidence.running.began) is None:
        seen = f"{passes.count(False)} of {len(passes)} runs"
        return evidence.verdict(
            "skipped", f"Not tested: the check failed in only {seen}, too seldom to judge."
        )
    return lucky_starts.contradiction(evidence)


def compare(evidence: Evidence, changes: list[Call]) -> Next:
    if verdict := cannot_be_judged(evidence):
        return verdict
    symptom = symptom_with(evidence, changes)
    if isinstance(symptom, Try):
        return symptom
    block = evidence.blocks(changes)[-1]
    story = evidence.story(evidence.baseline, block)
    if symptom == "gone":
        return confirm(evidence, changes, suspects=len(evidence.spec.arms))
    is_proved = evidence.spec.gone_if is not None and evidence.in_force(changes)
    if symptom == "same" and not is_proved:
        # A playbook goes on to a search, which finds faults that mask each other. A planner may stop here.
        if not evidence.running.by_playbook and (name := movement.moved(evidence, block)):
            words = f"{story}, but its `{name}` has changed. This may be one fault of several."
            return evidence.verdict("inconclusive", words, block)
        return evidence.ruled_out(f"{story}: it fails as before.", block)
    how = "as before" if symptom == "same" else f"in another way ({block.failure or 'no error is named'})"
    words = f"{story}: it fails {how}, and another fault may be the reason."
    return evidence.verdict("inconclusive", words, block, keep="for_now" if is_proved else "no")


def confirm(
    evidence: Evidence,
    changes: list[Call],
    lead: str = "",
    *,
    suspects: int = 1,
    guilty: int = 1,
    **more: Any,
) -> Next:
    """The check passes with these changes. It remains to show that a restart alone does not do that.

    The changes take away `guilty` of as many `suspects` as the experiment has tried.
    """
    block = evidence.blocks(changes)[-1]
    story = lead + evidence.story(evidence.baseline, max(evidence.blocks(changes), key=_runs))
    lifted = _proved_limit_is_lifted(evidence, changes, block)
    if isinstance(lifted, Calls):
        return lifted
    if lifted:
        return evidence.confirmed(f"{story} once the fault that a probe had proved was gone.", block, **more)
    if counts := limits.seen_lifted(evidence, changes, block):
        return evidence.confirmed(f"{story}. {counts}", block, **more)

    has_control = _has_control(evidence)
    if not has_control and not evidence.is_quick:
        control = symptom_with(evidence, [PLAIN_RESTART])
        if isinstance(control, Try):
            return control
        if control == "gone":
            words = f"{story}, but it passes after a plain restart too. The restart did it, not the change."
            return evidence.verdict("ruled_out", words, evidence.blocks([])[-1], cures=True)
        if failure := evidence.failure([]):
            return evidence.gave_up(failure)
        has_control = True
    if step := _settle_one_crash(evidence, changes, story):
        return step
    figures = [] if evidence.is_quick else _deciding_figures(evidence, block)
    for name in figures:
        if step := _rule_out_noise(evidence, changes, story, name):
            return step
    is_shown_by_a_figure = any(_varies_or_stands_apart(evidence, name) for name in figures)
    if lucky_starts.may_decide(evidence) and not (is_shown_by_a_figure or evidence.is_quick):
        allowed = lucky_starts.allowed_chance(suspects, guilty)
        wanted = _passes_wanted(evidence, evidence.trials[-1].seq) or MOST_PASSES
        if step := lucky_starts.rule_out(evidence, changes, story, allowed, wanted):
            return step
        words = f"{story}. Lucky starts do not explain it: {lucky_starts.tally(evidence)}."
        return evidence.confirmed(words, block, **more)
    if not evidence.in_force(changes):
        return Try(changes)
    if evidence.is_quick:
        return evidence.kept_unproved(f"{story}.", block, **more)
    words = f"{story}. A restart alone is not the cure, since a fresh start that lacked this fix failed too."
    return evidence.confirmed(words, block, **more)


def _runs(trial: Trial) -> int:
    return len(trial.passes)


def _proved_limit_is_lifted(evidence: Evidence, changes: list[Call], block: Trial) -> Calls | bool | None:
    if evidence.spec.gone_if is None or evidence.rules.strict or not evidence.in_force(changes):
        return False
    return evidence.limit_lifted(block)


def _has_control(evidence: Evidence) -> bool:
    """Whether a start of ours has shown the symptom. With --strict, only the launch as found will do."""
    controls = [t for t in _same_failures(evidence) if t.start > evidence.case.opened]
    if evidence.rules.strict:
        return any(trial in controls for trial in evidence.blocks([]))
    return any(map(evidence.is_control, controls))


def _deciding_figures(evidence: Evidence, passed: Trial) -> list[str]:
    """The noisy figures that the check reads. Empty if it would have failed even with the good ones."""
    good = {
        name: (passed.result or {})[name]
        for name in movement.names_read(evidence)
        if _figures([passed], name)
    }
    if "figure" in good:  # which `passed` stands for
        return list(good)
    with_good_figures = facts.scope(evidence.state, evidence.baseline) | good
    return [] if truth(evidence.goal.healthy_if, with_good_figures) is False else list(good)


def _figures_by_outcome(evidence: Evidence, name: str) -> tuple[list[Reading], list[Reading]]:
    """Of the starts that failed, and of those that passed."""
    passing = [trial for trial in evidence.trials if trial.passes and all(trial.passes)]
    return _figures(_same_failures(evidence), name), _figures(passing, name)


def _varies_or_stands_apart(evidence: Evidence, name: str) -> bool:
    """A figure that is the same on each failing start may only be rounded, which hides its noise."""
    failing, passing = _figures_by_outcome(evidence, name)
    if not (failing and passing):
        return False
    return len({reading.value for reading in failing}) > 1 or stand_far_apart(failing, passing)


def _rule_out_noise(evidence: Evidence, changes: list[Call], story: str, name: str) -> Try | Verdict | None:
    """A check that reads a figure, such as a time, can pass on one start and fail on the next."""
    failing, passing = _figures_by_outcome(evidence, name)
    is_steady = len({reading.value for reading in failing}) <= 1
    if is_steady or not passing or stand_far_apart(failing, passing):
        return None
    a, b = [evidence.baseline, *evidence.blocks([])], evidence.blocks(changes)
    if any(all(trial.passes) for trial in a):
        words = f"{story}, but some starts pass without the change."
        return evidence.verdict("inconclusive", words, b[-1], by_luck=True)
    if evidence.judge.is_certain(_figures(a, name), _figures(b, name)):
        return None
    if len(b) >= MOST_STARTS or evidence.failure([]):
        return evidence.verdict(
            "inconclusive", f"{story}, but its figure varies as much between starts.", b[-1]
        )
    return Try.on_new_start([] if len(a) <= len(b) else changes)


def _figures(trials: list[Trial], name: str) -> list[Reading]:
    """Times and rates. A whole number, such as a status or a count of tokens, has no such noise."""
    found = [(trial.result or {}).get(name) for trial in trials]
    return [Reading(abs(figure), []) for figure in found if isinstance(figure, float)]
