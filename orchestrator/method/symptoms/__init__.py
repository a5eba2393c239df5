"""The four kinds of symptom. This is the one place where the method asks which it has."""

from orchestrator.ledger.case import Case
from orchestrator.method.symptom import Symptom
from orchestrator.method.symptoms.check import Check
from orchestrator.method.symptoms.distance import Distance
from orchestrator.method.symptoms.figure import Figure
from orchestrator.method.symptoms.start import Start


def kind_of(case: Case) -> type[Symptom]:
    if case.is_check:
        return Check
    if case.is_start:
        return Start
    return Distance if case.goal and case.goal.traits.kind == "distance" else Figure
