"""How a supervisor's command leads to the server: directly, through `sh -c`, or through a script."""

import posixpath
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace

from orchestrator_tools.shell.structure import (
    ALL_ARGUMENTS,
    ASSIGNMENT,
    SHELLS,
    Word,
    commands_in,
    with_assignments,
)
from orchestrator_tools.supervisors.definition.change import Change, NotWrittenHereError, flag_of
from orchestrator_tools.supervisors.definition.words import WordList, expanded, file_diff, lists_in, rewritten
from orchestrator_tools.values.launch import engine_of

_ONLY_MENTION = ("echo", "printf", "test", "command", "which", "pkill", "pgrep", "chmod", "ls")
_CONTAINER_TOOLS = ("docker", "podman", "nerdctl")


class CannotChangeError(Exception):
    """The change cannot be made safely. The message says why, in whole sentences."""


class FixedFlagsError(CannotChangeError):
    """These flags are written where an overlay cannot reach. Others may still be changed."""

    def __init__(self, message: str, flags: list[str]) -> None:
        super().__init__(message)
        self.flags = flags


@dataclass(frozen=True)
class Script:
    """A script that starts the server, as far as that can be known without running it."""

    text: str
    path: str | None  # None for the text after `sh -c`
    command: list[Word]  # from the server's program on
    line_start: int
    argv: list[str]
    env: dict[str, str]
    cwd: str | None

    @classmethod
    def read(
        cls, text: str, path: str | None, arguments: list[str], env: dict[str, str], cwd: str | None
    ) -> "Script | None":
        variables, found = env | {str(at): word for at, word in enumerate(arguments, 1)}, None
        for parsed in (each for each in commands_in(text) if not each.is_substituted):
            command, variables = parsed.words, with_assignments(variables, parsed)
            values = [expanded(text, word, variables, arguments) for word in command]
            if command[0].text == "cd":
                cwd = _folder_after(cwd, "".join(values[1]) if values[1:] else "~")
            for at in range(0 if command[0].text in _ONLY_MENTION else len(command)):
                argv = [word for words in values[at:] for word in words]
                if engine_of(argv):
                    named = {name: value for name, value in variables.items() if not name.isdigit()}
                    line_start = text.rfind("\n", 0, command[0].start) + 1
                    found = cls(text, path, command[at:], line_start, argv, named, cwd)
                    break
        return found

    def passes_on(self, change: Change) -> bool:
        """Whether flags given to the script reach the server, and come after those they must overrule."""
        has_arguments = any(word.text in ALL_ARGUMENTS for word in self.command)
        return has_arguments and not (change.program or self.flags_out_of_reach(change))

    def flags_out_of_reach(self, change: Change) -> list[str]:
        """Those of the change that no argument to the script could overrule."""
        words = [word.text for word in self.command]
        at = next((at for at, word in enumerate(words) if word in ALL_ARGUMENTS), None)
        if at is None:
            settings = change.removed + change.added
        else:
            later = {flag_of(word) for word in words[at:]}
            settings = [old for old in change.removed if flag_of(old[0]) in later]
        return list(dict.fromkeys(flag_of(setting[0]) or setting[0] for setting in settings))

    def with_flags(self, change: Change, escape: Callable[[str], str] = str) -> str:
        wanted = change.applied_to([word.text for word in self.command])
        return rewritten(self.text, self.command, wanted, lambda word: escape(shlex.quote(word)))

    @classmethod
    def in_an_array(cls, text: str, path: str) -> "Script | None":
        """Of `COMMAND=(llama-server ...)`. It will do for a diff, but later lines may add to it."""
        for name, words, is_array in lists_in(text):
            if is_array and engine_of(argv := [word.text for word in words]):
                line_start = text.rfind("\n", 0, text.rfind(name, 0, words[0].start)) + 1
                return cls(text, path, words, line_start, argv, {}, None)
        return None

    @property
    def lists(self) -> list[WordList]:
        """The arrays and texts that add to its command."""
        found = lists_in(self.text)
        names = {name for word in self.command for name in re.findall(r"\$\{?(\w+)", word.text)}
        names |= {each.name for each in found if each.words == self.command}
        return [each for each in found if each.name in names and each.words != self.command]

    def diff(self, change: Change) -> str:
        """For the script's owner."""
        if any(f"{name}=" in self.text[self.line_start :] for name in change.env):
            return change.as_diff()
        lines = [
            f"unset {name}\n" if value is None else f"export {name}={shlex.quote(value)}\n"
            for name, value in change.env.items()
        ]
        text, lines_below = self.text, self.text[self.line_start :]
        parts = sorted(self._parts_of(change), key=lambda each: -each[0][0].start)
        try:
            for words, part in parts:
                text = rewritten(text, words, part.applied_to([word.text for word in words]))
                if words[0].start >= self.line_start:
                    lines_below = text[self.line_start :]
        except NotWrittenHereError:
            return change.as_diff()
        text = text.removesuffix(lines_below) + "".join(lines) + lines_below
        return file_diff(self.path or "the command", self.text, text)

    def _parts_of(self, change: Change) -> list[tuple[list[Word], Change]]:
        """Each flag is changed where it is written. A text is split at its spaces, so it takes no quotes."""
        here, rest = change.split_by([word.text for word in self.command])
        parts = []
        likeliest_first = sorted(
            self.lists, key=lambda each: (-_written_among(rest.removed, each.words), -each.words[0].start)
        )
        for _, words, is_array in likeliest_first:
            part, beyond = rest.split_by([word.text for word in words])
            if is_array or all(shlex.quote(word) == word for new in part.added for word in new):
                parts.append((words, part))
                rest = beyond
        own = replace(rest, removed=here.removed + rest.removed, added=here.added + rest.added)
        return [(self.command, own), *parts]


@dataclass(frozen=True)
class Route:
    argv: list[str] | None  # the server's own command; None if the way to it cannot be followed
    env: dict[str, str]
    cwd: str | None
    script: Script | None = None

    @classmethod
    def follow(
        cls, words: list[str], env: dict[str, str], cwd: str | None, read: Callable[[str], str | None]
    ) -> "Route":
        """`words` have their variables filled in. `read` gives a file as the server would see it."""
        script = None
        if any(posixpath.basename(word) in _CONTAINER_TOOLS for word in words[:2]):
            return cls(None, env, cwd)
        if (at := _inline_at(words)) is not None:
            script = Script.read(words[at], None, words[at + 2 :], env, cwd)
        elif (at := _server_at(words)) is not None:
            assigned = filter(None, map(ASSIGNMENT.fullmatch, words[:at]))
            return cls(words[at:], env | {each[1]: each[2] for each in assigned}, cwd)
        else:
            script = _script_among(words, env, cwd, read)
        return cls(script.argv, script.env, script.cwd, script) if script else cls(None, env, cwd)

    def changed(self, words: list[str], change: Change, escape: Callable[[str], str] = str) -> list[str]:
        """The definition's `words`, as they are written, with the change's flags."""
        if not change.has_flags:
            return words
        script = self.script
        try:
            if (at := _inline_at(words)) is not None and script and not script.passes_on(change):
                return [*words[:at], _inline_changed(words[at], script, change, escape), *words[at + 1 :]]
            if script and not script.passes_on(change):
                what = "program is" if change.program else "flags are"
                raise FixedFlagsError(
                    f"The server's {what} written in {script.path}, which is yours, so we leave it alone.",
                    script.flags_out_of_reach(change),
                )
            at = _server_at(words) or 0
            return words[:at] + change.applied_to(words[at:], escape)
        except NotWrittenHereError as error:
            source = script.path if script and script.path else "a variable or the image"
            raise FixedFlagsError(
                f"{error} comes from {source}, so it can only be removed there.", [str(error)]
            ) from None


def _written_among(settings: list[list[str]], words: list[Word]) -> int:
    """With their very values, which tells the branch that runs from one that does not."""
    texts = [word.text for word in words]
    return sum(texts[at : at + len(each)] == each for each in settings for at in range(len(texts)))


def _inline_changed(written: str, script: Script, change: Change, escape: Callable[[str], str]) -> str:
    """`script` has the supervisor's variables filled in, and may hold a secret that `written` only names."""
    as_written = Script.read(written, None, [], script.env, None)
    if as_written is None:
        raise CannotChangeError("The server's command cannot be found in the text after `sh -c`.")
    return as_written.with_flags(change, escape)


def _server_at(words: list[str]) -> int | None:
    return next((at for at in range(len(words)) if engine_of(words[at:])), None)


def _inline_at(words: list[str]) -> int | None:
    """Where the text of `sh -c TEXT` is."""
    shell = next((at for at, word in enumerate(words) if posixpath.basename(word) in SHELLS), None)
    if shell is None:
        return None
    for at in range(shell + 1, len(words) - 1):
        if re.fullmatch(r"-[a-z]*c[a-z]*", words[at]):
            return at + 2 if words[at + 1] == "--" and at + 2 < len(words) else at + 1
        if not words[at].startswith("-") and words[at] != "pipefail":
            break
    return None


def _folder_after(cwd: str | None, target: str) -> str | None:
    """Where `cd` leads. None if only running the script would tell."""
    if not target or re.search(r"^[~-]|[$`]", target):
        return None
    return posixpath.join(cwd, target) if cwd else target if target.startswith("/") else None


def _script_among(
    words: list[str], env: dict[str, str], cwd: str | None, read: Callable[[str], str | None]
) -> Script | None:
    for at, word in enumerate(words[:4]):
        if word.startswith("-") or posixpath.basename(word) in SHELLS:
            continue
        path = posixpath.join(cwd or "/", word)
        text = read(path)
        if not text or "\0" in text:
            continue
        # llama-swap's configuration holds a server's command too, and is no script.
        is_run = at == 0 or text.startswith("#!") or posixpath.basename(words[0]) in SHELLS
        if is_run and (script := Script.read(text, path, words[at + 1 :], env, cwd)):
            return script
    return None
