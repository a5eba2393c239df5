"""The defaults that differ between two builds' `--help`, and the flags that bring the old ones back."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator_tools.engines.defaults import ways_to_switch_off
from orchestrator_tools.engines.options import Option, polarity

Options = dict[str, Option]
"""By each spelling."""

_STATED = re.compile(r"\bdefault: ((?:[^,;)]|;(?=\w))*)")
_SWITCHED = {"on": "on", "true": "on", "enabled": "on", "off": "off", "false": "off", "disabled": "off"}
_NO_VALUE = ("none", "unset", "disabled", "unused", "")
ABSENT = "absent"


@dataclass(frozen=True)
class Changed:
    name: str  # of the setting, whichever flag gives it
    old: str
    new: str
    flags: list[Option]  # those that give it in the build that runs
    way_back: tuple[Option, bool | str | int] | None  # True is a bare flag


def between(good: Options, bad: Options, current: Options) -> Iterator[Changed]:
    """Each that `good` and `bad` differ in, and that `current` has not changed back."""
    then, since, now = map(_by_setting, (good, bad, current))
    ways_off = {polarity(way[0].main)[0]: way for way in ways_to_switch_off(list(current.values()))}
    for name, flags in now.items():
        spellings = [polarity(each)[0] for option in flags for each in option.spellings]
        old, new = (_default(next((b[s] for s in spellings if s in b), [])) for b in (then, since))
        if old == ABSENT and new != ABSENT and name in ways_off:
            yield Changed(name, old, new or "on", flags, ways_off[name])
        elif old and new and ABSENT not in (old, new) and old not in (new, _default(flags)):
            yield Changed(name, old, new, flags, _way_back(old, flags))


def _by_setting(options: Options) -> dict[str, list[Option]]:
    """A switch goes with its opposite. `--no-host` has nothing to do with `--host`, which takes a value."""
    settings: dict[str, list[Option]] = {}
    for option in dict.fromkeys(options.values()):
        settings.setdefault(polarity(option.main)[0], []).append(option)
    return {name: [each for each in flags if each.words != 0] or flags for name, flags in settings.items()}


def _default(flags: list[Option]) -> str | None:
    """None if the help does not say.

    What a lone `--no-x` calls its default is sometimes the flag's and sometimes that of x, so it is not read.
    """
    if not flags:
        return ABSENT
    if flags[0].words != 0:
        return _stated(flags[0])
    turns_on = next((each for each in flags if polarity(each.main)[1]), None)
    if turns_on is None:
        return "on"
    stated = _stated(turns_on)
    if stated is None:
        return "off" if len(flags) == 1 else None
    return _SWITCHED.get(re.sub(r"^\w+ (?=\w+$)", "", stated.lower()), stated)  # as in "prefill enabled"


def _stated(option: Option) -> str | None:
    found = _STATED.findall(option.description)
    if not found:
        return None
    text: str = found[-1].strip().strip("'\"")
    return text.rstrip("0").rstrip(".") if re.fullmatch(r"-?\d+\.\d+", text) else text


def _way_back(old: str, flags: list[Option]) -> tuple[Option, bool | str] | None:
    if flags[0].words == 0:
        switches = {"on" if polarity(each.main)[1] else "off": each for each in flags}
        return (switches[old], True) if old in switches else None
    is_a_value = old.lower() not in _NO_VALUE and " " not in old
    return (flags[0], old) if is_a_value and flags[0].words == 1 else None
