"""What a transcript of format 1 leaves unsaid. Later runs write these things down as events."""

from orchestrator.ledger.case import Case
from orchestrator.transcript.actions import Goal


def continued(case: Case, goal: Goal, opened: int) -> Case:
    """A new goal took over every hypothesis, and a measure of yes or no was always a start."""
    traits = goal.traits.model_copy(update={"is_start": goal.traits.kind == "yes_no"})
    return Case(
        goal=goal.model_copy(update={"traits": traits}),
        opened=opened,
        hypotheses=case.hypotheses,
        compared=case.compared,
        baseline_number=case.baseline_number + 1,
    )


def rule_out_defects_without_effect(case: Case) -> None:
    for hypothesis in case.defects_without_effect():
        hypothesis.status, hypothesis.diagnosed = "ruled_out", False
