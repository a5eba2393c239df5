"""Where a command's words go."""

import json
import os
import sys
from typing import Any

from rich.console import Console

from orchestrator.transcript.redaction import Redactor
from orchestrator.views.text import printable

REDACTOR = Redactor()  # one for the process, so that an error after a run's end knows its secrets too


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """rich would exit here, perhaps in the middle of a change. The run goes on unread."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def console(*, stderr: bool = False) -> Console:
    """One that never reads markup or emoji codes in what it is given."""
    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="backslashreplace")
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def say(words: str) -> None:
    print(printable(REDACTOR.redact(words)), file=sys.stderr)


def fail(message: str, *, as_json: bool = False) -> None:
    message = REDACTOR.redact(message)
    say(f"error: {message}")
    if as_json:
        print_json({"ok": False, "error": message})
