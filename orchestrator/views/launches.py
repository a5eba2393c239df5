"""How one launch, as typed, differs from another."""

import re
import shlex
from typing import NamedTuple

from orchestrator.ledger.state import State

_VARIABLE = re.compile(r"[A-Za-z_]\w*=")
_FLAG = re.compile(r"--?[A-Za-z]")


class Difference(NamedTuple):
    """A flag or variable with its value, as typed. None: that launch lacks it."""

    before: str | None
    after: str | None


def launch_as_found(state: State) -> str | None:
    """The record holds it once a restart has been prepared."""
    for preview in (change.preview for change in state.changes.values() if change.is_restart):
        if preview.command_before:
            return preview.command_before
        if preview.diff:  # in format 1, both whole commands
            return preview.diff.removeprefix("- ").partition("\n+ ")[0]
    return None


def unlisted_variables(state: State) -> dict[str, str]:
    """Each that a restart took away, as it was typed. A launch lists some only once we have touched them."""
    first_lines: dict[str, str] = {}
    for change in state.restarts_made:
        for line in change.preview.diff.split("\n") if change.preview.command_before else []:
            if named := _VARIABLE.match(line[2:]):
                first_lines.setdefault(named[0].removesuffix("="), line)
    return {name: line[2:] for name, line in first_lines.items() if line.startswith("- ")}


def differences(before: str, after: str) -> list[Difference]:
    old, new = _settings(before), _settings(after)
    return [Difference(old.get(name), new.get(name)) for name in old | new if old.get(name) != new.get(name)]


def inherited_variables(launch: str, changed: list[Difference]) -> list[str]:
    """Each as it is typed in the launch."""
    own = {each.after for each in changed}
    return [typed for name, typed in _settings(launch).items() if name.endswith("=") and typed not in own]


def _settings(launch: str) -> dict[str, str]:
    try:
        words = shlex.split(launch)
    except ValueError:
        return {}
    if words[:1] == ["cd"]:
        words = words[3:]
    found: dict[str, list[str]] = {}
    while words and _VARIABLE.match(words[0]):
        name, _, value = words.pop(0).partition("=")
        found[f"{name}="] = [f"{name}={shlex.quote(value)}"]
    name = ""  # the program
    for word in words:
        name = word.partition("=")[0] if _FLAG.match(word) else name
        found.setdefault(name, []).append(shlex.quote(word))
    return {name: " ".join(typed) for name, typed in found.items()}
