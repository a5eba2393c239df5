"""What systemd, Docker, Compose and Kubernetes share.

Each can be asked how the server is doing, and each takes a change as an overlay on the owner's definition.
A restart's plan is two states of that overlay. To change is to reach one, and to put back is to reach the
other, from wherever an interrupted step or a later change left it.
"""

import shlex
import time
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, Literal, TypeVar

from pydantic import BaseModel

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Verification
from orchestrator_tools.errors import InterruptedStepError, ToolError, UserError
from orchestrator_tools.host.values import Listener, Process
from orchestrator_tools.server import custody, way_back
from orchestrator_tools.server import launch as launches
from orchestrator_tools.server.adopt import Census, Server
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.launch import Launch
from orchestrator_tools.server.logs import START_LINES, TAIL_BYTES, read_log
from orchestrator_tools.server.place import Place
from orchestrator_tools.server.starting import QUIET_S, WARMING_UP_S, Activity, failed_start, work_of
from orchestrator_tools.supervisors.base import (
    Checked,
    Lasting,
    Request,
    RestartRecord,
    Supervisor,
    records,
    saved_records,
)
from orchestrator_tools.supervisors.definition.change import Change, flag_of
from orchestrator_tools.supervisors.definition.route import CannotChangeError, Route

POLL_S = 0.4
TAIL_LINES = 5000
SILENT_S = 5  # a request that waits this long has reached a server that hangs, not a closed port

Phase = Literal["waiting", "up", "down"]  # waiting: it is about to be started
Trouble = Literal[
    "oom-killed",
    "slow-start-killed",
    "image-pull",
    "no-gpu",
    "unschedulable",
    "cannot-execute",
    "bad-definition",
]


@dataclass(frozen=True)
class Status:
    """What the supervisor says of the server."""

    phase: Phase
    words: str  # the same in the supervisor's own terms
    instance: str  # tells one start from the next
    restarts: int = 0  # by the supervisor, since somebody last started it
    troubles: dict[Trouble, str] = field(default_factory=dict)  # each with its evidence, as a sentence


@dataclass(frozen=True)
class Sight:
    status: Status
    server: Server  # its listener is where it would answer, which it may not do yet
    route: Route


class Overlay(BaseModel):
    up: bool = True  # whether the supervisor is to keep it running


S = TypeVar("S", bound=Overlay)


class Managed(Supervisor, Generic[S]):
    kind: ClassVar[str]
    overlay_type: type[S]

    def __init__(self, context: Context, name: str) -> None:
        super().__init__(context)
        self.name, self.machine = name, context.keeper

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def look(self) -> Sight: ...

    @abstractmethod
    def log_command(self, finished: bool, lines: int | None) -> list[str]:
        """Prints the last `lines` of the latest start's log, or of the latest start that has ended."""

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

    def is_settled(self) -> bool:
        """Whether the supervisor has finished, once the new server answers."""
        return True

    def tidy(self, wanted: S) -> None:
        """Remove what a change that was cut short, or that failed, may have left beside this overlay."""

    def mention(self, words: str) -> None:
        """For the verification of this step."""
        self._mentions.append(words)

    @property
    def _mentions(self) -> list[str]:
        return self.context.memory.recall(("mentions", self.context.step), list)

    # Reading

    def find(self) -> Server:
        return self.server_in(self.look())

    def server_in(self, sight: Sight) -> Server:
        status, server = sight.status, sight.server
        answer = self._answer(sight) if status.phase == "up" else None
        serves = answer is not None and answer != 503
        finished = status.phase == "down" or self._loops(status, serves)
        if finished:
            server = Server(server.launch, server.census)
        elif answer is None or (status.restarts and not serves):  # in a crash loop it listens for moments
            server = replace(server, listener=None)
        if server.launch.logs:
            return server
        return replace(server, log=lambda: self.log(server.launch, finished))

    def _answer(self, sight: Sight) -> int | None:
        """Its status on the passive route; None if nothing listens. A proxy's open port proves nothing."""
        served = ("served", sight.status.instance)
        if served in self.context.memory.values:
            return 200
        if sight.server.listener is None:
            return None
        reply = Api(self.context, sight.server).get(sight.server.launch.adapter.passive_route)
        if reply.status == 200:
            self.context.memory.values[served] = True
        return reply.status if reply.status or reply.seconds > SILENT_S else None

    def _loops(self, status: Status, serves: bool) -> bool:
        """Whether the supervisor has started it again while we waited for it to serve."""
        memory = self.context.memory.values
        if serves:
            memory.pop("restarts while silent", None)
            return False
        return bool(status.restarts > memory.setdefault("restarts while silent", status.restarts))

    def log(self, launch: Launch, finished: bool) -> str | None:
        def printed(lines: int | None, cut: str = "") -> str | None:
            command = f"{shlex.join(self.log_command(finished, lines))} 2>&1{cut}"
            done = self.machine.run(command, timeout_s=30, limit=TAIL_BYTES)
            return done.stdout if done.code == 0 else None

        tail = printed(TAIL_LINES)
        if tail is None or tail.count("\n") < TAIL_LINES or launch.adapter.ready_line in tail:
            return tail
        return (printed(None, f" | head -n {START_LINES}") or "") + tail

    def launch_from(
        self, argv: list[str] | None, env: dict[str, str], cwd: str | None, place: Place
    ) -> Launch:
        engine = launches.engine_of(argv or [])
        if argv is None or engine is None:
            raise UserError(
                f"{self.title} runs no SGLang, vLLM or llama-server now, and its command does not show one. "
                "Check the name. If a launcher of your own starts the server, give `launch`, `start`, "
                "`stop` and `logs` in a target file instead."
            )
        log = [self.context.site.log] if self.context.site.log else []
        launch = Launch(engine=engine, argv=argv, env=env, cwd=cwd, place=place, logs=log)
        return launches.completed(self.context, launch)

    def saw_a_start(self) -> bool:
        return bool(records(self.context)) or self.look().status.restarts > 0

    def changed_env(self) -> dict[str, str | None]:
        made = records(self.context)
        names = {name for record in made for name in record.after.changed_env}
        env = self.look().server.launch.env or {} if names else {}
        return {name: env.get(name) for name in sorted(names)}

    # Changing

    def obstacle(self, server: Server) -> str | None:
        """Every other refusal comes from `prepare`, which knows the change and can give its diff."""
        return custody.spans_nodes(server.launch)

    def prepare(self, request: Request) -> list[str]:
        record, sight = request.record, self.look()
        origin = request.base.before if request.base else record.before
        change = Change.between(origin, record.after)
        try:
            self._require_its_files(request.server)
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
            raise ToolError(f"{error} Nothing was stopped. The change, to make yourself:\n{diff}") from None
        old, new = origin.requested(), record.after.requested()
        flags = [flag for flag in old.keys() | new.keys() if old.get(flag) != new.get(flag)]
        record.compared = flags + [name for name in change.env if name not in change.flag_variables]
        record.plan = {
            "before": before.model_dump(),
            "after": after.model_dump(),
            "instance": sight.status.instance,
        }
        return self.describe(before, after)

    def _require_its_files(self, server: Server) -> None:
        """A server outlives its model and its program, but could not start again without them."""
        launch = server.launch
        if server.listener is None or launch.place is None:
            return
        files = replace(self.context, host=launch.files(self.context))
        if not launch.place.enter:
            missing = way_back.missing_files(files, launch)
            if (launch.executable or "").endswith(way_back.DELETED) and not way_back.program_of(
                files, launch
            ):
                missing.append(f"its program {launch.argv[0]} is gone")
        else:
            can_look = files.host.stat("/") is not None  # an image may have no `ls`
            missing = way_back.missing_files(files, launch) if can_look else []
        if missing:
            raise CannotChangeError(f"The server could not be started again: {'; '.join(missing)}.")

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
        self.machine.save(self._begun, b"")
        self._reach(self._planned(record, "after"))

    def verify(self, record: RestartRecord) -> Checked:
        self.wait_for_steps()
        if self.machine.stat(self._begun) is None:
            return Verification(ok=False, detail="The server was not restarted.", untouched=True), None
        if not self.holds(self._planned(record, "after")):
            return Verification(ok=False, detail=f"{self.title} did not take the change."), None
        return self._verify_start(record.after, not_instance=record.plan["instance"])

    def put_back(self, record: RestartRecord) -> None:
        self.wait_for_steps()
        before = self._planned(record, "before")
        if self.holds(before) and self.look().status.instance == record.plan["instance"]:
            self.tidy(before)
        else:
            self._reach(before)

    def verify_put_back(self, record: RestartRecord) -> Checked:
        self.wait_for_steps()
        if not self.holds(self._planned(record, "before")):
            return Verification(ok=False, detail=f"{self.title} is not as it was."), None
        if record.was_running:
            return self._verify_start(record.before)
        detail = " ".join([f"{self.title} is as it was found, when it did not serve.", *self._mentions])
        return Verification(ok=True, detail=detail), None

    def overlays_of_this_run(self) -> list[S]:
        planned = [record for record in records(self.context) if "after" in record.plan]
        return [self._planned(record, side) for record in planned for side in ("before", "after")]

    def _planned(self, record: RestartRecord, side: str) -> S:
        return self.overlay_type.model_validate(record.plan[side])

    def _reach(self, wanted: S) -> None:
        self.context.progress(f"restarting {self.title}")
        self.reach(wanted)
        self.context.memory.values.pop("restarts while silent", None)

    @property
    def _begun(self) -> str:
        return self.context.saved(f"begun.{self.context.step}")

    # One step on the host

    def run_step(self, commands: Sequence[list[str] | str]) -> None:
        """Run these in order, apart from the agent, so that a lost link cannot part a stop from its start."""
        path = self.context.saved(f"step.{time.time_ns()}")
        lines = [each if isinstance(each, str) else shlex.join(each) for each in commands]
        self.machine.save(path, "\n".join(lines).encode(errors="surrogateescape"))
        agent = self.machine.process_detail(self.machine.identity.pid)
        self.machine.spawn(
            ["sh", "-c", 'flock -o "$1" sh -e "$0"; echo $? > "$0.status"', path, self._lock],
            cwd="/",
            env=(agent.env or {}) if agent else {},
            log=f"{path}.log",
            receipt=f"{path}.receipt",
        )
        deadline = time.monotonic() + self._patience_s
        while not ((status := self.machine.stat(f"{path}.status")) and status.size):
            if time.monotonic() > deadline:
                raise ToolError(f"{self.title} has not restarted in {self._patience_s:g} s. See {path}.log.")
            time.sleep(0.1)  # not watching the stop flag: half a restart is of no use to anyone
        if self.machine.read(f"{path}.status").strip() != b"0":
            said = self.machine.read(f"{path}.log", -600).decode(errors="replace").strip()
            raise ToolError(f"Restarting {self.title} failed: {said}")

    def wait_for_steps(self) -> None:
        """A step outlives the process that began it."""
        if self.machine.stat(self._lock):
            self.machine.run(["flock", self._lock, "true"], timeout_s=self._patience_s)

    @property
    def _lock(self) -> str:
        return self.context.saved("step.lock")

    @property
    def _patience_s(self) -> float:
        return self.context.site.drain_timeout_s + self.context.site.start_timeout_s + 120

    # Watching a start

    def _verify_start(self, launch: Launch, not_instance: str | None = None) -> Checked:
        try:
            api = self._wait_until_ready(not_instance)
            work = work_of(api)
        except InterruptedStepError:
            raise
        except ToolError as error:
            log = read_log(self.context, self.find()) if launch.logs else self.log(launch, finished=True)
            return failed_start(error, launch.adapter.latest_start(log or "")), None
        command = api.server.launch.model_copy(update={"changed_env": launch.changed_env}).as_typed()
        pid = api.server.process.pid if api.server.process else 0
        detail = " ".join([f"{self.title} runs the server, which {work}.", *self._mentions])
        return Verification(ok=True, detail=detail, result={"pid": pid or None, "command": command}), api

    def _wait_until_ready(self, not_instance: str | None) -> Api:
        activity, restarts_at_first = Activity(self.context), None
        while True:
            sight = self.look()
            status = sight.status
            state = " ".join([f"{self.title} is {status.words}.", *status.troubles.values()])
            if restarts_at_first is None:  # a pod that was never stopped keeps its old count
                restarts_at_first = status.restarts if not_instance is None else 0
            if status.phase != "waiting" and status.instance == not_instance:
                raise ToolError(f"The server was not started anew. {state}")
            if status.phase == "down" or status.restarts > restarts_at_first:
                raise ToolError(f"The server died while starting. {state}")
            api = Api(self.context, self.server_in(sight))
            engine, log = api.engine, api.log or ""
            activity.see([line for line in log.splitlines() if " /" not in line][-3:], api.server.tree)
            expects_ready_line = engine.early_line is not None and engine.early_line in log
            quiet_s = (
                min(WARMING_UP_S, self.context.site.start_timeout_s / 2) if expects_ready_line else QUIET_S
            )
            says_ready = engine.ready_line in log or time.monotonic() - activity.logged_at > quiet_s
            if says_ready and api.get(engine.passive_route).status == 200 and self.is_settled():
                return api
            if why := activity.hang():
                raise ToolError(f"The start hung: {why}. {state}")
            self.context.sleep(POLL_S)


def unseen_process(argv: list[str], started: float) -> Process:
    """For a server that runs where the host's /proc does not reach. No process has the id 0."""
    return Process(0, 0, 0, started, "", "", 0, argv, 0, 0)


def server_at(
    launch: Launch, process: Process | None, census: Census, address: tuple[str, int] | None
) -> Server:
    listener = Listener(*address, [process.pid], process.uid) if process and address else None
    return Server(launch, census, process, None, listener)
