"""Recorded diffs, rewritten for `git apply`, which refuses the absolute paths that tools record."""

import posixpath
import re
import shlex
from typing import NamedTuple

from orchestrator.ledger.state import State
from orchestrator.transcript.events import Probed

NO_FILE = "/dev/null"
_HEADER = re.compile(r"(?m)^--- (/.*)\n\+\+\+ (/.*)\n(?=@@ )")
# As for an environment file, whose other lines may be secrets.
_WITHOUT_CONTEXT = re.compile(r"(?m)^@@ -[1-9].*\n(?>(?:[-+].*+\n?)+)(?=@@ |\Z)")


class Patch(NamedTuple):
    root: str | None  # the folder that its paths start from. None: it is no patch, as a launch's diff is not
    text: str

    @property
    def command(self) -> str:
        """One piece to paste into a shell. No line of a diff can be the closing word."""
        # A terminal and a paste both drop the carriage returns of a CRLF file.
        options = "-p1 --ignore-whitespace" if "\r\n" in self.text else "-p1"
        if _WITHOUT_CONTEXT.search(self.text):
            options += " --unidiff-zero"
        text = self.text.removesuffix("\n")
        return f"git -C {shlex.quote(self.root or '.')} apply {options} <<'END'\n{text}\nEND\n"


def source_roots(state: State) -> list[str]:
    """The folders from which a reader would apply a patch: checkouts first."""
    results = [event.result or {} for event in state.events.values() if isinstance(event, Probed)]
    found = [result.get(name) for name in ("root", "source_root") for result in results]
    return list(dict.fromkeys(root for root in found if isinstance(root, str)))


def relative(diff: str, roots: list[str]) -> Patch:
    paths = [path for pair in _HEADER.findall(diff) for path in pair if path != NO_FILE]
    if not paths:
        return Patch(None, diff)
    shared = posixpath.commonpath([posixpath.dirname(path) for path in paths])
    root = next((each for each in roots if f"{shared}/".startswith(f"{each}/")), shared)

    def header(match: re.Match[str]) -> str:
        old, new = (
            path if path == NO_FILE else f"{side}/{posixpath.relpath(path, root)}"
            for side, path in zip("ab", match.groups(), strict=True)
        )
        return f"--- {old}\n+++ {new}\n"

    return Patch(root, _HEADER.sub(header, diff))
