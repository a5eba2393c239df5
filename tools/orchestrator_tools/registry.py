"""Every tool, by name. Playbook checks, model schemas, MCP and the reference all derive from this."""

from difflib import get_close_matches
from functools import cache
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from orchestrator_tools import (
    comparing,
    crashes,
    diagnostics,
    drafts,
    itself,
    measures,
    models,
    source,
    speed,
)
from orchestrator_tools.contract import Args, Metric, Mutation, Preview, Probe, Tool
from orchestrator_tools.copies.room import copy_room
from orchestrator_tools.diagnostics import inspect, log_lines
from orchestrator_tools.errors import ToolError, did_you_mean
from orchestrator_tools.files import access, shell_exec
from orchestrator_tools.search import additions, builds, suspects
from orchestrator_tools.supervisors import restart
from orchestrator_tools.supervisors.report import supervisor_inspect

_DECLARED: list[Tool] = [
    shell_exec.SshExec(),
    access.file_enumerate,
    access.file_read,
    access.grep,
    access.FileEdit(),
    inspect.server_inspect,
    log_lines.server_logs,
    supervisor_inspect,
    restart.ServerRestart(),
    copy_room,
    *measures.TOOLS,
    models.model_inspect,
    models.ModelCopy(),
    drafts.draft_check,
    suspects.server_suspects,
    additions.server_additions,
    builds.server_builds,
    builds.build_changes,
    *source.TOOLS,
    *diagnostics.TOOLS,
    *speed.TOOLS,
    *comparing.TOOLS,
    *itself.TOOLS,
    *crashes.TOOLS,
]
TOOLS: dict[str, Tool] = {tool.name: tool for tool in _DECLARED}


def find(name: str) -> Tool:
    if name not in TOOLS:
        raise ToolError(f"There is no tool {name!r}.{did_you_mean(name, TOOLS)}")
    return TOOLS[name]


def mutation(name: str) -> Mutation[Any, Any]:
    tool = find(name)
    if not isinstance(tool, Mutation):
        raise ToolError(f"{name} only reads, so it cannot be a change.")
    return tool


def probe_for(name: str, args: dict[str, Any]) -> Probe[Any, Any] | None:
    """The probe that this call is, or None if it changes the host."""
    tool = find(name)
    return tool if isinstance(tool, Probe) else tool.as_probe(parse(name, args))


def sends_load(name: str) -> bool:
    tool = TOOLS.get(name)
    return isinstance(tool, Probe) and tool.loads


def approval_for(name: str, args: dict[str, Any]) -> Preview | None:
    """What the user must agree to before this probe runs, if anything. Bad arguments fail when it runs."""
    tool = TOOLS.get(name)
    if not isinstance(tool, Probe) or tool.needs_approval is None:
        return None
    try:
        return tool.needs_approval(parse(name, args))
    except ToolError:
        return None


def metrics(name: str) -> dict[str, Metric]:
    tool = find(name)
    return tool.metrics if isinstance(tool, Probe) else {}


@cache
def shell_arguments(name: str) -> set[str]:
    """The arguments of a tool that a shell will read."""
    fields = find(name).args.model_json_schema()["properties"]
    return {
        key
        for key, field in fields.items()
        for form in field.get("anyOf", [field])
        if form.get("format") == "shell"
    }


def parse(name: str, args: dict[str, Any]) -> Args:
    model: type[Args] = find(name).args
    try:
        return model.model_validate(args)
    except ValidationError as error:
        raise ToolError(f"Bad arguments for {name}: {explain(error.errors(), model)}") from None


def explain(errors: list[ErrorDetails], model: type[BaseModel]) -> str:
    """A validation error as one line that says what to write instead."""
    problems: dict[str, str] = {}
    names = list(model.model_json_schema()["properties"])
    for item in errors:
        where = str(item["loc"][0]) if item["loc"] else ""
        if item["type"] == "extra_forbidden" and len(item["loc"]) == 1:
            close = get_close_matches(where, names, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"it takes {', '.join(names) or 'none'}"
            problems.setdefault(where, f"{where!r} is not an argument ({hint})")
        elif item["type"] == "missing":
            problems.setdefault(where, f"{'.'.join(map(str, item['loc']))!r} is required")
        else:
            message = item["msg"].removeprefix("Value error, ")
            problems.setdefault(where, f"{where}: {message}" if where else message)
    return "; ".join(problems.values()).rstrip(".") + "."
