"""Questions at the terminal."""

import getpass
import os
import re
import select
import sys
import termios
from threading import Event

from orchestrator.graph.live import NO_TO_ALL
from orchestrator.ledger.entries import Change
from orchestrator.views import terminal
from orchestrator.views.text import printable


def at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


class LoginPrompter:
    def confirm(self, question: str) -> bool:
        print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def secret(self, question: str) -> str:
        return getpass.getpass(printable(question).rstrip() + " ")


class Approvals:
    """Turns typed answers into decisions, and remembers `always` and `no to all`."""

    def __init__(self) -> None:
        self._always: set[str] = set()
        self._no_to_all = False

    def standing(self, change: Change) -> tuple[bool, str] | None:
        if self._no_to_all:
            return False, NO_TO_ALL
        return (True, f"always for {change.call.tool}") if change.call.tool in self._always else None

    def question(self, change: Change) -> str:
        return f"Go ahead? [y]es, [n]o and why, [a]lways for {change.call.tool}, or no to all: "

    def decide(self, change: Change, answer: str) -> tuple[bool, str] | None:
        """None if the answer is none of those offered."""
        if " ".join(answer.lower().strip(" .\n").split()) in ("no to all", "never", "none"):
            self._no_to_all = True
            return self.standing(change)
        word, rest = [*re.split(r"[\s,]+", answer.strip(), maxsplit=1), ""][:2]
        if word.lower() in ("a", "always") and not rest:
            self._always.add(change.call.tool)
            return self.standing(change)
        if word.lower() in ("y", "yes") and not rest:
            return True, ""
        return (False, rest.strip()) if word.lower() in ("n", "no") else None


class TerminalApprovals(Approvals):
    def __init__(self, view: terminal.TerminalView) -> None:
        super().__init__()
        self._view = view

    def __call__(self, change: Change, stop: Event) -> tuple[bool, str]:
        if decision := self.standing(change):
            return decision
        with self._view.paused():
            self._view.console.print(terminal.approval(change))
            termios.tcflush(sys.stdin, termios.TCIFLUSH)  # keys pressed while waiting are no answer
            while decision is None:
                print(self.question(change), end="", file=sys.stderr, flush=True)
                answer = _read_line(stop)
                decision = (False, "No answer was given.") if answer is None else self.decide(change, answer)
                if decision is None:
                    print(
                        "Type y, a, `no to all`, or n with a reason. Ctrl-C stops the run.", file=sys.stderr
                    )
        return decision


def _read_line(stop: Event) -> str | None:
    while not stop.is_set():
        if select.select([sys.stdin], [], [], 0.1)[0]:
            return os.read(sys.stdin.fileno(), 4096).decode(errors="replace") or None
    print(file=sys.stderr)
    return None
