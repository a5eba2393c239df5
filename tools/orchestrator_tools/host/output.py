"""Limits on what a tool returns, and checks on what it is given."""

import re

from orchestrator_tools.errors import ToolError

MOST_CHARACTERS = 60_000


def capped(text: str, most: int = MOST_CHARACTERS) -> str:
    if len(text) <= most:
        return text
    return f"{text[:most]}\n[capped: {len(text) - most} more characters]"


def pattern_of(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise ToolError(
            f"{text!r} is not a regular expression: {error}. Escape it with backslashes."
        ) from None
