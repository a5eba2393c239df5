"""Probes that describe the server."""

import re
import statistics
from typing import Any

from pydantic import Field

from orchestrator_tools.context import Context, together
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.engines import EngineName
from orchestrator_tools.engines.base import Running, Serving
from orchestrator_tools.engines.idling import sleeps_after
from orchestrator_tools.engines.settings import Settings
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.flags import requested_flags
from orchestrator_tools.server.logs import RECENT_INTERVALS
from orchestrator_tools.server.package import source_root
from orchestrator_tools.server.way_back import lasting_build_name
from orchestrator_tools.supervisors import custody, restarting
from orchestrator_tools.supervisors.detect import supervisor_of

_WARNING = re.compile(
    r"(?i)\bwarn|\berror\b|\bfailed\b|not (found|initialized|loaded)|mismatch|^[\d.]+ [WE] "
)


class ServerReport(Serving):
    engine: EngineName
    port: int
    running: bool = Field(description="a process listens on the port")
    pid: int | None
    user: str | None
    uptime_s: float | None
    command: str
    build: str | None = Field(None, description="its program, Python or image")
    env: dict[str, str] | None = Field(description="the launch's variables that bear on serving")
    settings: Settings = Field(description="in force, as server_restart takes them")
    requested: dict[str, Any]
    overridden: dict[str, Any] = Field(description="requested flags, with the other value that is in force")
    fakes: list[str] = Field(description="settings that fake acceptance")
    sleeps_after_s: float | None = Field(None, description="idle seconds until it drops what it holds")
    log_path: str | None
    start_warnings: list[str] | None
    logged_accept_length: float | None = Field(description="median of the latest that the server logged")
    in_flight: int | None
    source_root: str | None = Field(description="the engine's Python package")
    supervisor: str | None
    cannot_restart: str | None
    state_dir: str


@probe()
def server_inspect(context: Context, args: Args) -> ServerReport:
    """Find the server and report its launch, and its requested beside its effective settings."""
    server = context.server()
    api, launch, process = Api(context, server), server.launch, server.process
    serving, load, root, obstacle, now = together(
        lambda: api.serving,
        api.load,
        lambda: source_root(context, launch),
        lambda: restarting.why_not(supervisor_of(context), server),
        context.host.now,
    )
    requested = requested_flags(context, api)
    settings = api.engine.settings(Running(launch.command, launch.config, serving))
    settings.draft_path = launch.absolute(settings.draft_path)
    serving.model_path = launch.absolute(serving.model_path)
    serving.speculation.draft_path = launch.absolute(serving.speculation.draft_path)
    logged = api.engine.logged_accept_lengths(api.log or "")[-RECENT_INTERVALS:]
    start = (api.log or "").split(api.engine.ready_line)[0].splitlines()
    warnings = [line[:300] for line in start if _WARNING.search(line) and "server_args=" not in line]
    return ServerReport(
        **dict(serving),
        engine=launch.engine,
        port=launch.port,
        running=server.listener is not None,
        pid=server.visible.pid if server.visible else None,
        user=server.visible.user if server.visible else None,
        uptime_s=round(now - process.started) if process else None,
        command=launch.as_typed(),
        build=lasting_build_name(launch),
        env=None if launch.env is None else launch.serving_env(),
        settings=settings,
        requested=requested,
        overridden=api.engine.overridden(requested, serving),
        fakes=api.engine.fakes(requested, launch.env or {}),
        sleeps_after_s=sleeps_after(api.requested)[1],
        log_path=launch.logs[0] if launch.logs else None,
        start_warnings=None if api.log is None else warnings[:30],
        logged_accept_length=round(statistics.median(logged), 2) if logged else None,
        in_flight=load.in_flight,
        source_root=root,
        supervisor=f"{launch.place.supervisor} ({launch.place.name})"
        if launch.place
        else custody.supervisor(context, server),
        cannot_restart=obstacle,
        state_dir=context.host.identity.state_dir,
    )
