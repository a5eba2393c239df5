"""Picks the run's server among the processes, where no supervisor can say which it is."""

import json
import shlex

from orchestrator_tools.context import Context
from orchestrator_tools.errors import UserError
from orchestrator_tools.host.values import Listener
from orchestrator_tools.server import launch as launches
from orchestrator_tools.server.api import MODEL_FLAGS, url_host
from orchestrator_tools.server.processes import running, shares_namespace, take_census
from orchestrator_tools.shell.typed_line import read_typed_line
from orchestrator_tools.supervisors import start_script
from orchestrator_tools.values.launch import Launch, engine_of
from orchestrator_tools.values.server import Census, Server

WONT_START = (
    "For one that will not start, run the startup_failure playbook with --launch 'COMMAND', "
    "or with --unit, --container or --kube. For one that died, run crash_or_hang in the same way, "
    "or give its log to `orchestrator explain`."
)


def wanted_port(context: Context) -> int | None:
    typed = _typed(context)
    return context.memory.port or context.site.port or (typed.port if typed else None)


def _typed(context: Context) -> Launch | None:
    given = context.site.launch
    return context.memory.recall("typed", lambda: _from_line(context, given)) if given else None


def _from_line(context: Context, line: str) -> Launch:
    typed = read_typed_line(line, context.host.identity.home)
    if engine_of(typed.argv) is None:
        typed = start_script.behind(context, typed, launches.login_env(context)) or typed
    return launches.from_typed_line(context, typed)


def _of_an_earlier_run(context: Context) -> Launch | None:
    """The host's copy has the real secrets and every variable. A transcript may have seen a later launch."""
    saved, line = launches.remembered(context), context.site.earlier_launch
    if line is None:
        return saved
    seen = context.memory.recall("earlier launch", lambda: _from_line(context, line))
    return saved if saved and saved.argv == seen.argv else seen


def from_its_process(context: Context) -> Server:
    census, port, typed = take_census(context), wanted_port(context), _typed(context)
    servers = running(context, census)
    chosen = [s for s in servers if s.launch.port == port] if port else [s for s in servers if s.listener]
    chosen = [s for s in chosen if s.listener] or [s for s in chosen if _shares_our_network(context, s)]
    if typed:  # what holds its port may be some other server, which is not ours to stop
        chosen = [s for s in chosen if _same_model(s.launch, typed) or _is_ours(context, s.launch)]
    if len(chosen) > 1:
        names = ", ".join(f"{s.launch.engine} on port {s.launch.port}" for s in chosen)
        raise UserError(f"Several servers run here: {names}. Pick one with --port N.")
    if chosen:
        return chosen[0]
    launch = context.memory.last_up or typed or _of_an_earlier_run(context)
    if launch is None or launch.place:  # a copy of a supervised server must never be started by hand
        raise UserError(_none_found(census, servers, port, context.site.served_model))
    return Server(launch, census)


def _is_ours(context: Context, launch: Launch) -> bool:
    """Whether this run has started a server with this very command."""
    outer_host, folder = context.outer_host, context.saved("")
    attempts = outer_host.walk(folder, "attempt-*.json", depth=1)[0] if outer_host.stat(folder) else []
    started = (json.loads(outer_host.read(entry.path))["launch"] for entry in attempts)
    return any(each and each["argv"] == launch.argv for each in started)


def _same_model(found: Launch, typed: Launch) -> bool:
    models = [
        next((v for k, v in each.requested().items() if k in MODEL_FLAGS), None) for each in (found, typed)
    ]
    return found.engine == typed.engine and models[0] == models[1]


def _shares_our_network(context: Context, server: Server) -> bool:
    return bool(server.process and shares_namespace(context, server.process.pid, "net"))


def _none_found(census: Census, servers: list[Server], port: int | None, served_model: str | None) -> str:
    holders = {pid for listener in census.on_port(port or 0) for pid in listener.pids}
    for router in (s for s in servers if holders & {each.pid for each in s.tree[1:]}):
        return (
            f"Port {port} belongs to a server that the router on port {router.launch.port} has started, "
            f"and owns. Use --port {router.launch.port}."
        )
    if port and (held := census.on_port(port)) and not any(s.launch.port == port for s in servers):
        return _of_a_stranger(census, held[0], served_model) + "".join(
            f" There is {s.launch.engine} on port {s.launch.port}." for s in servers if s.listener
        )
    if others := [f"{s.launch.engine} on port {s.launch.port}" for s in servers if s.listener]:
        found = f"Found {', '.join(others)}: pick one with --port N."
        return f"No server listens on port {port}. {found} {WONT_START}"
    if quiet := next((s.process for s in servers if s.process and port in (None, s.launch.port)), None):
        return (
            f"Process {quiet.pid} is a server, but it does not listen here. If it is starting, wait, or name "
            "its --port; if it runs in a container, add --container NAME or --exec-prefix."
        )
    return (
        f"No SGLang, vLLM or llama-server is running on this host{f' at port {port}' if port else ''}. "
        f"Start it first. {WONT_START} "
        "For another engine, such as Ollama, run `orchestrator doctor --url URL`."
    )


def _of_a_stranger(census: Census, listener: Listener, served_model: str | None) -> str:
    words = ["orchestrator", "doctor", "--url", f"http://{url_host(listener.address)}:{listener.port}"]
    words += ["--served-model", served_model] if served_model else []
    return (
        f"Port {listener.port} belongs to {census.describe_holder(listener.port)}, which is no server "
        f"that we know. If it has OpenAI's routes, as Ollama has, run `{shlex.join(words)}` on that host. "
        "Otherwise check --port; for a container, add --container NAME or --exec-prefix."
    )


def port_claim(port: int) -> str:
    """The name of the host-wide lock that a run holds on its server."""
    return f"port-{port}"
