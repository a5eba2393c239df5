"""A tool's result as text that a person or a model can read: YAML in spirit, with long text kept whole."""

import json
from typing import Any

from orchestrator.views.text import printable

WIDEST = 100


def as_text(value: dict[str, Any]) -> str:
    return printable("\n".join(_lines(value)))


def _lines(value: dict[str, Any]) -> list[str]:
    """A null may mean none or unknown, so those fields are named at the end, and called neither."""
    lines = []
    for key, item in value.items():
        if item is None:
            continue
        below = _below(item)
        lines += (
            [f"{key}:", *(f"  {line}" for line in below)] if below else [f"{key}: {_flat(item)}".rstrip()]
        )
    if empty := [key for key, item in value.items() if item is None]:
        lines.append(f"(no value: {', '.join(empty)})")
    return lines


def _flat(item: Any) -> str:
    return item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)


def _below(item: Any) -> list[str]:
    """The lines of a value that does not fit beside its name."""
    flat = _flat(item)
    if isinstance(item, dict) and len(flat) > WIDEST:
        return _lines(item)
    if isinstance(item, list) and len(flat) > WIDEST:
        entries = (_below(each) or [_flat(each)] for each in item)
        return [f"{'  ' if at else '- '}{line}" for entry in entries for at, line in enumerate(entry)]
    return flat.rstrip("\n").split("\n") if "\n" in flat else []
