"""Which supervisor keeps the server: the one that the target names, or the one that its port leads to."""

import re
from typing import Any

from orchestrator_tools.context import Context
from orchestrator_tools.errors import UserError
from orchestrator_tools.server import launch as launches
from orchestrator_tools.server.processes import running, take_census
from orchestrator_tools.supervisors import custody
from orchestrator_tools.supervisors.base import Supervisor
from orchestrator_tools.supervisors.commands import Commands
from orchestrator_tools.supervisors.direct import Direct
from orchestrator_tools.supervisors.docker.compose import Service, service_of
from orchestrator_tools.supervisors.docker.container import SET_ASIDE, Container
from orchestrator_tools.supervisors.docker.daemon import Daemon, Inspected, name_of, published_ports
from orchestrator_tools.supervisors.finding import wanted_port
from orchestrator_tools.supervisors.kubernetes.workload import Workload
from orchestrator_tools.supervisors.managed import Managed
from orchestrator_tools.supervisors.systemd.unit import Unit, UserUnit
from orchestrator_tools.values.place import Place
from orchestrator_tools.values.server import Server

KINDS: dict[str, type[Managed[Any]]] = {
    each.kind: each for each in (Unit, UserUnit, Container, Service, Workload)
}
_KEY = "kept by"


def find_server(context: Context) -> Server:
    """The one that this context is for, running or not."""
    server = supervisor_of(context).find()
    if not context.site.url:
        context.memory.port = server.launch.port
        if server.listener:
            context.memory.last_up = server.launch
    return server


def supervisor_of(context: Context) -> Supervisor:
    if context.site.start:
        return Commands(context)
    return managed(context) or Direct(context)


def managed(context: Context) -> Managed[Any] | None:
    """The supervisor, if it is one that can be asked. A run stays with the one that it first found."""

    def find() -> tuple[str, str] | None:
        found = None if context.site.start or context.site.url else _named(context) or _found(context)
        return (found.kind, found.name) if found else None

    known = context.memory.recall(_KEY, find)
    return KINDS[known[0]](context, known[1]) if known else None


def stay_with(context: Context, place: Place | None) -> None:
    """A change is put back by whatever made it, even if the server cannot be found now."""
    context.memory.values[_KEY] = (place.supervisor, place.name) if place else None


def _named(context: Context) -> Managed[Any] | None:
    site = context.site
    if site.unit:
        return Unit.named(context, site.unit)
    if site.kube:
        return Workload(context, Workload.full_name(context, site.kube))
    if not site.container:
        return None
    daemon = Daemon(context)
    if not daemon.command:
        raise UserError(
            f"Docker does not answer {context.outer_host.identity.user} on this host, even with `sudo -n`. "
            "Check that it runs, and join the group `docker`."
        )
    found = daemon.inspect(site.container) or daemon.containers(
        f"label=com.docker.compose.service={site.container}"
    )
    if len({service_of(each) or each["Id"] for each in found}) != 1:
        raise UserError(
            f"Docker has no container {site.container}. `docker ps --all` lists those that it has."
        )
    return _in_docker(context, found[0])


def _found(context: Context) -> Managed[Any] | None:
    if context.site.exec_prefix:
        return None  # the user has said where the server is
    port, census = wanted_port(context), take_census(context)
    servers = running(context, census)
    listening = [server for server in servers if server.listener and port in (None, server.launch.port)]
    if listening:
        return _supervisor_of(context, listening[0]) if len(listening) == 1 else None
    if port is None and len(servers) == 1:
        return _supervisor_of(context, servers[0])
    return _on_port(context, port, servers) if port else None


def _on_port(context: Context, port: int, servers: list[Server]) -> Managed[Any] | None:
    """Nothing that we can see listens there: it is published from a container, starting, or failing."""
    containers = [each for each in Daemon(context).containers() if SET_ASIDE not in each["Name"]]
    theirs = [each for each in containers if _serves_on(context, each, port)]
    if alive := [each for each in theirs if each["State"]["Running"]]:
        return _in_docker(context, alive[0])
    starting = (_supervisor_of(context, server) for server in servers if server.launch.port == port)
    if unit := next((each for each in starting if isinstance(each, Unit)), None):
        return unit
    if len(units := Unit.on_port(context, port)) == 1:
        return units[0]
    if context.site.launch:
        return None
    if last := launches.remembered(context):
        return KINDS[last.place.supervisor](context, last.place.name) if last.place else None
    return _in_docker(context, theirs[0]) if len(theirs) == 1 else None


def _serves_on(context: Context, container: Inspected, port: int) -> bool:
    now_published = (container["NetworkSettings"].get("Ports") or {}).values()
    ports = {
        *published_ports(container).values(),
        *(int(each[0]["HostPort"]) for each in now_published if each),
    }
    if port not in ports and container["HostConfig"]["NetworkMode"] != "host":
        return False
    try:
        server = _in_docker(context, container).look().server
    except UserError:  # it holds something else
        return False
    return port in (server.launch.port, server.listener and server.listener.port)


def _supervisor_of(context: Context, server: Server) -> Managed[Any] | None:
    own = context.host.process_detail(context.host.identity.pid)
    cgroup = server.detail.cgroup if server.detail else ""
    if own is None or cgroup == own.cgroup:
        return None
    if in_container := re.search(r"docker[-/]([0-9a-f]{64})", cgroup):
        container = Daemon(context).container(in_container[1])
        return _in_docker(context, container) if container else None
    name = custody.unit_of(context, server)
    is_users = re.search(r"/user@(\d+)\.service/", cgroup)
    if name is None or (is_users and int(is_users[1]) != context.host.identity.uid):
        return None
    unit = (UserUnit if is_users else Unit)(context, name)
    return unit if unit.starts_the_server() else None


def _in_docker(context: Context, container: Inspected) -> Managed[Any]:
    service = service_of(container)
    return Service(context, service) if service else Container(context, name_of(container))
