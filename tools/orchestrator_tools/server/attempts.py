"""What is noted of a stop and a start that we make ourselves."""

from typing import Protocol

from pydantic import BaseModel

from orchestrator_tools.host.values import Process
from orchestrator_tools.server.adopt import Census
from orchestrator_tools.server.launch import Launch
from orchestrator_tools.server.stopping import Ident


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


class Control(Protocol):
    """What it takes to watch such a start."""

    def receipt(self) -> Receipt | None: ...

    def census(self) -> Census: ...

    def started(self, census: Census, attempt: Attempt, receipt: Receipt) -> list[Process] | None: ...

    def new_log(self, attempt: Attempt, receipt: Receipt) -> str: ...
