"""Reads the servers among a host's processes. Nobody has to describe them to us."""

import os
from contextlib import suppress
from functools import partial

from orchestrator_tools.context import Context, together
from orchestrator_tools.errors import ContainerDownError, ToolError
from orchestrator_tools.host.values import Listener, Process, ProcessDetail
from orchestrator_tools.server import launch as launches
from orchestrator_tools.shell.secrecy import secrets_among
from orchestrator_tools.values.launch import Launch, engine_of
from orchestrator_tools.values.server import Census, Server


def take_census(context: Context) -> Census:
    try:
        processes, listeners = together(context.host.processes, context.host.listeners)
    except ContainerDownError:
        return Census({}, [])
    return Census({process.pid: process for process in processes}, listeners)


def hide_host_secrets(context: Context) -> None:
    """Make known the secrets of every server here, of the login and of this process."""

    def of_login() -> None:
        agent = context.host.process_detail(context.host.identity.pid)
        launches.hide_variables(context, agent.env or {} if agent else {})

    for secret in secrets_among(os.environ):
        context.hide(secret)
    with suppress(ToolError):  # a host without /proc still has files to read
        together(of_login, lambda: running(context, take_census(context)))


def running(context: Context, census: Census) -> list[Server]:
    """Every engine's topmost process. A forked child repeats its parent's command line."""
    engines = [p for p in census.processes.values() if engine_of(p.argv) and "--help" not in p.argv]
    roots = [p for p in engines if not any(ancestor in engines for ancestor in census.ancestors(p))]
    found = together(*(partial(_server, context, census, root) for root in roots))
    return [server for server in found if server]


def _server(context: Context, census: Census, root: Process) -> Server | None:
    detail, launch = context.memory.recall((root.pid, root.started, *root.argv), lambda: _read(context, root))
    if detail is None:
        return None
    pids = {member.pid for member in census.tree(root)}
    owned = [each for each in census.listeners if pids & set(each.pids)]
    unseen = [each for each in census.listeners if not each.pids and each.uid == root.uid]
    if launch.named_port is None and (port := _port_of_its_socket(launch, root, owned, unseen)):
        launch = launch.model_copy(update={"port": port, "default_port": port})
    listener = next((each for each in owned + unseen if each.port == launch.port), None)
    if listener is None and len(owned) == 1 and launch.requested().get("--port") in ("0", 0):
        listener, launch = owned[0], launch.model_copy(update={"port": owned[0].port})
    return Server(launch, census, root, detail, listener)


def _port_of_its_socket(
    launch: Launch, root: Process, owned: list[Listener], unseen: list[Listener]
) -> int | None:
    """None while it has no socket, and for an engine whose workers listen too."""
    if not launch.adapter.traits.has_one_socket:
        return None
    sockets = [each for each in owned if root.pid in each.pids] or owned  # a router's children have theirs
    if not sockets and launch.env is None:  # another user's process does not show which are its own
        sockets = [each for each in unseen if each.port in launch.adapter.default_ports]
    ports = {each.port for each in sockets}
    return ports.pop() if len(ports) == 1 else None


def _read(context: Context, root: Process) -> tuple[ProcessDetail | None, Launch]:
    try:
        return _read_process(context, root)
    except ContainerDownError:  # it has just taken its container with it
        return None, Launch(engine="", argv=root.argv, env=None, cwd=None)


def _read_process(context: Context, root: Process) -> tuple[ProcessDetail | None, Launch]:
    detail = context.host.process_detail(root.pid)
    launch = Launch(engine=engine_of(root.argv) or "", argv=root.argv, env=None, cwd=None)
    if detail is None:
        return None, launch
    streams = [stream for stream in (detail.stderr, detail.stdout) if stream and _is_file(stream)]
    for reader in map(context.host.process_detail, [] if streams else detail.pipe_readers):  # as in `| tee`
        streams += [path for path in reader.open_files if _is_file(path)][:1] if reader else []
    found = {"env": detail.env, "cwd": detail.cwd, "uid": root.uid, "cpus": detail.cpus, "was_seen": True}
    launch = launch.model_copy(
        update=found | {"executable": detail.executable, "inherited": detail.inherited}
    )
    if context.site.log:
        launch.logs = [context.site.log]
    elif streams:
        launch.logs = list(dict.fromkeys(streams))
    elif launch.log_file:
        launch.logs = [launch.log_file]
    return detail, launches.completed(context, launch)


def _is_file(link: str) -> bool:
    return (
        link.startswith("/") and not link.endswith(" (deleted)") and not link.startswith(("/dev/", "/proc/"))
    )


def shares_namespace(context: Context, pid: int, kind: str) -> bool | None:
    links = [f"/proc/{each}/ns/{kind}" for each in (pid, context.host.identity.pid)]
    names = context.host.run(["readlink", *links]).stdout.split()
    return names[0] == names[1] if len(names) == 2 else None
