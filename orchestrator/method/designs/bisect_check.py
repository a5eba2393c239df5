"""Bisects commits or patches against a check. Each arm takes out one suspect more than the arm before."""

from orchestrator.method.designs import check
from orchestrator.method.evidence import Evidence, Next, Try


def bisect_check(evidence: Evidence) -> Next:
    if verdict := check.cannot_be_judged(evidence):
        return verdict
    arms = evidence.spec.arms
    fails, cures, point = -1, len(arms), len(arms) - 1  # everything is taken out first
    while fails < point < cures:
        symptom = check.symptom_with(evidence, arms[point].changes)
        if isinstance(symptom, Try):
            return symptom
        if symptom == "different":
            failure = evidence.failure(arms[point].changes)
            words = f"Without {arms[point].label} the check fails in another way, which clears nothing."
            return evidence.gave_up(failure) if failure else evidence.verdict("inconclusive", words)
        fails, cures = (fails, point) if symptom == "gone" else (point, cures)
        point = (fails + cures) // 2
    if cures == len(arms):
        words = f"The check fails as before with all {len(arms)} taken out."
        return evidence.ruled_out(words, evidence.trials[-1], cleared=[arm.label for arm in arms])

    guilty = arms[cures]
    for changes in filter(None, [guilty.fix, guilty.changes]):  # alone, if that is enough
        symptom = check.symptom_with(evidence, changes)
        if isinstance(symptom, Try):
            return symptom
        if symptom == "gone":
            lead = f"Without {guilty.label}. "
            return check.confirm(
                evidence, changes, lead, suspects=len(arms), culprit=guilty.label, diff=guilty.detail
            )
    return evidence.verdict("inconclusive", f"Without {guilty.label} the check passed, and then failed.")
