"""Picks the planner for a lane from the state alone, so that a resumed or replayed run picks the same."""

from orchestrator.doctor import planner as doctor
from orchestrator.ledger.entries import Lane
from orchestrator.ledger.state import State
from orchestrator.method.outcome import outcome
from orchestrator.method.planner import Decision, propose
from orchestrator.planners.checkup import is_checkup
from orchestrator.planners.model import planner as model
from orchestrator.planners.playbook.planner import next_action
from orchestrator.planners.requests import next_request
from orchestrator.playbook import loader
from orchestrator.transcript import actions as a


def plan(state: State, lane: Lane) -> Decision:
    is_doctors_run = state.started.mode == "doctor" and not lane.task and not state.chatting
    if is_doctors_run or is_checkup(lane.task):
        return propose("doctor", doctor.next_action(state, lane))
    source = lane.task or state.started
    if source.playbook and (lane.task or not (state.chatting or lane.consulted)):
        action = next_action(loader.parse(source.playbook), source.vars, state, lane)
        finished = isinstance(action, a.Conclude) and not action.failure
        if finished and state.model and not lane.task and outcome(state) == "unexplained":
            return propose("model", a.Consult())  # it goes on from the playbook's ledger
        return propose("playbook", action)
    return next_request(state, lane) or model.plan(state, lane)
