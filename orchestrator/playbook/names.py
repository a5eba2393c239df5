"""The names that a playbook's expressions read: working out its `let`, and tracing a name to its events."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from orchestrator.playbook.expressions import Scope, UnknownError, evaluate, paths

Sources = Mapping[str, list[int]]
"""For each name that a tool's result gives, the events that hold it."""


def with_let(names: Scope, let: Mapping[str, str]) -> dict[str, Any]:
    """In order. What cannot be worked out stays unknown."""
    known = dict(names)
    for name, expression in let.items():
        with suppress(UnknownError):
            known[name] = evaluate(expression, known)
    return known


def events_behind(expression: str | None, let: Mapping[str, str], sources: Sources) -> list[int]:
    cited: set[int] = set()
    for name in {path[0] for path in paths(expression or "true")}:
        if name in let:
            others = {other: each for other, each in let.items() if other != name}  # it may read its namesake
            cited.update(events_behind(let[name], others, sources))
        else:
            cited.update(sources.get(name, []))
    return sorted(cited)
