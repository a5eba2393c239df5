"""What `restarting.py` needs of a supervisor, and what a restart keeps on the host."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Verification
from orchestrator_tools.engines import ENGINES
from orchestrator_tools.engines.base import FlagValue
from orchestrator_tools.errors import CannotContinueError, UserError
from orchestrator_tools.server import inputs, traffic
from orchestrator_tools.server.api import Api
from orchestrator_tools.supervisors import custody, log_history, pending
from orchestrator_tools.supervisors.definition.change import Change
from orchestrator_tools.supervisors.log_history import Log
from orchestrator_tools.supervisors.stopping import Ident
from orchestrator_tools.supervisors.watching import Checked, Starting
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Server

Side = Literal["before", "after"]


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

    def launch(self, side: Side) -> Launch:
        return self.before if side == "before" else self.after

    @property
    def way_back(self) -> Launch:
        """The last launch known to be good: in place of an experiment, the one before that experiment."""
        return Launch.model_validate(self.plan["way_back"]) if "way_back" in self.plan else self.before


@dataclass(frozen=True)
class Request:
    """A restart that is being prepared."""

    server: Server
    record: RestartRecord
    base: RestartRecord | None  # an earlier restart of this run, whose `before` the new launch builds on
    roll_out: bool = False  # give a whole workload the launch of this run's trial pod

    @property
    def origin(self) -> Launch:
        return self.base.before if self.base else self.record.before

    @property
    def change(self) -> Change:
        return Change.between(self.origin, self.record.after)


@dataclass(frozen=True)
class Lasting:
    """Whether a launch outlives the supervisor's restart, a reboot and the next deploy."""

    words: str
    own_file_diff: str  # the same change, for the user to make where the launch is written
    needs_roll_out: bool = False


class Supervisor(ABC):
    """Each takes a change as an overlay on the owner's definition. A record's two sides are two overlays."""

    def __init__(self, context: Context) -> None:
        self.context = context

    # Reading

    @abstractmethod
    def find(self) -> Server:
        """Running or not. A UserError if nothing is known of it."""

    def find_if_any(self) -> Server | None:
        """A step that was cut short may have left nothing under the server's name."""
        try:
            return self.find()
        except CannotContinueError:
            raise
        except UserError:
            return None

    def serving(self) -> Server | None:
        server = self.find_if_any()
        return server if server and Api(self.context, server).answers() else None

    @abstractmethod
    def changed_env(self) -> dict[str, str | None]:
        """The variables that this run has changed, which a process cannot tell from its others."""

    @abstractmethod
    def saw_a_start(self) -> bool:
        """Whether the log is known to be of the launch as it is now."""

    # What a restart would do

    def obstacle(self, server: Server) -> str | None:
        """Why no restart is possible, with the next step; None if one is."""
        return custody.spans_nodes(server.launch)

    @abstractmethod
    def missing(self, server: Server, launch: Launch) -> list[str]:
        """What would keep `launch` from starting, once `server` is stopped."""

    def differences(self, server: Server, launches: list[Launch]) -> list[str]:
        """How a start of these launches would differ from the running server's, in more than the launch."""
        wanted = [each for launch in launches for each in inputs.of_launch(self.context, launch)]
        return pending.changed_files(self.context, server, wanted, [])

    def varies_by_start(self) -> set[str]:
        """The flags and variables that get a new value at each start, as their owner meant."""
        return {flag for engine in ENGINES.values() if (flag := engine.traits.log_file_flag)}

    def wiped_logs(self, server: Server, launch: Launch) -> list[Log]:
        """Those that a start of `launch` would empty or remove."""
        paths = [launch.log_file, *log_history.overwritten(self.context, server)]
        return log_history.files(self.context, server.launch, paths, [])

    @abstractmethod
    def plan(self, request: Request) -> list[str]:
        """Fills in the record's `plan`, and says what will be done. A CannotChangeError refuses."""

    @abstractmethod
    def lasting(self, request: Request) -> Lasting:
        """Of the request's new launch. It is asked after `plan`."""

    def diff_for_its_owner(self, change: Change) -> str:
        return change.as_diff()

    # Restarting

    @abstractmethod
    def taken_over(self, record: RestartRecord) -> str | None:
        """What someone else has done to the server since the record was made."""

    @abstractmethod
    def needs_putting_back(self, record: RestartRecord) -> bool:
        """If not, it tidies up. A ToolError if the server is no longer ours to put back."""

    def only_removes_a_copy(self, record: RestartRecord) -> bool:
        """Whether putting back starts nothing, since the trial ran beside what serves the clients."""
        return False

    @abstractmethod
    def reach(self, record: RestartRecord, side: Side, fallback: Launch | None) -> None:
        """Stops the server, and starts that side's, as one step that goes on if we are cut off."""

    def require_no_new_request(self) -> None:
        """Called by `reach` at the last moment: making ready took a while, in which one may have begun."""
        if server := self.find_if_any():
            api = Api(self.context, server)
            if traffic.look(api, watch=False).requests:
                traffic.require_idle_or_down(api)

    @abstractmethod
    def wait(self) -> None:
        """For a step that an earlier process of this run began."""

    @abstractmethod
    def working_launch(self, record: RestartRecord) -> Launch | None:
        """What runs now, if it is worth returning to when the earlier launch no longer starts."""

    @abstractmethod
    def fall_back(self, working: Launch) -> Starting | None:
        """After a put-back that failed. None if what runs now is to be left as it is."""

    # Verifying

    @abstractmethod
    def outcome_without_a_start(self, record: RestartRecord, side: Side) -> Verification | None:
        """None if there is a start to watch."""

    @abstractmethod
    def start(self, record: RestartRecord, side: Side) -> Starting:
        """The one that `reach` began."""

    @abstractmethod
    def concluded(self, side: Side, check: Verification, api: Api | None) -> Checked:
        """The watcher's finding, with what only this supervisor knows."""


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
