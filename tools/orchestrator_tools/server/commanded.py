"""The stops and starts of this run, for `start_diagnose`."""

from orchestrator_tools.context import Context
from orchestrator_tools.supervisors.by_process import ByProcess
from orchestrator_tools.supervisors.direct import Direct


def control_for(context: Context) -> ByProcess:
    return Direct(context)
