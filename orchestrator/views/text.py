"""Text from users, hosts and models stays text."""

import re
from typing import TYPE_CHECKING

from rich.text import Text

from orchestrator.views.figures import count as count

if TYPE_CHECKING:
    from orchestrator_tools.contract import Preview

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape sequences and direction overrides are shown, not obeyed."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def one_line(text: str, most: int = 160) -> str:
    line = " ".join(text[: most * 4].split())
    return line if len(line) <= most else line[: most - 1] + "…"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def diff_text(diff: str) -> Text:
    styles = {"+": "green", "-": "red", "@": "cyan"}
    return Text("\n").join(plain(line, styles.get(line[:1], "")) for line in diff.rstrip("\n").split("\n"))


def cautions(preview: "Preview") -> list[str]:
    """What someone should know before approving a change."""
    return [*preview.warnings, *(f"It costs something: {loss}." for loss in preview.losses)]
