"""Split a simple command into words as the shell will.

tree-sitter-bash 0.25 cannot be trusted with words: it joins lines that start with a backslash, splits
at a continued line, and misses backticks. So it gives the structure, and the words are read here.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

_BLANKS = re.compile(rb"(?:[ \t]+(?:\\\n)?)+")
_ASSIGNMENT = re.compile(rb"([A-Za-z_]\w*)\+?=")
_PARAMETER = re.compile(rb"\$(?:[A-Za-z_]\w*|[\d?$#!]|\{\w+(?:(?::?-|##?|%%?)[\w./*:-]*)?\})")
_PLAIN_ANSI_STRING = re.compile(rb"\$'(?:[^'\\]|\\[0nrt])*'")
_HOME = re.compile(rb"~(?=[/ \t]|\Z)")
# A range such as {Z..a} yields a backtick and a backslash, which bash then obeys.
_LETTER_RANGE = re.compile(rb"\{\D\.\.")


class NotReadOnlyError(Exception):
    """A part of the command is not known to be read-only. The message names it."""


@dataclass
class Word:
    """What can be known of one shell word before it is expanded."""

    source: str = ""
    known: str = ""  # its text, up to the first expansion
    exact: bool = True  # `known` is all of it
    many: bool = False  # may become several words
    splits: bool = False  # and those need not start with `known`
    assigns: str | None = None
    stands_in: bool = False  # for what `find` or `xargs` will put there
    start: int = 0  # in the command's bytes

    def may_start_with(self, text: str) -> bool:
        return self.splits or self.known.startswith(text) or (not self.exact and text.startswith(self.known))

    def literal(self) -> str:
        if not self.exact:
            raise NotReadOnlyError(f"`{self.source}` is not known until it is expanded")
        return self.known


def read_words(source: bytes, start: int, end: int, substitutions: Mapping[int, int]) -> list[Word]:
    """`substitutions` maps the start of each `$(...)` or `<(...)` that was judged to its end."""
    return _Reader(source[:end], start, substitutions).words()


class _Reader:
    def __init__(self, source: bytes, start: int, substitutions: Mapping[int, int]) -> None:
        self.source = source
        self.at = start
        self.substitutions = substitutions
        self.word = Word()

    def words(self) -> list[Word]:
        words = []
        self._skip(_BLANKS)
        while self._peek():
            words.append(self._word())
            self._skip(_BLANKS)
        return words

    def _word(self) -> Word:
        start = self.at
        assignment = _ASSIGNMENT.match(self.source, start)
        self.word = Word(assigns=assignment[1].decode() if assignment else None, start=start)
        if self._peek() == b"~":
            self.word.known = "~" if _HOME.match(self.source, start) else ""
            self.word.exact = False
        while self._peek() not in (b"", b" ", b"\t"):
            self._bare()
        self.word.source = self.source[start : self.at].decode(errors="replace")
        return self.word

    def _bare(self) -> None:
        char = self._peek()
        if self.at in self.substitutions or char == b"$":
            self._expansion(quoted=False)
        elif char == b"'":
            self._single_quoted()
        elif char == b'"':
            self._double_quoted()
        elif char == b"\\":
            self._escape()
        elif char in b"\n;&|<>()`" or _LETTER_RANGE.match(self.source, self.at):
            raise self._unclear()
        elif self._peek(2) in (b"{}", b"[ "):
            self._take(2 if char == b"{" else 1)
        else:
            if char in b"*?[{":
                self.word.exact, self.word.many = False, True
            self._take(1)

    def _single_quoted(self) -> None:
        close = self.source.find(b"'", self.at + 1)
        if close < 0:
            raise self._unclear()
        self.at += 1
        self._take(close - self.at)
        self.at += 1

    def _double_quoted(self) -> None:
        self.at += 1
        while (char := self._peek()) != b'"':
            if char in (b"", b"`"):
                raise self._unclear()
            if char == b"$":
                self._expansion(quoted=True)
            elif self._peek(2) in (b"\\$", b"\\`", b'\\"', b"\\\\", b"\\\n"):
                self._escape()
            else:
                self._take(1)
        self.at += 1

    def _escape(self) -> None:
        if self._peek(2) in (b"\\", b"\\\n"):
            raise self._unclear()
        self.at += 1
        self._take(1)

    def _expansion(self, *, quoted: bool) -> None:
        splits = not quoted and self._peek() == b"$"
        if self.at in self.substitutions:
            self.at = self.substitutions[self.at]
        elif not quoted and self._skip(_PLAIN_ANSI_STRING):
            splits = False
        elif self._peek(2)[1:] in (b"", b" ") or (quoted and self._peek(2)[1:] in b'"|)/'):
            self._take(1)
            return
        elif not self._skip(_PARAMETER):
            raise self._unclear()
        self.word.exact = False
        self.word.many |= splits
        self.word.splits |= splits

    def _peek(self, count: int = 1) -> bytes:
        return self.source[self.at : self.at + count]

    def _take(self, count: int) -> None:
        if self.word.exact:
            self.word.known += self._peek(count).decode("ascii", "replace")
        self.at += count

    def _skip(self, pattern: re.Pattern[bytes]) -> bool:
        match = pattern.match(self.source, self.at)
        if match:
            self.at = match.end()
        return bool(match)

    def _unclear(self) -> NotReadOnlyError:
        if self._peek() == b"`":
            return NotReadOnlyError("backticks are not judged; write $(...)")
        return NotReadOnlyError(
            f"cannot tell what the shell makes of {self._peek(30).decode(errors='replace')!r}"
        )
