"""Reads a unit's launch, log and state, whether or not it runs."""

import re
from dataclasses import replace

from orchestrator_tools.context import Context
from orchestrator_tools.errors import ToolError
from orchestrator_tools.server.processes import running, take_census
from orchestrator_tools.server.way_back import DELETED
from orchestrator_tools.supervisors.definition.route import CannotChangeError, Route
from orchestrator_tools.supervisors.managed import Managed, S
from orchestrator_tools.supervisors.observed import TAIL_LINES
from orchestrator_tools.supervisors.sight import Sight, unseen_process
from orchestrator_tools.supervisors.systemd import unit_files
from orchestrator_tools.supervisors.systemd.systemctl import Properties, Systemctl, status_of
from orchestrator_tools.supervisors.systemd.unit_files import ExecStart
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.place import Place
from orchestrator_tools.values.server import Census, Server

DROP_IN = "zz-orchestrator.conf"  # drop-ins apply in the order of their names
VARIABLES = "zz-orchestrator.env"
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class InSystemd(Managed[S]):
    is_users = False

    def __init__(self, context: Context, name: str) -> None:
        super().__init__(context, name)
        user = self.is_users
        self.systemctl = Systemctl(context, user)
        units = f"{self.machine.identity.home}/.config/systemd/user" if user else "/etc/systemd/system"
        self._folder = f"{units}/{name}.d"
        self._drop_in, self._variables = f"{self._folder}/{DROP_IN}", f"{self._folder}/{VARIABLES}"

    def _would_listen_on(self, port: int) -> bool:
        route = self._route(self._show())
        return (
            bool(route.argv) and self.launch_from(route.argv, route.env, route.cwd, self._place).port == port
        )

    @property
    def title(self) -> str:
        return f"systemd's {self.name}"

    @property
    def _place(self) -> Place:
        return Place(supervisor=self.kind, name=self.name)

    def look(self) -> Sight:
        unit, census = self._show(), take_census(self.context)
        status, route = status_of(unit), self._route(unit)
        mine = [server for server in running(self.context, census) if self._holds_process(server)]
        port = self.context.site.port
        if mine := [server for server in mine if server.launch.port == port] or mine:
            launch = mine[0].launch
            if launch.env is None:  # another user's process
                found = self.launch_from(launch.argv, route.env, route.cwd, self._place)
                seen = {"logs": launch.logs or self._log_files(unit), "was_seen": True}
                if found.port_depends_on_build:
                    seen |= {"port": launch.port, "default_port": launch.port}
                launch = found.model_copy(update=seen)
            cwd = launch.cwd and launch.cwd.removesuffix(DELETED)  # the next start goes by its name
            launch = launch.model_copy(update={"place": self._place, "cwd": cwd})
            return Sight(status, replace(mine[0], launch=launch), route)
        launch = self.launch_from(route.argv, route.env, route.cwd, self._place)
        launch.logs = launch.logs or self._log_files(unit)
        wrapper = None if status.phase == "down" else unseen_process(launch.argv, self.machine.now())
        return Sight(
            status, Server(launch, Census({}, census.listeners) if wrapper else census, wrapper), route
        )

    def starts_the_server(self) -> bool:
        try:
            self.require_starter(self.look(), self._filled_in(self._show()))
        except CannotChangeError:
            return False
        return True

    def _holds_process(self, server: Server) -> bool:
        return server.detail is not None and self.name in re.split(r"[/\n]", server.detail.cgroup)

    def _show(self) -> Properties:
        units = self.systemctl.show(self.name)
        if not units:
            raise ToolError(f"systemd did not answer about {self.name}.")
        return units[0]

    def _files(self, unit: Properties) -> dict[str, str]:
        paths = [unit.get("FragmentPath", ""), *unit.get("DropInPaths", "").split()]
        return {path: self._read(path) or "" for path in paths if path}

    def _own_exec_start(self, unit: Properties) -> ExecStart | None:
        return ExecStart.among(
            {path: text for path, text in self._files(unit).items() if path != self._drop_in}
        )

    def _read(self, path: str) -> str | None:
        """A file is read again only once it has changed, since it may take `sudo`."""
        try:
            info = self.machine.stat(path)
        except ToolError:  # in a folder that is closed to us
            return self.systemctl.read(path)
        if info is None:
            return None
        return self.context.memory.recall(("file", path, info.changed), lambda: self.systemctl.read(path))

    def _environment_files(self, unit: Properties) -> dict[str, str]:
        paths = [line.rpartition(" (")[0] for line in unit.get("EnvironmentFiles", "").splitlines()]
        return {path: self._read(path) or "" for path in paths}

    def _environment(self, unit: Properties, *, with_ours: bool = True) -> dict[str, str]:
        env = {"PATH": DEFAULT_PATH}
        env |= dict(word.partition("=")[::2] for word in unit_files.split(unit.get("Environment", "")))
        for path, text in self._environment_files(unit).items():
            if with_ours or path != self._variables:
                env |= unit_files.variables_in(text)
        return {
            name: value for name, value in env.items() if name not in unit.get("UnsetEnvironment", "").split()
        }

    def _filled_in(self, unit: Properties) -> list[str]:
        """`systemctl show` has the specifiers filled in, but has lost the quotes, which the files have."""
        shown = re.search(r"argv\[\]=(.*?) ; ignore_errors=", unit.get("ExecStart", ""), re.DOTALL)
        plain = shown[1].split() if shown else []
        exec_start = ExecStart.among(self._files(unit))
        words = exec_start.command if exec_start else plain
        if sum(len(word.split()) for word in words) == len(plain):
            parts = iter(plain)
            same = [" ".join(next(parts) for _ in word.split()) for word in words]
            words = [filled if "%" in word else word for word, filled in zip(words, same, strict=True)]
        words = [word.lstrip(unit_files.PREFIXES) for word in words[:1]] + words[1:]
        return unit_files.with_variables(words, self._environment(unit))

    def _route(self, unit: Properties) -> Route:
        default = self.machine.identity.home if self.systemctl.user else "/"
        cwd = unit.get("WorkingDirectory", "").lstrip("!-")
        return Route.follow(
            self._filled_in(unit),
            self._environment(unit),
            cwd if cwd.startswith("/") else default,
            self._read,
        )

    def _log_files(self, unit: Properties) -> list[str]:
        text = "\n".join(self._files(unit).values())
        return re.findall(r"(?m)^Standard(?:Output|Error)=(?:file|append|truncate):(/\S+)", text)[-1:]

    def _read_log(self, launch: Launch | None, finished: bool) -> str | None:
        """journald cannot tell which start wrote a line if the process is gone before it reads that line."""
        text = super()._read_log(launch, finished)
        began = self._show().get("ExecMainStartTimestamp") if finished and not text else None
        if not began:
            return text
        field = "_SYSTEMD_USER_UNIT" if self.is_users else "_SYSTEMD_UNIT"
        words = [f"{field}={self.name}", f"--since={began}", "--output=cat", f"--lines={TAIL_LINES}"]
        return self.machine.run(self.systemctl.journal(*words)).stdout or text

    def log_command(self, finished: bool, lines: int | None) -> list[str]:
        status = status_of(self._show())
        start = status.instance
        if finished and (status.phase != "down" or not start):
            start = "".join(self.systemctl.ended_starts(self.name, start)[-1:])
        which = f"_SYSTEMD_INVOCATION_ID={start}" if start else self.systemctl.unit_filter(self.name)
        return self.systemctl.journal(which, "--output=cat", f"--lines={lines or 'all'}")
