"""Picks the planner for a lane from the state alone, so that a resumed or replayed run picks the same."""

from orchestrator.ledger.entries import Lane
from orchestrator.ledger.planner import Decision, propose
from orchestrator.ledger.state import State
from orchestrator.planners import outside
from orchestrator.planners.playbook import loader
from orchestrator.planners.playbook.planner import next_action


def plan(state: State, lane: Lane) -> Decision:
    source = lane.task or state.started
    if source.playbook and (lane.task or not state.chatting):
        return propose("playbook", next_action(loader.parse(source.playbook), source.vars, state, lane))
    return outside.plan(state, lane)
