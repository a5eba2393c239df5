"""Measures each of several settings once, and then compares the best like any other change."""

from orchestrator.ledger.entries import Trial
from orchestrator.method.compare import compare
from orchestrator.method.evidence import Needs, Try
from orchestrator.method.symptom import Symptom
from orchestrator.transcript.actions import Arm, Finding, Verdict, because


def sweep(symptom: Symptom) -> Verdict:
    evidence = symptom.evidence
    has_a_figure = any(evidence.trials_with(each.changes) for each in evidence.spec.arms)
    is_refused = evidence.state.lanes[evidence.running.lane].refusal_of_all and not has_a_figure
    tried = [] if is_refused else _try_settings(symptom)
    measured = [(setting, trial) for setting, trial in tried if trial]
    usable = [(setting, trial) for setting, trial in measured if not evidence.spoiled(trial)] or measured
    if not usable:
        return compare(symptom, evidence.spec.arms[0].changes)
    best, _ = max(usable, key=lambda pair: symptom.score(pair[1]))

    verdict = compare(symptom, best.changes)
    verdict.why.insert(0, because("best_of", tried=len(tried), label=best.label))
    verdict.tried = [([setting.label], trial.value if trial else None) for setting, trial in tried]
    unmeasured = [setting.label for setting, trial in tried if trial is None]
    if verdict.status == "ruled_out" and unmeasured:
        verdict.status = "inconclusive"
        verdict.why.append(because("unmeasured", labels=unmeasured))
    if best.remedy and (verdict.status == "confirmed" or verdict.keep != "no"):
        verdict.names = Finding(id=evidence.spec.hypothesis, remedy=best.remedy)
    return verdict


def _try_settings(symptom: Symptom) -> list[tuple[Arm, Trial | None]]:
    evidence, settings = symptom.evidence, symptom.evidence.spec.arms
    ends_at_a_cure = symptom.is_all_or_nothing or evidence.spec.first_healthy
    untried = [Try(each.changes) for each in settings if not evidence.is_tried(each.changes)]
    if untried and not ends_at_a_cure:
        raise Needs(untried)

    tried = []
    for setting in settings:
        symptom.measure(setting.changes)
        trial = next(iter(evidence.trials_with(setting.changes)), None)
        tried.append((setting, trial))
        if ends_at_a_cure and trial and _cures(symptom, trial):
            break
    return tried


def _cures(symptom: Symptom, trial: Trial) -> bool:
    evidence = symptom.evidence
    if not evidence.healthy(trial) or evidence.spoiled(trial):
        return False
    # Where it was healthy to begin with, a healthy trial has shown nothing yet.
    return not evidence.healthy(evidence.baseline) or symptom.score(trial) >= evidence.rules.min_gain
