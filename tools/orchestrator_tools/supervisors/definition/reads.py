"""The files that a supervisor's command reads on its way to the server, as far as its text shows."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from orchestrator_tools.server.custody import RUNNERS, SHELLS
from orchestrator_tools.supervisors.definition.words import commands_in, filled_in

DEEPEST = 3  # scripts that call scripts
_LEADS_TO_A_COMMAND = {*RUNNERS, "exec", "if", "then", "else", "elif", "do", "while", "until", "!", "{"}
_RUNS_ITS_OPERAND = re.compile(rf"\.|source|python[\d.]*|{'|'.join(SHELLS)}")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")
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
        words = _from_its_program(words)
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
        env = dict(env)
        for command in commands_in(text):
            words = [word.text for word in command]
            for word in words:
                for inside in _SUBSTITUTION.findall(word):  # as in --api-key "$(cat /etc/key)"
                    for operand in re.findall(r"[\w./${}-]+", "".join(inside))[1:]:
                        yield from _places(filled_in(operand, env), folders)
                if assigned := _ASSIGNMENT.fullmatch(word):
                    env[assigned[1]] = filled_in(assigned[2], env)
            if words[0] == "cd" and words[1:]:
                folders = [*folders, *_places(filled_in(words[1], env), folders)]
            yield from self._of_command(words, env, folders, depth)


def _from_its_program(words: list[str]) -> list[str]:
    for at, word in enumerate(words):
        is_setting = word.startswith("-") or _ASSIGNMENT.fullmatch(word)
        if not (is_setting or posixpath.basename(word) in _LEADS_TO_A_COMMAND):
            return words[at:]
    return []


def _places(word: str, folders: list[str]) -> list[str]:
    """In `$(dirname "$0")/env.sh`, what cannot be worked out may be any folder that the script knows."""
    if re.search(r"[$`]", word):
        word = re.sub(r"(?s).*[$`][^/]*/?", "", word)
    if not word or word.startswith("-"):
        return []
    return list(dict.fromkeys(posixpath.normpath(posixpath.join(folder, word)) for folder in folders))
