"""How a unit's next start would fare: what it would lack, and how it would differ from what runs now."""

import posixpath
import re
import shlex

from orchestrator_tools.errors import ToolError
from orchestrator_tools.server import inputs, way_back
from orchestrator_tools.server.inputs import Input
from orchestrator_tools.server.own_writes import CLOCK_TICK_S
from orchestrator_tools.shell.structure import SHELLS, Command, commands_in
from orchestrator_tools.supervisors import parent_scripts, pending
from orchestrator_tools.supervisors.definition.reads import read_by
from orchestrator_tools.supervisors.managed import S
from orchestrator_tools.supervisors.systemd import stops
from orchestrator_tools.supervisors.systemd.reading import DEFAULT_PATH, InSystemd
from orchestrator_tools.supervisors.systemd.systemctl import Properties
from orchestrator_tools.values.launch import Launch
from orchestrator_tools.values.server import Server

_SET_BY_SYSTEMD = re.compile(  # or by a shell on the way
    r"LANG(UAGE)?|LC_\w+|HOME|LOGNAME|USER|SHELL|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_\w+|\w+_DIRECTORY|MANAGERPID"
    r"|NOTIFY_SOCKET|(WATCHDOG|LISTEN|MEMORY_PRESSURE|DBUS)_\w+|XDG_(RUNTIME_DIR|DATA_DIRS)|(OLD)?PWD|SHLVL|_"
)
_SET_UP = ("ExecCondition", "ExecStartPre", "ExecStartPost")


class NextStart(InSystemd[S]):
    def lost_by_a_stop(self, server: Server, launch: Launch) -> list[str]:
        unit = self._show()
        commands = stops.commands_of(unit, "ExecStartPre", "ExecStart")
        programs = [command.words[0] for command in commands if not command.may_fail]
        if programs and posixpath.basename(programs[-1]) in SHELLS:
            programs += self._filled_in(unit)[1:2]  # its script
        needs = [("working folder", each) for each in (unit.get("WorkingDirectory"), launch.cwd)]
        for what, path in [*needs, *(("program", each) for each in programs)]:
            if path and path.startswith("/") and not way_back.exists(self.context, path):
                return [f"its {what} {path} is gone"]
        if destroyed := self._destroyed(unit, server, launch):
            return destroyed
        can_run_it = self.machine.identity.uid in (0, launch.uid)
        return way_back.program_problems(self.context, launch) if can_run_it else []

    def _destroyed(self, unit: Properties, server: Server, launch: Launch) -> list[str]:
        needed = [
            *inputs.of_launch(self.context, launch),
            *self._own_inputs(unit, server),
            *self._variable_files(unit),
        ]
        for stopped in [unit, *stops.dependents(self.systemctl, unit)]:
            name = stopped["Id"]
            for folder in stops.runtime_folders(self.systemctl, stopped):
                for each in needed:
                    if self._lies_in(each.path, folder) and not self._start_writes(each, unit, server):
                        return [
                            f"{each.path} ({each.role}) is in the RuntimeDirectory of {name}, which systemd "
                            "deletes at the stop (keep it elsewhere, or set RuntimeDirectoryPreserve=restart)"
                        ]
            for command in stops.commands_of(stopped, "ExecStop", "ExecStopPost"):
                scripts = [self._read(word) or "" for word in command.words[:2] if word.startswith("/")]
                text = "\n".join([" ".join(command.words), *(each for each in scripts if "\0" not in each)])
                if removal := self._removal(text, needed, unit, server):
                    return [f"{name} runs `{removal}` at a stop, which may remove files that it needs"]
        return []

    def _removal(self, script: str, needed: list[Input], unit: Properties, server: Server) -> Command | None:
        commands = commands_in(re.sub(r"^\S*sh -\w*c ", "", script))
        variables = parent_scripts.variables_of(script, self._environment(unit))
        for each in needed:
            removal = parent_scripts.first_removal(commands, [each.path], server.launch.cwd or "/", variables)
            if removal and not self._start_writes(each, unit, server):
                return removal
        return None

    def _lies_in(self, path: str, folder: str) -> bool:
        """Itself, or what it links to. The folder is made again, but not what was in it."""
        try:
            info = self.machine.stat(path)
        except ToolError:  # in a folder that is closed to us
            return path.startswith(f"{folder}/")
        return info is not None and any(each.startswith(f"{folder}/") for each in (path, info.real_path))

    def _start_writes(self, needed: Input, unit: Properties, server: Server) -> bool:
        """Whether the file was written while the unit last started, so that the next start will too."""
        main = server.census.processes.get(int(unit.get("MainPID") or 0))
        if main is None:
            return False
        keys = ("ExecMainStartTimestampMonotonic", "InactiveExitTimestampMonotonic")
        main_started, unit_started = (int(unit.get(key) or 0) / 1e6 for key in keys)
        began = main.started - (main_started - unit_started)
        ask = ["stat", "-c", "%.6Z", needed.path]
        printed = self.machine.run(ask).stdout or self.machine.run([*self.systemctl.sudo, *ask]).stdout
        if not printed:
            return False
        return began - CLOCK_TICK_S <= float(printed) <= pending.read_at(self.context, server) + CLOCK_TICK_S

    def differences(self, server: Server, launches: list[Launch]) -> list[str]:
        unit, sudo = self._show(), self.systemctl.sudo
        wanted = [each for launch in launches for each in inputs.of_launch(self.context, launch)]
        found = pending.changed_files(self.context, server, wanted + self._own_inputs(unit, server), sudo)
        if unit.get("NeedDaemonReload") == "yes" and not found:
            found.append(f"the files of {self.name} were edited after systemd read them")
        return found + self._changed_definition(unit, server)

    def _own_inputs(self, unit: Properties, server: Server) -> list[Input]:
        files = {path: text for path, text in self._files(unit).items() if path != self._drop_in}
        wanted = [Input(path, f"a file of {self.name}") for path in files]
        for path in re.findall(r"(?m)^LoadCredential\w*=[^:\n]*:(/.*)", "\n".join(files.values())):
            wanted.append(Input(path.strip(), "a credential"))
        folder = unit.get("WorkingDirectory", "").lstrip("!-")
        if folder.startswith("/"):
            wanted.append(Input(folder, "its working folder"))
        cwd = folder if folder.startswith("/") else "/"
        env = (server.launch.env or {}) | self._environment(unit)
        env.setdefault("HOME", "/root")  # systemd sets it for every user but root
        set_up = [command.words for command in stops.commands_of(unit, *_SET_UP)]
        for words in [self._filled_in(unit), *set_up]:
            wanted += read_by(words, env, cwd, self._read)
        return wanted

    def _variable_files(self, unit: Properties) -> list[Input]:
        paths = [path for path in self._environment_files(unit) if path != self._variables]
        return [Input(path, "an EnvironmentFile") for path in paths]

    def _changed_definition(self, unit: Properties, server: Server) -> list[str]:
        """Variables are compared by value, so a new comment or a `touch` is no difference."""
        files, since = self._variable_files(unit), pending.read_at(self.context, server)
        found = inputs.look_with_sudo(self.context, self.systemctl.sudo, files, since)
        edited = inputs.in_words(inputs.by_others(self.context, server, found, since))
        if edited:
            names = self._unlike_its_definition(unit, server)
            if names is None:
                return edited
            return [f"{', '.join(edited)}, which changes {', '.join(names)}"] if names else []

        folders = [posixpath.dirname(each.path) for each in files if self._read(each.path) is None]
        if self._lost_a_file([*folders, self._folder, posixpath.dirname(self._folder)], since):
            flags = [name for name in self._unlike_its_definition(unit, server) or [] if name.startswith("-")]
            if flags:
                return [f"{self.name} now gives the server another {', '.join(flags)}"]
        return []

    def _unlike_its_definition(self, unit: Properties, server: Server) -> list[str] | None:
        """The flags and variables that the next start would have otherwise. None if that cannot be told."""
        route, now = self._route(unit), server.detail.env if server.detail else None
        if now is None or not route.argv or re.search(r"[$`]", shlex.join(route.argv)):
            return None
        names = pending.unlike(server.launch, self.launch_from(route.argv, route.env, route.cwd, self._place))
        changed = [
            name for name in self._environment(unit) if route.env[name] not in (now.get(name), DEFAULT_PATH)
        ]
        removed = [name for name in now if name not in route.env and not _SET_BY_SYSTEMD.fullmatch(name)]
        return list(dict.fromkeys(names + changed + removed))

    def _lost_a_file(self, folders: list[str], since: float) -> bool:
        """Whether one may have: a drop-in or an optional EnvironmentFile that is deleted leaves no time."""
        infos = (self.machine.stat(folder) for folder in folders)
        return any(info and info.modified > since for info in infos)
