"""Changes a unit by a drop-in that can be removed whole."""

import posixpath
import re
import shlex

from orchestrator_tools.context import Context
from orchestrator_tools.errors import ToolError, UserError
from orchestrator_tools.host.values import Retreat
from orchestrator_tools.shell.secrecy import secrets_among
from orchestrator_tools.supervisors import lingering, log_history
from orchestrator_tools.supervisors.base import Lasting, Request, records
from orchestrator_tools.supervisors.definition.change import Change
from orchestrator_tools.supervisors.definition.route import CannotChangeError
from orchestrator_tools.supervisors.definition.words import file_diff
from orchestrator_tools.supervisors.log_history import Log
from orchestrator_tools.supervisors.managed import Overlay
from orchestrator_tools.supervisors.sight import Sight
from orchestrator_tools.supervisors.systemd import stops, unit_files
from orchestrator_tools.supervisors.systemd.next_start import NextStart
from orchestrator_tools.supervisors.systemd.systemctl import Properties, Systemctl
from orchestrator_tools.supervisors.systemd.unit_files import ExecStart
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Server


class DropIn(Overlay):
    command: list[str] | None = None  # None leaves the unit's own ExecStart in force
    variables: dict[str, str | None] = {}
    text: str | None = None  # the file; None for no file
    had_folder: bool = False
    dependents: list[str] = []  # the running units that a stop takes down too


class Unit(NextStart[DropIn]):
    kind = "systemd"
    overlay_type = DropIn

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
            dependents=self._dependents(),
        )

    def _dependents(self) -> list[str]:
        """A trial that has died has taken its dependents with it, so then they are those found at first."""
        running = [each["Id"] for each in stops.dependents(self.systemctl, self._show())]
        earlier = [name for overlay in self.overlays_of_this_run() for name in overlay.dependents]
        return sorted({*running, *earlier}) if earlier and not self.serving() else running

    def overlay_with(self, start: DropIn, change: Change, request: Request) -> DropIn:
        unit, sight = self._show(), self.look()
        self._check_way_back(unit)
        self.require_starter(sight, self._filled_in(unit))
        own = self._own_exec_start(unit)
        if own is None:
            raise CannotChangeError(f"The files of {self.name} cannot be read.")
        if change.is_empty:
            return start
        written = start.command or own.command
        for name, value in self._variables_of_flags(written, start, sight).items():
            flags = unit_files.split(value)
            inside, change = change.split_by(flags)
            if inside.has_flags:
                start.variables[name] = " ".join(map(unit_files.quoted, inside.applied_to(flags)))
        command = sight.route.changed(written, change, unit_files.escaped)
        start.command = None if command == own.command else command
        start.variables |= change.env
        start.text = self._text(start)
        return start

    def _variables_of_flags(self, command: list[str], start: DropIn, sight: Sight) -> dict[str, str]:
        """As in `ExecStart=llama-server $OPTIONS`. One that holds a secret is not copied."""
        env = self._environment(self._show(), with_ours=False) | start.variables
        names = [word[1:] for word in command if re.fullmatch(r"\$\w+", word)]
        secrets = secrets_among(sight.server.launch.requested())
        values = {name: env.get(name) or "" for name in names}
        return {name: text for name, text in values.items() if not any(each in text for each in secrets)}

    def _check_way_back(self, unit: Properties) -> None:
        if missing := [name for name in ("systemctl", "install", "rm") if not self.systemctl.may(name)]:
            raise CannotChangeError(
                f"Changing {self.name} takes root, and `sudo -n {missing[0]}` is refused to "
                f"{self.machine.identity.user}. Log in as root, or allow it without a password."
            )
        if unit.get("Transient") == "yes":
            raise CannotChangeError(f"{self.name} was made by systemd-run, and may vanish once it stops.")
        for line in unit.get("EnvironmentFiles", "").splitlines():
            path = line.rpartition(" (")[0]
            is_required = line.endswith("(ignore_errors=no)")
            if is_required and self._read(path) is None and self.systemctl.may("head"):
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

    def put_in_force(self, wanted: DropIn) -> None:
        text = self._read(self._drop_in)
        if text is not None and text not in [known.text for known in self.overlays_of_this_run()]:
            raise ToolError(
                f"{self._drop_in} was changed since, by a person or a later run, so it was left alone. "
                "Undo the later run first."
            )
        if wanted.up and self.serving():
            self._check_way_back(self._show())
        sudo, systemctl = self.systemctl.sudo, self.systemctl.command
        change, name = shlex.join([*sudo, *systemctl]), shlex.quote(self.name)
        steps = [] if self.holds(wanted) else [*self._writing(wanted), f"{change} daemon-reload"]
        steps.append(f"{change} reset-failed {name} || true")  # or its start limit may refuse us
        if not wanted.up:
            self.restart_by([*steps, f"{change} stop {name}"])
            return
        show = f"{shlex.join(systemctl)} show --value {name} --property"
        others = self._dependents()
        self.machine.save(self._taken_down, " ".join(others).encode())
        self.restart_by(
            [
                *steps,
                *self._freeing_the_port(self.starting),
                f"old=$({show} InvocationID)",
                f"{change} restart --no-block {name}",
                f'while [ -n "$({show} Job)" ] && [ "$({show} InvocationID)" = "$old" ]; do sleep 0.1; done',
                *(f"{change} start --no-block {shlex.quote(other)} || true" for other in others),
            ]
        )

    def _freeing_the_port(self, launch: Launch | None) -> list[str]:
        wait = lingering.wait_for_port(self.context, launch) if launch else []
        stop = [*self.systemctl.sudo, *self.systemctl.command, "stop", self.name]
        return [shlex.join(stop), shlex.join(wait)] if wait else []

    def retreat(self, as_found: DropIn, tried: DropIn) -> Retreat:
        change = shlex.join([*self.systemctl.sudo, *self.systemctl.command])
        names = shlex.join([self.name, *as_found.dependents])
        show = shlex.join(
            [*self.systemctl.command, "show", "--property=ActiveState,NRestarts,SubState", self.name]
        )
        commands = [
            *self._writing(as_found, stage_as="as-found."),
            f"{change} daemon-reload",
            *self._freeing_the_port(records(self.context)[0].before),
            f"{change} reset-failed {names} || true",
            f"{change} restart --no-block {names}",
        ]
        return Retreat(f"{show} | grep -qE '=failed|=auto-restart|NRestarts=[1-9]'", "\n".join(commands))

    @property
    def _taken_down(self) -> str:
        return self.context.saved(f"taken-down.{self.context.step}")

    def not_back(self) -> str | None:
        saved = self.machine.stat(self._taken_down)
        names = self.machine.read(saved.path).decode().split() if saved else []
        if down := stops.not_back(self.systemctl, names, self.context.site.start_timeout_s):
            return f"But of what systemd stopped with it, {', '.join(down)}. See `systemctl status`."
        if names:
            self.mention(f"What systemd stopped with it runs again: {', '.join(names)}.")
        return None

    def wiped_logs(self, server: Server, launch: Launch) -> list[Log]:
        text = "\n".join(self._files(self._show()).values())
        paths = re.findall(r"(?m)^Standard(?:Output|Error)=(?:file|truncate):(/\S+)", text)
        paths += [launch.log_file, *log_history.overwritten(self.context, server)]
        return log_history.files(self.context, server.launch, paths, self.systemctl.sudo)

    def _writing(self, wanted: DropIn, stage_as: str = "") -> list[str]:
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
            staged = self.context.saved(stage_as + posixpath.basename(path))
            self.machine.save(staged, text.encode())
            commands.append(shlex.join([*sudo, "install", "-D", "-m", mode, staged, path]))
        if wanted.text is None and not wanted.had_folder:
            commands.append(f"{shlex.join([*sudo, 'rm', '-d', self._folder])} || true")  # only if it is empty
        return commands

    # Telling

    def describe(self, before: DropIn, after: DropIn) -> list[str]:
        by = " by `sudo -n`" if self.systemctl.sudo else ""
        if (before.text, before.variables) == (after.text, after.variables):
            words = [f"systemd restarts {self.name}{by}, and its files stay as they are."]
        else:
            action = "written" if after.text else "removed"
            words = [f"{self._drop_in} is {action}{by}, and systemd restarts {self.name}."]
        if before.dependents:
            words.append(
                f"That also stops {', '.join(before.dependents)}, which is started again and checked."
            )
        return words

    def lasting_under(self, after: DropIn, change: Change) -> Lasting:
        if after.text is None:
            return Lasting("The unit is as you wrote it, so the next start runs the same launch.", "")
        enabled = self._show().get("UnitFileState", "").startswith("enabled")
        words = (
            f"The change is in {self._drop_in}, so it outlives a restart of the unit and a reboot"
            f"{'' if enabled else ' (the unit is not enabled, so it may not start by itself)'}. "
            "It outlives a deploy that rewrites the unit too, and hides later edits to what it sets. "
            "Make the change in your own file, then delete the drop-in and run `systemctl daemon-reload`."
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
