"""The flags that a server was asked for."""

from typing import Any

from orchestrator_tools.context import Context
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.launch_edit import installed_help


def requested_flags(context: Context, api: Api) -> dict[str, Any]:
    """Under their main spellings, whichever alias or variable the launch uses."""
    launch, engine = api.server.launch, api.engine
    ours_to_run = launch.env is not None  # another user's program is not
    if ours_to_run and engine.needs_help(launch.command, launch.config, api.serving, api.log or ""):
        return engine.requested(launch.command, launch.config, installed_help(context, launch))
    return api.requested
