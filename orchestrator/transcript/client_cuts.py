"""Cuts the prompts and replies of a server's clients out of an event, whichever tool brought them.

A cut cannot be put back. So what is to be run, sent or approved is never cut.
"""

from typing import Any

from orchestrator_tools.logs.client_text import without_client_text

_SAID_BY_A_HOST_OR_PASTED = {"result", "error", "output", "check", "server", "text"}
_TO_BE_SENT_OR_APPLIED = {"args", "body", "diff"}


def cut_event(event: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _cut(value) if name in _SAID_BY_A_HOST_OR_PASTED else _with_pasted_logs_cut(value)
        for name, value in event.items()
    }


def _cut(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: item if key in _TO_BE_SENT_OR_APPLIED else _cut(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_cut(item) for item in value]
    return without_client_text(value) if isinstance(value, str) else value


def _with_pasted_logs_cut(value: Any) -> Any:
    """`explain` is the one tool that is given a log."""
    if isinstance(value, list):
        return [_with_pasted_logs_cut(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "explain" in (value.get("tool"), value.get("name")):
        return {key: _cut(item) for key, item in value.items()}
    return {key: _with_pasted_logs_cut(item) for key, item in value.items()}
