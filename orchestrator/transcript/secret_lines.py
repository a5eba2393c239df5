"""Finds a secret that spans lines, when a diff, `grep` or `cat -n` has put something before each line."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate

from orchestrator.transcript.secret_names import Span

_PLACES = [
    r" {0,9}\d{1,7}(?:[:\t-]| {0,3}\|| )",  # a line's number
    r"[^\s:]{1,200}?(?:-\d{1,7}-|:\d{1,7}:)",  # a file's name, and a number
    r"[^\s:]{0,200}?\.\w{1,10}[:-]|[^\s:/]{0,200}+/[^\s:]{1,200}[:-]",  # a file's name alone
]
_PREFIX = re.compile(rf"(?m)^(?:{'|'.join(_PLACES)})?(?P<sign>(?!--\w)[-+<>]|)")
_ADDED, _REMOVED = ("+", ">"), ("-", "<")
# Most texts hold no secret that could go on in the next line, and need no second reading.
_GOES_ON = re.compile(
    r"(?:key|token|secret|pass|cred|-hft|auth|pw|jwt|_pat|session|sid|cookie)[\w-]{0,40}+[^\w\n]{0,12}\n"
    r"|value: |password |\\\n|- -\w+\r?\n|<<|kind: secret|\(\w?[\"']{3}\r?\n"
)


def under_prefixes(text: str, find: Callable[[str], Iterable[Span]]) -> Iterator[Span]:
    """What `find` sees in the lines alone. The two sides of a diff are read apart."""
    if "\n" not in text or not _GOES_ON.search(text.lower()):
        return
    prefixes = list(_PREFIX.finditer(text))
    lines = list(zip(prefixes, [*(prefix.start() for prefix in prefixes[1:]), len(text)], strict=True))
    sides = []
    if any(prefix.start("sign") > prefix.start() for prefix in prefixes):  # a dash may be a YAML list's
        sides.append([(prefix.start("sign"), end) for prefix, end in lines])
    for own, other in ((_ADDED, _REMOVED), (_REMOVED, _ADDED)):
        if any(prefix["sign"] in own for prefix in prefixes):
            sides.append([(prefix.end(), end) for prefix, end in lines if prefix["sign"] not in other])
    for side in sides:
        offsets = [0, *accumulate(end - start for start, end in side)]
        for start, end in find("".join(text[start:end] for start, end in side)):
            line = bisect_right(offsets, start) - 1
            shift = side[line][0] - offsets[line]
            yield start + shift, min(end + shift, side[line][1])
