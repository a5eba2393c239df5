"""The one interface behind `server_restart`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Verification
from orchestrator_tools.engines.base import FlagValue
from orchestrator_tools.server.adopt import Server
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.launch import Launch
from orchestrator_tools.server.stopping import Ident

Checked = tuple[Verification, Api | None]
"""How a start went, and the server if one is up."""


class RestartRecord(BaseModel):
    """All that a restart's later steps know. A field that is added needs a default: old records must load."""

    before: Launch
    after: Launch
    was_running: bool
    old: list[Ident]
    asked: dict[str, FlagValue]
    plan: dict[str, Any] = {}  # the supervisor's own


@dataclass(frozen=True)
class Request:
    """A restart that is being prepared."""

    server: Server
    record: RestartRecord
    base: RestartRecord | None  # an earlier restart of this run, whose `before` the new launch builds on


class Supervisor(ABC):
    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    def obstacle(self, server: Server) -> str | None:
        """Why no restart is possible, with the next step; None if one is."""

    @abstractmethod
    def prepare(self, request: Request) -> list[str]:
        """Check the way back, and fill in the record's `plan`. Returns warnings; a ToolError refuses."""

    @abstractmethod
    def change(self, record: RestartRecord) -> None: ...

    @abstractmethod
    def verify(self, record: RestartRecord) -> Checked: ...

    @abstractmethod
    def put_back(self, record: RestartRecord) -> None:
        """Safe to repeat, after a change that was cut short, and under later changes of the same run."""

    @abstractmethod
    def verify_put_back(self, record: RestartRecord) -> Checked: ...

    @abstractmethod
    def changed_env(self) -> dict[str, str | None]:
        """The variables that this run has changed, which a process cannot tell from its others."""

    @abstractmethod
    def saw_a_start(self) -> bool:
        """Whether the log is known to be of the launch as it is now."""
