"""Whether the server generates on its own port, and if it is stuck, where."""

import time
from typing import Literal

from pydantic import Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, Block, Metric, probe
from orchestrator_tools.diagnostics.machine import cpu_use
from orchestrator_tools.errors import InterruptedStepError, ToolError, UserError
from orchestrator_tools.logs import failure_code, last_line, read_error
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.serves import scoring_work
from orchestrator_tools.server.stacks import take_stacks
from orchestrator_tools.supervisors.watching import BUSY_BYTES_PER_S, BUSY_CORES, TEST_PROMPT
from orchestrator_tools.values.server import Server

POLL_S = 1


class Start(Block):
    started: bool = False
    state: Literal["serving", "stopped", "hung", "busy", "broken"] = Field(
        description="hung and busy are both silent; broken listens and cannot generate"
    )
    failure: str | None = Field(None, description="equal for the same failure")
    problem: str | None = None
    last_line: str | None = None
    cpu_cores: float | None = None
    stacks: str | None = None


@probe(loads=True, metrics={"started": Metric(kind="yes_no", is_start=True)})
def start_check(context: Context, args: Args) -> Start:
    """Try one generation, after any start under way; for a hang, show CPU use and stacks."""
    api = _settled(context)
    server = api.server
    workload = f"one generation on port {server.launch.port}"
    if server.process is None:
        error = read_error(api.log or "")
        return Start(workload=workload, state="stopped", failure=error.failure if error else None)
    problem = _generation_problem(api) if _answers(api) else None
    if problem == "":
        return Start(workload=workload, started=True, state="serving")
    if server.visible is None:  # its CPU use and stacks are out of reach
        return Start(
            workload=workload,
            state="broken" if problem else "hung",
            failure=failure_code(problem) if problem else "hang",
            problem=problem or "It does not answer, and its log has fallen silent.",
            last_line=last_line(api.log),
        )
    read_before, began = _disk_bytes(context, server), time.monotonic()
    used, _ = cpu_use(context)
    cores = sum(used.get(process.pid, 0) for process in server.tree)
    reading = _disk_bytes(context, server) - read_before > BUSY_BYTES_PER_S * (time.monotonic() - began)
    return Start(
        workload=workload,
        state="broken" if problem else "busy" if reading or cores > BUSY_CORES else "hung",
        failure=failure_code(problem) if problem else "hang",
        problem=problem,
        last_line=last_line(api.log),
        cpu_cores=round(cores, 2),
        stacks=take_stacks(context, server).text or None,
    )


def _answers(api: Api) -> bool:
    return api.get(api.engine.passive_route).status not in (0, 503)


def _settled(context: Context) -> Api:
    """A server that is still loading is not broken: wait until it answers, dies or falls silent."""
    api = Api(context, context.server())
    line, changed_at = last_line(api.log), time.monotonic() - _silent_for(context, api.server)
    while api.server.process and not _answers(api):
        if time.monotonic() - changed_at > context.site.start_timeout_s:
            break
        context.progress(f"waiting for the start under way: {line or ''}")
        context.sleep(POLL_S)
        api = Api(context, _again(context, api.server))
        if (latest := last_line(api.log)) != line:
            line, changed_at = latest, time.monotonic()
    return api


def _again(context: Context, server: Server) -> Server:
    try:
        return context.server()
    except UserError as error:
        if type(error) is not UserError:
            raise
        raise UserError(
            "The server died while starting. Run this again with its launch: "
            f"--launch {server.launch.as_typed()!r}"
        ) from None


def _silent_for(context: Context, server: Server) -> float:
    if server.process is None or server.log:  # a supervisor's log has no time of its last write
        return 0
    written = [info.modified for path in server.launch.logs if (info := context.host.stat(path))]
    return context.host.now() - max([server.process.started, *written])


def _generation_problem(api: Api) -> str:
    """Empty if it does its work. A server that turns our request down is up, and must not pass for broken."""
    reply = api.send([TEST_PROMPT])[0]
    try:
        return "" if api.engine.generation(reply).tokens else "It generates no token."
    except InterruptedStepError:
        raise
    except ToolError as error:
        if reply.status and scoring_work(api):
            return ""
        if 400 <= reply.status < 500 or reply.status == 501:
            raise UserError(f"The server is up, so its start did not fail. {error}") from None
        return str(error)


def _disk_bytes(context: Context, server: Server) -> int:
    details = [context.host.process_detail(process.pid) for process in server.tree[:16]]
    return sum(detail.io_bytes or 0 for detail in details if detail)
