"""Collects what looks like an error from a log's lines, and sorts it by the start that it belongs to."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from orchestrator_tools.logs import shapes
from orchestrator_tools.logs.lines import Line

MOST_DETAILS = 12
MOST_MESSAGE_LINES = 120
MOST_HINTS = 30
MOST_TRACEBACK_LINES = 400
Form = Literal["exception", "native", "exit", "logged"]


@dataclass
class Traceback:
    rank: str | None = None
    announcement: str | None = None  # None if the top was cut off
    frames: list[re.Match[str]] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    header: Line | None = None
    raising: Line | None = None  # the innermost frame's source, if it spells out a message


@dataclass(eq=False)
class Finding:
    line: Line
    form: Form
    traceback: Traceback = field(default_factory=Traceback)
    details: list[str] = field(default_factory=list)  # the message's further lines
    further_down: list[Line] = field(default_factory=list)  # all of a long message, past its blank lines
    raised_after: "Finding | None" = None  # the one before it in a chain of exceptions
    served_before: int = 0  # signs of life in this start so far
    routine_lines_before: int = 0
    in_flight: int | None = None
    in_shutdown: bool = False  # the server was already stopping, or killing its workers

    @property
    def message(self) -> str:
        return self.line.text.strip()


@dataclass
class Start:
    findings: list[Finding] = field(default_factory=list)
    # Lines that only sound like trouble, since the last sign of life.
    hints: deque[Finding] = field(default_factory=lambda: deque(maxlen=MOST_HINTS))
    last_line: Line | None = None
    from_its_beginning: bool = False
    ready: bool = False
    shutting_down: bool = False
    asked_to_stop: bool = False
    cleaning_up: bool = False
    said_farewell: bool = False
    served: int = 0
    routine_lines: int = 0
    server_errors: int = 0
    in_flight: int | None = None


@dataclass
class _Speaker:
    """One process's place in its output, which the lines of others may interrupt."""

    previous: str = ""
    traceback: Traceback | None = None
    below_frame: bool = False
    last: Finding | None = None
    takes_details: bool = False
    unfinished: Finding | None = None  # an exception whose message may still go on
    chained: bool = False


def starts_of(lines: Iterable[Line]) -> list[Start]:
    collector = _Collector()
    for line in lines:
        collector.read(line)
    collector.close_cut_tracebacks()
    return collector.starts


class _Collector:
    def __init__(self) -> None:
        self.starts = [Start()]
        self._speakers: dict[str, _Speaker] = {}

    def read(self, line: Line) -> None:
        text = line.text.strip()
        self._follow_course(line, text)
        speaker = self._speakers.setdefault(line.speaker, _Speaker())
        if self._read_traceback(speaker, line, text):
            speaker.unfinished = None
        else:
            _read_further_down(speaker, line, text)
            self._read_message(speaker, line, text)
        speaker.previous = text or speaker.previous
        if any(map(str.isalpha, text)):
            self.starts[-1].last_line = line

    def close_cut_tracebacks(self) -> None:
        for speaker in self._speakers.values():
            cut = speaker.traceback
            if cut and cut.frames and (line := cut.raising or cut.header):
                self._add(speaker, Finding(line, "logged", cut))

    def _follow_course(self, line: Line, text: str) -> None:
        start = self.starts[-1]
        if shapes.START.search(text):
            self._begin(Start(from_its_beginning=True))
        elif shapes.READY.search(text) and not start.shutting_down:
            self._begin(Start(ready=True))  # whatever came before, it was overcome
        elif shapes.SERVED.search(text):
            start.served += 1
            start.hints.clear()
        elif shapes.SERVER_ERROR.search(text) or shapes.FAILED_REQUEST.search(text):
            start.server_errors += 1
        start.routine_lines += line.level == "info" or line.stamped
        start.shutting_down |= bool(shapes.SHUTTING_DOWN.search(text))
        start.asked_to_stop |= bool(shapes.ASKED_TO_STOP.search(text))
        start.cleaning_up |= bool(shapes.CLEANING_UP.search(text))
        start.said_farewell |= bool(shapes.FAREWELL.search(text))
        if shapes.SLOT_TAKEN.search(text):
            start.in_flight = (start.in_flight or 0) + 1
        elif shapes.SLOT_FREED.search(text):
            start.in_flight = max(0, (start.in_flight or 0) - 1)
        elif running := shapes.RUNNING.search(text):
            start.in_flight = int(running[running.lastindex or 0][:9])

    def _begin(self, start: Start) -> None:
        self.starts.append(start)
        self._speakers = {}

    def _read_traceback(self, speaker: _Speaker, line: Line, text: str) -> bool:
        """Whether the line is part of a traceback, above its exception."""
        below_frame, speaker.below_frame = speaker.below_frame, False
        if header := shapes.HEADER.search(text):
            announcement = f"{speaker.previous} {text[: header.start()]}"
            speaker.traceback = Traceback(line.rank, announcement, header=line)
            speaker.takes_details = False
        elif frame := shapes.FRAME.match(text):
            dumped = speaker.last if speaker.traceback is None and speaker.last else None
            if dumped and dumped.message.startswith("Fatal Python error"):
                dumped.traceback.frames.insert(0, frame)  # a fault's dump has the innermost frame first
                dumped.details.append(line.text)
                speaker.takes_details = False
                return True
            speaker.traceback = speaker.traceback or Traceback(line.rank)
            speaker.traceback.frames.append(frame)
            speaker.traceback.raising = None
            speaker.below_frame, speaker.takes_details = True, False
        elif shapes.CHAINED.match(text):
            speaker.chained, speaker.takes_details = True, False
            return True
        elif not (speaker.traceback and _quotes_source(line, text, below_frame)):
            return False
        assert speaker.traceback
        if shapes.RAISES_MESSAGE.match(text):
            speaker.traceback.raising = line
        speaker.traceback.text.append(line.text)
        del speaker.traceback.text[:-MOST_TRACEBACK_LINES]
        return True

    def _read_message(self, speaker: _Speaker, line: Line, text: str) -> None:
        form = _form(line, text, in_traceback=bool(speaker.traceback and speaker.traceback.frames))
        last = speaker.last
        if last and speaker.takes_details:
            if shapes.PYDANTIC_REASON.match(text) and "validation error" in last.message:
                last.traceback.text.append(last.line.text)
                last.line, last.details = line, []
                return
            continues = not line.stamped and line.level in (None, last.line.level)
            speaker.takes_details = continues and len(last.details) < MOST_DETAILS and bool(text)
            if speaker.takes_details:
                last.details.append(line.text)
        if form == "exception":
            raised_after = last if speaker.chained else None
            self._add(
                speaker, Finding(line, form, speaker.traceback or Traceback(), raised_after=raised_after)
            )
            speaker.traceback, speaker.chained = None, False
        elif form:
            self._add(speaker, Finding(line, form))
        elif _sounds_like_trouble(line, text) and not speaker.takes_details:
            start = self.starts[-1]
            start.hints.append(Finding(line, "logged", served_before=start.served, in_flight=start.in_flight))

    def _add(self, speaker: _Speaker, finding: Finding) -> None:
        start = self.starts[-1]
        finding.served_before, finding.in_flight = start.served, start.in_flight
        finding.routine_lines_before = start.routine_lines
        finding.in_shutdown = start.asked_to_stop or start.cleaning_up
        start.findings.append(finding)
        if finding.form == "exception" and finding.traceback.frames:
            speaker.unfinished = finding
        if finding.form in ("exception", "native"):
            is_detail = finding.form == "native" and speaker.takes_details and speaker.last
            if not (is_detail and speaker.last and speaker.last.form == "exception"):
                speaker.last, speaker.takes_details = finding, True


def _read_further_down(speaker: _Speaker, line: Line, text: str) -> None:
    """An exception's message goes on until its process logs something else, or ends."""
    exception = speaker.unfinished
    if exception is None:
        return
    is_another_message = line.stamped or line.level not in (None, exception.line.level)
    if is_another_message or shapes.EXIT.search(text) or len(exception.further_down) >= MOST_MESSAGE_LINES:
        speaker.unfinished = None
    else:
        exception.further_down.append(line)


def _quotes_source(line: Line, text: str, below_frame: bool) -> bool:
    """A paste may have lost its indentation, and some frames quote no source."""
    if shapes.EXCEPTION.match(text):
        return False
    if line.text.startswith("    ") or not text.strip("^~ "):
        return not shapes.NATIVE.search(text) or text.startswith(("raise", "assert", '"', 'f"'))
    return below_frame and not line.stamped and not shapes.ANY_CLASS.match(text)


def _sounds_like_trouble(line: Line, text: str) -> bool:
    is_prose = len(text) < 600 and " " in text
    if line.level is not None or not is_prose:
        return False
    return bool(shapes.TROUBLE.search(text)) and not (
        shapes.HARMLESS.search(text) or shapes.WORKED_AROUND.search(text)
    )


def _form(line: Line, text: str, *, in_traceback: bool) -> Form | None:
    if shapes.EXCEPTION.match(text):
        return "exception"
    if line.level in ("warning", "info"):
        failed_request = shapes.FAILED_REQUEST.search(text) or shapes.SERVER_ERROR.search(text)
        return "logged" if failed_request or shapes.STALLED.search(text) else None
    if in_traceback and not line.stamped and shapes.ANY_CLASS.match(text) and not shapes.EXIT.search(text):
        return "exception"
    if shapes.PYDANTIC_REASON.match(text):
        return "exception"
    if shapes.HARMLESS.search(text):
        return None
    if shapes.NATIVE.search(text):
        return "native"
    if shapes.EXIT.search(text):
        return "exit"
    complains = line.level == "error" or shapes.COMPLAINT.search(text) or shapes.CLEANING_UP.match(text)
    if complains and any(map(str.isalpha, text)) and "kill_process_tree" not in text:
        return "logged"
    return "logged" if shapes.NAMES_EXCEPTION.search(text) else None
