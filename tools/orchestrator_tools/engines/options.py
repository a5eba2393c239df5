"""The names of an engine's flags: a built-in table, overlaid with the installed version's help."""

import difflib
import re
from dataclasses import dataclass, field, replace
from functools import lru_cache

from orchestrator_tools.errors import ToolError

_HELP_ENTRY = re.compile(r"^ {0,2}(--?[A-Za-z].*)((?:\n {6,}.*)*)", re.MULTILINE)
_SPELLING = re.compile(r"(?:^|, )(--?[A-Za-z][\w.-]*)")


@dataclass(frozen=True)
class Option:
    spellings: tuple[str, ...]  # the main one first
    words: int | None = None  # how many values follow it; None is several, or unknown
    env: str | None = None
    removed: str | None = None  # the advice of the version that dropped it
    description: str = ""  # as the installed version's help gives it

    @property
    def main(self) -> str:
        return self.spellings[0]


def valued(*spellings: str, env: str | None = None) -> Option:
    return Option(spellings, 1, env)


def switch(*spellings: str, env: str | None = None) -> Option:
    return Option(spellings, 0, env)


@dataclass(frozen=True)
class Syntax:
    """How one engine spells its command line."""

    options: tuple[Option, ...]  # the flags that matter, for when there is no help text
    positional: str | None = None  # the flag that a bare word stands for
    shortcuts: dict[str, str] = field(default_factory=dict)  # flags that stand for a dotted name
    argparse: bool = True  # takes --flag=value, unambiguous prefixes, and lists as separate words
    negatable: bool = False  # takes --no-SWITCH even where the help does not list it
    variable_prefix: str | None = None  # of the variables that stand for flags
    help_ends: str | None = None  # the help describes another program from here on


@dataclass(frozen=True)
class Name:
    """A flag, or one key inside a flag that holds JSON."""

    option: Option
    keys: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ".".join((self.option.main, *self.keys))


def polarity(flag: str) -> tuple[str, bool]:
    """What a switch controls, and whether it turns that on: `--no-enable-x` gives ("x", False)."""
    stem = flag.lstrip("-")
    negated = stem.startswith("no-")
    stem = stem.removeprefix("no-")
    return re.sub("^(en|dis)able-", "", stem), negated == stem.startswith("disable-")


class Catalog:
    """Resolves any spelling to its option."""

    def __init__(self, syntax: Syntax, help_text: str | None = None) -> None:
        self.syntax = syntax
        self._built_in = _by_spelling(list(syntax.options))
        text = help_text or ""
        text = text.partition(syntax.help_ends)[0] if syntax.help_ends else text
        self.installed = _by_spelling([self._with_our_main(option) for option in _read_help(text)])
        self._known = self._built_in | self.installed

    @property
    def options(self) -> list[Option]:
        return list(dict.fromkeys(self._known.values()))

    def resolve(self, spelling: str) -> Name:
        """An unknown flag resolves to itself, so that it can still be read and removed."""
        if spelling in self._known and spelling not in self.syntax.shortcuts:
            return Name(self._known[spelling])
        flag, *keys = spelling.split(".")
        flag = (flag if flag.startswith("-") else f"--{flag}").replace("_", "-")
        if flag in self.syntax.shortcuts:
            return self.resolve(self.syntax.shortcuts[flag])
        return Name(self._known.get(flag) or self._completed(flag) or Option((flag,)), tuple(keys))

    def knows(self, option: Option) -> bool:
        return option.main in self._known

    def require(self, option: Option) -> None:
        """Refuse a flag that the installed version would refuse. With no help text, nothing is known."""
        listed = self.installed.get(option.main)
        if listed is None and self.syntax.negatable:
            listed = self.installed.get(option.main.replace("--no-", "--", 1))
        if not self.installed or (listed and not listed.removed):
            return
        if option.removed:
            raise ToolError(f"The installed version has removed {option.main}: {option.removed}.")
        usable = [spelling for spelling, other in self.installed.items() if not other.removed]
        closest = difflib.get_close_matches(option.main, usable, cutoff=0.5)
        advice = f"The closest are {', '.join(closest)}." if closest else "See its --help."
        raise ToolError(f"The installed version has no flag {option.main}. {advice}")

    def _completed(self, prefix: str) -> Option | None:
        if not (self.syntax.argparse and prefix.startswith("--")):
            return None
        candidates = self.installed or self._built_in
        matches = {option for spelling, option in candidates.items() if spelling.startswith(prefix)}
        return matches.pop() if len(matches) == 1 else None

    def _with_our_main(self, option: Option) -> Option:
        """Versions list aliases in different orders, and a flag must have one name in all of them."""
        mains = {self._built_in[s].main for s in option.spellings if s in self._built_in}
        ordered = sorted(option.spellings, key=lambda s: (s not in mains, not s.startswith("--")))
        return replace(option, spellings=tuple(ordered))


def _by_spelling(options: list[Option]) -> dict[str, Option]:
    return {spelling: option for option in reversed(options) for spelling in option.spellings}


@lru_cache(maxsize=4)
def _read_help(text: str) -> list[Option]:
    """Read argparse's help or llama.cpp's: a line of spellings, then an indented description."""
    options = []
    for first, rest in _HELP_ENTRY.findall(text.replace("\r\n", "\n")):
        heading, _, description = re.sub(r", +-", ", -", first).partition("  ")
        description = " ".join((description + rest).split())
        spellings = list(_SPELLING.finditer(heading))
        placeholders = len(heading[spellings[-1].end() :].split())
        variable = re.search(r"\(env: (\w+)\)", description)
        removed = re.search(r"has been removed\. (.*?)(?: \(env:|$)", description)
        options += [
            Option(
                tuple(group),
                words=placeholders if placeholders < 2 else None,
                env=variable[1] if variable and index == 0 else None,
                removed=removed[1] if removed else None,
                description=description,
            )
            for index, group in enumerate(_split_opposites([match[1] for match in spellings]))
        ]
    return options


def _split_opposites(spellings: list[str]) -> list[list[str]]:
    """`-kvo, --kv-offload, -nkvo, --no-kv-offload` is two flags. A short form goes with the next long one."""
    groups: dict[bool, list[str]] = {}
    for index, spelling in enumerate(spellings):
        long = next((s for s in [*spellings[index:], *spellings[::-1]] if s.startswith("--")), spelling)
        groups.setdefault(polarity(long)[1], []).append(spelling)
    return list(groups.values())
