"""The files that a supervisor's command reads on its way to the server, as far as its text shows."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from orchestrator_tools.server.inputs import Input
from orchestrator_tools.shell.structure import (
    SHELLS,
    commands_in,
    filled_in,
    from_its_program,
    paths_fed_in,
    script_among,
    with_assignments,
)
from orchestrator_tools.values.launch import engine_of

ROLE = "read by its start"
DEEPEST = 3  # scripts that call scripts
MOST_LEADING_WORDS = 8  # of runners such as `sudo -u llm conda run -n env`
_OF_THE_SYSTEM = re.compile(r"(/usr)?/s?bin/|/(proc|sys|dev)/")


def read_by(
    command: list[str], env: dict[str, str], cwd: str, read: Callable[[str], str | None]
) -> list[Input]:
    """Some may not exist: a word that could be a path is taken for one."""
    paths = _Reader(read, env, [cwd]).of_command(command)
    return [_as_input(path) for path in dict.fromkeys(paths) if not _OF_THE_SYSTEM.match(path)]


def _as_input(path: str) -> Input:
    folder, name = posixpath.split(path)
    return Input(folder, ROLE, (name.rpartition("*")[2],)) if "*" in name else Input(path, ROLE)


@dataclass(frozen=True)
class _Reader:
    read: Callable[[str], str | None]
    env: dict[str, str]
    folders: list[str]  # any of them may be the one that a relative path starts from
    depth: int = 0

    def of_command(self, words: list[str]) -> Iterator[str]:
        words = from_its_program(words)
        for at, word in enumerate(words[:MOST_LEADING_WORDS]):
            name = posixpath.basename(word)
            if name in SHELLS and (script := script_among(words[at:])):
                yield from self.of_script(script.text) if script.is_inline else self._of_file(script.text)
                return
            if at == 0 and name in (".", "source") and words[1:]:
                yield from self._of_file(words[1])
                return
            if "/" in word and (at == 0 or self._is_script(word)):
                yield from self._of_file(word)
            if engine_of(words[at:]):
                return

    def of_script(self, text: str) -> Iterator[str]:
        reader = self
        for command in commands_in(text):
            reader, words = replace(reader, env=with_assignments(reader.env, command)), command.texts
            if command.is_substituted:  # as in --api-key "$(cat /etc/key)"
                yield from (path for word in words[1:] for path in reader._places(word))
            if words[0] == "cd" and words[1:]:
                reader = replace(reader, folders=[*reader.folders, *reader._places(words[1])])
            yield from reader.of_command(words)
        yield from (path for word in paths_fed_in(text) for path in reader._places(word))

    def _of_file(self, word: str) -> Iterator[str]:
        for path in self._places(word):
            yield path
            text = None if _OF_THE_SYSTEM.match(path) or self.depth == DEEPEST else self.read(path)
            if text and "\0" not in text:
                folders = [*self.folders, posixpath.dirname(path)]
                yield from replace(self, folders=folders, depth=self.depth + 1).of_script(text)

    def _is_script(self, word: str) -> bool:
        own = (path for path in self._places(word) if not _OF_THE_SYSTEM.match(path))
        return any(path.endswith(".py") or (self.read(path) or "").startswith("#!") for path in own)

    def _places(self, word: str) -> list[str]:
        """In `$(dirname "$0")/env.sh`, what cannot be worked out may be any folder that the script knows."""
        word = filled_in(re.sub(r"^~(?=/)", "$HOME", word), self.env)
        word = re.sub(r"(?s).*[$`][^/]*/?", "", word)
        if not word or word.startswith("-"):
            return []
        return list(
            dict.fromkeys(posixpath.normpath(posixpath.join(folder, word)) for folder in self.folders)
        )
