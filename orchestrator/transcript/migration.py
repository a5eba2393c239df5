"""Brings each line of an old record up to today's format, as it is read. The file is never rewritten.

This is the only module that knows of earlier formats, and the only one that may read our own sentences.
"""

from collections.abc import Callable
from typing import Any

from orchestrator.transcript.events import FORMAT

Line = dict[str, Any]
"""An event as plain JSON, since an old one need not fit today's types."""

Step = Callable[[Line, list[Line]], None]
"""Changes a line in place. It is also given the lines before it, which are migrated already."""

STEPS: dict[int, list[Step]] = {1: [], 2: []}
"""What takes a line from each format to the next."""


class Migration:
    """Follows one record. A run that a later version resumed or undid has lines of several formats."""

    def __init__(self) -> None:
        self.format = FORMAT  # of the process that wrote the latest line
        self._earlier: list[Line] = []

    def migrate(self, line: Line) -> Line:
        if line["type"] in ("started", "resumed"):
            self.format = line.setdefault("format", 1)  # format 1 did not write it when it resumed
        for format in range(self.format, FORMAT):
            for step in STEPS[format]:
                step(line, self._earlier)
        self._earlier.append(line)
        return line
