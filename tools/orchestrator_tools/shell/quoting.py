"""Put values into a shell command so that none of them can become syntax."""

import re
from dataclasses import dataclass

from orchestrator_tools.errors import ToolError

_HOLE = "\0"

# Constructs in which quotes do not protect a value: how each opens, and the plain form whose end is
# certain. After any other form, the state of the shell's reader is unknown and no value is placed.
_ANYWHERE = [
    ("backticks", r"`", r"`[^`\\'\"#<\0]*`"),
    ("arithmetic", r"\$\(\(|\$\[", r"\$\(\([\w\s$+*/%<>=!-]*\)\)"),
    ("${...}", r"\$\{", r"\$\{[^{}()`\\'\"\0]*\}"),
    ("a `$` that it would extend", r"\$(?:\0|\\\n)", None),
    ("a backslash escape", r"\\\0", None),
]
_UNQUOTED = [
    ("a heredoc", r"<<(?!<)", None),
    ("$'...'", r"\$'", r"\$'(?:[^'\\\0]|\\[^'\0])*'"),
    ('$"..."', r'\$"', None),
    ("arithmetic", r"\(\(", r"\(\([\w\s$+*/%<>=!;-]*\)\)"),
    ("[[...]]", r"\[\[\s", r"\[\[(?:[\w\s$./*=!-]|\"[\w $./-]*\")*\]\]"),
    ("an array or a subscript", r"=\(|(?<=\w)\[", r"\[[\w!^-]*\]"),
    ("the target of >&", r"[<>]&", r"[<>]&[\d-]+(?=[\s;&|)]|\Z)"),
    ("a word continued over lines", r"(?<![ \t])\\\n", None),
]
_COMMENT = re.compile(r"#[^\n]*")
_PAIR = re.compile(r"\\.|\$\$(?![({\['\"\0\\])|<<<", re.DOTALL)
# Commands that read the word now being written as shell code a second time.
_SECOND_READING = re.compile(r"(?:^|\s)(?:eval\s|(?:\S*/)?(?:ba|da|z|k)?sh\s+(?:-\S+\s+)*-\w*c\s+\S*\Z)")


def fill(parts: list[str], values: list[str]) -> str:
    """Join command text and values, so that bash and sh read each value as exactly that text.

    What a program then does with its argument (an option, a pattern, a remote command) is its own affair.
    """
    if len(parts) != len(values) + 1:
        raise ValueError("there must be one more part than values")
    if any(_HOLE in text for text in (*parts, *values)):
        raise ToolError("A shell command cannot hold a NUL character. Take it out of the value.")
    quotes = _Scanner(_HOLE.join(parts)).quotes_at_holes()
    filled = [parts[0]]
    for quote, value, part in zip(quotes, values, parts[1:], strict=True):
        # Leave the surrounding quotes, give the value in its own, and go back in.
        filled += [quote, "'", value.replace("'", "'\\''"), "'", quote, part]
    return "".join(filled)


@dataclass
class _Level:
    """The top level, or the inside of one pair of parentheses."""

    quote: str = ""
    command: str = ""  # the current command so far, with `_` for each quoted character


class _Scanner:
    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self.levels = [_Level()]

    def quotes_at_holes(self) -> list[str]:
        quotes = []
        while self.at <= self.text.rfind(_HOLE):
            level = self.levels[-1]
            if self.text[self.at] == _HOLE:
                if any(_SECOND_READING.search(outer.command) for outer in self.levels):
                    raise _refusal("the code given to eval or sh -c")
                quotes.append(level.quote)
                self._advance(1, "_")
            elif level.quote == "'":
                self._quoted(level)
            elif not self._skip_construct(level):
                (self._quoted if level.quote else self._unquoted)(level)
        return quotes

    def _skip_construct(self, level: _Level) -> bool:
        for name, opening, plain in _ANYWHERE if level.quote else _ANYWHERE + _UNQUOTED:
            if self._match(opening):
                whole = self._match(plain) if plain else None
                if not whole:
                    raise _refusal(name)
                self._advance(len(whole[0]), "_")
                return True
        if pair := _PAIR.match(self.text, self.at):
            self._advance(len(pair[0]), "" if pair[0] == "\\\n" else "_")
        elif self._match(r"\$\$"):
            raise _refusal("a `$` that it would extend")
        elif self._match(r"\$\(" if level.quote else r"[$<>]\((?!\()"):
            self._advance(2, "_")
            self.levels.append(_Level())
        else:
            return False
        return True

    def _quoted(self, level: _Level) -> None:
        if self.text[self.at] == level.quote:
            level.quote = ""
        self._advance(1, "_")

    def _unquoted(self, level: _Level) -> None:
        char = self.text[self.at]
        starts_word = level.command[-1:] in ("", " ", "\t", "<", ">")
        if starts_word and (comment := _COMMENT.match(self.text, self.at)):
            if _HOLE in comment[0]:
                raise _refusal("a comment")
            self.at = comment.end()
            return
        if starts_word and len(self.levels) > 1 and self._match(r"case\s"):
            raise _refusal("a `case` within parentheses")  # its patterns end in an unpaired `)`
        self._advance(1, char)
        if char in "'\"":
            level.quote = char
        elif char in ";&|\n()":
            level.command = ""
        if char == "(":
            self.levels.append(_Level())
        elif char == ")" and len(self.levels) > 1:
            self.levels.pop()

    def _match(self, pattern: str) -> re.Match[str] | None:
        return re.compile(pattern).match(self.text, self.at)

    def _advance(self, count: int, seen_as: str) -> None:
        self.at += count
        self.levels[-1].command += seen_as


def _refusal(where: str) -> ToolError:
    return ToolError(
        f"A value cannot be kept as plain text in or after {where}. "
        "Put it earlier in the command, as an ordinary argument."
    )
