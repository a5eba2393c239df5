"""A fault that went along with another's fix. The probes no longer find it, but that does not rule it out."""

from dataclasses import dataclass

from orchestrator.ledger import facts
from orchestrator.ledger.differences import fix_is_kept
from orchestrator.ledger.entries import Trial
from orchestrator.ledger.state import State
from orchestrator.playbook.expressions import sentence, truth
from orchestrator.playbook.probes import what_probes_say
from orchestrator.playbook.schema import Hypothesis


@dataclass(frozen=True)
class GoneAlong:
    reason: str
    evidence: list[int]


def gone_along(spec: Hypothesis, state: State) -> GoneAlong | None:
    """Of a hypothesis that the probes now rule out."""
    for fix in state.goal.mended if state.goal else []:
        if fix.id == spec.id:
            made = "Its fix was made in the same restart as another's, and the probes no longer find it."
            return GoneAlong(f"{made} Before that: {fix.reason}", fix.evidence)
    before = next((trial for trial in _earlier_baselines(state) if _was_there(spec, state, trial)), None)
    if before is None:
        return None
    seen = sentence(spec.because, facts.scope(state, before))
    reason = f"The probes stopped finding it only after {_what_came_after(state, before)}."
    return GoneAlong(f"{reason} Before that: {seen}" if seen else reason, [before.seq])


def _earlier_baselines(state: State) -> list[Trial]:
    """The first measurement of the host as it was found, and as each kept fix left it."""
    kept = set(state.config())
    first_of = {trial.config: trial for trial in reversed(state.case.trials) if trial.result is not None}
    trials = [trial for config, trial in first_of.items() if set(config) <= kept]
    return sorted((trial for trial in trials if trial is not state.baseline), key=lambda trial: trial.seq)


def _was_there(spec: Hypothesis, state: State, before: Trial) -> bool:
    reading = what_probes_say(spec, facts.scope(state, before))
    if reading.proved:
        return True
    if reading.status not in ("open", "suspected"):
        return False
    # A better measurement does rule a mere suspect out. What the fix changed in the other facts does not.
    old_facts_and_new_measurement = facts.scope(state, state.baseline, before.config)
    return truth(spec.ruled_out_if, old_facts_and_new_measurement) is False


def _what_came_after(state: State, before: Trial) -> str:
    fixed = [each for each in state.case.hypotheses.values() if fix_is_kept(state, each)]
    later = [each.id for each in fixed if not any(call.key in before.config for call in each.fix)]
    if later:
        return f"the fix for {' and '.join(later)}"
    return "a restart" if state.baseline and state.baseline.start > before.start else "a later measurement"
