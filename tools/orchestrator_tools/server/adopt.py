"""Nobody describes the server to us: we find its process and read the rest from there."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from orchestrator_tools.context import Context, together
from orchestrator_tools.errors import CannotContinueError, ContainerDownError, ToolError, UserError
from orchestrator_tools.host.values import Listener, Process, ProcessDetail
from orchestrator_tools.secrecy import secrets_among
from orchestrator_tools.server import by_url
from orchestrator_tools.server import launch as launches
from orchestrator_tools.server.launch import Launch

WONT_START = (
    "For one that will not start, run the startup_failure playbook with --launch 'COMMAND', "
    "or with --unit, --container or --kube. For one that died, run crash_or_hang in the same way, "
    "or give its log to `orchestrator explain`."
)
PORT = "port"  # the memory key under which a run stays with the server that it first chose
LAST_UP = "last up"  # the one for the launch that was last seen serving, until we stop it for good


@dataclass(frozen=True)
class Census:
    """The host's processes and listening sockets at one moment."""

    processes: dict[int, Process]
    listeners: list[Listener]

    @classmethod
    def take(cls, context: Context) -> "Census":
        try:
            processes, listeners = together(context.host.processes, context.host.listeners)
        except ContainerDownError:
            return cls({}, [])
        return cls({process.pid: process for process in processes}, listeners)

    def ancestors(self, process: Process) -> list[Process]:
        parent = self.processes.get(process.parent)
        return [parent, *self.ancestors(parent)] if parent and parent is not process else []

    def tree(self, root: Process) -> list[Process]:
        children = [p for p in self.processes.values() if p.parent == root.pid and p is not root]
        return [root, *(member for child in children for member in self.tree(child))]

    def alive(self, pid: int, started: float) -> Process | None:
        process = self.processes.get(pid)
        return process if process and abs(process.started - started) < 0.5 else None

    def on_port(self, port: int) -> list[Listener]:
        return [listener for listener in self.listeners if listener.port == port]

    def describe_holder(self, port: int) -> str:
        held = [self.processes.get(pid) for listener in self.on_port(port) for pid in listener.pids]
        owner = next((process for process in held if process), None)
        return f"process {owner.pid} ({' '.join(owner.argv[:3])})" if owner else "another user's process"


@dataclass(frozen=True)
class Server:
    launch: Launch
    census: Census
    process: Process | None = None
    detail: ProcessDetail | None = None
    listener: Listener | None = None
    log: Callable[[], str | None] | None = None  # reads it from the supervisor

    @property
    def visible(self) -> Process | None:
        """The process, unless only its supervisor tells us of it, as of one in a pod."""
        return self.process if self.process and self.process.pid else None

    @property
    def tree(self) -> list[Process]:
        return self.census.tree(self.visible) if self.visible else []


def adopt(context: Context) -> Server:
    """The server that this run is about, running or not."""
    if url := context.site.url:
        behind = context.memory.recall("url", lambda: by_url.launch_behind(context, url))
        return Server(behind, Census({}, []), listener=Listener("", behind.port, [], 0))
    from orchestrator_tools.supervisors.detect import managed  # which reads processes with this module

    supervisor = managed(context)
    server = supervisor.find() if supervisor else _from_its_process(context)
    context.memory.values[PORT] = server.launch.port
    if server.listener:
        context.memory.values[LAST_UP] = server.launch
    return server


def wanted_port(context: Context) -> int | None:
    typed = _typed(context)
    return context.memory.values.get(PORT) or context.site.port or (typed.port if typed else None)


def _typed(context: Context) -> Launch | None:
    given = context.site.launch
    return (
        context.memory.recall("typed", lambda: launches.from_command_line(context, given)) if given else None
    )


def _from_its_process(context: Context) -> Server:
    census, port, typed = Census.take(context), wanted_port(context), _typed(context)
    servers = running(context, census)
    chosen = [s for s in servers if s.launch.port == port] if port else [s for s in servers if s.listener]
    chosen = [s for s in chosen if s.listener] or [s for s in chosen if _shares_our_network(context, s)]
    if typed:  # what holds its port may be some other server, which is not ours to stop
        chosen = [s for s in chosen if _same_model(s.launch, typed) or launches.is_ours(context, s.launch)]
    if len(chosen) > 1:
        names = ", ".join(f"{s.launch.engine} on port {s.launch.port}" for s in chosen)
        raise UserError(f"Several servers run here: {names}. Pick one with --port N.")
    if chosen:
        return chosen[0]
    launch = context.memory.values.get(LAST_UP) or typed or launches.remembered(context)
    if launch is None or launch.place:  # a copy of a supervised server must never be started by hand
        raise UserError(_none_found(census, servers, port))
    return Server(launch, census)


def server_port(context: Context) -> int | None:
    if port := context.memory.values.get(PORT) or context.site.port:
        return int(port)
    try:
        return adopt(context).launch.port
    except CannotContinueError:
        raise
    except UserError:
        return None  # files can be edited on a host that runs no server


def port_claim(port: int) -> str:
    """The name of the host-wide lock that a run holds on its server."""
    return f"port-{port}"


def hide_host_secrets(context: Context) -> None:
    """Make known the secrets of every server here, of the login and of this process."""

    def of_login() -> None:
        agent = context.host.process_detail(context.host.identity.pid)
        launches.hide_variables(context, agent.env or {} if agent else {})

    for secret in secrets_among(os.environ):
        context.hide(secret)
    with suppress(ToolError):  # a host without /proc still has files to read
        together(of_login, lambda: running(context, Census.take(context)))


def running(context: Context, census: Census) -> list[Server]:
    """Every engine's topmost process. A forked child repeats its parent's command line."""
    engines = [p for p in census.processes.values() if launches.engine_of(p.argv) and "--help" not in p.argv]
    roots = [p for p in engines if not any(ancestor in engines for ancestor in census.ancestors(p))]
    found = together(*(partial(_server, context, census, root) for root in roots))
    return [server for server in found if server]


def _server(context: Context, census: Census, root: Process) -> Server | None:
    detail, launch = context.memory.recall((root.pid, root.started, *root.argv), lambda: _read(context, root))
    if detail is None:
        return None
    pids = {member.pid for member in census.tree(root)}
    owned = [each for each in census.listeners if pids & set(each.pids)]
    unseen = [each for each in census.on_port(launch.port) if not each.pids and each.uid == root.uid]
    listener = next((each for each in owned + unseen if each.port == launch.port), None)
    if listener is None and len(owned) == 1 and launch.requested().get("--port") in ("0", 0):
        listener, launch = owned[0], launch.model_copy(update={"port": owned[0].port})
    return Server(launch, census, root, detail, listener)


def _read(context: Context, root: Process) -> tuple[ProcessDetail | None, Launch]:
    try:
        return _read_process(context, root)
    except ContainerDownError:  # it has just taken its container with it
        return None, Launch(engine="", argv=root.argv, env=None, cwd=None)


def _read_process(context: Context, root: Process) -> tuple[ProcessDetail | None, Launch]:
    detail = context.host.process_detail(root.pid)
    launch = Launch(engine=launches.engine_of(root.argv) or "", argv=root.argv, env=None, cwd=None)
    if detail is None:
        return None, launch
    streams = [stream for stream in (detail.stderr, detail.stdout) if stream and _is_file(stream)]
    for reader in map(context.host.process_detail, [] if streams else detail.pipe_readers):  # as in `| tee`
        streams += [path for path in reader.open_files if _is_file(path)][:1] if reader else []
    found = {"env": detail.env, "cwd": detail.cwd, "uid": root.uid, "cpus": detail.cpus, "was_seen": True}
    launch = launch.model_copy(
        update=found | {"executable": detail.executable, "inherited": detail.inherited}
    )
    named = context.site.log or launch.absolute(str(launch.requested().get("--log-file", "")))
    launch.logs = (
        [context.site.log] if context.site.log else list(dict.fromkeys(streams)) or ([named] if named else [])
    )
    return detail, launches.completed(context, launch)


def _is_file(link: str) -> bool:
    return (
        link.startswith("/") and not link.endswith(" (deleted)") and not link.startswith(("/dev/", "/proc/"))
    )


def _same_model(found: Launch, typed: Launch) -> bool:
    models = [
        next((v for k, v in each.requested().items() if k in ("--model", "--model-path")), None)
        for each in (found, typed)
    ]
    return found.engine == typed.engine and models[0] == models[1]


def shares_namespace(context: Context, pid: int, kind: str) -> bool | None:
    links = [f"/proc/{each}/ns/{kind}" for each in (pid, context.host.identity.pid)]
    names = context.host.run(["readlink", *links]).stdout.split()
    return names[0] == names[1] if len(names) == 2 else None


def _shares_our_network(context: Context, server: Server) -> bool:
    return bool(server.process and shares_namespace(context, server.process.pid, "net"))


def _none_found(census: Census, servers: list[Server], port: int | None) -> str:
    holders = {pid for listener in census.on_port(port or 0) for pid in listener.pids}
    for router in (s for s in servers if holders & {each.pid for each in s.tree[1:]}):
        return (
            f"Port {port} belongs to a server that the router on port {router.launch.port} has started, "
            f"and owns. Use --port {router.launch.port}."
        )
    if others := [f"{s.launch.engine} on port {s.launch.port}" for s in servers if s.listener]:
        found = f"Found {', '.join(others)}: pick one with --port N."
        return f"No server listens on port {port}. {found} {WONT_START}"
    if quiet := next((s.process for s in servers if s.process and port in (None, s.launch.port)), None):
        return (
            f"Process {quiet.pid} is a server, but it does not listen here. If it is starting, wait, or name "
            "its --port; if it runs in a container, add --container NAME or --exec-prefix."
        )
    if port and census.on_port(port):
        return (
            f"Port {port} belongs to {census.describe_holder(port)}, which is no server that we know. "
            "Check --port; for a container, add --container NAME or --exec-prefix."
        )
    return (
        f"No SGLang, vLLM or llama-server is running on this host{f' at port {port}' if port else ''}. "
        f"Start it first. {WONT_START}"
    )
