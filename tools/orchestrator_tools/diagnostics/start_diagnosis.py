"""Why the last start failed, and what stands in the way of the next."""

from typing import Literal

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.diagnostics.machine import named
from orchestrator_tools.diagnostics.start_mends import (
    Mend,
    mend_for,
    names_what_the_launch_lacks,
    switched_on,
)
from orchestrator_tools.engines import ENGINES
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.values import Process
from orchestrator_tools.logs import Cause, LogError, last_line, read_error
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.launch import run_like
from orchestrator_tools.server.launch_edit import installed_help
from orchestrator_tools.server.logs import log_path
from orchestrator_tools.supervisors.detect import supervisor_of
from orchestrator_tools.values.launch import Launch, engine_of
from orchestrator_tools.values.server import Server

_WORKER_TITLES = tuple(title for engine in ENGINES.values() if (title := engine.traits.worker_title))


class Diagnosis(BaseModel):
    cause: Cause | Literal["none"] | None = Field(
        description="the error's; `none` if the log has none; null with no log"
    )
    error: LogError | None
    last_line: str | None
    reproduced: bool = Field(description="the log is of a start that this run made")
    mend: Mend | None = Field(description="what the error asks for")
    port_holder: str | None = Field(description="another process on the server's port")
    holder_is_orphan: bool
    orphans: list[str] = Field(description="workers that an earlier start of this server left behind")
    program_found: bool


@probe()
def start_diagnose(context: Context, args: Args) -> Diagnosis:
    """Find the first real error of a failed start, and who holds the port."""
    server = context.server()
    launch, log = server.launch, Api(context, server).log
    failed = log if log and log.strip() and launch.adapter.ready_line not in log else None
    error = read_error(failed) if failed else None
    if error and names_what_the_launch_lacks(launch, error):
        failed = error = None
    reproduced = supervisor_of(context).saw_a_start()
    orphans = [] if server.process else _orphans(context, server)
    held = [] if server.listener else server.census.on_port(launch.port)
    holders = [
        server.census.processes[pid] for each in held for pid in each.pids if pid in server.census.processes
    ]
    return Diagnosis(
        cause=error.cause if error else "none" if failed or (reproduced and log is not None) else None,
        error=error,
        last_line=last_line(log),
        reproduced=reproduced,
        mend=_mend(context, launch, error) if error else None,
        port_holder=server.census.describe_holder(launch.port) if held else None,
        holder_is_orphan=bool(holders) and all(holder in orphans for holder in holders),
        orphans=[named(process) for process in orphans],
        program_found=bool(server.process or context.site.start) or _can_run(context, launch),
    )


def _can_run(context: Context, launch: Launch) -> bool:
    if launch.in_container:
        return True  # its supervisor says if not, and the image may have no shell to ask
    try:
        found = run_like(context, launch, ["/bin/sh", "-c", 'command -v "$0"', launch.argv[0]]).code == 0
    except ToolError:
        return False  # its folder is gone
    return found or bool(launch.executable and context.host.stat(launch.executable))


def _orphans(context: Context, server: Server) -> list[Process]:
    """A worker is this server's only if it has lost its parent and still writes to this server's log."""
    log, census = context.host.stat(log_path(context, server.launch)), server.census
    return [
        process
        for process in census.processes.values()
        if log
        and " ".join(process.argv).lower().startswith(_WORKER_TITLES)
        and not any(engine_of(ancestor.argv) for ancestor in census.ancestors(process))
        and (detail := context.host.process_detail(process.pid))
        and log.real_path in (detail.stdout, detail.stderr)
    ]


def _mend(context: Context, launch: Launch, error: LogError) -> Mend | None:
    if error.flag is None and error.advice is None:
        return None
    needs_help = error.cause in ("unknown-flag", "bad-value") or error.advice is not None
    help_text = installed_help(context, launch) if needs_help else None
    if mend := switched_on(launch, error, launch.adapter.described_flags(help_text or "")):
        return mend
    return mend_for(launch, error, launch.adapter.known_flags(help_text) if help_text else {})
