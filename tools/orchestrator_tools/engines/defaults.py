"""What an engine's `--help` says is on by default, and how it says to switch that off."""

import re
from collections.abc import Iterator

from orchestrator_tools.engines.options import Option, polarity

_DEFAULT = re.compile(r"\(default: ([^,;)]*)")
_OFF_VALUE = re.compile(r"(?<![\w.])(-1|0)(?:\.0)?(?: ?[-=] ?| to | )disable[ds]?\b")
_SIZE_OF_A_CACHE = re.compile(r"max\w* number of [\w ]*(checkpoints|cache)", re.IGNORECASE)
# "None" leaves it to the engine. A default that holds only "if" something does is not known to be on.
_ON = re.compile(r"(\w+ )?enabled|[Tt]rue|on|None")


def stated(option: Option) -> str | None:
    found = _DEFAULT.findall(option.description)
    return found[-1].strip() if found else None


def ways_to_switch_off(options: list[Option]) -> Iterator[tuple[Option, bool | int]]:
    """Each flag with the value that does it. True is a bare flag."""
    described_first: dict[str, Option] = {}  # of a pair of switches, the one whose default the help states
    for option in dict.fromkeys(options):
        first = described_first.setdefault(f"{polarity(option.main)[0]} {option.description}", option)
        if option.words == 0 and _turns_off_a_default(option, first):
            yield option, True
        elif option.words == 1 and (value := _off_value(option)) is not None:
            yield option, value


def _turns_off_a_default(option: Option, first: Option) -> bool:
    if polarity(option.main)[1]:
        return False
    default = stated(option)
    if option == first:  # it is there to turn something off, and is itself not given by default
        return option.main.startswith("--disable-") and default in (None, "False", "None")
    return default is not None and _ON.fullmatch(default) is not None


def _off_value(option: Option) -> int | None:
    try:
        is_on = float(stated(option) or 0) > 0
    except ValueError:
        return None
    if is_on and (found := _OFF_VALUE.search(option.description)):
        return int(found[1])
    return 0 if is_on and _SIZE_OF_A_CACHE.search(option.description) else None
