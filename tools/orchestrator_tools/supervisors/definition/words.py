"""The words of a script, each with its place in the text, so that one can change and the rest stay."""

import difflib
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass

_WORD = r"""(?:\$\([^()]*\)|\$\{[^}]*\}|[^\s'"\\;&|<>()]|\\[^\n]|'[^']*'|"(?:[^"\\]|\\.)*")+"""
_TOKEN = re.compile(
    rf"(?P<skip>#[^\n]*|\\\r?\n|(?:\d?>>?&?|&>>?|<+)[ \t]*(?:{_WORD})?)|(?P<end>[;&|()\n])|(?P<word>{_WORD})",
    re.DOTALL,
)
_PART = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^'"\\]+)""", re.DOTALL)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-=]([^}]*))?\})")
ALL_ARGUMENTS = ("$@", "${@}", "$*")


@dataclass(frozen=True)
class Word:
    text: str  # without its quotes, and with its variables not filled in
    start: int
    end: int


def commands_in(script: str) -> list[list[Word]]:
    """Each simple command, without comments and redirections."""
    commands: list[list[Word]] = [[]]
    for token in _TOKEN.finditer(script):
        if token["end"]:
            commands.append([])
        elif token["word"]:
            commands[-1].append(Word(_unquoted(token["word"]), token.start(), token.end()))
    return [command for command in commands if command]


def words_in(line: str) -> list[Word]:
    """For text that is split like a shell's but run by none, so that `;` and `>` mean nothing."""
    found = re.finditer(r"""(?:\$\{[^}]*\}|[^\s'"\\]|\\[^\n]|'[^']*'|"(?:[^"\\]|\\.)*")+""", line)
    return [Word(_unquoted(word[0]), *word.span()) for word in found]


def _unquoted(source: str) -> str:
    parts = _PART.findall(source)
    return "".join(single + _unescaped(double) + escaped + bare for single, double, escaped, bare in parts)


def _unescaped(quoted: str) -> str:
    return re.sub(r'\\\n|\\(["\\$`])', r"\1", quoted)


def filled_in(text: str, variables: dict[str, str]) -> str:
    """A variable that is not known stays as it is written."""

    def value(found: re.Match[str]) -> str:
        name, default = found[1] or found[2], found[3]
        if default is not None:
            return variables.get(name) or default
        return variables.get(name, found[0])

    return _VARIABLE.sub(value, text)


def expanded(script: str, word: Word, variables: dict[str, str], arguments: list[str]) -> list[str]:
    if word.text in ALL_ARGUMENTS:
        return arguments
    source = script[word.start : word.end]
    if source.startswith("'"):
        return [word.text]
    value = filled_in(word.text, variables)
    return value.split() if source.startswith("$") else [value]


def rewritten(
    text: str,
    words: list[Word],
    wanted: list[str],
    quote: Callable[[str], str] = shlex.quote,
    gap: str = " ",
) -> str:
    """`text` with `words` turned into `wanted`. A word that stays keeps its quotes and its line."""
    matcher = difflib.SequenceMatcher(None, [word.text for word in words], wanted, autojunk=False)
    for action, first, last, new_first, new_last in reversed(matcher.get_opcodes()):
        new = gap.join(map(quote, wanted[new_first:new_last]))
        if action == "replace":
            text = text[: words[first].start] + new + text[words[last - 1].end :]
        elif action == "insert" and first:
            text = text[: words[first - 1].end] + gap + new + text[words[first - 1].end :]
        elif action == "insert":
            text = text[: words[0].start] + new + gap + text[words[0].start :]
        elif action == "delete" and last < len(words):
            text = text[: words[first].start] + text[words[last].start :]
        elif action == "delete":
            text = text[: words[first - 1].end if first else words[0].start] + text[words[-1].end :]
    return text


def file_diff(path: str, before: str, after: str, context_lines: int = 2) -> str:
    old, new = (re.findall(r".*\n|.+", text) for text in (before, after))
    lines = difflib.unified_diff(old, new, path, path, n=context_lines)
    ended = (line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
    return "".join(ended).removesuffix("\n")
