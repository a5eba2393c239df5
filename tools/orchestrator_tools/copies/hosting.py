"""Where a copy runs: as a process, or in a container. Either ends when the agent does, however that comes."""

import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from orchestrator_tools.context import Context, Memory, Site
from orchestrator_tools.copies import caches
from orchestrator_tools.copies.isolation import LOOPBACK
from orchestrator_tools.errors import ToolError
from orchestrator_tools.server import way_back
from orchestrator_tools.server.launch import as_user
from orchestrator_tools.server.processes import running, take_census
from orchestrator_tools.supervisors.definition.change import Change
from orchestrator_tools.supervisors.definition.route import CannotChangeError
from orchestrator_tools.supervisors.detect import find_server, managed, stay_with
from orchestrator_tools.supervisors.docker import copying
from orchestrator_tools.supervisors.docker.container import SET_ASIDE
from orchestrator_tools.supervisors.docker.daemon import Inspected
from orchestrator_tools.supervisors.docker.layer import Layer
from orchestrator_tools.supervisors.docker.reading import InDocker
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Server

CACHES = "the copies' caches"  # a leash
FIRST_TO_GO = 1000  # when the host runs out of memory
_VARIABLE = re.compile(r"[A-Za-z_]\w*")
_NO_ROUTE_TO_IT = {"Links": None, "PublishAllPorts": False, "AutoRemove": False, "ContainerIDFile": ""}


@dataclass(frozen=True)
class Wanted:
    """One start of a copy."""

    name: str
    launch: Launch
    port: int  # on the host's loopback address
    folder: str  # on the host
    moved: dict[str, str]  # the server's folders and files, and the copy's own of each
    cards: list[int] | None
    cpus: list[int] | None


class Hosting(ABC):
    has_own_network = False
    own_folder: str | None = None  # where the copy writes, if that is not on the host

    def __init__(self, subject: Context, server: Server) -> None:
        self.subject, self.server, self.host = subject, server, subject.host

    @abstractmethod
    def obstacle(self) -> str | None: ...

    @abstractmethod
    def start(self, wanted: Wanted) -> Context:
        """Under the leash `wanted.name`. Returns what a tool is handed for this copy."""

    def fill_caches(self, folder: str) -> None:  # noqa: B027 (a container's are its own, and start empty)
        """Under the leash `CACHES`."""

    def _context(self, wanted: Wanted, find: Callable[[Context], Server], **where: Any) -> Context:
        subject = self.subject
        site = Site(port=wanted.port, start_timeout_s=subject.site.start_timeout_s, **where)
        memory = Memory()
        memory.own_prompts = subject.memory.own_prompts
        memory.values = {key: text for key, text in list(subject.memory.values.items()) if key[0] == "help"}
        return replace(
            subject,
            site=site,
            find_server=find,
            name=wanted.name,
            role="copy",
            copy_of=subject,
            memory=memory,
        )


def hosting_of(subject: Context, server: Server) -> Hosting:
    supervisor = managed(subject)
    return (
        InContainer(subject, server, supervisor)
        if isinstance(supervisor, InDocker)
        else AsProcess(subject, server)
    )


class AsProcess(Hosting):
    """For a bare process and a systemd unit. It runs as the server's user."""

    def obstacle(self) -> str | None:
        if self.server.launch.env is None or self.server.visible is None:
            return "The server's variables cannot be read, and a copy needs them. Log in as its user."
        if self._shell() is None:
            return f"It runs as {self.server.visible.user}. Log in as that user, or as one with `sudo -n`."
        return None

    def _shell(self) -> list[str] | None:
        """Between control groups niceness counts for nothing, so beside a unit a copy gets a light group."""
        assert self.server.visible is not None
        uid, login, place = self.server.visible.uid, self.host.identity.uid, self.server.launch.place
        sudo, user = ["sudo", "-n"] if login else [], as_user(self.subject, uid) if uid else []
        group = ["systemd-run", "--scope", "--quiet", "--collect", "--property=CPUWeight=1", "--"]
        ways = [[*sudo, *group, *user]] if place else []
        ways.append([] if uid == login else [*sudo, *user])

        def first_that_works() -> list[str] | None:
            return next(
                ([*way, "/bin/sh", "-s"] for way in ways if self.host.run([*way, "true"]).code == 0), None
            )

        return self.subject.memory.recall("shell of a copy", first_that_works)

    def fill_caches(self, folder: str) -> None:
        launch, process, shell = self.server.launch, self.server.visible, self._shell()
        assert process is not None and shell is not None
        if launch.adapter.is_python:
            self.host.hold(CACHES, f"echo; read -r _; {caches.removal(folder)}", shell=shell)
            self.host.run(shell, stdin=caches.filling(launch, process.user, folder).encode(), timeout_s=600)

    def start(self, wanted: Wanted) -> Context:
        launch, log, shell = wanted.launch, f"{wanted.folder}/log", self._shell()
        assert shell is not None
        program = way_back.program_of(self.subject, launch) or launch.argv[0]
        variables = [
            f"{name}={value}" for name, value in (launch.env or {}).items() if _VARIABLE.fullmatch(name)
        ]
        # A builtin sets the variables, since a command's arguments are there for all to read.
        script = f"""
            (
                setsid=$(command -v setsid) nice=$(command -v nice)
                echo {FIRST_TO_GO} > /proc/self/oom_score_adj
                cd {shlex.quote(launch.cwd or "/")} || exit
                unset $(env | sed -n 's/^\\([A-Za-z_][A-Za-z0-9_]*\\)=.*/\\1/p')
                {shlex.join(["export", *variables]) if variables else ""}
                exec "$setsid" "$nice" -n 19 {shlex.join([program, *launch.argv[1:]])}
            ) < /dev/null >&2 &
            echo $!
            (sleep 1; echo 19 > /proc/$!/autogroup) > /dev/null 2>&1
            read -r _
            kill -s KILL -- $! -$! 2> /dev/null
            wait
            rm -rf {shlex.quote(wanted.folder)}/out/*
        """
        self.host.save(log, b"")
        pid = self.host.hold(
            wanted.name,
            script,
            shell=shell,
            log=log,
            cpus=wanted.cpus or launch.cpus,
            inherited=launch.inherited,
        )
        if not pid.isdigit():
            raise ToolError(
                f"The copy could not be started: {self.host.read(log, -300).decode(errors='replace')}"
            )
        known = launch.model_copy(update={"port": wanted.port, "logs": [log], "place": None})

        def find(context: Context) -> Server:
            census = take_census(context)
            process = census.processes.get(int(pid))
            seen = (each for each in running(context, census) if process and each.process == process)
            return replace(next(seen, Server(known, census, process)), launch=known)

        context = self._context(wanted, find, log=log)
        stay_with(context, None)
        return context


class InContainer(Hosting):
    """For Docker and Compose: the same image, its mounts read-only, and nothing that routes to it."""

    own_folder = "/orchestrator-copy"

    def __init__(self, subject: Context, server: Server, supervisor: InDocker[Any]) -> None:
        super().__init__(subject, server)
        self._supervisor, self._daemon, self._original = supervisor, supervisor.daemon, supervisor.inspected()
        self.has_own_network = self._original["HostConfig"]["NetworkMode"] != "host"

    def obstacle(self) -> str | None:
        try:
            self._supervisor.require_starter(self._supervisor.look(), copying.Copy.of(self._original).words)
            layer = self._layer
        except CannotChangeError as error:
            return str(error)
        if layer.can_be_carried(self._daemon, self._original):
            return None
        return f"A copy would lack what is in the container's writable layer: {layer.listed}."

    @property
    def _layer(self) -> Layer:
        return self.subject.memory.recall(
            ("layer", self._original["Id"]), lambda: Layer.of(self._daemon, self._original)
        )

    def start(self, wanted: Wanted) -> Context:
        name = f"{wanted.name}{SET_ASIDE}{self.subject.run}"
        docker = shlex.join(self._daemon.command)
        # A second removal meets a container whose making was under way at the first.
        remove = f"{docker} rm --force --volumes {shlex.quote(name)} > /dev/null"
        made = shlex.quote(f"{wanted.folder}/made")
        self.host.hold(wanted.name, f"echo; read -r _; test -e {made} || sleep 5; {remove}")
        try:
            change = Change.between(self.server.launch, wanted.launch)
            copy, image = copying.Copy.of(self._original), change.image.new if change.image else None
            copy = copy.on_image(self._daemon, self._original["Image"], image) if image else copy
            copy = copy.changed(self._supervisor.look().route, change, [])
        except CannotChangeError as error:
            raise ToolError(str(error)) from None
        copy.binds = [*map(_read_only, copy.binds), *self._binds_for(wanted.moved)]
        copy.binds = list({bind.split(":")[1]: bind for bind in copy.binds}.values())
        copying.create(self._daemon, self._apart(wanted, copy.binds), copy, name, {"Name": "no"}, image)
        steps = [
            f"touch {made}",
            *self._layer.carrying(self._daemon, self._original, name),
            f"{docker} start {name}",
        ]
        if (done := self.host.run(" && ".join(steps), timeout_s=300, repeatable=False)).code:
            raise ToolError(f"Docker did not start the copy: {done.stderr.strip()[-300:]}")
        return self._context(wanted, find_server, container=name)

    def _binds_for(self, moved: dict[str, str]) -> list[str]:
        """Each of the copy's own takes the place of the server's, or is mounted where the host has it."""
        place, binds = self.server.launch.place, []
        assert place is not None
        for theirs, ours in moved.items():
            binds.append(f"{ours}:{ours}:ro")
            for inside, outside in place.mounts.items():
                if f"{theirs}/".startswith(f"{outside}/"):
                    binds.append(f"{ours}:{inside}{theirs.removeprefix(outside)}:ro")
                elif outside.startswith(f"{theirs}/"):
                    binds.append(f"{ours}{outside.removeprefix(theirs)}:{inside}:ro")
        return binds

    def _apart(self, wanted: Wanted, binds: list[str]) -> Inspected:
        """The original's definition, as the copy is to have it."""
        original, inner = self._original, f"{wanted.launch.own_port}/tcp"
        config, host = original["Config"], original["HostConfig"]
        bound = {bind.split(":")[1] for bind in binds}
        own = {
            "NetworkMode": "bridge" if self.has_own_network else "host",
            "PortBindings": {inner: [{"HostIp": LOOPBACK, "HostPort": str(wanted.port)}]}
            if self.has_own_network
            else {},
            "Binds": binds,
            "Mounts": [
                each | {"ReadOnly": each["Type"] != "tmpfs"}
                for each in host.get("Mounts") or []
                if each["Target"] not in bound
            ],
            "VolumesFrom": None,
            "Tmpfs": (host.get("Tmpfs") or {}) | {self.own_folder: "exec,mode=1777"},
            "LogConfig": {"Type": "json-file", "Config": {}},
            "CpuShares": 2,
            "OomScoreAdj": FIRST_TO_GO,
            "OomKillDisable": False,
            "CpusetCpus": ",".join(map(str, wanted.cpus)) if wanted.cpus else host.get("CpusetCpus", ""),
        }
        if wanted.cards is not None:
            cards = {"Driver": "nvidia", "DeviceIDs": list(map(str, wanted.cards)), "Capabilities": [["gpu"]]}
            own["DeviceRequests"] = [cards] if wanted.cards else None
        unlisted = {
            "Labels": {},
            "Healthcheck": {"Test": ["NONE"]},
            "Hostname": "",
            "MacAddress": "",
            "ExposedPorts": {inner: {}},
        }
        return original | {
            "Config": config | unlisted,
            "HostConfig": host | _NO_ROUTE_TO_IT | own,
            "Mounts": [each | {"RW": False} for each in original["Mounts"]],
            "NetworkSettings": {},
        }


def _read_only(bind: str) -> str:
    source, target, *options = bind.split(":")
    kept = [
        each for each in ",".join(options).split(",") if each not in ("", "rw", "ro", "z", "Z")
    ]  # those relabel
    return f"{source}:{target}:{','.join(['ro', *kept])}"
