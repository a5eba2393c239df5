"""How an engine module asks its server."""

import json
from collections.abc import Callable
from typing import Any

from orchestrator_tools.host.values import HttpReply

Get = Callable[[str], HttpReply]
"""GET a route of the server, such as `/server_info`, with its API key."""

Post = Callable[[str, dict[str, Any]], HttpReply]
"""POST a body to a route of the server."""


def json_body(reply: HttpReply) -> Any:
    """The reply's JSON, or None if the route failed or sent something else."""
    try:
        return json.loads(reply.text) if reply.status == 200 else None
    except ValueError:
        return None


def dig(value: Any, *keys: str) -> Any:
    """A nested key, or None if anything on the way is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
