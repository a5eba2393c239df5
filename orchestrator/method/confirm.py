"""The symptom went with some changes. They are its cure once neither a restart nor chance is why."""

from orchestrator.method.evidence import Evidence, Needs, Try, figures_of
from orchestrator.method.symptom import Cure, Symptom
from orchestrator.transcript.actions import Reason, Verdict, because


def confirm(symptom: Symptom, cure: Cure) -> Verdict:
    evidence = symptom.evidence
    if proof := symptom.proof(cure):
        return _keep(evidence, cure, proof, is_proved=True)

    cured = evidence.trials_with(cure.changes)[0]
    if evidence.is_quick and symptom.will_do_if_quick(cured):
        why = because("unproved", trials=figures_of(evidence.baseline, cured))
        return _keep(evidence, cure, why, is_proved=False)

    control = symptom.control(cure)
    if control == "gone":
        fresh = evidence.trials_with([])[0]
        why = because("restart_did_it", trials=figures_of(evidence.baseline, cured, fresh))
        return evidence.verdict("ruled_out", why, after=cured, cures=evidence.healthy(fresh))
    if control == "different" and (failure := evidence.failure([])):
        return evidence.gave_up(failure)

    found = symptom.rule_out_chance(cure)
    if isinstance(found, Verdict):
        return found
    return _keep(evidence, cure, found, is_proved=True)


def _keep(evidence: Evidence, cure: Cure, why: Reason, is_proved: bool) -> Verdict:
    """What is kept is what is in force, so the server goes back to the cure first."""
    if not evidence.in_force(cure.changes):
        raise Needs(Try(cure.changes, repeat=evidence.running.is_on_copies))
    last = evidence.trials_with(cure.changes)[-1]
    if is_proved:
        return evidence.works("confirmed", why, after=last)
    return evidence.works("inconclusive", why, after=last, unproved=True)
