"""Designs of experiment. Each is a pure function from the trials so far to the next trial or a verdict."""

from orchestrator.method.designs import bisect, bisect_check, compare, observe, search, sweep
from orchestrator.method.evidence import Evidence, Next


def advance(evidence: Evidence) -> Next:
    if (evidence.baseline.result or {}).get("from_log"):
        why = "Not tested: the server has live traffic. Add --allow-live, or wait."
        return evidence.verdict("skipped", why)
    match evidence.spec.design:
        case "compare":
            return compare.compare(evidence, evidence.spec.arms[0].changes)
        case "sweep":
            return sweep.sweep(evidence)
        case "bisect" if not evidence.case.is_check:
            return bisect.bisect(evidence)
        case "bisect":
            return bisect_check.bisect_check(evidence)
        case "search":
            return search.search(evidence)
        case "observe":
            return observe.observe(evidence)
