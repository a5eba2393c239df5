"""The graph. Only `approve` leads to `apply`, and `apply` leads only to `verify`."""

from functools import cache

from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langsmith import tracing_context

from orchestrator.graph import nodes
from orchestrator.graph.nodes import Turn, Worker


@cache
def compiled() -> CompiledStateGraph[Turn, Worker, Turn, Turn]:
    graph = StateGraph(Turn, context_schema=Worker)
    # These choose where to go, among the nodes that their return type names.
    for chooser in (nodes.plan, nodes.ask, nodes.approve, nodes.verify):
        graph.add_node(chooser)
    for node in (
        *(nodes.probe, nodes.measure, nodes.judge, nodes.roll_back),
        *(nodes.spawn, nodes.join, nodes.consult, nodes.copy, nodes.look),
    ):
        graph.add_node(node).add_edge(node.__name__, "plan")
    graph.add_edge(START, "plan")
    graph.add_node(nodes.apply).add_edge("apply", "verify")
    graph.add_node(nodes.wrap_up).add_edge("wrap_up", END)
    return graph.compile()


def picture() -> str:
    """The compiled graph in Mermaid, for docs/architecture.md."""
    edges = sorted(compiled().get_graph().edges)
    lines = [f"  {e.source} {'-.->' if e.conditional else '-->'} {e.target}" for e in edges]
    return "\n".join(["flowchart LR", *lines]).replace(START, "START").replace(END, "END")


def run_lane(worker: Worker) -> None:
    """Until the lane ends or pauses."""
    with tracing_context(enabled=False):  # whatever the environment says: a run holds a host's internals
        compiled().invoke(Turn(), {"recursion_limit": 10**9, "max_concurrency": 1}, context=worker)
