"""Why the last start failed, and what stands in the way of the next."""

import re
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.diagnostics.machine import named
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.values import Process
from orchestrator_tools.logs import LogError, read_error
from orchestrator_tools.measures.start import last_line
from orchestrator_tools.server.adopt import Server, adopt
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.launch import Launch, engine_of, run_like
from orchestrator_tools.server.launch_edit import installed_help
from orchestrator_tools.server.logs import log_path
from orchestrator_tools.supervisors.detect import supervisor_of

FLAG_ERRORS = ("removed-flag", "unknown-flag", "bad-value")
_WORKER_TITLE = re.compile(r"(?i)(sglang|vllm)::")


class Mend(BaseModel):
    """Arguments for server_restart."""

    set: dict[str, Any] = {}
    unset: list[str] = []
    env: dict[str, str | None] = {}


class Diagnosis(BaseModel):
    cause: str | None = Field(description="the error's; `none` if the log has none; null with no log")
    error: LogError | None
    last_line: str | None
    reproduced: bool = Field(description="the log is of a start that this run made")
    mend: Mend | None = Field(description="for an error that names a flag")
    port_holder: str | None = Field(description="another process on the server's port")
    holder_is_orphan: bool
    orphans: list[str] = Field(description="workers that an earlier start of this server left behind")
    program_found: bool


@probe()
def start_diagnose(context: Context, args: Args) -> Diagnosis:
    """Find the first real error of a failed start, and who holds the port."""
    server = adopt(context)
    launch, log = server.launch, Api(context, server).log
    failed = log if log and log.strip() and launch.adapter.ready_line not in log else None
    error = read_error(failed) if failed else None
    mend = _mend(context, launch, error) if error and error.cause in FLAG_ERRORS else None
    if error and error.cause in FLAG_ERRORS and error.flag and mend is None:
        failed = error = None  # the log is of another launch, which had that flag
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
        mend=mend,
        port_holder=server.census.describe_holder(launch.port) if held else None,
        holder_is_orphan=bool(holders) and all(holder in orphans for holder in holders),
        orphans=[named(process) for process in orphans],
        program_found=bool(server.process or context.site.start) or _can_run(context, launch),
    )


def _can_run(context: Context, launch: Launch) -> bool:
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
        and _WORKER_TITLE.match(" ".join(process.argv))
        and not any(engine_of(ancestor.argv) for ancestor in census.ancestors(process))
        and (detail := context.host.process_detail(process.pid))
        and log.real_path in (detail.stdout, detail.stderr)
    ]


def _mend(context: Context, launch: Launch, error: LogError) -> Mend | None:
    """Drop what the error names, and hand its value to its successor. None if the launch lacks it."""
    name, env = error.flag or "", launch.env or {}
    if name in env:
        return Mend(set=dict.fromkeys(error.replacement[:1], env[name]), env={name: None})
    value = _value_of(launch, name) if name.startswith("-") else None
    if value is None:
        return None
    successors = error.replacement
    if error.cause == "unknown-flag":
        known = launch.adapter.known_flags(installed_help(context, launch) or "")
        successors = get_close_matches(name, successors or known, 1, cutoff=0.85)
    # Switches that replace one switch go together; of flags that take a value, the first is the heir.
    return Mend(set=dict.fromkeys(successors if value is True else successors[:1], value), unset=[name])


def _value_of(launch: Launch, flag: str) -> Any:
    """Whatever its spelling, it is the setting that goes when the flag is taken out."""
    try:
        without = launch.adapter.requested(launch.adapter.edit(launch.command, {}, [flag], None), {})
    except ToolError:
        without = launch.adapter.requested(launch.command, {})
    given = launch.adapter.requested(launch.command, {})
    return next((value for name, value in given.items() if name not in without), launch.requested().get(flag))
