"""Changes some words of a script or a definition, and leaves the rest as they are written."""

import difflib
import re
import shlex
from collections.abc import Callable
from typing import NamedTuple

from orchestrator_tools.shell.structure import ALL_ARGUMENTS, Word, commands_in, filled_in, unquoted

_LIST = re.compile(r"""(\w+)\+?=(?:\((.*)\)|"(.*)"|'(.*)')""", re.DOTALL)
_COMMENT = re.compile(r"(?<!\S)#.*")


def words_in(line: str) -> list[Word]:
    """For text that is split like a shell's but run by none, so that `;` and `>` mean nothing."""
    found = re.finditer(r"""(?:\$\{[^}]*\}|[^\s'"\\]|\\[^\n]|'[^']*'|"(?:[^"\\]|\\.)*")+""", line)
    return [Word(unquoted(word[0]), *word.span()) for word in found]


class WordList(NamedTuple):
    """An array or a quoted text that a variable is given."""

    name: str
    words: list[Word]
    is_array: bool


def lists_in(script: str) -> list[WordList]:
    lists = []
    for word in (word for command in commands_in(script) for word in command.words):
        if (found := _LIST.fullmatch(script, word.start, word.end)) and found.lastindex:
            start = found.start(found.lastindex)
            inside = _COMMENT.sub(lambda comment: " " * len(comment[0]), found[found.lastindex])
            if words := [Word(each.text, start + each.start, start + each.end) for each in words_in(inside)]:
                lists.append(WordList(found[1], words, is_array=found[2] is not None))
    return lists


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
            has_comment = "#" in text[words[last - 1].end : words[last].start]
            text = (
                text[: words[first].start] + text[words[last - 1].end if has_comment else words[last].start :]
            )
        elif action == "delete":
            has_comment = not first or "#" in text[words[first - 1].end : words[first].start]
            text = text[: words[first].start if has_comment else words[first - 1].end] + text[words[-1].end :]
    return text


def file_diff(path: str, before: str, after: str, context_lines: int = 2) -> str:
    old, new = (re.findall(r".*\n|.+", text) for text in (before, after))
    lines = difflib.unified_diff(old, new, path, path, n=context_lines)
    ended = (line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
    return "".join(ended).removesuffix("\n")
