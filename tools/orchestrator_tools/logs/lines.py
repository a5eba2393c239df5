"""Takes off what wraps a log's lines: colour, timestamps, collectors, launchers and engines' prefixes."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Literal

LONGEST_LINE = 20_000
LONGEST_MESSAGE = 2000
MOST_REPEATS = 8
Level = Literal["error", "warning", "info"]
_LEVELS: dict[str, Level] = {"E": "error", "F": "error", "C": "error", "W": "warning"}

_CONTROL = re.compile(
    r"(?:\x1b|\\u001b|\\x1b|\\033|\^\[|#033|␛|\ufffd)\[[\d;?]*[A-Za-z]|\[[\d;]{1,12}m|[\0\ufeff]"
)
_DATE = r"(?:\d{4}[-/]\d\d[-/]\d\d|\d\d-\d\d|\d\d?/\d\d?/\d{4},?|[A-Z][a-z]{2} +\d\d?(?:, \d{4} @)?)"
_TIME = rf"(?:{_DATE}[T ])?\d\d?:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d| UTC| [AP]M)?"
_SYSLOG = r"\S+ (?P<speaker>[\w./@-]+\[\d+\]|kernel):"
_ENGINES_OWN = rf"\d+\.\d\d\.\d{{3}}\.\d{{3}} [EWID] |[A-Z]{{4,8}} \d\d-\d\d \d\d:|\[{_TIME}[\] ]|\(\w+ pid="
# `speaker` stands on every line that a process writes, and `rank` perhaps only on a message's first.
_PREFIXES = [
    re.compile(rf"\s*(?:{pattern})(?: |\t|$)" if spaced else rf"\s*(?:{pattern}) ?")
    for spaced, pattern in (
        (True, rf"\[{_TIME}(?: (?P<rank>[^\]]{{1,60}}))?\]"),  # SGLang
        (True, rf"(?P<level>INFO|WARNING|ERROR|DEBUG|CRITICAL) {_TIME}(?: \[?[\w./-]+:\d+\[?\])?"),  # vLLM
        (True, r"(?P<level>INFO|WARNING|ERROR|DEBUG) [\w.]+:\d+:"),  # SGLang, before it has set up its log
        (True, r"\d+\.\d\d\.\d{3}\.\d{3} (?P<level>[EWID])"),  # llama.cpp
        (False, r"\((?P<speaker>[^()]{0,80}pid=\d+[^()]{0,40})\)"),  # vLLM's processes, and Ray's
        (False, r"\[(?P<speaker>(?:rank|default)\d+)\]:"),  # torchrun
        (True, rf"(?:{_TIME}|\S{{2,4}} +\d\d? \d\d:\d\d:\d\d) {_SYSLOG}"),  # journald
        (True, rf"{_TIME}(?: std(?:out|err) [FP])?(?: [-|])?"),  # Docker, Kubernetes and Python's logging
        (True, r"(?P<speaker>[A-Za-z][\w.-]{0,80}) +\|"),  # compose
        (True, r"\[(?P<speaker>pod/[^\]]{1,200}|\d{2,7})\]"),  # kubectl --prefix, and llama-server's router
        (True, r"\[(?P<level>[EWIF])\d*(?: [\d:.]+)? [\w./]+:\d+\]"),  # PyTorch's C++
        (True, r"(?P<level>[EWIF])\d{4} [\d:.]+ +\d+ \S+:\d+\]"),  # glog
        (True, r"(?:DEBUG|(?P<level>INFO|WARNING|WARN|ERROR|ERR|VERB|CRITICAL))(?::\s*(?=\s)| +\[ *\w+\])"),
        (
            True,
            r"(?:[\w.]+ - )?(?:INFO|DEBUG|(?P<level>WARNING|ERROR|CRITICAL)) -",
        ),  # INFO may relay any line
        (True, r"\[(?P<level>ERROR|WARN|WARNING)\]"),
        (True, r"\[ *\d+\.\d{6}\]"),  # dmesg
        (True, r"[|>+]"),  # an exception group, or a quotation
        (False, r"`(?=\S)|<code>"),  # a paste from Markdown
        # Whatever stands before an engine's own prefix is some other program's.
        (False, rf"(?:(?!Error).){{1,120}}?(?<=\s)(?={_ENGINES_OWN})"),
    )
]
_CLOCK = re.compile(r"(?<![\d:])(\d\d?):(\d\d):(\d\d)")
_RANK = re.compile(r"(?i)(?:[TDPE]P|rank[= ]?|worker[-_]|core_)\d")
_TRACEBACK_PART = re.compile(r'Traceback \(most recent call last\)|File "[^"]+", line \d+')
# Where a line break was, in a traceback that was pasted as one line.
_LOST_BREAK = re.compile(
    r'(?<=\s)(?=File "[^"]{1,300}", line \d|Traceback \(most|During handling of|The above exception)'
    r"|(?<=\s)(?=[\w.]{0,80}(?:Error|Exception): )"
)
_JSON_TEXT_KEYS = ("log", "MESSAGE", "message", "msg", "event", "exc_info", "exception")


@dataclass(frozen=True)
class Line:
    number: int
    text: str  # without its prefixes, but with its indentation
    speaker: str = ""
    rank: str | None = None
    level: Level | None = None
    stamped: bool = False  # it begins a message of SGLang's, which names no level
    prefix: str = ""  # all that was taken off

    @property
    def time_of_day(self) -> int | None:
        """In seconds."""
        clock = _CLOCK.search(self.prefix)
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3]) if clock else None


def unwrap(numbered: Iterable[tuple[int, str]]) -> Iterator[Line]:
    """A prefix that is not known is learnt from the traceback lines that carry it."""
    learnt: re.Pattern[str] | None = None
    runs = groupby(numbered, key=itemgetter(1))
    for number, raw in chain.from_iterable(islice(run, MOST_REPEATS) for _, run in runs):
        for piece in _pieces(raw[:LONGEST_LINE]):
            piece = _CONTROL.sub("", piece).replace("\xa0", " ").rstrip()
            line = _without_prefixes(number, piece, learnt)
            part = _TRACEBACK_PART.search(line.text)
            if part and part[0].startswith("File") and (unknown := line.text[: part.start()].strip()):
                learnt = re.compile(r"\s*" + re.sub(r"\d+", r"\\d+", re.escape(unknown[:200])) + " ?")
                line = _without_prefixes(number, piece, learnt)
            yield line


def _pieces(raw: str) -> list[str]:
    """One line of a file can hold several: in JSON, after a progress bar, or with its breaks lost."""
    text = _json_text(raw) if raw.lstrip().startswith("{") else raw
    if '\\n  File "' in text or '\\n  File \\"' in text:
        text = text.replace("\\n", "\n").replace('\\"', '"')
    pieces = []
    for piece in re.split(r"[\r\n]+", text.strip("\r\n")):
        frame = _TRACEBACK_PART.search(piece)
        if frame and _LOST_BREAK.search(piece, frame.end()):
            pieces += _LOST_BREAK.split(piece)
        else:
            pieces.append(piece)
    return pieces


def _json_text(raw: str) -> str:
    try:
        record = json.loads(raw)
    except (ValueError, RecursionError):
        return raw
    texts = [record[key] for key in _JSON_TEXT_KEYS if isinstance(record.get(key), str)]
    if not texts:
        return raw
    level = str(record.get("level") or record.get("levelname") or "").upper()
    return (f"{level}: " if level.isalpha() else "") + "\n".join(texts)


def _without_prefixes(number: int, text: str, learnt: re.Pattern[str] | None) -> Line:
    speakers: list[str] = []
    rank, level, stamped = None, None, False
    whole = text
    for _ in range(8):
        match = next(filter(None, (prefix.match(text) for prefix in _PREFIXES)), None)
        match = match or (learnt.match(text) if learnt else None)
        if not match:
            break
        text, named = text[match.end() :], match.groupdict()
        if named.get("speaker"):
            speakers.append(named["speaker"])
        label = named.get("rank") or named.get("speaker") or ""
        if _RANK.search(label):
            rank = re.sub(r" ?(?:pid=|PID)\d+.*", "", label)
        if named.get("level"):
            level = _LEVELS.get(named["level"][0], "info")
        stamped = stamped or "rank" in named
    prefix = whole.removesuffix(text)
    return Line(number, text[:LONGEST_MESSAGE], " ".join(speakers), rank, level, stamped, prefix)
