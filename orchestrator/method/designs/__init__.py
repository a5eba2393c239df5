"""Designs of experiment. Each is a pure function from the trials so far to the next trial or a verdict."""

from orchestrator.method.designs.bisect import bisect
from orchestrator.method.designs.bisect_check import bisect_check
from orchestrator.method.designs.compare import compare
from orchestrator.method.designs.observe import observe
from orchestrator.method.designs.search import search
from orchestrator.method.designs.sweep import sweep
from orchestrator.method.evidence import Evidence, Next


def advance(evidence: Evidence) -> Next:
    if (evidence.baseline.result or {}).get("from_log"):
        why = "Not tested: the server has live traffic. Add --allow-live, or wait."
        return evidence.verdict("skipped", why)
    match evidence.spec.design:
        case "compare":
            return compare(evidence, evidence.spec.arms[0].changes)
        case "sweep":
            return sweep(evidence)
        case "bisect" if not evidence.case.is_check:
            return bisect(evidence)
        case "bisect":
            return bisect_check(evidence)
        case "search":
            return search(evidence)
        case "observe":
            return observe(evidence)
