"""What systemd, Docker, Compose and Kubernetes share.

Each can be asked how the server is doing. A restart's plan is two states of an overlay. To change is to
reach one, and to put back is to reach the other, from wherever an interrupted step or a later change left it.
"""

import posixpath
import re
import shlex
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar, get_args

from pydantic import BaseModel

from orchestrator_tools.contract import Verification
from orchestrator_tools.errors import (
    ToolError,
)
from orchestrator_tools.host.values import Retreat
from orchestrator_tools.server import way_back
from orchestrator_tools.server.api import Api
from orchestrator_tools.supervisors.base import (
    Lasting,
    Request,
    RestartRecord,
    Side,
    records,
    saved_records,
)
from orchestrator_tools.supervisors.definition.change import Change, flag_of
from orchestrator_tools.supervisors.definition.route import CannotChangeError
from orchestrator_tools.supervisors.observed import Observed
from orchestrator_tools.supervisors.sight import Sight
from orchestrator_tools.supervisors.steps import Steps
from orchestrator_tools.supervisors.supervised_start import SupervisedStart
from orchestrator_tools.supervisors.watching import Checked, Starting
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Server

_URL = "where it answered"
_COMPUTED = re.compile(r"\$\(|`|\$(RANDOM|HOSTNAME|\$)")


class Overlay(BaseModel):
    up: bool = True  # whether the supervisor is to keep it running


S = TypeVar("S", bound=Overlay)


class Managed(Observed, Generic[S]):
    overlay_type: type[S]
    _working: S  # during a put-back: what to return to
    starting: Launch | None = None  # the launch of the overlay that is being put in force

    @abstractmethod
    def overlay(self) -> S:
        """The one in force."""

    @abstractmethod
    def overlay_with(self, start: S, change: Change, request: Request) -> S:
        """Raises CannotChangeError for a change that would lose something, or could not be put back."""

    @abstractmethod
    def put_in_force(self, wanted: S) -> None:
        """Put this overlay in force, and start the server anew under it."""

    @abstractmethod
    def retreat(self, as_found: S, tried: S) -> Retreat | None:
        """None where a start that fails harms nobody."""

    @abstractmethod
    def holds(self, wanted: S) -> bool: ...

    @abstractmethod
    def describe(self, before: S, after: S) -> list[str]:
        """What will be done, for the approval."""

    @abstractmethod
    def lasting_under(self, after: S, change: Change) -> Lasting: ...

    @abstractmethod
    def own_diff(self, change: Change) -> str:
        """For a change that was refused."""

    def lost_by_a_stop(self, server: Server, launch: Launch) -> list[str]:
        """What the next start would lack, beside the program and the files that the launch names."""
        return []

    def not_back(self) -> str | None:
        """What else went down with the server in this step, and has not come back."""
        return None

    def varies_by_start(self) -> set[str]:
        route = self.look().route
        computed = {name for name, value in route.env.items() if _COMPUTED.search(value)}
        launch = self.look().server.launch.model_copy(update={"argv": route.argv, "env": route.env})
        flags = launch.requested() if route.argv else {}
        return super().varies_by_start() | computed | {f for f in flags if _COMPUTED.search(str(flags[f]))}

    def tidy(self, wanted: S) -> None:
        """Remove what a change that was cut short, or that failed, may have left beside this overlay."""

    @property
    def steps(self) -> Steps:
        return Steps(self.context, self.title)

    def mention(self, words: str) -> None:
        """For the verification of this step."""
        self._mentions.append(words)

    @property
    def _mentions(self) -> list[str]:
        return self.context.memory.recall(("mentions", self.context.step), list)

    def plan(self, request: Request) -> list[str]:
        record, origin, change = request.record, request.origin, request.change
        instance, before = self.look().status.instance, self.overlay()
        before.up |= record.was_running
        start = self.overlay_type.model_validate(request.base.plan["before"]) if request.base else before
        after = self.overlay_with(start.model_copy(update={"up": True}, deep=True), change, request)
        old, new = origin.requested(), record.after.requested()
        flags = [flag for flag in old.keys() | new.keys() if old.get(flag) != new.get(flag)]
        record.compared = flags + [name for name in change.env if name not in change.flag_variables]
        record.plan |= {"before": before.model_dump(), "after": after.model_dump(), "instance": instance}
        return self.describe(before, after)

    def diff_for_its_owner(self, change: Change) -> str:
        script = self.look().route.script
        if script and script.path and change.has_flags and not script.passes_on(change):
            return script.diff(change)
        return self.own_diff(change)

    def missing(self, server: Server, launch: Launch) -> list[str]:
        files = replace(self.context, host=server.launch.files(self.context.host))
        is_of_another_image = Change.between(server.launch, launch).image is not None
        launch = launch.model_copy(update={"place": server.launch.place})
        if (missing := self.lost_by_a_stop(server, launch)) or is_of_another_image:
            return missing  # this image's files say nothing of another's
        if files.host.stat("/") is not None:  # an image may have no `ls`
            programs = [posixpath.join(launch.cwd or "", word) for word in launch.entry if "/" in word]
            if gone := [path for path in programs if path[0] == "/" and not way_back.exists(files, path)]:
                return [f"its program {gone[0]} is gone"]
            missing = way_back.missing_files(files, launch)
        was_deleted = (server.launch.executable or "").endswith(way_back.DELETED)
        if was_deleted and not way_back.program_of(files, server.launch):
            missing.append(f"its program {launch.argv[0]} is gone")
        return missing

    def restart_by(self, commands: Sequence[list[str] | str]) -> None:
        self.require_no_new_request()
        self.steps.run(commands)

    def model_copies_in(self, change: Change) -> list[dict[str, Any]]:
        """The records of this run's `model_copy` calls whose folder the change names."""
        named = " ".join(word for setting in change.added for word in setting)
        return [copy for copy in saved_records(self.context, "model_copy") if copy["to"] in named]

    def lasting(self, request: Request) -> Lasting:
        first = next(iter(records(self.context)), request.record)
        after = self.overlay_type.model_validate(request.record.plan["after"])
        return self.lasting_under(after, Change.between(first.before, request.record.after))

    def require_starter(self, sight: Sight, command: list[str]) -> None:
        """Restarting a unit or container that merely holds the server would not bring it back."""
        argv = sight.server.launch.argv
        first_flag = next((at for at, word in enumerate(command) if flag_of(word)), len(command))
        passed_on = command[first_flag:]
        if sight.route.argv is None and not (passed_on and argv[-len(passed_on) :] == passed_on):
            raise CannotChangeError(
                f"{self.title} runs `{shlex.join(command)}`, and how that starts the server cannot be "
                "followed. Give `start`, `stop` and `logs` commands in a target file (--target FILE)."
            )

    def taken_over(self, record: RestartRecord) -> str | None:
        if self.holds(self._planned(record, "before")):
            return None
        return f"{self.title} was changed by someone else since this change was prepared."

    def needs_putting_back(self, record: RestartRecord) -> bool:
        before = self._planned(record, "before")
        if self.holds(before) and self.look().status.instance == record.plan["instance"]:
            self.steps.disarm()
            self.tidy(before)
            return False
        return True

    def reach(self, record: RestartRecord, side: Side, fallback: Launch | None) -> None:
        self.steps.disarm()
        if side == "after":
            self._arm_retreat(record)
            self.machine.save(self._begun, b"")
        elif fallback:
            self._working = self.overlay()
        self.starting = record.launch(side)
        self._reach(self._planned(record, side))

    def _arm_retreat(self, record: RestartRecord) -> None:
        """To the launch that the run found, if that was serving."""
        first, memory = records(self.context)[0], self.context.memory.values
        if server := self.serving():  # a trial that has died no longer shows its address
            memory[_URL] = Api(self.context, server).base_url + server.launch.adapter.passive_route
        retreat = self.retreat(self._planned(first, "before"), self._planned(record, "after"))
        if retreat and first.was_running and _URL in memory:
            self.steps.arm(retreat, memory[_URL], record.before.port)

    def wait(self) -> None:
        self.steps.wait()

    def working_launch(self, record: RestartRecord) -> Launch | None:
        server = None if self.holds(self._planned(record, "before")) else self.serving()
        return server.launch if server else None

    def fall_back(self, working: Launch) -> Starting | None:
        if self.serving():  # one that is up but fails may be just as it was found
            return None
        self.starting = working
        self._reach(self._working)
        return SupervisedStart(self, working)

    def outcome_without_a_start(self, record: RestartRecord, side: Side) -> Verification | None:
        if side == "after" and self.machine.stat(self._begun) is None:
            return Verification(ok=False, detail="The server was not restarted.", untouched=True)
        if not self.holds(self._planned(record, side)):
            what = "did not take the change" if side == "after" else "is not as it was"
            return Verification(ok=False, detail=f"{self.title} {what}.")
        if side == "after" or record.was_running:
            return None
        detail = " ".join([f"{self.title} is as it was found, when it did not serve.", *self._mentions])
        return Verification(ok=True, detail=detail)

    def start(self, record: RestartRecord, side: Side) -> Starting:
        return SupervisedStart(
            self, record.launch(side), record.plan["instance"] if side == "after" else None
        )

    def concluded(self, side: Side, check: Verification, api: Api | None) -> Checked:
        if check.ok:
            self.steps.disarm()
        if check.ok and (missing := self.not_back()):
            check, api = Verification(ok=False, detail=f"{check.detail} {missing}"), None
        check.detail = " ".join([check.detail, *self._mentions])
        return check, api

    def overlays_of_this_run(self) -> list[S]:
        planned = [record for record in records(self.context) if "after" in record.plan]
        return [self._planned(record, side) for record in planned for side in get_args(Side)]

    def _planned(self, record: RestartRecord, side: Side) -> S:
        return self.overlay_type.model_validate(record.plan[side])

    def _reach(self, wanted: S) -> None:
        self.context.progress(f"restarting {self.title}")
        try:
            self.put_in_force(wanted)
        except CannotChangeError as error:
            raise ToolError(f"{error} Nothing was stopped.") from None
        self.forget_restarts()

    @property
    def _begun(self) -> str:
        return self.context.saved(f"begun.{self.context.step}")
