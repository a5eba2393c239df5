"""Puts the fixes of several proved faults into one restart.

A check shows each fault for itself. A gain in a figure cannot be divided among its causes, so there they
go together only when too few restarts are left to tell them apart. On copies a trial costs no restart.
"""

from orchestrator.ledger.restart_edits import edited_names
from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a


def with_the_others(state: State, proved: list[a.Experiment], elsewhere: list[a.ProvedFix]) -> a.Experiment:
    """The first of this playbook's experiments, with the rest, and with the fixes of other playbooks."""
    first = proved[0]
    has_had_a_try = bool(state.case.hypotheses[first.hypothesis].tested)
    if first.design != "compare" or has_had_a_try or state.is_on_copies or state.case.is_start:
        return first

    changes = list(first.arms[0].changes)

    def fits(more: list[a.Call]) -> bool:
        is_new = not any(call in changes or call.key in state.config() for call in more)
        if joins := is_new and not edited_names(more) & edited_names(changes):
            changes.extend(more)
        return joins

    untried = [each for each in proved[1:] if not state.case.hypotheses[each.hypothesis].tested]
    along = [each for each in untried if each.design == "compare" and fits(each.arms[0].changes)]
    carried = [each.id for each in elsewhere if each.id not in state.case.hypotheses and fits(each.changes)]
    others, restarts_left = len(along) + len(carried), state.rules.max_restarts - state.subject.restarts
    if not others or state.rules.strict or not (state.case.is_check or restarts_left <= others):
        return first
    update = {
        "arms": [a.Arm(changes=changes)],
        "gone_if": " and ".join(f"({each.gone_if})" for each in [first, *along]),
        "along": [each.hypothesis for each in along],
        "carries": carried,
    }
    return first.model_copy(update=update)
