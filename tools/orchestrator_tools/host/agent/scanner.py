"""Scans a tree for a pattern. It runs as a process of its own, so it imports nothing of ours.

A regular expression holds the interpreter's lock while it runs: in the agent, a slow one would
stop every other request and the heartbeat.
"""

from __future__ import annotations

import json
import os
import re
import signal
import sys
import time
from collections import deque
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any, Callable, Iterator, TypeVar

T = TypeVar("T")

BLOCK = 1 << 20
LONGEST_LINE = 400
WHOLE_BLOCK_S = 0.5
LINE_BY_LINE_S = 3
SEES_PAST_THE_LINE = re.compile(r"\\[AZz]|\(\?<?!|\(\?>|[*+?}]\+")


class TooSlowError(Exception):
    pass


def entries(root: str, depth: int | None, closed: tuple[str, ...]) -> Iterator[tuple[os.DirEntry[str], str]]:
    """Each entry and its path from `root`, shallowest first. Links and `closed` folders are not entered."""
    folders = deque([(root, "", 1)])
    while folders:
        folder, prefix, level = folders.popleft()
        try:
            found = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            if folder == root:
                raise
            continue
        for entry in found:
            yield entry, prefix + entry.name
            deeper = depth is None or level < depth
            if deeper and entry.name not in closed and entry.is_dir(follow_symlinks=False):
                folders.append((entry.path, prefix + entry.name + "/", level + 1))


def is_named(relative: str, glob: str) -> bool:
    """`*` crosses folders, and `**/` also stands for no folder at all."""
    name = relative.rpartition("/")[2]
    return any(
        fnmatchcase(text, form) for text in (name, relative) for form in {glob, glob.replace("**/", "")}
    )


def _files(root: str, glob: str) -> Iterator[str]:
    if not os.path.isdir(root):
        yield root
        return
    for entry, relative in entries(root, None, (".git", "__pycache__")):
        with suppress(OSError):
            if entry.is_file() and (glob == "*" or is_named(relative, glob)):
                yield entry.path


def _blocks(path: str) -> Iterator[str]:
    """A text file in pieces that end with a line. Nothing for a binary or unreadable file."""
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        block = file.read(4096)
        if not block or b"\0" in block:
            return
        block = block[3:] if block.startswith(b"\xef\xbb\xbf") else block
        while block := block + (file.read(BLOCK) or b"") + file.readline(BLOCK):
            yield block.replace(b"\r\n", b"\n").decode("utf-8", "backslashreplace")
            block = b""


def _within(seconds: float, work: Callable[[], T]) -> T:
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        return work()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _matching_lines(pattern: re.Pattern[str], block: str) -> list[tuple[int, re.Match[str]]]:
    # Most files hold no match, and one search says so far sooner than one for each line.
    with suppress(TooSlowError):
        if not SEES_PAST_THE_LINE.search(pattern.pattern) and not _within(
            WHOLE_BLOCK_S, lambda: pattern.search(block)
        ):
            return []
    lines = (block[:-1] if block.endswith("\n") else block).split("\n")
    searches = enumerate(map(pattern.search, lines))
    return _within(LINE_BY_LINE_S, lambda: [(index, found) for index, found in searches if found])


def _clip(found: re.Match[str]) -> str:
    line = found.string
    if len(line) <= LONGEST_LINE:
        return line
    start = max(0, found.start() - LONGEST_LINE // 4)
    end = start + LONGEST_LINE
    return ("…" if start > 0 else "") + line[start:end] + ("…" if end < len(line) else "")


def scan(pattern: str, path: str, glob: str, limit: int, names_only: bool, seconds: float) -> dict[str, Any]:
    compiled = re.compile(pattern, re.MULTILINE)
    deadline = time.monotonic() + seconds
    matches: list[tuple[str, int, str]] = []
    for file in _files(path, glob):
        first_line = 1
        for block in _blocks(file):
            found = _matching_lines(compiled, block)[: 1 if names_only else limit + 1]
            matches += [(file, first_line + index, _clip(match)) for index, match in found]
            if len(matches) > limit or time.monotonic() > deadline:
                return {"matches": matches[:limit], "more": True}
            if found and names_only:
                break
            first_line += block.count("\n")
    return {"matches": matches, "more": False}


def _too_slow(*_: object) -> None:
    raise TooSlowError


def main() -> None:
    signal.signal(signal.SIGVTALRM, _too_slow)
    try:
        answer = scan(**json.load(sys.stdin))
    except (re.error, OverflowError, RecursionError) as error:
        answer = {"error": f"The pattern is not a valid Python regular expression: {error}."}
    except TooSlowError:
        answer = {"error": "The pattern takes too long to match. Avoid nested repeats such as (a+)+."}
    except OSError as error:
        answer = {"error": f"{error.filename}: {error.strerror}."}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
