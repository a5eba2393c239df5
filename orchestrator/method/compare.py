"""Tests one set of changes against the server without them."""

from orchestrator.ledger.entries import Trial
from orchestrator.ledger.state import launch_changes
from orchestrator.method.confirm import confirm
from orchestrator.method.evidence import Evidence, Needs, Try, figures_of
from orchestrator.method.symptom import Cure, Symptom
from orchestrator.transcript.actions import RESTART, Call, Verdict, because


def compare(symptom: Symptom, changes: list[Call]) -> Verdict:
    evidence = symptom.evidence
    if failure := evidence.failure(changes):
        return evidence.gave_up(failure)
    if verdict := symptom.obstacle():
        return verdict
    symptom.measure(changes)
    if all(call.tool == RESTART for call in changes) and not launch_changes(changes):
        return restart_alone(evidence, evidence.trials_with(changes)[0])
    if verdict := symptom.short_of_a_cure(changes):
        return verdict
    return confirm(symptom, Cure(changes, suspects=len(evidence.spec.arms)))


def restart_alone(evidence: Evidence, trial: Trial) -> Verdict:
    if spoiled := evidence.spoiled(trial):
        return evidence.verdict("ruled_out", spoiled)
    figures = figures_of(evidence.baseline, trial)
    if evidence.healthy(trial):
        why = because("restart_cures", trials=figures)
        return evidence.verdict("inconclusive", why, after=trial, cures=True)
    return evidence.verdict("ruled_out", because("restart_is_no_cure", trials=figures), after=trial)


def for_the_report(evidence: Evidence, changes: list[Call]) -> Verdict:
    """A measurement that a playbook's notes quote. It tests no hypothesis."""
    if failure := evidence.failure(changes):
        return evidence.gave_up(failure)
    if not (trials := evidence.trials_with(changes)):
        raise Needs(Try(changes))
    return evidence.verdict(None, because("for_comparison", trials=figures_of(trials[0])), after=trials[0])
