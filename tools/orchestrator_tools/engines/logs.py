"""Reading logs: lines by template, and where the latest start begins."""

import re
from dataclasses import dataclass
from functools import cached_property

_SLOTS = {"": r".*?", "n": r"(-?\d+(?:\.\d+)?)", "word": r"([^\s,]+)", "rest": r"(.*)"}
_SLOT = re.compile(r"\{(\w*)\}")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_OUTERMOST_FRAME = re.compile(r'call last\):\n.*File "(<frozen runpy>|.*/runpy\.py|.*/bin/[\w-]+)"')
_NEVER_RAN = (
    r"^usage: \S|^error: invalid argument|^error while handling (argument|environment)"
    r"|^\S*python[\d.]*: (No module named|Error while finding)|^\S+: error while loading shared libraries"
)


@dataclass(frozen=True)
class Line:
    """Words that an engine prints, with `{}`, `{n}`, `{word}` or `{rest}` for the parts that vary."""

    template: str
    only: str | None = None  # the one supported version that prints it

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        parts = _SLOT.split(self.template)
        return re.compile("".join(_SLOTS[p] if i % 2 else re.escape(p) for i, p in enumerate(parts)))

    @property
    def fragments(self) -> list[str]:
        return [part for part in _SLOT.split(self.template)[::2] if part]

    def all(self, log: str) -> list[str]:
        return [match[1] for match in self.pattern.finditer(plain(log))]

    def first(self, log: str) -> str | None:
        return next(iter(self.all(log)), None)


def plain(log: str) -> str:
    return _COLOUR.sub("", log).replace("\r\n", "\n")


def latest_start(log: str, first_line: str, ready_line: str, serving_frame: str | None) -> str:
    """From the last `first_line` on, unless a later start died before printing its own.

    `first_line` is a pattern. `serving_frame` is a function that is entered only once it is printed.
    """
    log = plain(log)
    marks = [match.start() for each in (first_line, _NEVER_RAN) for match in re.finditer(each, log, re.M)]
    start = log.rfind("\n", 0, max(marks)) + 1 if marks else 0
    over = False
    for begin, text in _tracebacks(log, start):
        if _OUTERMOST_FRAME.search(text):
            # It ends the start above it, unless that one was over or this one never got as far.
            if over or ready_line in log[start:begin] or f", in {serving_frame}" not in text:
                start = begin
            over = True
    return log[start:]


def _tracebacks(log: str, start: int) -> list[tuple[int, str]]:
    """Each chain of Python tracebacks: where it begins, and the text up to the next one."""
    begins = []
    for header in re.compile(r"Traceback \(most recent call last\)").finditer(log, start):
        begin = log.rfind("\n", 0, header.start()) + 1
        above = log[max(begin - 400, 0) : begin].splitlines()[-2:]
        if not any(line.endswith(("exception occurred:", "following exception:")) for line in above):
            begins.append(begin)
    return [(begin, log[begin:end]) for begin, end in zip(begins, [*begins[1:], None], strict=False)]
