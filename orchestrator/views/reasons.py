"""Why a hypothesis has its status, in words."""

from orchestrator.ledger.entries import Hypothesis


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
