"""How a case came out. It follows from measurements and verdicts, and from nobody's words."""

from orchestrator.ledger import facts
from orchestrator.ledger.differences import fix_is_kept
from orchestrator.ledger.state import State
from orchestrator.method.baseline import is_too_close_to_tell
from orchestrator.transcript.events import MAIN, Outcome


def outcome(state: State) -> Outcome | None:
    """Of the current case. None: there was no symptom to investigate."""
    conclusion = state.lanes[MAIN].conclusion
    if conclusion and conclusion.failure:
        return "stopped"
    first = state.case.first
    if first is None:
        return None

    causes = [each for each in state.case.hypotheses.values() if each.is_cause]
    fixed = [each for each in causes if fix_is_kept(state, each)]
    if not symptom_is_gone(state):
        if any(each.fix_works and fix_is_kept(state, each) for each in state.case.hypotheses.values()):
            return "improved"
        return "diagnosed" if causes else "unexplained"

    was_healthy = facts.is_healthy(state, first)
    if was_healthy and not fixed:
        if causes:  # a figure over the threshold does not make up for a fault that was proved
            return "diagnosed"
        if state.goal and state.goal.mended:
            return "fixed"
        return "unexplained" if facts.has_no_yardstick(state) else "healthy"
    nothing_changed = state.config() == first.config
    return "cleared_by_restart" if nothing_changed and not was_healthy else "fixed"


def symptom_is_gone(state: State) -> bool:
    is_healthy = facts.is_healthy(state, state.baseline)
    return is_healthy and not facts.is_doubted(state) and not is_too_close_to_tell(state)
