"""A tool's result as text that a person or a model can read: YAML in spirit, with long text kept whole."""

import json
from typing import Any

from orchestrator.views.text import printable

WIDEST = 100


def as_text(value: dict[str, Any]) -> str:
    return printable("\n".join(_lines(value)))


def _lines(value: dict[str, Any]) -> list[str]:
    lines = []
    for key, item in value.items():
        flat = (
            "unknown"
            if item is None
            else item
            if isinstance(item, str)
            else json.dumps(item, ensure_ascii=False)
        )
        if isinstance(item, dict) and len(flat) > WIDEST:
            below = _lines(item)
        elif isinstance(item, list) and len(flat) > WIDEST:
            below = [
                f"- {each if isinstance(each, str) else json.dumps(each, ensure_ascii=False)}"
                for each in item
            ]
        else:
            below = flat.rstrip("\n").split("\n") if "\n" in flat else []
        lines += [f"{key}:", *(f"  {line}" for line in below)] if below else [f"{key}: {flat}".rstrip()]
    return lines
