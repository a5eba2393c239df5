"""Plans by what someone outside has asked for: `orchestrator tool`, a slash command, an MCP client."""

from orchestrator.ledger.entries import Lane
from orchestrator.ledger.planner import Decision, propose
from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a


def plan(state: State, lane: Lane) -> Decision:
    for exchange in lane.waiting():
        request = exchange.request
        return propose(
            "outside", a.Calls(calls=[a.Call(tool=request.name, args=request.arguments)]), [request.id]
        )
    return propose("outside", a.Pause() if state.chatting else a.Conclude())
