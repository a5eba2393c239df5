"""The list of tools, for the terminal and for docs/tools.md, made from their declarations."""

from typing import Any

from rich.console import Console
from rich.table import Table

from orchestrator_tools import registry
from orchestrator_tools.contract import Probe, Tool

PREFACE = """# Tools

Call one with `orchestrator tool NAME KEY=VALUE` or `--args JSON`, in a playbook, or in a chat.
`orchestrator tool NAME -h` shows its arguments and the fields of its result, where `null` means unknown.

A **probe** only reads. A **load** also sends generations to the server, and runs alone. A **change** needs
approval, is verified by reading the host again, and can be undone.

This page is made by `python -m orchestrator.views.reference > docs/tools.md`.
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
    lines = (f"- `{each['name']}` ({each['kind']}): {each['description']}" for each in declarations())
    return "\n".join([PREFACE, *lines, ""])


if __name__ == "__main__":
    print(markdown(), end="")
