"""The designs of experiment. Each is a pure function from the trials so far to a verdict.

A design reads as one straight procedure. Where it lacks a trial, it raises `Needs`.
"""

from orchestrator.method import symptoms
from orchestrator.method.builds import go_back, search_builds
from orchestrator.method.compare import compare, for_the_report
from orchestrator.method.evidence import Evidence, Need, Needs
from orchestrator.method.keeping_builds import kept_only_if_approved
from orchestrator.method.observe import observe
from orchestrator.method.search import search, search_in_order
from orchestrator.method.sweep import sweep
from orchestrator.transcript.actions import Verdict, because


def advance(evidence: Evidence) -> Need | Verdict:
    try:
        return kept_only_if_approved(evidence, _verdict(evidence))
    except Needs as needs:
        return needs.need


def _verdict(evidence: Evidence) -> Verdict:
    if evidence.case.healthy_copy:
        return evidence.verdict("skipped", because("not_on_a_copy"))
    if (evidence.baseline.result or {}).get("from_log"):
        return evidence.verdict("skipped", because("live_traffic"))
    if obstacle := (evidence.baseline.result or {}).get("obstacle"):
        return evidence.verdict("skipped", because("measure_forbids", obstacle=obstacle))
    symptom = symptoms.kind_of(evidence.case)(evidence)
    match evidence.spec.design:
        case "compare" if evidence.spec.report_only:
            return for_the_report(evidence, evidence.spec.arms[0].changes)
        case "compare":
            return compare(symptom, evidence.spec.arms[0].changes)
        case "sweep":
            return sweep(symptom)
        case "search":
            return search(symptom)
        case "bisect":
            return search_in_order(symptom)
        case "builds":
            return search_builds(symptom)
        case "way_back":
            return go_back(symptom)
        case "observe":
            return observe(evidence)
