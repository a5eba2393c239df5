"""Why a hypothesis has its status, in words."""

import re

from orchestrator.ledger import facts
from orchestrator.ledger.entries import Hypothesis
from orchestrator.ledger.state import State
from orchestrator.playbook.expressions import ExpressionError
from orchestrator.playbook.reasons import deciding_branch
from orchestrator.transcript.actions import Finding

_BARE_CONDITION = re.compile(r"By the probes: `(.*)` is (true|false)\.")  # as format 1 has it


def standing_of(each: Hypothesis | Finding) -> str:
    """Its status in words. To the ledger, what a probe has proved is suspected until a trial confirms it."""
    if each.status == "suspected" and each.diagnosed:
        return "best guess" if each.by_elimination else "proved"
    return (each.status or "open").replace("_", " ")


def claim_of(each: Hypothesis) -> str:
    """A claim is worded as a fact, so one that is not known to hold says so."""
    is_known = each.is_cause and not each.by_elimination
    if is_known or not each.claim:
        return each.claim
    return f"{'Not this' if each.status == 'ruled_out' else 'Perhaps'}: {each.claim}"


def with_deciding_values(state: State, hypothesis: Hypothesis) -> str:
    """Its reason. An old record has only a condition, so the values are read from its facts."""
    reason = reason_of(hypothesis)
    if state.goal is None or not (bare := _BARE_CONDITION.fullmatch(reason)):
        return reason
    trials = (trial for trial in reversed(state.case.trials) if trial.config == hypothesis.config)
    names = facts.scope(state, next((trial for trial in trials if trial.result), None), hypothesis.config)
    try:
        return deciding_branch(bare[1], bare[2] == "true", names)
    except ExpressionError:
        return reason


def reason_of(hypothesis: Hypothesis) -> str:
    parts = [hypothesis.reason]
    if hypothesis.overturned:
        parts.append(f"An earlier experiment had ruled it out: {hypothesis.overturned.reason}")
    parts += [f"A further step was not kept: {verdict.reason}" for verdict in hypothesis.not_kept]
    if hypothesis.stays_for:
        parts.append(f"It stays, since {hypothesis.stays_for} was confirmed with it in force.")
    if hypothesis.dropped and hypothesis.status == "ruled_out":
        parts.append("The defect is real, but nothing shows that it causes the symptom.")
    return " ".join(filter(None, parts))
