"""What an MCP client is told: the instructions, and each function as a tool."""

from mcp import types

from orchestrator.planners.functions import Function, compact_schema, listed
from orchestrator.planners.model.conversation import system_prompt

LONG_CALLS = "A reply with `running` has a `task`: call join_task with it until it is done."
NEED_A_MODEL = ("spawn_task",)


def instructions() -> str:
    return f"{system_prompt()}\n{LONG_CALLS}"


def tools(with_model: bool) -> list[types.Tool]:
    return [_tool(each) for each in listed(for_an_agent=True) if with_model or each.name not in NEED_A_MODEL]


def _tool(function: Function) -> types.Tool:
    """The list stays in the agent's context, so results are not described, and bounds are checked here."""
    return types.Tool(
        name=function.name,
        description=function.description,
        input_schema=compact_schema(function.args),
        output_schema={"type": "object"},
        annotations=types.ToolAnnotations(read_only_hint=True)
        if function.read_only
        else types.ToolAnnotations(destructive_hint=True),
    )
