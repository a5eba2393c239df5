"""Waits for a start, and then checks from the outside that it is the server that was asked for."""

import time

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Verification
from orchestrator_tools.engines.base import Prompt
from orchestrator_tools.errors import InterruptedStepError, ToolError
from orchestrator_tools.host.values import Process
from orchestrator_tools.logs import read_error
from orchestrator_tools.server.adopt import Server, running
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.attempts import Attempt, Control, Receipt
from orchestrator_tools.server.launch import Launch
from orchestrator_tools.server.stopping import survivors

POLL_S = 0.15
QUIET_S = 3  # with no ready line, a server that answers and has logged nothing for this long is up
WARMING_UP_S = 60  # the same, where a ready line is expected
BUSY_CORES = 0.05
BUSY_BYTES_PER_S = 100_000
TEST_PROMPT = Prompt("The capital of France is", max_tokens=4, chat=False)


class _Activity:
    """A start is hung only when its log, CPU and disk are all idle: kernels compile in silence."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.logged_at = self.active_at = self._sampled_at = time.monotonic()
        self._lines: list[str] = []
        self._cpu, self._disk = 0.0, 0

    def see(self, lines: list[str], tree: list[Process]) -> None:
        now = time.monotonic()
        if lines != self._lines:
            self._lines, self.logged_at, self.active_at = lines, now, now
            self._context.progress(lines[-1] if lines else "")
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


def verify_start(context: Context, control: Control, attempt: Attempt) -> tuple[Verification, Api | None]:
    """The old tree is gone, the new one owns the port, and it generates."""
    launch, receipt = attempt.launch, control.receipt()
    if launch is None or receipt is None:
        return Verification(ok=False, detail="No new server was started."), None
    try:
        api = _wait_until_ready(context, control, attempt, receipt, launch)
        if left := survivors(api.server.census, attempt.old):
            raise ToolError(f"Process {left[0].pid} of the old server is still alive.")
        context.progress("trying a generation")
        if not api.generate([TEST_PROMPT])[0].tokens:
            raise ToolError("The server started, but generates nothing.")
    except InterruptedStepError:
        raise
    except ToolError as error:
        cause = read_error(control.new_log(attempt, receipt))
        if cause is None or "belongs to" in str(error):
            return Verification(ok=False, detail=str(error)), None
        detail = f"{error} Its first error: {cause.line.strip()} ({cause.remedy})"
        found = {"error": cause.model_dump(), "failure": cause.failure}
        return Verification(ok=False, detail=detail, result=found), None
    assert api.server.process is not None
    pid = api.server.process.pid
    command = api.server.launch.model_copy(update={"changed_env": launch.changed_env}).as_typed()
    return Verification(
        ok=True,
        detail=f"Process {pid} owns port {launch.port} and generates.",
        result={"pid": pid, "command": command},
        host_replaced=context.keeper is not context.host,
    ), api


def _wait_until_ready(
    context: Context, control: Control, attempt: Attempt, receipt: Receipt, launch: Launch
) -> Api:
    engine, activity = launch.adapter, _Activity(context)
    while True:
        census = control.census()
        tree, log = control.started(census, attempt, receipt), control.new_log(attempt, receipt)
        lines = [line for line in log.splitlines() if line.strip() and engine.passive_route not in line]
        pids = {process.pid for process in tree or []}
        holders = census.on_port(launch.port)
        if any(holder.pids and not pids & set(holder.pids) for holder in holders) and tree != []:
            raise ToolError(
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
        if now - activity.active_at > context.site.start_timeout_s:
            raise ToolError(
                f"The start hung: no log line, CPU or disk use for {context.site.start_timeout_s:g} s "
                f"(--start-timeout). Its last line: {lines[-1:] and lines[-1][:300]!r}."
            )
        context.sleep(POLL_S)
