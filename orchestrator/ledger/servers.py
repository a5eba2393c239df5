"""What a run knows of each of its servers. It belongs to the run, and not to a case."""

from dataclasses import dataclass, field
from typing import Any

from orchestrator.transcript.actions import Call
from orchestrator.transcript.events import Looked, Probed
from orchestrator_tools.context import Role

AS_FOUND = 0  # stands for the start that the run found, which no event of ours began


@dataclass
class Server:
    name: str
    role: Role
    starts: list[int] = field(default_factory=list)  # the event that began each start of ours
    launch: list[Call] | None = field(default_factory=list)  # None: a start failed or is under way
    kept_launch: list[Call] = field(default_factory=list)
    loaded: set[str] = field(default_factory=set)  # the edits in force when it last started
    command: str | None = None
    last_start: dict[str, Any] = field(default_factory=dict)  # what its verification found
    container_down: bool = False  # its files are out of reach until a start succeeds
    cannot_restart: Probed | None = None  # the first inspection that gave the reason now in force
    is_down: bool = False  # our last measurement found it dead
    looked: Looked | None = None  # None once anything may have changed since
    config: tuple[str, ...] | None = None  # of a copy: the changes that it runs with. None: it has ended
    trial: list[Call] = field(default_factory=list)  # those of them that are not kept

    @property
    def start(self) -> int:
        """The one that runs now. Events are numbered in order, so it can be compared with any other."""
        return self.starts[-1] if self.starts else AS_FOUND

    @property
    def restarts(self) -> int:
        return len(self.starts)

    @property
    def restart_obstacle(self) -> str | None:
        """Why it cannot be restarted, with the next step."""
        return (self.cannot_restart.result or {}).get("cannot_restart") if self.cannot_restart else None
