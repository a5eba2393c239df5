"""From a fix, and the facts that differed, to the condition under which it is worth a restart."""

from dataclasses import dataclass
from typing import Any

from orchestrator.learning.causes import Cause
from orchestrator.learning.portable import obstacle
from orchestrator.transcript.actions import RESTART, Call

LONGEST_VALUE = 200  # a longer one, such as a chat template, is not compared


@dataclass(frozen=True)
class Sign:
    """One thing that the fix changes."""

    as_it_was: str  # true where it has the very value that was guilty
    mended: str  # true where the fix would leave it as it is
    words: str
    before: dict[str, Any]  # the `given` of an example
    after: dict[str, Any]
    was_there: bool = True  # false for what the fix adds, which many healthy servers lack too


def general_fix(cause: Cause) -> list[Call]:
    """A flag is removed under its main name, which covers its aliases and its variable on any server."""
    fix = cause.hypothesis.fix
    if not cause.after or any(call.tool != RESTART for call in fix):
        return fix
    if any(call.args.get("set") or call.args.get("settings") for call in fix):
        return fix
    if any("." in flag for call in fix for flag in call.args.get("unset", [])):
        return fix  # one key of a JSON flag, which may have others elsewhere
    variables = {name: value for call in fix for name, value in call.args.get("env", {}).items()}
    removals = len(variables) + sum(len(call.args.get("unset", [])) for call in fix)
    gone = [flag for flag in cause.before["requested"] if flag not in cause.after["requested"]]
    only_flags_went = len(gone) == removals and all(value is None for value in variables.values())
    return [Call(tool=RESTART, args={"unset": gone})] if gone and only_flags_went else fix


def of_restart(call: Call, before: dict[str, Any]) -> list[Sign]:
    """`before` is the server's report, which is empty if nobody looked."""
    flags = dict.fromkeys(call.args.get("unset", [])) | call.args.get("set", {})
    signs = [_flag(flag, None if value is False else value, before) for flag, value in flags.items()]
    for name, value in call.args.get("env", {}).items():
        is_hidden = value is None and before and name not in (before.get("env") or {})
        if not is_hidden:  # a report lists only the variables that bear on serving
            signs.append(sign("server.env", [name], before.get("env"), value))
    for name, value in call.args.get("settings", {}).items():
        signs.append(sign("server.settings", [name], before.get("settings"), value))
    return [each for each in signs if each]


def _flag(flag: str, value: Any, before: dict[str, Any]) -> Sign | None:
    keys = flag.split(".")
    requested = before.get("requested")
    may_be_an_alias = requested is None or keys[0] not in requested
    if value is not None or not may_be_an_alias:
        return sign("server.requested", keys, requested, value)
    present = f"{keys[0]!r} in server.requested or {keys[0]!r} in server.command.split()"
    return Sign(
        as_it_was=f"({present})",
        mended=f"not ({present})",
        words=f"{flag} is given",
        before={"server.requested": {}, "server.command": f"server {keys[0]}"},
        after={"server.requested": {}, "server.command": "server"},
    )


def sign(holder: str, keys: list[str], seen: dict[str, Any] | None, new: Any) -> Sign | None:
    """`seen` is what `holder` held, if anyone looked. A `new` of None removes the key."""
    if obstacle(new) or obstacle(keys) or len(repr(new)) > LONGEST_VALUE:
        return None
    name, place = ".".join(keys), holder + "".join(f"[{key!r}]" for key in keys)
    old: Any = seen
    for key in keys:
        old = old.get(key) if isinstance(old, dict) else None
    if old == new and seen is not None:
        return None
    absent, present = f"{place} is undefined", f"{place} is defined"
    mended = absent if new is None else f"{place} | default('') == {new!r}"
    after = {holder: _nested(keys, new)}
    is_switch = old is True and name.startswith("-")
    if old is not None and not is_switch and not obstacle(old) and len(repr(old)) <= LONGEST_VALUE:
        return Sign(f"{place} == {old!r}", mended, f"{name} is {old}", {holder: _nested(keys, old)}, after)
    if new is None:
        return Sign(present, mended, f"{name} is given", {holder: _nested(keys, True)}, after)
    if old is None and seen is not None:
        return Sign(absent, mended, f"{name} is not given", {holder: {}}, after, was_there=False)
    return Sign(f"not ({mended})", mended, f"{name} is not {new}", {holder: {}}, after, was_there=False)


def _nested(keys: list[str], value: Any) -> dict[str, Any]:
    if value is None:
        return {}
    return {keys[0]: _nested(keys[1:], value) if keys[1:] else value}


def together(givens: list[dict[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for given in givens:
        for key, value in given.items():
            both_mappings = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = together([merged[key], value]) if both_mappings else value
    return merged
