"""Tests a change on a server that does not start. Here a failed start is a result."""

from orchestrator.ledger.entries import Trial
from orchestrator.method.evidence import Evidence, Symptom, Try
from orchestrator.transcript.actions import Call, Verdict


def judge_start(evidence: Evidence, block: Trial) -> Verdict:
    if not evidence.healthy(block):
        return evidence.verdict("ruled_out", "The server still gives no generation.", block)
    words = "With the remedy the server starts and generates on its own port"
    if evidence.spec.gone_if is None:
        return evidence.verdict("inconclusive", f"{words}, but no error named this cause.", block, keep="yes")
    return evidence.confirmed(f"{words}.", block)


def symptom_with(evidence: Evidence, changes: list[Call]) -> Try | Symptom:
    trial = evidence.failure(changes) or next(reversed(evidence.blocks(changes)), None)
    if trial is None:
        return Try(changes)
    if evidence.healthy(trial):
        return "gone"
    original = own_plain_start(evidence) or evidence.baseline
    return "same" if trial.attempted and trial.failure == original.failure else "different"


def own_plain_start(evidence: Evidence) -> Trial | None:
    """A failed start of the launch as it was found. It is better evidence than an old log."""
    plain = (t for t in reversed(evidence.case.trials) if t.config == evidence.baseline.config)
    return next((trial for trial in plain if trial.problem == "failed"), None)
