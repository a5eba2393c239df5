"""What the supervisor knows that the server's log does not."""

from typing import Literal

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.logs import LogError, read_error
from orchestrator_tools.supervisors.detect import managed
from orchestrator_tools.supervisors.sight import Trouble

LAST_LINES = 20


class SupervisorReport(BaseModel):
    supervisor: Literal["systemd", "systemd-user", "docker", "compose", "kubernetes"] | str = "none"
    state: str | None = None
    restarts: int | None = Field(None, description="by the supervisor")
    troubles: list[Trouble] = []
    evidence: dict[str, str] = Field({}, description="for each trouble")
    previous_log: list[str] | None = Field(None, description="the end of the last start that died")
    previous_error: SkipJsonSchema[LogError | None] = None


@probe()
def supervisor_inspect(context: Context, args: Args) -> SupervisorReport:
    """Ask systemd, Docker or Kubernetes why the server died or cannot start."""
    supervisor = managed(context)
    if supervisor is None:
        return SupervisorReport()
    sight = supervisor.look()
    status, launch = sight.status, sight.server.launch
    has_died = status.restarts > 0 or status.phase == "down"
    log = supervisor.log(launch, finished=True) if has_died else None
    troubles = dict(status.troubles)
    if launch.adapter.ready_line in launch.adapter.latest_start(log or ""):
        troubles.pop("slow-start-killed", None)  # it had started, so it was killed for hanging later
    return SupervisorReport(
        supervisor=supervisor.kind,
        state=f"{supervisor.title} is {status.words}.",
        restarts=status.restarts,
        troubles=list(troubles),
        evidence={str(trouble): words for trouble, words in troubles.items()},
        previous_log=[line[:300] for line in log.splitlines()[-LAST_LINES:]] if log else None,
        previous_error=read_error(log) if log else None,
    )
