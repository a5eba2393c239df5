"""The graph. No edge leads from `apply` to anything but `verify`."""

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langsmith import tracing_context

from orchestrator.graph.nodes import Nodes

EDGES = {
    "plan": [
        *["probe", "approve", "verify", "roll_back", "measure", "judge"],
        *["spawn", "join", "consult", "wrap_up", "plan", "pause"],
    ],
    "probe": ["plan"],
    "approve": ["apply", "plan"],
    "apply": ["verify"],
    "verify": ["plan", "roll_back"],
    "roll_back": ["plan"],
    "measure": ["plan"],
    "judge": ["plan"],
    "spawn": ["plan"],
    "join": ["plan"],
    "consult": ["plan"],
    "wrap_up": ["end"],
}
LEAVING = {"end", "pause"}


class Cursor(TypedDict):
    """All that LangGraph carries. The run's real state is the fold of its transcript."""

    nodes: Nodes
    next: str


def _node(name: str) -> Callable[..., dict[str, str]]:
    def run(state: Cursor) -> dict[str, str]:
        return {"next": getattr(state["nodes"], name)()}

    return run


@cache
def compiled() -> CompiledStateGraph[Cursor, Any, Cursor, Cursor]:
    graph = StateGraph(Cursor)
    graph.add_edge(START, "plan")
    for name, targets in EDGES.items():
        graph.add_node(name, _node(name))
        ways: dict[Hashable, str] = {target: END if target in LEAVING else target for target in targets}
        if len(ways) == 1:
            graph.add_edge(name, ways[targets[0]])
        else:
            graph.add_conditional_edges(name, lambda cursor: cursor["next"], ways)
    return graph.compile()


def picture() -> str:
    """The compiled graph in Mermaid, for docs/architecture.md."""
    edges = sorted(compiled().get_graph().edges)
    lines = [f"  {e.source} {'-.->' if e.conditional else '-->'} {e.target}" for e in edges]
    return "\n".join(["flowchart LR", *lines]).replace(START, "START").replace(END, "END")


def run_lane(nodes: Nodes) -> None:
    """Until the lane ends or pauses."""
    with tracing_context(enabled=False):  # whatever the environment says: a run holds a host's internals
        compiled().invoke({"nodes": nodes, "next": "plan"}, {"recursion_limit": 10**9, "max_concurrency": 1})
