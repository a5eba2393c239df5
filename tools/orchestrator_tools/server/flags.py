"""The flags that a server was asked for."""

from typing import Any

from orchestrator_tools.context import Context
from orchestrator_tools.engines.intent import owners_intent
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.launch_edit import installed_help


def requested_flags(context: Context, api: Api) -> dict[str, Any]:
    """Under their main spellings, whichever alias or variable the launch uses."""
    launch, engine = api.server.launch, api.engine
    ours_to_run = launch.env is not None  # another user's program is not
    if ours_to_run and engine.needs_help(launch.command, launch.config, api.serving, api.log or ""):
        return engine.requested(launch.command, launch.config, installed_help(context, launch))
    return api.requested


def in_parts(flag: str, value: Any) -> dict[str, Any]:
    """Each key of a JSON flag stands on its own. A schema is one whole."""
    if not value or not isinstance(value, dict) or flag in owners_intent({flag: value}):
        return {flag: value}
    return {f"{flag}.{key}": each for key, each in value.items()}
