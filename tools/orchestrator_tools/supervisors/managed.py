"""What systemd, Docker, Compose and Kubernetes share.

Each can be asked how the server is doing, and each takes a change as an overlay on the owner's definition.
A restart's plan is two states of that overlay. To change is to reach one, and to put back is to reach the
other, from wherever an interrupted step or a later change left it.
"""

import posixpath
import re
import shlex
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Generic, NoReturn, TypeVar

from pydantic import BaseModel

from orchestrator_tools.contract import Verification
from orchestrator_tools.errors import (
    CannotContinueError,
    InterruptedStepError,
    ToolError,
    UnchangeableError,
    UserError,
)
from orchestrator_tools.server import custody, traffic, way_back
from orchestrator_tools.server.adopt import Server
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.launch import Launch
from orchestrator_tools.supervisors.base import (
    Checked,
    Lasting,
    Request,
    RestartRecord,
    records,
    saved_records,
)
from orchestrator_tools.supervisors.definition.change import Change, flag_of
from orchestrator_tools.supervisors.definition.route import CannotChangeError, FixedFlagsError
from orchestrator_tools.supervisors.observed import Observed
from orchestrator_tools.supervisors.sight import Sight
from orchestrator_tools.supervisors.start_watch import verify_start
from orchestrator_tools.supervisors.steps import Steps

_COMPUTED = re.compile(r"\$\(|`|\$(RANDOM|HOSTNAME|\$)")


class Overlay(BaseModel):
    up: bool = True  # whether the supervisor is to keep it running


S = TypeVar("S", bound=Overlay)


class Managed(Observed, Generic[S]):
    overlay_type: type[S]

    @abstractmethod
    def overlay(self) -> S:
        """The one in force."""

    @abstractmethod
    def overlay_with(self, start: S, change: Change, request: Request) -> S:
        """Raises CannotChangeError for a change that would lose something, or could not be put back."""

    @abstractmethod
    def reach(self, wanted: S) -> None:
        """Put this overlay in force, and start the server anew under it."""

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

    def obstacle(self, server: Server) -> str | None:
        """Every other refusal comes from `prepare`, which knows the change and can give its diff."""
        return custody.spans_nodes(server.launch)

    def prepare(self, request: Request) -> list[str]:
        record, sight = request.record, self.look()
        origin = request.base.before if request.base else record.before
        change = Change.between(origin, record.after)
        try:
            if missing := self._missing(request.server, origin):
                raise CannotChangeError(f"The server could not be started again: {'; '.join(missing)}.")
            before = self.overlay()
            before.up |= record.was_running
            start = self.overlay_type.model_validate(request.base.plan["before"]) if request.base else before
            after = self.overlay_with(start.model_copy(update={"up": True}, deep=True), change, request)
        except CannotChangeError as error:
            if change.is_empty:
                raise ToolError(f"{error} Nothing was stopped.") from None
            script = sight.route.script
            in_script = script and script.path and change.has_flags and not script.passes_on(change)
            diff = script.diff(change) if script and in_script else self.own_diff(change)
            message = f"{error} Nothing was stopped. To try it yourself:\n{diff}"
            if isinstance(error, FixedFlagsError):
                raise UnchangeableError(message, error.flags) from None
            raise ToolError(message) from None
        old, new = origin.requested(), record.after.requested()
        flags = [flag for flag in old.keys() | new.keys() if old.get(flag) != new.get(flag)]
        record.compared = flags + [name for name in change.env if name not in change.flag_variables]
        record.plan = {
            "before": before.model_dump(),
            "after": after.model_dump(),
            "instance": sight.status.instance,
        }
        return self.describe(before, after)

    def _missing(self, server: Server, launch: Launch) -> list[str]:
        """A server outlives its model and its program, but could not start again without them."""
        if server.listener is None:
            return []
        files = replace(self.context, host=server.launch.files(self.context))
        launch = launch.model_copy(update={"place": server.launch.place})
        if missing := self.lost_by_a_stop(server, launch):
            return missing
        if files.host.stat("/") is not None:  # an image may have no `ls`
            programs = [posixpath.join(launch.cwd or "", word) for word in launch.entry if "/" in word]
            if gone := [path for path in programs if path[0] == "/" and not way_back.exists(files, path)]:
                return [f"its program {gone[0]} is gone"]
            missing = way_back.missing_files(files, launch)
        was_deleted = (server.launch.executable or "").endswith(way_back.DELETED)
        if was_deleted and not way_back.program_of(files, server.launch):
            missing.append(f"its program {launch.argv[0]} is gone")
        return missing

    def _require_way_back(self, launch: Launch) -> None:
        server = self._server_if_any()
        if server and (why := way_back.refusal(self._missing(server, launch))):
            raise ToolError(why)

    def _server_if_any(self) -> Server | None:
        """A step that was cut short may have left no container under the server's name."""
        try:
            return self.find()
        except CannotContinueError:
            raise
        except UserError:
            return None

    def serving(self) -> Server | None:
        """The server, if it answers. One that does not has nothing to lose by a restart."""
        server = self._server_if_any()
        return server if server and Api(self.context, server).answers() else None

    def restart_by(self, commands: Sequence[list[str] | str]) -> None:
        """Making ready took a moment, in which a request may have begun."""
        if server := self._server_if_any():
            api = Api(self.context, server)
            if traffic.look(api, watch=False).requests:
                traffic.require_idle_or_down(api)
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

    def change(self, record: RestartRecord) -> None:
        if not self.holds(self._planned(record, "before")):
            raise ToolError(f"{self.title} was changed by someone else since this change was prepared.")
        self._require_way_back(record.before)  # again: the approval may have waited for long
        self.before_a_stop(self._server_if_any(), record.after, [record.before])
        self.machine.save(self._begun, b"")
        self._reach(self._planned(record, "after"))

    def verify(self, record: RestartRecord) -> Checked:
        self.steps.wait()
        if self.machine.stat(self._begun) is None:
            return Verification(ok=False, detail="The server was not restarted.", untouched=True), None
        if not self.holds(self._planned(record, "after")):
            return Verification(ok=False, detail=f"{self.title} did not take the change."), None
        return self._verified(record.after, not_instance=record.plan["instance"])

    def put_back(self, record: RestartRecord) -> None:
        self.steps.wait()
        before = self._planned(record, "before")
        if self.holds(before) and self.look().status.instance == record.plan["instance"]:
            self.tidy(before)
            return
        if not record.was_running:
            self._reach(before)
            return
        self._require_way_back(record.before)
        self.before_a_stop(self._server_if_any(), record.before, [record.before])
        server = None if self.holds(before) else self.serving()
        working = self.fallback() if server else None
        try:
            self._reach(before)
        except (InterruptedStepError, traffic.LiveTrafficError):
            raise
        except ToolError as error:
            if server and working and not self.serving():
                self._fall_back(working, server.launch, str(error))
            raise
        if server and working:
            check = verify_start(self, record.before)[0]
            if not check.ok and not self.serving():  # one that is up but fails may be just as it was found
                self._fall_back(working, server.launch, check.detail)

    def fallback(self) -> S | None:
        """What to return to, if the launch that is put back no longer starts."""
        return self.overlay()

    def _fall_back(self, working: S, launch: Launch, why: str) -> NoReturn:
        self._reach(working)
        again = verify_start(self, launch)[0]
        then = "was started again." if again.ok else f"did not start either: {again.detail}"
        raise ToolError(f"The earlier launch no longer starts. {why} The one that was working {then}")

    def verify_put_back(self, record: RestartRecord) -> Checked:
        self.steps.wait()
        if not self.holds(self._planned(record, "before")):
            return Verification(ok=False, detail=f"{self.title} is not as it was."), None
        if record.was_running:
            return self._verified(record.before)
        detail = " ".join([f"{self.title} is as it was found, when it did not serve.", *self._mentions])
        return Verification(ok=True, detail=detail), None

    def _verified(self, launch: Launch, not_instance: str | None = None) -> Checked:
        check, api = verify_start(self, launch, not_instance)
        if check.ok and (missing := self.not_back()):
            check, api = Verification(ok=False, detail=f"{check.detail} {missing}"), None
        check.detail = " ".join([check.detail, *self._mentions])
        return check, api

    def overlays_of_this_run(self) -> list[S]:
        planned = [record for record in records(self.context) if "after" in record.plan]
        return [self._planned(record, side) for record in planned for side in ("before", "after")]

    def _planned(self, record: RestartRecord, side: str) -> S:
        return self.overlay_type.model_validate(record.plan[side])

    def _reach(self, wanted: S) -> None:
        self.context.progress(f"restarting {self.title}")
        try:
            self.reach(wanted)
        except CannotChangeError as error:
            raise ToolError(f"{error} Nothing was stopped.") from None
        self.forget_restarts()

    @property
    def _begun(self) -> str:
        return self.context.saved(f"begun.{self.context.step}")
