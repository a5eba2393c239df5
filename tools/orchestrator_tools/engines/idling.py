"""The flag by which a launch lets an idle server drop what it holds."""

import re
from typing import Any

from orchestrator_tools.engines.common import number
from orchestrator_tools.engines.names import words_of

_IDLE_TIME = re.compile(r"(?=.*(sleep|unload)).*-(seconds|timeout|after)$")


def sleeps_after(requested: dict[str, Any]) -> tuple[str, float] | tuple[None, None]:
    """The flag, and its seconds."""
    for flag, value in requested.items():
        if _IDLE_TIME.match(words_of(flag)) and (seconds := number(value)) and seconds > 0:
            return flag, seconds
    return None, None
