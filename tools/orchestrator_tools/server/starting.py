"""Waits for a start, and then checks from the outside that it is the server that was asked for."""

import re
import time

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Verification
from orchestrator_tools.engines.base import Prompt
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.host.values import Process
from orchestrator_tools.logs import failure_code, read_error
from orchestrator_tools.server.adopt import Census, Server, running
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.attempts import Attempt, Control, Receipt
from orchestrator_tools.server.launch import Launch
from orchestrator_tools.server.serves import scoring_work
from orchestrator_tools.server.stopping import survivors

POLL_S = 0.15
QUIET_S = 3  # with no ready line, a server that answers and has logged nothing for this long is up
WARMING_UP_S = 60  # the same, where a ready line is expected
SILENCE_FACTOR = 5  # times --start-timeout: a log this silent has hung, even if the ranks spin, as in NCCL
BUSY_CORES = 0.05
BUSY_BYTES_PER_S = 100_000
TEST_PROMPT = Prompt("The capital of France is", max_tokens=4, chat=False)
_PASSIVE_REQUEST = re.compile(r"\b(GET|HEAD) /")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d:\d\d[.,\d]*")
MOST_STACK_CHARACTERS = 3000


class _PortTakenError(ToolError):
    """Whatever the new server logs, the cause is the process that has its port."""


class _HungError(ToolError):
    def __init__(self, message: str, stacks: str) -> None:
        super().__init__(message)
        self.stacks = stacks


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


def verify_start(
    context: Context, control: Control, attempt: Attempt, receipt: Receipt | None = None
) -> tuple[Verification, Api | None]:
    """The old tree is gone, the new one owns the port, and it does its work."""
    launch, receipt = attempt.launch, receipt or control.receipt()
    if launch is None or receipt is None:
        return Verification(ok=False, detail="No new server was started."), None
    try:
        api = _wait_until_ready(context, control, attempt, receipt, launch)
        if left := survivors(api.server.census, attempt.old):
            raise ToolError(f"Process {left[0].pid} of the old server is still alive.")
        work = work_of(api)
    except InterruptedStepError:
        raise
    except ToolError as error:
        failed = failed_start(error, control.new_log(attempt, receipt))
        failed.result["failed_command"] = launch.as_typed()
        return failed, None
    assert api.server.process is not None
    pid = api.server.process.pid
    command = api.server.launch.model_copy(update={"changed_env": launch.changed_env}).as_typed()
    return Verification(
        ok=True,
        detail=f"Process {pid} owns port {launch.port} and {work}.",
        result={"pid": pid, "command": command},
        host_replaced=context.outer_host is not context.host,
    ), api


def work_of(api: Api) -> str:
    """What the server is seen to do: it "generates", "embeds" or "reranks". A ToolError if it does none."""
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


def failed_start(error: ToolError, log: str) -> Verification:
    without_the_log = str(error).partition(" Its last line")[0]
    check = Verification(ok=False, detail=str(error), result={"failure": failure_code(without_the_log)})
    cause = None if isinstance(error, _PortTakenError) else read_error(log)
    if cause:
        check.detail += f" Its first error: {cause.line.strip()} ({cause.remedy})"
        check.result = {"error": cause.model_dump(), "failure": cause.failure}
    if isinstance(error, _HungError):
        check.detail += f"\n{error.stacks[:MOST_STACK_CHARACTERS]}".rstrip()
        check.result["stacks"] = error.stacks
    return check


def hung(context: Context, launch: Launch, census: Census, tree: list[Process], message: str) -> ToolError:
    from orchestrator_tools.diagnostics.stacks import take_stacks  # that package's tools import this module

    context.progress("taking stacks")
    return _HungError(message, take_stacks(context, Server(launch, census, tree[0])).text if tree else "")


def _wait_until_ready(
    context: Context, control: Control, attempt: Attempt, receipt: Receipt, launch: Launch
) -> Api:
    engine, activity = launch.adapter, Activity(context)
    while True:
        census = control.census()
        tree, log = control.started(census, attempt, receipt), control.new_log(attempt, receipt)
        lines = [line for line in log.splitlines() if line.strip() and not _PASSIVE_REQUEST.search(line)]
        pids = {process.pid for process in tree or []}
        holders = census.on_port(launch.port)
        if any(holder.pids and not pids & set(holder.pids) for holder in holders) and tree != []:
            raise _PortTakenError(
                f"Port {launch.port} belongs to {census.describe_holder(launch.port)}, not to our start."
            )
        if tree is None:
            raise ToolError(
                f"The server died while starting. Its last line: {lines[-1:] and lines[-1][:300]!r}."
            )
        activity.see(lines[-3:], tree)
        now = time.monotonic()
        expected = engine.early_line is not None and engine.early_line in log
        quiet_s = min(WARMING_UP_S, context.site.start_timeout_s / 2) if expected else QUIET_S
        if holders and (engine.ready_line in log or now - activity.logged_at > quiet_s):
            mine = (s for s in running(context, census) if s.process and s.process.pid in pids and s.listener)
            server: Server | None = next(mine, None)
            if server and (api := Api(context, server)).get(engine.passive_route).status == 200:
                return api
        if hang := activity.hang():
            message = f"The start hung: {hang}. Its last line: {lines[-1:] and lines[-1][:300]!r}."
            raise hung(context, launch, census, tree, message)
        context.sleep(POLL_S)
