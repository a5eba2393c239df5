"""The files that a supervisor's command reads on its way to the server, as far as its text shows."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from orchestrator_tools.shell.structure import (
    SHELLS,
    commands_in,
    filled_in,
    from_its_program,
    with_assignments,
)

DEEPEST = 3  # scripts that call scripts
_RUNS_ITS_OPERAND = re.compile(rf"\.|source|python[\d.]*|{'|'.join(SHELLS)}")
_OF_THE_SYSTEM = re.compile(r"(/usr)?/s?bin/|/(proc|sys|dev)/")


@dataclass(frozen=True)
class Reader:
    env: dict[str, str]
    cwd: str
    read: Callable[[str], str | None]

    def files_of(self, command: list[str]) -> list[str]:
        """Some may not exist: a word that could be a path is taken for one."""
        paths = self._of_command(command, self.env, [self.cwd], DEEPEST)
        return list(dict.fromkeys(path for path in paths if not _OF_THE_SYSTEM.match(path)))

    def _of_command(
        self, words: list[str], env: dict[str, str], folders: list[str], depth: int
    ) -> Iterator[str]:
        words = from_its_program(words)
        if not words or not depth:
            return
        runs_operand = bool(_RUNS_ITS_OPERAND.fullmatch(posixpath.basename(words[0])))
        operands = [word for word in words[1:] if not word.startswith("-") and word != "pipefail"]
        if runs_operand and operands and any(re.fullmatch(r"-[a-z]*c", word) for word in words[1:4]):
            yield from self._of_script(operands[0], env, folders, depth)
            return
        for word in operands[:1] if runs_operand else [words[0]] * ("/" in words[0]):
            for path in _places(filled_in(word, env), folders):
                yield path
                text = None if _OF_THE_SYSTEM.match(path) else self.read(path)
                if text and "\0" not in text:
                    yield from self._of_script(text, env, [*folders, posixpath.dirname(path)], depth - 1)

    def _of_script(self, text: str, env: dict[str, str], folders: list[str], depth: int) -> Iterator[str]:
        for command in commands_in(text):
            words, env = command.texts, with_assignments(env, command)
            if command.is_substituted:  # as in --api-key "$(cat /etc/key)"
                yield from (path for word in words[1:] for path in _places(filled_in(word, env), folders))
            if words[0] == "cd" and words[1:]:
                folders = [*folders, *_places(filled_in(words[1], env), folders)]
            yield from self._of_command(words, env, folders, depth)


def _places(word: str, folders: list[str]) -> list[str]:
    """In `$(dirname "$0")/env.sh`, what cannot be worked out may be any folder that the script knows."""
    if re.search(r"[$`]", word):
        word = re.sub(r"(?s).*[$`][^/]*/?", "", word)
    if not word or word.startswith("-"):
        return []
    return list(dict.fromkeys(posixpath.normpath(posixpath.join(folder, word)) for folder in folders))
