"""Reads a unit's launch, and changes it by a drop-in that can be removed whole."""

import posixpath
import re
import shlex
from dataclasses import replace

from orchestrator_tools.context import Context
from orchestrator_tools.errors import ToolError, UserError
from orchestrator_tools.server.adopt import Census, Server, running
from orchestrator_tools.server.place import Place
from orchestrator_tools.supervisors.base import Lasting, Request
from orchestrator_tools.supervisors.definition.change import Change
from orchestrator_tools.supervisors.definition.route import CannotChangeError, Route
from orchestrator_tools.supervisors.definition.words import file_diff
from orchestrator_tools.supervisors.managed import Managed, Overlay, Sight, unseen_process
from orchestrator_tools.supervisors.systemd import unit_files
from orchestrator_tools.supervisors.systemd.systemctl import Properties, Systemctl, status_of
from orchestrator_tools.supervisors.systemd.unit_files import ExecStart

DROP_IN, VARIABLES = (
    "zz-orchestrator.conf",
    "zz-orchestrator.env",
)  # drop-ins apply in the order of their names
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class DropIn(Overlay):
    command: list[str] | None = None  # None leaves the unit's own ExecStart in force
    variables: dict[str, str | None] = {}
    text: str | None = None  # the file; None for no file
    had_folder: bool = False


class Unit(Managed[DropIn]):
    kind = "systemd"
    overlay_type = DropIn
    is_users = False

    def __init__(self, context: Context, name: str) -> None:
        super().__init__(context, name)
        user = self.is_users
        self.systemctl = Systemctl(context, user)
        units = f"{self.machine.identity.home}/.config/systemd/user" if user else "/etc/systemd/system"
        self._folder = f"{units}/{name}.d"
        self._drop_in, self._variables = f"{self._folder}/{DROP_IN}", f"{self._folder}/{VARIABLES}"

    @staticmethod
    def named(context: Context, name: str) -> "Unit":
        name = name if name.endswith(".service") else f"{name}.service"
        answered = False
        for kind in (Unit, UserUnit):
            for unit in Systemctl(context, kind.is_users).show(name, "Id", "LoadState")[:1]:
                answered = True
                if unit.get("LoadState") not in (None, "not-found") and not re.search(r"[*?\[]", name):
                    return kind(context, unit["Id"])
        if not answered:
            raise UserError("systemd does not answer on this host, so --unit cannot be used. Check --host.")
        raise UserError(f"systemd has no unit {name}. `systemctl list-units --all` lists those that it has.")

    @staticmethod
    def on_port(context: Context, port: int) -> list["Unit"]:
        """Those that keep failing, or have failed, and whose server would listen there."""
        found = []
        for kind in (Unit, UserUnit):
            for unit in Systemctl(context, kind.is_users).show("*.service", "Id", "ActiveState", "NRestarts"):
                if unit.get("ActiveState") in ("activating", "failed") or unit.get("NRestarts", "0") != "0":
                    found.append(kind(context, unit["Id"]))
        return [unit for unit in found if unit._would_listen_on(port)]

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

    # Reading

    def look(self) -> Sight:
        unit, census = self._show(), Census.take(self.context)
        status, route = status_of(unit), self._route(unit)
        mine = [server for server in running(self.context, census) if self._holds_process(server)]
        port = self.context.site.port
        if mine := [server for server in mine if server.launch.port == port] or mine:
            launch = mine[0].launch
            if launch.env is None:  # another user's process
                found = self.launch_from(launch.argv, route.env, route.cwd, self._place)
                launch = found.model_copy(update={"logs": launch.logs or self._log_files(unit)})
            launch = launch.model_copy(update={"place": self._place})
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

    def _environment(self, unit: Properties) -> dict[str, str]:
        env = {"PATH": DEFAULT_PATH}
        env |= dict(word.partition("=")[::2] for word in unit_files.split(unit.get("Environment", "")))
        for text in self._environment_files(unit).values():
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

    def log_command(self, finished: bool, lines: int | None) -> list[str]:
        status = status_of(self._show())
        start = status.instance
        if finished and (status.phase != "down" or not start):
            start = "".join(self.systemctl.ended_starts(self.name, start)[-1:])
        which = f"_SYSTEMD_INVOCATION_ID={start}" if start else self.systemctl.unit_filter(self.name)
        return self.systemctl.journal(which, "--output=cat", f"--lines={lines or 'all'}")

    # Changing

    def overlay(self) -> DropIn:
        text = self._read(self._drop_in)
        exec_start = ExecStart.among({self._drop_in: text or ""})
        unset = " ".join(re.findall(r"(?m)^UnsetEnvironment=(.*)", text or "")).split()
        return DropIn(
            up=self._show()["ActiveState"] not in ("inactive", "failed"),
            command=exec_start.command if exec_start else None,
            variables={**unit_files.variables_in(self._read(self._variables) or ""), **dict.fromkeys(unset)},
            text=text,
            had_folder=self.machine.stat(self._folder) is not None,
        )

    def overlay_with(self, start: DropIn, change: Change, request: Request) -> DropIn:
        unit, sight = self._show(), self.look()
        self._check_way_back(unit)
        self.require_starter(sight, self._filled_in(unit))
        own = self._own_exec_start(unit)
        if own is None:
            raise CannotChangeError(f"The files of {self.name} cannot be read.")
        if change.is_empty:
            return start
        command = sight.route.changed(start.command or own.command, change, unit_files.escaped)
        start.command = None if command == own.command else command
        start.variables |= change.env
        start.text = self._text(start)
        return start

    def _check_way_back(self, unit: Properties) -> None:
        if missing := [name for name in ("systemctl", "install", "rm") if not self.systemctl.may(name)]:
            raise CannotChangeError(
                f"Changing {self.name} takes root, and `sudo -n {missing[0]}` is refused to "
                f"{self.machine.identity.user}. Log in as root, or allow it without a password."
            )
        if unit.get("Transient") == "yes":
            raise CannotChangeError(f"{self.name} was made by systemd-run, and may vanish once it stops.")
        if unit.get("NeedDaemonReload") == "yes":
            raise CannotChangeError(
                f"The files of {self.name} were edited after systemd read them, so a restart could not bring "
                "back what runs now. Run `systemctl daemon-reload` if the edit is meant."
            )
        for line in unit.get("EnvironmentFiles", "").splitlines():
            path = line.rpartition(" (")[0]
            if (
                line.endswith("(ignore_errors=no)")
                and self._read(path) is None
                and self.systemctl.may("head")
            ):
                raise CannotChangeError(f"{path} is gone, and {self.name} cannot start again without it.")

    def _text(self, drop_in: DropIn) -> str | None:
        lines = []
        if drop_in.command:
            lines += ["ExecStart=", f"ExecStart={' '.join(map(unit_files.quoted, drop_in.command))}"]
        if any(value is not None for value in drop_in.variables.values()):
            # Only a later file overrules the unit's own EnvironmentFile, and a file can be kept private.
            lines.append(f"EnvironmentFile={self._variables.replace('%', '%%')}")
        lines += [f"UnsetEnvironment={name}" for name, value in drop_in.variables.items() if value is None]
        heading = f"# Written by orchestrator. To remove it: orchestrator undo {self.context.run}"
        return "\n".join([heading, "[Service]", *lines, ""]) if lines else None

    def holds(self, wanted: DropIn) -> bool:
        now, loaded = self.overlay(), self._show().get("DropInPaths", "").split()
        is_loaded = self._drop_in in loaded
        return (now.text, now.variables, is_loaded) == (
            wanted.text,
            wanted.variables,
            wanted.text is not None,
        )

    def reach(self, wanted: DropIn) -> None:
        text = self._read(self._drop_in)
        if text is not None and text not in [known.text for known in self.overlays_of_this_run()]:
            raise ToolError(
                f"{self._drop_in} was changed since, by a person or a later run, so it was left alone. "
                "Undo the later run first."
            )
        sudo, systemctl = self.systemctl.sudo, self.systemctl.command
        change, name = shlex.join([*sudo, *systemctl]), shlex.quote(self.name)
        steps = [] if self.holds(wanted) else [*self._writing(wanted), f"{change} daemon-reload"]
        steps.append(f"{change} reset-failed {name} || true")  # or its start limit may refuse us
        if not wanted.up:
            self.run_step([*steps, f"{change} stop {name}"])
            return
        show = f"{shlex.join(systemctl)} show --value {name} --property"
        self.run_step(
            [
                *steps,
                f"old=$({show} InvocationID)",
                f"{change} restart --no-block {name}",
                f'while [ -n "$({show} Job)" ] && [ "$({show} InvocationID)" = "$old" ]; do sleep 0.1; done',
            ]
        )

    def _writing(self, wanted: DropIn) -> list[str]:
        """A drop-in repeats ExecStart, so it is never more readable than the file that this came from."""
        own = self._own_exec_start(self._show())
        source = self.machine.stat(own.path) if own else None
        values = {name: value for name, value in wanted.variables.items() if value is not None}
        files = [
            (self._variables, unit_files.variables_text(values) or None, "600"),
            (self._drop_in, wanted.text, "644" if source and source.mode & 0o004 else "600"),
        ]
        sudo, commands = self.systemctl.sudo, []
        for path, text, mode in files:
            if text is None:
                commands.append(shlex.join([*sudo, "rm", "-f", path]))
                continue
            staged = self.context.saved(posixpath.basename(path))
            self.machine.save(staged, text.encode())
            commands.append(shlex.join([*sudo, "install", "-D", "-m", mode, staged, path]))
        if wanted.text is None and not wanted.had_folder:
            commands.append(f"{shlex.join([*sudo, 'rm', '-d', self._folder])} || true")  # only if it is empty
        return commands

    # Telling

    def describe(self, before: DropIn, after: DropIn) -> list[str]:
        by = " by `sudo -n`" if self.systemctl.sudo else ""
        if (before.text, before.variables) == (after.text, after.variables):
            return [f"systemd restarts {self.name}{by}, and its files stay as they are."]
        action = "written" if after.text else "removed"
        return [f"{self._drop_in} is {action}{by}, and systemd restarts {self.name}."]

    def lasting_under(self, after: DropIn, change: Change) -> Lasting:
        if after.text is None:
            return Lasting("The unit is as you wrote it, so the next start runs the same launch.", "")
        enabled = self._show().get("UnitFileState", "").startswith("enabled")
        words = (
            f"The change is in {self._drop_in}, so it outlives a restart of the unit and a reboot"
            f"{'' if enabled else ' (the unit is not enabled, so it may not start by itself)'}. "
            "It outlives a deploy that rewrites the unit too, and hides later edits to what it sets. "
            "Make the change in your own file, and then remove the drop-in with `orchestrator undo`."
        )
        return Lasting(words, self._diff(after.command, after.variables))

    def own_diff(self, change: Change) -> str:
        own = self._own_exec_start(self._show())
        sight = self.look()
        if own is None or sight.route.argv is None:
            return change.as_diff()
        try:
            return self._diff(sight.route.changed(own.command, change, unit_files.escaped), change.env)
        except CannotChangeError:
            return change.as_diff()

    def _diff(self, command: list[str] | None, variables: dict[str, str | None]) -> str:
        """A variable changes in the file that sets it, of which no other line is shown."""
        unit, rest, diffs = self._show(), dict(variables), []
        for path, text in reversed(self._environment_files(unit).items()):
            new = text
            for name in unit_files.variables_in(text).keys() & rest.keys() if path != self._variables else ():
                value = rest.pop(name)
                line = "" if value is None else unit_files.variables_text({name: value})
                new = re.sub(rf"(?m)^[ \t]*{name}[ \t]*=.*\n?", line.replace("\\", r"\\"), new)
            diffs.append(file_diff(path, text, new, context_lines=0))
        own = self._own_exec_start(unit)
        return "\n".join(filter(None, [own.diff(command or own.command, rest) if own else "", *diffs]))


class UserUnit(Unit):
    """A unit of the login's own `systemd --user`."""

    kind = "systemd-user"
    is_users = True
