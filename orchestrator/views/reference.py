"""The list of tools, for the terminal and for docs/tools.md, made from their declarations."""

import json
from typing import Any

from rich.console import Console
from rich.table import Table

from orchestrator_tools import registry
from orchestrator_tools.contract import Probe, Tool

PREFACE = """# Tools

This page is generated from the tools' declarations: `python -m orchestrator.views.reference > docs/tools.md`.

Call one with `orchestrator tool NAME KEY=VALUE` or `--args JSON`, in a playbook, or in a chat.
`orchestrator tool NAME -h` shows its arguments. A **probe** only reads. A
**load** probe also sends generations to the server, and runs alone. A **change** needs approval, is verified
by reading the host again, and can be undone. A result of `null` means unknown, not absent.
"""


def kind(tool: Tool) -> str:
    if isinstance(tool, Probe):
        return "load" if tool.loads else "probe"
    return "probe or change" if registry.shell_arguments(tool.name) else "change"


def declarations() -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "kind": kind(tool),
            "description": tool.description,
            "args": tool.args.model_json_schema(),
        }
        for name, tool in registry.TOOLS.items()
    ]


def show(console: Console) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True, style="bold")
    for each in declarations():
        required = each["args"].get("required", [])
        names = [name if name in required else f"{name}?" for name in each["args"]["properties"]]
        arguments = f" {{{', '.join(names)}}}" if names else ""
        table.add_row(each["name"], f"({each['kind']}) {each['description']}{arguments}")
    console.print(table)


def markdown() -> str:
    parts = [PREFACE]
    for each in declarations():
        tool = registry.TOOLS[each["name"]]
        parts.append(f"## {tool.name}\n\n*{each['kind'].capitalize()}.* {tool.description}\n")
        rows = [
            _row(name, field, name in each["args"].get("required", []))
            for name, field in each["args"]["properties"].items()
        ]
        if rows:
            parts.append("\n".join(["| Argument | Type | Default | |", "|---|---|---|---|", *rows, ""]))
        if isinstance(tool, Probe):
            fields = [
                f"`{name}` ({field.description})" if field.description else f"`{name}`"
                for name, field in tool.result.model_fields.items()
            ]
            parts.append(f"Returns {', '.join(fields)}.\n")
    return "\n".join(parts)


def _row(name: str, field: dict[str, Any], required: bool) -> str:
    types = " or ".join(
        form.get("type", "any") for form in field.get("anyOf", [field]) if form.get("type") != "null"
    )
    default = (
        "required"
        if required
        else ""
        if field.get("default") is None
        else f"`{json.dumps(field['default'])}`"
    )
    return f"| `{name}` | {types} | {default} | {field.get('description', '').replace('|', '/')} |"


if __name__ == "__main__":
    print(markdown(), end="")
