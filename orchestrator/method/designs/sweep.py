"""Measures each of several settings once, and then compares the best like any other change."""

from orchestrator.ledger.entries import Trial
from orchestrator.method.designs import check
from orchestrator.method.designs.compare import compare
from orchestrator.method.evidence import Evidence, Next, Try
from orchestrator.transcript.actions import Arm, Finding, Verdict


def sweep(evidence: Evidence) -> Next:
    tried: list[tuple[Arm, Trial | None]] = []
    for arm in evidence.spec.arms:
        if evidence.case.is_check and isinstance(run := check.symptom_with(evidence, arm.changes), Try):
            return run
        block = next(iter(evidence.blocks(arm.changes)), None)
        if block is None and not evidence.failure(arm.changes):
            return Try(arm.changes)
        tried.append((arm, block))
        cures = block is not None and evidence.healthy(block) and not evidence.spoiled(block)
        if cures and _any_cure_will_do(evidence, block):
            break

    measured = [(arm, block) for arm, block in tried if block]
    usable = [(arm, block) for arm, block in measured if not evidence.spoiled(block)] or measured
    if not usable:
        return compare(evidence, evidence.spec.arms[0].changes)
    best, _ = max(usable, key=lambda pair: _gain(evidence, pair[1]))
    step = compare(evidence, best.changes)
    if not isinstance(step, Verdict):
        return step

    unmeasured = [arm.label for arm, block in tried if block is None]
    if step.status == "ruled_out" and unmeasured:
        step.status = "inconclusive"
        step.reason += f" No figure was had for {', '.join(unmeasured)}, so that is not cleared."
    step.table = [("as found", evidence.baseline.value or 0)]
    step.table += [(arm.label, block.value if block else None) for arm, block in tried]
    if best.remedy and (step.status == "confirmed" or step.keep != "no"):
        step.names = Finding(id=evidence.spec.hypothesis, remedy=best.remedy)
    lead = "Tried" if len(tried) == 1 else f"Best of {len(tried)}:"
    step.reason = f"{lead} {best.label}. {step.reason}"
    return step


def _any_cure_will_do(evidence: Evidence, block: Trial | None) -> bool:
    if evidence.case.is_check:
        return True
    # Where the figure was healthy to begin with, a healthy trial has shown nothing yet.
    was_healthy = evidence.healthy(evidence.baseline)
    gains = block is not None and _gain(evidence, block) >= evidence.rules.min_gain
    return evidence.spec.first_healthy and (gains or not was_healthy)


def _gain(evidence: Evidence, block: Trial) -> float:
    if evidence.case.is_check:
        return block.value or 0
    return evidence.judge.gain(evidence.reading(evidence.baseline), evidence.reading(block))
