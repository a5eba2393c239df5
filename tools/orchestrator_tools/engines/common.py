"""The part of `Engine` that follows from an engine's tables."""

import math
import re
from pathlib import PurePosixPath
from typing import Any, ClassVar

from orchestrator_tools.engines import logs
from orchestrator_tools.engines.base import Command, Engine, FlagValue, Serving, StartError
from orchestrator_tools.engines.command_line import CommandLine, typed
from orchestrator_tools.engines.options import Catalog, Name, Syntax, polarity
from orchestrator_tools.engines.replies import dig
from orchestrator_tools.errors import ToolError

_PYTHON = re.compile(r"(python|pypy)[\d.]*t?", re.IGNORECASE)
_PYTHON_OPTIONS_WITH_VALUE = ("-X", "-W")


class TableEngine(Engine):
    entries: ClassVar[tuple[str, ...]]  # patterns for the program or `-m` module, then any subcommand
    syntax: ClassVar[Syntax]
    first_line: ClassVar[str]  # a pattern for the first thing that a start logs
    serving_frame: ClassVar[str | None] = None  # in the traceback of a start that got past that line
    signatures: ClassVar[list[logs.Signature]]
    wrappers: ClassVar[tuple[str, ...]]  # errors that only say that something else failed
    key_variable: ClassVar[str | None] = None

    def entry_length(self, argv: list[str]) -> int | None:
        start = _past_interpreter(argv) if self.package else 0
        words = [PurePosixPath(word).name for word in argv[start : start + 1]] + argv[start + 1 : start + 2]
        for entry in self.entries:
            length = len(entry.split())
            if len(words) >= length and all(map(re.fullmatch, entry.split(), words)):
                return start + length
        return None

    def known_flags(self, help_text: str) -> dict[str, str]:
        installed = Catalog(self.syntax, help_text).installed
        return {spelling: option.main for spelling, option in installed.items() if not option.removed}

    def requested(self, command: Command, config: dict[str, Any]) -> dict[str, FlagValue]:
        words = command.argv[self.entry_length(command.argv) or len(command.argv) :]
        return CommandLine(Catalog(self.syntax), words, command.env, config).requested()

    def edit(
        self,
        command: Command,
        set_flags: dict[str, FlagValue],
        unset: list[str],
        help_text: str | None,
        config: dict[str, Any] | None = None,
    ) -> Command:
        entry = self.entry_length(command.argv)
        if entry is None:
            raise ToolError(f"This command does not start {self.name} itself. Give the server's own command.")
        line = CommandLine(Catalog(self.syntax, help_text), command.argv[entry:], command.env, config or {})
        for spelling in unset:
            line.unset(spelling)
        for spelling, value in set_flags.items():
            line.set(spelling, value)
        return Command([*command.argv[:entry], *line.words], line.env)

    def overridden(self, requested: dict[str, FlagValue], serving: Serving) -> dict[str, Any]:
        catalog = Catalog(self.syntax)
        leaves = [leaf for flag, value in requested.items() for leaf in _leaves(catalog.resolve(flag), value)]
        return {
            str(name): actual
            for name, asked in leaves
            if (actual := _in_force(name, asked, serving.effective)) is not None
            and not self.honours(str(name), asked, actual, serving)
        }

    def honours(self, flag: str, asked: Any, actual: Any, serving: Serving) -> bool:
        """Whether the value in force is what was asked for, however each is written."""
        return asked in ("auto", -1, "-1") or _same(asked, actual)

    def latest_start(self, log: str) -> str:
        return logs.latest_start(log, self.first_line, self.ready_line, self.serving_frame)

    def start_error(self, log: str) -> StartError | None:
        return logs.start_error(log, [*self.signatures, *logs.LIBRARY_ERRORS], self.wrappers)

    def api_key(self, requested: dict[str, FlagValue], env: dict[str, str]) -> str | None:
        key = requested.get("--api-key") or env.get(self.key_variable or "")
        return str(key[0] if isinstance(key, list) else key) if key else None

    def canonical(self, flags: dict[str, FlagValue]) -> dict[str, Any]:
        """Flags in any spelling as single values under their main, dotted names."""
        catalog = Catalog(self.syntax)
        return {str(n): v for flag, value in flags.items() for n, v in _leaves(catalog.resolve(flag), value)}


def number(value: Any) -> float | None:
    try:
        return None if isinstance(value, bool) or not math.isfinite(float(value)) else float(value)
    except (TypeError, ValueError):
        return None


def integer(value: Any) -> int | None:
    found = number(value)
    return None if found is None else int(found)


def known(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _past_interpreter(argv: list[str]) -> int:
    """The index of the script or module in `python [options] ...`, and 0 for any other command."""
    if not (argv and _PYTHON.fullmatch(PurePosixPath(argv[0]).name)):
        return 0
    index = 1
    while index < len(argv) and argv[index].startswith("-"):
        if argv[index] == "-c":
            return len(argv)
        index += 2 if argv[index] in _PYTHON_OPTIONS_WITH_VALUE else 1
    return index


def _leaves(name: Name, value: Any) -> list[tuple[Name, Any]]:
    value = typed(value)
    if not isinstance(value, dict):
        return [(name, value)]
    return [leaf for k, v in value.items() for leaf in _leaves(Name(name.option, (*name.keys, k)), v)]


def _in_force(name: Name, asked: Any, effective: dict[str, Any]) -> Any:
    actual = dig(effective, name.option.main.lstrip("-").replace("-", "_"), *name.keys)
    if not isinstance(asked, bool):
        return actual
    if actual is not None or name.keys:
        return actual if isinstance(actual, bool) else None
    # --no-enable-x is in force when enable_x is false.
    stem, on = polarity(name.option.main)
    for setting, value in effective.items():
        other_stem, other_on = polarity(setting.replace("_", "-"))
        if other_stem == stem and isinstance(value, bool):
            return value == (on == other_on)
    return None


def _same(asked: Any, actual: Any) -> bool:
    if isinstance(asked, list) or isinstance(actual, list):
        ones, others = (value if isinstance(value, list) else [value] for value in (asked, actual))
        return len(ones) == len(others) and all(map(_same, ones, others))
    one, other = number(asked), number(actual)
    if one is not None and other is not None:
        return math.isclose(one, other, rel_tol=1e-6)
    return str(asked).rstrip("/").casefold() == str(actual).rstrip("/").casefold()
