"""Waits for a start, and tells a slow one from one that has died or hangs."""

import re
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Verification
from orchestrator_tools.engines.base import Prompt
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.host.values import Process
from orchestrator_tools.logs import failure_code, read_error
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.serves import scoring_work
from orchestrator_tools.server.stacks import take_stacks
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Census, Server

QUIET_S = 3  # with no ready line, a server that answers and has logged nothing for this long is up
WARMING_UP_S = 60  # the same, where a ready line is expected
SILENCE_FACTOR = 5  # times --start-timeout: a log this silent has hung, even if the ranks spin, as in NCCL
POLL_SHARE, LONGEST_POLL_S = 0.03, 1  # of the start's time so far: looking takes the host's CPU from it
BUSY_CORES = 0.05
BUSY_BYTES_PER_S = 100_000
TEST_PROMPT = Prompt("The capital of France is", max_tokens=4, chat=False)
_PASSIVE_REQUEST = re.compile(r"\b(GET|HEAD) /")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d:\d\d[.,\d]*")
MOST_STACK_CHARACTERS = 3000


Checked = tuple[Verification, Api | None]
"""How a start went, and the server if one is up."""


class StartFailedError(ToolError):
    def __init__(self, reason: str, *, by_its_log: bool = True, stacks: str | None = None) -> None:
        super().__init__(reason)
        self.by_its_log = by_its_log  # False where the cause lies outside, whatever the server logs
        self.stacks = stacks


@dataclass(frozen=True)
class Progress:
    """One look at a start."""

    log: str
    census: Census
    tree: list[Process]
    server: Server | None  # once it listens
    state: str = ""  # in the supervisor's words


class Starting(ABC):
    """A start that is under way, as its supervisor shows it."""

    poll_s = 0.15

    def __init__(self, context: Context, launch: Launch) -> None:
        self.context, self.launch = context, launch

    @abstractmethod
    def look(self) -> Progress:
        """A StartFailedError once it has died."""

    def is_settled(self) -> bool:
        """Whether the supervisor has finished, once the new server answers."""
        return True

    @abstractmethod
    def log(self) -> str:
        """All of it, for a start that has failed."""

    @abstractmethod
    def verified(self, server: Server, work: str) -> Verification:
        """Of a server that is ready, and that `work`s. It may still fail, with a StartFailedError."""


class Activity:
    """When a start last logged, and when it last did anything: kernels compile in silence."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.logged_at = self.active_at = self._sampled_at = time.monotonic()
        self._lines: list[str] = []
        # Beside ranks that hang, vLLM's front end repeats for ever that it is waiting.
        self._said: set[str] = set()
        self._said_more_at = self.logged_at
        self._cpu, self._disk = 0.0, 0

    def see(self, lines: list[str], tree: list[Process]) -> None:
        now = time.monotonic()
        if lines != self._lines:
            self._lines, self.logged_at, self.active_at = lines, now, now
            self._context.progress(lines[-1] if lines else "")
            if new := {_TIME_OF_DAY.sub("", line) for line in lines} - self._said:
                self._said, self._said_more_at = self._said | new, now
        if (elapsed := now - self._sampled_at) >= 1:
            details = [self._context.host.process_detail(process.pid) for process in tree[:16]]
            cpu = sum(process.cpu_seconds for process in tree)
            disk = sum(detail.io_bytes or 0 for detail in details if detail)
            if (
                abs(cpu - self._cpu) > BUSY_CORES * elapsed
                or abs(disk - self._disk) > BUSY_BYTES_PER_S * elapsed
            ):
                self.active_at = now
            self._cpu, self._disk, self._sampled_at = cpu, disk, now

    def hang(self) -> str | None:
        now, patience_s = time.monotonic(), self._context.site.start_timeout_s
        if now - self.active_at > patience_s:
            return f"no log line, CPU or disk use for {patience_s:g} s (--start-timeout)"
        if now - self._said_more_at > SILENCE_FACTOR * patience_s:
            limit = f"{SILENCE_FACTOR * patience_s:g} s ({SILENCE_FACTOR} times --start-timeout)"
            return f"it was busy, but logged nothing new for {limit}"
        return None


def watch(start: Starting) -> Checked:
    """Until the new server does its work, or is known to have died or hung."""
    try:
        api = _wait_until_ready(start)
        return start.verified(api.server, work_of(api)), api
    except InterruptedStepError:
        raise
    except ToolError as error:
        return _failed(start, error), None


def _wait_until_ready(start: Starting) -> Api:
    context, engine, activity = start.context, start.launch.adapter, Activity(start.context)
    began = time.monotonic()
    while True:
        now = start.look()
        activity.see(_own_lines(now.log)[-3:], now.tree)
        quiet_s: float = QUIET_S
        if engine.early_line is not None and engine.early_line in now.log:
            quiet_s = min(WARMING_UP_S, context.site.start_timeout_s / 2)
        says_ready = engine.ready_line in now.log or time.monotonic() - activity.logged_at > quiet_s
        if now.server and says_ready and (api := Api(context, now.server)).answers() and start.is_settled():
            return api
        if why := activity.hang():
            context.progress("taking stacks")
            stacks = (
                take_stacks(context, Server(start.launch, now.census, now.tree[0])).text if now.tree else ""
            )
            raise StartFailedError(f"The start hung: {why}. {now.state}".strip(), stacks=stacks)
        context.sleep(max(start.poll_s, min(LONGEST_POLL_S, POLL_SHARE * (time.monotonic() - began))))


def _own_lines(log: str) -> list[str]:
    """Without those that our own asking causes."""
    return [line for line in log.splitlines() if line.strip() and not _PASSIVE_REQUEST.search(line)]


def work_of(api: Api) -> str:
    """What the server is seen to do: it "generates", "embeds" or "reranks". A ToolError if it does none."""
    if api.loads_on_demand and not any(model.is_loaded for model in api.models):
        return "lists its models, of which none is loaded"
    api.context.progress("trying a generation")
    reply = api.send([TEST_PROMPT])[0]
    try:
        if not api.engine.generation(reply).tokens:
            raise ToolError("The server started, but generates nothing.")
    except InterruptedStepError:
        raise
    except ToolError:
        if reply.status and (work := scoring_work(api)):
            return work
        raise
    return "generates"


def _failed(start: Starting, error: ToolError) -> Verification:
    check = Verification(ok=False, detail=str(error), result={"failure": failure_code(str(error))})
    failure = error if isinstance(error, StartFailedError) else None
    log = start.log() if failure is None or failure.by_its_log else ""
    if failure and (lines := _own_lines(log)):
        check.detail += f" Its last line: {lines[-1][:300]!r}."
    if cause := read_error(log):
        check.detail += f" Its first error: {cause.line.strip()} ({cause.remedy})"
        check.result = {"error": cause.model_dump(), "failure": cause.failure}
    if failure and failure.stacks is not None:
        check.detail += f"\n{failure.stacks[:MOST_STACK_CHARACTERS]}".rstrip()
        check.result["stacks"] = failure.stacks
    if start.launch.place is None:
        check.result["failed_command"] = start.launch.as_typed()
    return check
