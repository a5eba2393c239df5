"""Which supervisor keeps the server."""

from orchestrator_tools.context import Context
from orchestrator_tools.supervisors.base import Supervisor
from orchestrator_tools.supervisors.commands import Commands
from orchestrator_tools.supervisors.direct import Direct


def supervisor_of(context: Context) -> Supervisor:
    return Commands(context) if context.site.start else Direct(context)
