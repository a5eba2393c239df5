"""Changes the server only to look at it. Nothing is measured there, so its speed is never judged."""

from orchestrator.ledger import facts
from orchestrator.method.evidence import Evidence, Needs, Try
from orchestrator.transcript.actions import Verdict, because


def observe(evidence: Evidence) -> Verdict:
    state, changes = evidence.state, evidence.spec.arms[0].changes
    if failure := evidence.failure(changes):
        return evidence.gave_up(failure)
    if probes := facts.missing(state, evidence.spec.facts, state.config(), facts.scope(state)):
        raise Needs(Try(changes, instead=probes))
    return evidence.verdict(None, because("observed"))
