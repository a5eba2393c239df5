"""Finds what is left of a known secret where output was cut in the middle of it."""

import re
from collections.abc import Callable, Iterator

from orchestrator.transcript.secret_names import Span

SHORTEST_PIECE = 3
LONGEST_PIECE = 64

# Our own caps leave a mark. A line's end is a cut only perhaps, as after `cut -c` or a narrow `ps`.
_CUT = re.compile(r"(?P<mark>\n\[\.\.\. \d+ bytes left out \.\.\.\]\n|\n\[capped: |…|\.\.\.)|\r?\n|\A|\Z")


class Pieces:
    """The starts and the ends of known secrets. Each maps to whether it needs a mark beside it."""

    def __init__(self, is_ordinary: Callable[[str], bool]) -> None:
        self._is_ordinary = is_ordinary
        self._starts: dict[str, bool] = {}
        self._ends: dict[str, bool] = {}
        self._edges: set[str] = set()  # the characters that would touch the cut, to pass over most cuts

    def add(self, secret: str) -> None:
        for size in range(SHORTEST_PIECE, min(len(secret), LONGEST_PIECE + 1)):
            start, end = secret[:size], secret[-size:]
            is_little = size <= SHORTEST_PIECE or 2 * size < len(secret)
            self._starts[start] = is_little or self._is_ordinary(start)
            self._ends[end] = is_little or self._is_ordinary(end)
            self._edges |= {start[-SHORTEST_PIECE:], end[:SHORTEST_PIECE]}

    def at_cuts(self, text: str) -> Iterator[Span]:
        if not self._edges:
            return
        for cut in _CUT.finditer(text):
            before, after = cut.span()
            if text[max(0, before - SHORTEST_PIECE) : before] in self._edges:
                spans = [(at, before) for at in range(max(0, before - LONGEST_PIECE), before)]
                yield from _longest(text, spans, self._starts, bool(cut["mark"]))
            if text[after : after + SHORTEST_PIECE] in self._edges:
                spans = [(after, at) for at in range(min(len(text), after + LONGEST_PIECE), after, -1)]
                yield from _longest(text, spans, self._ends, bool(cut["mark"]))


def _longest(text: str, spans: list[Span], pieces: dict[str, bool], is_marked: bool) -> Iterator[Span]:
    for start, end in spans:
        needs_mark = pieces.get(text[start:end])
        if needs_mark is not None and (is_marked or not needs_mark):
            yield start, end
            return
