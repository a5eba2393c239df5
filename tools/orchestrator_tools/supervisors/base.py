"""The one interface behind `server_restart`."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import BaseModel

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Verification
from orchestrator_tools.engines.base import FlagValue
from orchestrator_tools.errors import ToolError
from orchestrator_tools.server import inputs
from orchestrator_tools.server.adopt import Server
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.launch import Launch
from orchestrator_tools.server.stopping import Ident
from orchestrator_tools.supervisors import log_history, pending
from orchestrator_tools.supervisors.log_history import Log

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
    compared: list[str] | None = None  # the flags and variables to verify; None for all that differ
    accepted: list[str] = []  # how this start differs from the last in more than our change


@dataclass(frozen=True)
class Request:
    """A restart that is being prepared."""

    server: Server
    record: RestartRecord
    base: RestartRecord | None  # an earlier restart of this run, whose `before` the new launch builds on
    roll_out: bool = False  # give a whole workload the launch of this run's trial pod


@dataclass(frozen=True)
class Lasting:
    """Whether a launch outlives the supervisor's restart, a reboot and the next deploy."""

    words: str
    own_file_diff: str  # the same change, for the user to make where the launch is written
    needs_roll_out: bool = False


class Supervisor(ABC):
    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    def obstacle(self, server: Server) -> str | None:
        """Why no restart is possible, with the next step; None if one is."""

    def why_no_restart(self, server: Server) -> str | None:
        """As far as can be said before the change is known."""
        if why := self.obstacle(server):
            return why
        if self.context.site.accept_changed or not Api(self.context, server).answers():
            return None
        differences = self.differences(server, [server.launch])
        return pending.refusal(differences) if differences else None

    def differences(self, server: Server, launches: list[Launch]) -> list[str]:
        """How a start of these launches would differ from the running server's, in more than the launch."""
        wanted = [each for launch in launches for each in inputs.of_launch(self.context, launch)]
        return pending.changed_files(self.context, server, wanted, [])

    def varies_by_start(self) -> set[str]:
        """The flags and variables that get a new value at each start, as their owner meant."""
        return {"--log-file"}

    def wiped_logs(self, server: Server, launch: Launch) -> list[Log]:
        """Those that a start of `launch` would empty or remove."""
        paths = [log_history.log_file_of(launch), *log_history.overwritten(self.context, server)]
        return log_history.files(self.context, server.launch, paths, [])

    def before_a_stop(self, server: Server | None, launch: Launch, as_found: list[Launch]) -> None:
        """Looks again, since an approval may have waited for long. `launch` is started next."""
        if server is None:
            return
        answers = Api(self.context, server).answers()
        if answers:
            pending.require_accepted(self.context, self.differences(server, as_found))
        try:
            log_history.keep(self.context, self.wiped_logs(server, launch), server.launch.port)
        except ToolError:
            if answers:  # nothing keeps a server down
                raise

    @abstractmethod
    def prepare(self, request: Request) -> list[str]:
        """Check the way back, and fill in the record's `plan`. Returns warnings; a ToolError refuses."""

    @abstractmethod
    def lasting(self, request: Request) -> Lasting:
        """Of the request's new launch. It is asked after `prepare`."""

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


def saved_records(context: Context, tool: str) -> list[dict[str, Any]]:
    """This run's approved uses of a tool, oldest first."""
    outer_host, folder = context.outer_host, context.saved("")
    entries = outer_host.walk(folder, "c[0-9]*.json", depth=1)[0] if outer_host.stat(folder) else []
    saved = [
        context.memory.recall(("saved", each.path, each.changed), partial(_saved, context, each.path))
        for each in sorted(entries, key=lambda each: each.modified)
    ]
    return [each["record"] for each in saved if each["tool"] == tool]


def _saved(context: Context, path: str) -> Any:
    return json.loads(context.outer_host.read(path))


def records(context: Context) -> list[RestartRecord]:
    return [RestartRecord.model_validate(each) for each in saved_records(context, "server_restart")]
