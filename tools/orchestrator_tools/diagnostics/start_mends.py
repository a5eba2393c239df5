"""The change to a launch that its error asks for."""

import re
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel

from orchestrator_tools.engines.intent import owners_intent
from orchestrator_tools.engines.options import Option
from orchestrator_tools.errors import ToolError
from orchestrator_tools.logs import LogError
from orchestrator_tools.logs.advice import flags_in
from orchestrator_tools.values.launch import Launch

FLAG_ERRORS = ("removed-flag", "unknown-flag", "bad-value")
# A server that starts without one of these is open to more than its owner meant.
_PROTECTS = re.compile(r"(?i)api.?k|auth|ssl|tls|cors|allowed|password|^--host$|disable.log")
_PLACEHOLDER = re.compile(r"(--[\w-]+) <\w+>")


class Mend(BaseModel):
    """Arguments for server_restart."""

    set: dict[str, Any] = {}
    unset: list[str] = []
    env: dict[str, str | None] = {}


def names_what_the_launch_lacks(launch: Launch, error: LogError) -> bool:
    """If so, the log is of another launch."""
    if error.cause not in FLAG_ERRORS or error.flag is None:
        return False
    return error.flag not in (launch.env or {}) and _value_of(launch, error.flag) is None


def mend_for(launch: Launch, error: LogError, known_flags: dict[str, str]) -> Mend | None:
    """`known_flags` is empty where the installed version's --help could not be read."""
    mend = _asked_for(launch, error, known_flags)
    return None if mend is None or _drops_the_owners_intent(mend) else mend


def switched_on(launch: Launch, error: LogError, options: dict[str, Option]) -> Mend | None:
    """For a switch that has come to take on or off, as llama-server's -fa did."""
    option = options.get(error.flag or "")
    if error.cause != "bad-value" or option is None or option.words != 1:
        return None
    was_a_switch = _value_of(launch, error.flag or "") is True and re.search(
        r"['\"]on['\"]", option.description
    )
    return Mend(set={option.main: "on"}) if was_a_switch else None


def _drops_the_owners_intent(mend: Mend) -> bool:
    """Better no server than one without its grammar. The same under a new name is no loss."""
    changed = dict.fromkeys(mend.unset) | mend.set | mend.env
    removed = owners_intent({name: value for name, value in changed.items() if value is None})
    added = owners_intent({name: value for name, value in changed.items() if value is not None})
    return not set(removed.values()) <= set(added.values())


def _asked_for(launch: Launch, error: LogError, known_flags: dict[str, str]) -> Mend | None:
    name = error.flag or ""
    if name in (launch.env or {}):
        mend = _without_variable(launch, error, name)
    elif error.cause in FLAG_ERRORS and name.startswith("-") and not (error.instead and error.advice):
        mend = _without_flag(launch, error, known_flags)
    else:
        return _as_advised(launch, error, known_flags)
    only_removes = not mend.set and not any(mend.env.values())
    return None if only_removes and _PROTECTS.search(name) else mend


def _as_advised(launch: Launch, error: LogError, known_flags: dict[str, str]) -> Mend | None:
    """Only advice that this version understands, and that the launch does not follow already."""
    advice = error.advice
    if advice is None or (known_flags and not advice.set.keys() <= known_flags.keys()):
        return None
    env = launch.env or {}
    mend = Mend(
        set={flag: value for flag, value in advice.set.items() if str(_value_of(launch, flag)) != str(value)},
        unset=[flag for flag in advice.unset if _value_of(launch, flag) is not None],
        env={name: value for name, value in advice.env.items() if env.get(name) != value},
    )
    return mend if mend.set or mend.unset or mend.env else None


def _without_variable(launch: Launch, error: LogError, name: str) -> Mend:
    value, words = (launch.env or {})[name], error.instead or ""
    if renamed := re.match(r"use ([A-Z][A-Z\d_]+)\b", words):
        return Mend(env={name: None, renamed[1]: value})
    if with_json := re.match(r"pass (--[\w-]+) '(\{.*?\})'", words):
        return Mend(set={with_json[1]: with_json[2]}, env={name: None})
    names_an_heir = words.startswith(("pass ", "use "))  # a flag further on is only mentioned
    for flag, stated in flags_in(words).items() if names_an_heir else []:
        is_switch = stated is True and flag.startswith(("--enable", "--disable"))
        if value.lower() in ("0", "false") and (is_switch or stated is not True):
            break  # it was turned off, so nothing need take its place
        return Mend(set={flag: value if stated is True and not is_switch else stated}, env={name: None})
    return Mend(env={name: None})


def _without_flag(launch: Launch, error: LogError, known_flags: dict[str, str]) -> Mend:
    """Drop what the error names, and hand its value to its successor."""
    name = error.flag or ""
    value = _value_of(launch, name)
    if error.cause == "unknown-flag":
        candidates = error.replacement or known_flags or set(launch.adapter.usual_flags()) - {name}
        closest = get_close_matches(name, candidates, 1, cutoff=0.85)
        return Mend(set=dict.fromkeys(closest, value), unset=[name])
    clauses = (error.instead or "").split(", and ")
    clause = next((each for each in clauses if f"{name} {value}" in each), clauses[0])
    new, _, old = clause.partition(" instead of ")
    if (heir := _PLACEHOLDER.search(new)) and (donor := _PLACEHOLDER.search(old)):
        given = _value_of(launch, donor[1])
        return Mend(unset=[name]) if given is None else Mend(set={heir[1]: given}, unset=[name, donor[1]])
    successors = flags_in(new)
    # Switches that replace one switch go together; of flags that take a value, the first is the heir.
    if value is not True and not old:
        first = list(successors.items())[:1]
        successors = {flag: value if stated is True else stated for flag, stated in first}
    return Mend(set=dict(successors), unset=[name])


def _value_of(launch: Launch, flag: str) -> Any:
    """Whatever its spelling, it is the setting that goes when the flag is taken out."""
    if not flag.startswith("-"):
        return None
    try:
        without = launch.adapter.requested(launch.adapter.edit(launch.command, {}, [flag], None), {})
    except ToolError:
        without = launch.adapter.requested(launch.command, {})
    given = launch.adapter.requested(launch.command, {})
    return next((value for name, value in given.items() if name not in without), launch.requested().get(flag))
