"""The arguments of restarts as one flat list, whichever of `settings`, `set`, `env` and `unset` held them."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from orchestrator.transcript.actions import RESTART, Call


class LaunchEdit(NamedTuple):
    kind: Literal["flag", "variable", "setting"]
    name: str
    value: Any  # None takes it away


def launch_edits(calls: Iterable[Call]) -> list[LaunchEdit]:
    edits = []
    for call in calls:
        if call.tool != RESTART:
            continue
        edits += [LaunchEdit("flag", *each) for each in call.args.get("set", {}).items()]
        edits += [LaunchEdit("variable", *each) for each in call.args.get("env", {}).items()]
        edits += [LaunchEdit("setting", *each) for each in call.args.get("settings", {}).items()]
        edits += [LaunchEdit("flag", name, None) for name in call.args.get("unset", [])]
    return edits


def other_code(calls: Iterable[Call]) -> list[str]:
    """The builds and the releases of packages that these run, in place of what the user has deployed."""
    restarts = [call.args for call in calls if call.tool == RESTART]
    return [name for args in restarts for name in [args.get("build"), *args.get("packages", [])] if name]


def edited_names(calls: Iterable[Call]) -> set[str]:
    return {edit.name for edit in launch_edits(calls)}
