"""Reads a container's launch, log and state from outside. Nothing is needed inside it."""

import posixpath
import shlex
from abc import abstractmethod
from dataclasses import replace
from datetime import datetime
from pathlib import PurePosixPath

from orchestrator_tools.context import Context
from orchestrator_tools.errors import UserError
from orchestrator_tools.server import inputs, way_back
from orchestrator_tools.server.launch_edit import installed_help
from orchestrator_tools.server.processes import running, take_census
from orchestrator_tools.supervisors import pending
from orchestrator_tools.supervisors.definition.change import Change
from orchestrator_tools.supervisors.definition.reads import read_by
from orchestrator_tools.supervisors.definition.route import CannotChangeError, Route
from orchestrator_tools.supervisors.docker.daemon import (
    Daemon,
    Inspected,
    command_of,
    labels_of,
    name_of,
    published_ports,
    variables_of,
)
from orchestrator_tools.supervisors.log_history import Log
from orchestrator_tools.supervisors.managed import Managed, S
from orchestrator_tools.supervisors.sight import Phase, Sight, Status, Trouble, server_at, unseen_process
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.place import Place
from orchestrator_tools.values.server import Census, Server

NOTED_LATE_S = 5
_OTHER_OWNERS = {"com.docker.swarm.service.name": "Docker Swarm", "io.kubernetes.pod.name": "Kubernetes"}
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


class InDocker(Managed[S]):
    def __init__(self, context: Context, name: str) -> None:
        super().__init__(context, name)
        self.daemon = Daemon(context)

    @abstractmethod
    def inspected(self) -> Inspected:
        """The container that runs the server now, or is meant to."""

    def look(self) -> Sight:
        container, census = self.inspected(), take_census(self.context)
        status, env = status_of(container), variables_of(container)
        cwd = container["Config"].get("WorkingDir") or "/"
        route = self.context.memory.recall(
            ("route", status.instance),
            lambda: Route.follow(command_of(container), env, cwd, lambda path: self._read(container, path)),
        )
        inside = (s for s in running(self.context, census) if s.detail and container["Id"] in s.detail.cgroup)
        seen = next(inside, None)
        place = self._place(container, status)
        if seen:
            own = seen.launch
            launch = self.launch_from(own.argv, own.env or route.env, own.cwd or route.cwd, place)
            launch.was_seen = True
            found = server_at(launch, seen.process, census, _address(container, launch))
            return Sight(status, replace(found, detail=seen.detail), route)
        launch = self.launch_from(route.argv, route.env, route.cwd, place)
        if status.phase == "down":
            return Sight(status, Server(launch, census), route)
        process = unseen_process(launch.argv, _seconds(container["State"]["StartedAt"]))
        return Sight(status, server_at(launch, process, Census({}, []), _address(container, launch)), route)

    def find(self) -> Server:
        server = super().find()
        launch = server.launch
        if server.listener or not (server.process and server.log) or launch.own_address not in _LOOPBACK:
            return server
        has_own_network = self.inspected()["HostConfig"]["NetworkMode"] != "host"
        if has_own_network and launch.adapter.ready_line in (server.log() or ""):
            raise UserError(
                f"The server in {self.title} is up, but listens only on the container's own loopback "
                "address, which nothing outside can reach. Add --host 0.0.0.0 to its command."
            )
        return server

    def _place(self, container: Inspected, status: Status) -> Place:
        """A container that is down cannot be entered, so `--help` runs in a passing one from its image."""
        is_up = status.phase == "up"
        paths = [f"--env={k}={v}" for k, v in variables_of(container).items() if k.endswith("PATH")]
        inside = [*self.daemon.command, "exec", container["Id"]]
        return Place(
            supervisor=self.kind,
            name=self.name,
            enter=inside if is_up else self.passing(container, container["Image"], paths),
            is_up=is_up,
            image=container["Image"],
            image_name=container["Config"]["Image"],
            mounts={each["Destination"]: each["Source"] for each in container["Mounts"] if each["Source"]},
            ports=published_ports(container),
        )

    def passing(self, container: Inspected, image: str, options: list[str]) -> list[str]:
        """Runs a command from this image, with the container's volumes to read and no network."""
        words = ["run", "--rm", "--network=none", f"--volumes-from={container['Id']}:ro", "--entrypoint="]
        return [*self.daemon.command, *words, *options, image]

    def _read(self, container: Inspected, path: str) -> str | None:
        copy = shlex.join([*self.daemon.command, "cp", "--follow-link", f"{container['Id']}:{path}", "-"])
        return self.machine.run(f"{copy} | tar -xO | head -c 65536").stdout or None

    def log_command(self, finished: bool, lines: int | None) -> list[str]:
        container = self.inspected()
        span = log_span(container, finished)
        return [*self.daemon.command, "logs", *span, f"--tail={lines or 'all'}", container["Id"]]

    def own_log(self, container: Inspected) -> list[Log]:
        """What Docker keeps of its output, which goes when it is removed."""
        if container["HostConfig"].get("LogConfig", {}).get("Type") == "none":
            return []
        return [Log(f"the log of {name_of(container)}", [*self.daemon.command, "logs", container["Id"]])]

    def has_failed(self, container: str) -> str:
        """A shell command that succeeds if that container's start has ended in a death."""
        inspect = shlex.join(
            [*self.daemon.command, "inspect", "--format={{.State.Running}} {{.RestartCount}}"]
        )
        return f"{inspect} {container} | grep -qvx 'true 0'"

    def require_ours_to_stop(self, container: Inspected) -> None:
        name = name_of(container)
        if container["HostConfig"].get("AutoRemove"):
            raise CannotChangeError(
                f"{name} was started with --rm, so stopping it would delete it, with its anonymous volumes "
                "and all that it has written."
            )
        for label in labels_of(container).keys() & _OTHER_OWNERS.keys():
            raise CannotChangeError(f"{name} belongs to {_OTHER_OWNERS[label]}, which would replace it.")
        if container["State"].get("Paused"):
            raise CannotChangeError(f"{name} is paused.")
        if unit := self._attached_unit(container):
            raise CannotChangeError(f"systemd's {unit} runs {name}, and would start it again by itself.")
        for other in self.daemon.containers("status=running") if self.serving() else []:
            modes = {other["HostConfig"].get(f"{kind}Mode") for kind in ("Network", "Pid", "Ipc")}
            if modes & {f"container:{container['Id']}", f"container:{name}"}:
                raise CannotChangeError(
                    f"{name_of(other)} shares a namespace of {name}, and would be cut off by its restart."
                )
        self.require_starter(self.look(), command_of(container))

    def differences(self, server: Server, launches: list[Launch]) -> list[str]:
        """A mounted file is looked at on the host, since the container may still see an earlier one."""
        container, place = self.inspected(), server.launch.place
        assert place is not None
        here = [launch.model_copy(update={"place": place}) for launch in launches]
        wanted = [each for launch in here for each in inputs.of_launch(self.context, launch)]
        cwd = container["Config"].get("WorkingDir") or "/"
        env = (server.launch.env or {}) | variables_of(container)
        wanted += read_by(command_of(container), env, cwd, lambda path: self._script(container, path))

        since = pending.read_at(self.context, server)
        outside = {each: replace(each, path=path) for each in wanted if (path := place.on_host(each.path))}
        mounted = (
            [*outside.values(), *inputs.of_source(self.context, server.launch)] if server.visible else []
        )
        on_host = inputs.look_on_host(self.context, mounted, since)
        found = {each: changes for each, changes in on_host.items() if inputs.is_there(changes)}
        rest = [each for each in wanted if outside.get(each) not in found]
        inside = inputs.look_through(self.context, place.enter, rest, since)
        # An image without `ls` has no shell either, with which anyone could have edited its own files.
        found |= {each: changes for each, changes in inside.items() if changes or each in outside}
        return pending.in_words(self.context, server, found, since)

    def _script(self, container: Inspected, path: str) -> str | None:
        key = ("script", container["Id"], container["State"]["StartedAt"], path)
        return self.context.memory.recall(key, lambda: self._read(container, path))

    def lost_by_a_stop(self, server: Server, launch: Launch) -> list[str]:
        """A container keeps seeing a mount whose source has been moved or deleted, until it stops."""
        container, inside = self.inspected(), replace(self.context, host=launch.files(self.context.host))
        # A daemon on another machine has its sources there.
        binds = [each for each in container["Mounts"] if each["Type"] == "bind" and server.visible]
        if gone := [each for each in binds if not way_back.exists(self.context, each["Source"])]:
            return [f"{each['Source']}, which is mounted at {each['Destination']}, is gone" for each in gone]
        lost = []
        for path, (flag, _) in way_back.named_paths(launch, installed_help(inside, launch)).items():
            mount, outside = mount_of(container, path), launch.place and launch.place.on_host(path)
            if mount.get("Type") == "tmpfs" and inside.host.stat(path):
                lost.append(f"{path} ({flag}) is in a tmpfs, which a restart empties")
            elif mount in binds and outside and self._is_gone(outside) and inside.host.stat(path):
                lost.append(f"{outside} ({flag}) is gone")
        return lost

    def _is_gone(self, path: str) -> bool:
        """Not if a link on the way to it only looks broken, since it leads to a path in the container."""
        if way_back.exists(self.context, path):
            return False
        nearest = next(filter(None, map(self.context.host.stat, _upwards(path))))
        return nearest.kind == "directory"

    def _attached_unit(self, container: Inspected) -> str | None:
        """A unit whose own process is a `docker run`, `start --attach` or `compose up` of this container."""
        names = {name_of(container), f"--name={name_of(container)}"}
        project = labels_of(container).get("com.docker.compose.project.working_dir")
        for process in self.machine.processes():
            if process.name not in ("docker", "docker-compose") or process.parent != 1:
                continue
            detail = self.machine.process_detail(process.pid)
            runs_it = names & set(process.argv) and {"run", "start"} & set(process.argv)
            composes_it = project and "up" in process.argv and detail and detail.cwd in (project, None)
            if detail and (runs_it or composes_it) and detail.cgroup.endswith(".service"):
                return detail.cgroup.rpartition("/")[2]
        return None

    def binds_for(self, change: Change) -> list[str]:
        """A model's copy that this run made is on the host, and so are the weights that it links to."""
        folders = set()
        for copy in self.model_copies_in(change):
            folders.add(copy["to"])
            if not copy.get("gguf"):  # a GGUF file is copied whole
                links = self.machine.walk(copy["to"])[0]
                folders |= {copy["source"], *(entry.real_path.rpartition("/")[0] for entry in links)}
        mounted = {mount["Destination"] for mount in self.inspected()["Mounts"]}
        return [f"{folder}:{folder}:ro" for folder in sorted(folders - mounted)]


def mount_of(container: Inspected, path: str) -> Inspected:
    """The one that holds this path; empty for the image's own files."""
    config = container["HostConfig"]
    own_memory = ["/dev/shm"] if config.get("IpcMode") in ("private", "shareable") else []
    mounts = {
        posixpath.normpath(each): {"Type": "tmpfs"} for each in [*own_memory, *(config.get("Tmpfs") or {})]
    }
    mounts |= {each["Destination"]: each for each in container["Mounts"]}
    return next((mounts[each] for each in _upwards(path) if each in mounts), {})


def _upwards(path: str) -> list[str]:
    own = PurePosixPath(posixpath.normpath(path))
    return [*map(str, [own, *own.parents])]


def status_of(container: Inspected) -> Status:
    state = container["State"]
    phase: Phase = "up" if state["Running"] and not state["Restarting"] else "down"
    troubles: dict[Trouble, str] = {}
    if state.get("OOMKilled"):
        limit = container["HostConfig"].get("Memory")
        cap = f"Its memory limit is {limit >> 20} MiB." if limit else "It has no memory limit of its own."
        troubles["oom-killed"] = f"Docker reports OOMKilled. {cap}"
    if error := state.get("Error"):
        lacks_gpu = "could not select device driver" in error or "nvidia-container-cli" in error
        trouble: Trouble = "cannot-execute" if "exec" in error else "bad-definition"
        troubles["no-gpu" if lacks_gpu else trouble] = f"Docker could not start it: {error}."
    words = state["Status"] + (f", with exit status {state['ExitCode']}" if phase == "down" else "")
    instance = f"{container['Id']} {state['StartedAt']}"
    return Status(phase, words, instance, container["RestartCount"], troubles)


def log_span(container: Inspected, finished: bool) -> list[str]:
    """Docker notes a start only once the process runs, so a quick failure is logged before its StartedAt."""
    started, ended = (_seconds(container["State"][key]) for key in ("StartedAt", "FinishedAt"))
    if status_of(container).phase == "down":
        return [f"--since={max(started - NOTED_LATE_S, 0):.3f}"]
    if finished and container["RestartCount"]:
        return [f"--until={(ended + started) / 2:.3f}"]
    return [f"--since={ended:.3f}"]


def _seconds(stamp: str) -> float:
    """0 for Docker's "never", which is the year 1."""
    return max(datetime.fromisoformat(stamp).timestamp(), 0)


def _address(container: Inspected, launch: Launch) -> tuple[str, int] | None:
    """Where the host reaches the server."""
    if container["HostConfig"]["NetworkMode"] == "host":
        return launch.own_address, launch.own_port
    network = container["NetworkSettings"]
    if published := (network.get("Ports") or {}).get(f"{launch.own_port}/tcp"):
        return published[0]["HostIp"] or "0.0.0.0", int(published[0]["HostPort"])
    addresses = [each["IPAddress"] for each in (network.get("Networks") or {}).values() if each["IPAddress"]]
    return (addresses[0], launch.own_port) if addresses else None
