"""What is noted of a stop and a start that we make ourselves."""

from pydantic import BaseModel

from orchestrator_tools.supervisors.stopping import Ident
from orchestrator_tools.values.launch import Launch


class Receipt(BaseModel):
    """The agent's note of a process that it started."""

    pid: int
    started: float
    log: str
    log_offset: int


class Attempt(BaseModel):
    """Saved before the old server is signalled, so that a crash leaves no process unaccounted for."""

    old: list[Ident]
    launch: Launch | None
    old_log: str = ""  # the end of what the `logs` command printed beforehand
    fallback: Launch | None = None  # of a put-back: what the host starts at once if `launch` fails
