"""What an MCP client is told: the instructions, and each function as a tool."""

from typing import Any

from mcp import types

from orchestrator.planners.functions import Function, functions
from orchestrator.planners.model.conversation import system_prompt
from orchestrator_tools import registry
from orchestrator_tools.contract import Probe

LONG_CALLS = "A reply with `running` has a `task`: call join_task with it until it is done."
NEED_A_MODEL = ("spawn_task",)
ENVELOPE = {
    "ok": {"type": "boolean"},
    "error": {"type": "string"},
    "event": {"type": "integer", "description": "cite this as evidence"},
    "task": {"type": "string"},
    "running": {"type": "boolean", "description": "not done yet; join_task waits for `task`"},
}
NOT_THE_WHOLE_RESULT = [{"type": "object", "required": [key]} for key in ("clipped", "next")]


def instructions() -> str:
    return f"{LONG_CALLS}\n{system_prompt()}"


def tools(with_model: bool) -> list[types.Tool]:
    return [_tool(each) for each in functions().values() if with_model or each.name not in NEED_A_MODEL]


def _tool(function: Function) -> types.Tool:
    return types.Tool(
        name=function.name,
        description=function.description,
        input_schema=function.args.model_json_schema(),
        output_schema=_output_schema(function.name),
        annotations=types.ToolAnnotations(
            read_only_hint=function.read_only, destructive_hint=not function.read_only
        ),
    )


def _output_schema(name: str) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": "object", "required": ["ok"]}
    result: dict[str, Any] = {"type": "object"}
    if isinstance(tool := registry.TOOLS.get(name), Probe):
        whole = tool.result.model_json_schema(mode="serialization")
        schema["$defs"] = whole.pop("$defs", {})
        result = {"anyOf": [whole, *NOT_THE_WHOLE_RESULT]}
    return schema | {"properties": ENVELOPE | {"result": result}}
