"""Why a hypothesis has its status, in words."""

from orchestrator.ledger.entries import Hypothesis
from orchestrator.transcript.actions import Finding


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
