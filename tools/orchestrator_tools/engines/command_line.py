"""Read and change a server's flags, leaving every word that was not asked about as it was."""

import json
import re
from dataclasses import dataclass
from typing import Any

from orchestrator_tools.engines.base import FlagValue
from orchestrator_tools.engines.http import dig
from orchestrator_tools.engines.options import Catalog, Name, Option, polarity
from orchestrator_tools.errors import ToolError

_FLAG = re.compile(r"--?[A-Za-z][^\s=]*(=|$)")  # so not -1, -0.5 or "- some text"
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")
_FALSE_WORDS = ("0", "false", "off", "disabled")
_REMOVE: Any = object()


@dataclass
class _Use:
    """One appearance of a flag, or a bare word."""

    name: Name | None
    spelling: str | None
    values: list[str]
    joined: bool = False  # --flag=value

    @property
    def words(self) -> list[str]:
        if self.spelling is None:
            return self.values
        return [f"{self.spelling}={self.values[0]}"] if self.joined else [self.spelling, *self.values]


class CommandLine:
    """The words after the program's name, with the variables and the config file behind them."""

    def __init__(self, catalog: Catalog, words: list[str], env: dict[str, str], config: dict[str, Any]):
        self.env = dict(env)
        self._catalog = catalog
        self._config = {str(catalog.resolve(str(key))): value for key, value in config.items()}
        self._uses = self._parse(words)

    @property
    def words(self) -> list[str]:
        return [word for use in self._uses for word in use.words]

    def requested(self) -> dict[str, FlagValue]:
        """Flags win over the config file and variables, and later flags over earlier ones."""
        found = self._variables() | {k: typed(v) for k, v in self._config.items() if v is not None}
        keyed: list[tuple[Name, Any]] = [
            (name, found.pop(flag)) for flag in list(found) if (name := self._catalog.resolve(flag)).keys
        ]
        for use in self._uses:
            if use.name is None:
                continue
            main = use.name.option.main
            if use.name.keys:
                keyed.append((use.name, _json_or_text(" ".join(use.values))))
                continue
            if not use.values:
                found = {k: v for k, v in found.items() if not (isinstance(v, bool) and _rivals(k, main))}
            values = use.values if "-key" in main else [typed(value) for value in use.values]
            found[main] = values[0] if len(values) == 1 else values or True
        # vLLM appends dotted flags as one more JSON flag, which replaces any other. Its shortcuts merge.
        for use in self._uses:
            if use.name and use.name.keys and "." in (use.spelling or ""):
                found.pop(use.name.option.main, None)
        for name, value in keyed:
            found[name.option.main] = _with_key(found.get(name.option.main), name.keys, value)
        return found

    def set(self, spelling: str, value: FlagValue) -> None:
        name = self._catalog.resolve(spelling)
        if value is False and not name.keys:
            self.unset(spelling)
            return
        self._catalog.require(name.option)
        if name.keys:
            self._change_key(name, value)
            return
        if name.option.words == 0 and value is not True:
            raise ToolError(f"{name} takes no value. Set it to true, or to false to remove it.")
        if name.option.words == 1 and value is True:
            raise ToolError(f"{name} needs a value. Give it as text or a number.")
        if value is True:
            self._drop_rivals(name.option)
        self._put(name.option, self._render(value))

    def unset(self, spelling: str) -> None:
        name = self._catalog.resolve(spelling)
        if not (self._uses_of(name.option) or self._catalog.knows(name.option)):
            self._catalog.require(name.option)  # probably a typing mistake
        if name.keys:
            self._change_key(name, _REMOVE)
        else:
            self._remove(name.option)

    def value(self, flag: str) -> Any:
        """What was asked of one flag, or of one key inside it. None if nothing was."""
        name = self._catalog.resolve(flag)
        return dig(self.requested(), name.option.main, *name.keys)

    def drop(self, *flags: str) -> None:
        """Remove those of these flags that are there."""
        for flag in flags:
            if self.value(flag) is not None:
                self.unset(flag)

    def offers(self, flag: str) -> bool | None:
        """Whether the installed version takes this flag. None without its help."""
        listed = self._catalog.installed.get(flag)
        return bool(listed and not listed.removed) if self._catalog.installed else None

    def _parse(self, words: list[str]) -> list[_Use]:
        uses: list[_Use] = []
        for word in words:
            if _FLAG.match(word):
                spelling, joined, value = word.partition("=")
                uses.append(
                    _Use(self._catalog.resolve(spelling), spelling, [value] * len(joined), bool(joined))
                )
            elif uses and _wants_value(uses[-1]):
                uses[-1].values.append(word)
            else:
                uses.append(_Use(None, None, [word]))
        bare = next((use for use in uses if use.name is None), None)
        if bare and self._catalog.syntax.positional:
            bare.name = self._catalog.resolve(self._catalog.syntax.positional)
        return uses

    def _variables(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for option in self._catalog.options:
            if option.env and option.env in self.env:
                text = self.env[option.env]
                if option.words == 0:
                    found[option.main] = text.lower() not in _FALSE_WORDS
                else:
                    found[option.main] = text if "-key" in option.main else typed(text)
        return found

    def _uses_of(self, option: Option) -> list[_Use]:
        return [use for use in self._uses if use.name and use.name.option.main == option.main]

    def _drop(self, uses: list[_Use]) -> None:
        self._uses = [use for use in self._uses if not any(use is dropped for dropped in uses)]

    def _remove(self, option: Option) -> None:
        if self._config.get(option.main) not in (None, False):
            raise ToolError(f"{option.main} is set in the server's config file. Remove it there.")
        self._drop(self._uses_of(option))
        self.env.pop(option.env or "", None)

    def _drop_rivals(self, option: Option) -> None:
        """Only switches are rivals: llama-server's --no-host has nothing to do with --host."""
        self._drop([u for u in self._uses if u.name and not u.values and _rivals(str(u.name), option.main)])
        for other in self._catalog.options:
            if other.words == 0 and _rivals(other.main, option.main):
                self.env.pop(other.env or "", None)

    def _put(self, option: Option, values: list[str]) -> None:
        uses = self._uses_of(option)
        self.env.pop(option.env or "", None)
        if not uses:
            self._uses.append(_Use(Name(option), option.main, values))
            return
        first = uses[0]
        self._drop(uses[1:])
        if first.spelling is not None and first.spelling not in option.spellings:
            first.spelling = option.main
        first.name, first.values = Name(option), values
        first.joined &= len(values) == 1 and self._catalog.syntax.argparse

    def _change_key(self, name: Name, value: Any) -> None:
        own = [use for use in self._uses if use.name == name]
        if own and value is not _REMOVE:
            own[-1].values = [value if isinstance(value, str) else json.dumps(value)]
            return
        self._drop(own)
        before = self.requested().get(name.option.main, {})
        if not isinstance(before, dict):
            raise ToolError(f"{name.option.main} does not hold a JSON object. Set the whole flag instead.")
        after = _with_key(before, name.keys, value)
        if after == before:
            return
        if after:
            self._put(name.option, [json.dumps(after)])
        else:
            self._remove(name.option)

    def _render(self, value: FlagValue) -> list[str]:
        if value is True:
            return []
        if isinstance(value, list):
            words = [json.dumps(item) if isinstance(item, dict) else str(item) for item in value]
            return words if self._catalog.syntax.argparse else [",".join(words)]
        return [json.dumps(value) if isinstance(value, dict) else str(value)]


def _wants_value(use: _Use) -> bool:
    if use.name is None or use.joined:
        return False
    wanted = 1 if use.name.keys else use.name.option.words
    return wanted is None or len(use.values) < wanted


def _rivals(one: str, other: str) -> bool:
    return one != other and polarity(one)[0] == polarity(other)[0]


def typed(value: Any) -> Any:
    """Numbers and JSON objects as what they are, and all else as it was written."""
    if isinstance(value, str) and (_NUMBER.fullmatch(value) or value.lstrip().startswith("{")):
        return _json_or_text(value)
    return value


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _with_key(mapping: Any, keys: tuple[str, ...], value: Any) -> dict[str, Any]:
    """A copy with one nested key changed or removed."""
    changed = dict(mapping) if isinstance(mapping, dict) else {}
    key, deeper = keys[0], keys[1:]
    if deeper and (key in changed or value is not _REMOVE):
        changed[key] = _with_key(changed.get(key), deeper, value)
    elif value is _REMOVE:
        changed.pop(key, None)
    else:
        changed[key] = value
    return changed
