"""Reads that leave a mark: taking lines from a pipe, and git refreshing its index."""

import posixpath
import re
import shlex
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from orchestrator_tools.shell.programs import OWN_VARIABLE
from orchestrator_tools.shell.words import NotReadOnlyError, Word

# These look at a name, and never take what the file holds.
_NAMES_ONLY = {
    *(":", "[", "basename", "df", "dirname", "du", "echo", "file", "fuser", "getfacl", "ls", "lsof"),
    *("namei", "pgrep", "printf", "ps", "readlink", "realpath", "stat", "test", "tree"),
}
# What is read from these is gone for the process that it was meant for.
_STREAMS = [
    *("/proc/*/fd", "/proc/*/task/*/fd", "/proc/kmsg", "/dev/pts", "/dev/tty", "/dev/console"),
    *("/sys/kernel/tracing/trace_pipe", "/sys/kernel/debug/tracing/trace_pipe"),
]
_EXPANSION = re.compile(r"\$\(.*\)|\$\{[^}]*\}|\$\w+|\{[^}]*\}")
_RELATIVE_DESCRIPTOR = re.compile(r"(?:^|/)fd/[\d*?]+$")

# Each is a script that runs its program, "$0", in such a way that the host's files stay as they are.
# `git diff` and `git describe --dirty` rewrite the index whatever GIT_OPTIONAL_LOCKS says (git 2.39).
_GIT_ON_A_COPY_OF_THE_INDEX = """export GIT_OPTIONAL_LOCKS=0
while case $1 in -C) cd -P -- "$2" || exit; shift;; -P|--no-*) ;; *) false;; esac; do shift; done
case $1 in diff|describe) ;; *) exec "$0" "$@";; esac
index=$("$0" rev-parse --git-path index 2>/dev/null) && [ -f "$index" ] || exec "$0" "$@"
copy=$(mktemp) || exit; trap "rm -f \\"\\$copy\\"" EXIT; trap "exit 143" TERM
cp -p "$index" "$copy" && GIT_INDEX_FILE=$copy "$0" "$@"
"""
_NO_BYTECODE = 'export PYTHONDONTWRITEBYTECODE=1; exec "$0" "$@"'
_WITHOUT_A_MARK = {
    "git": _GIT_ON_A_COPY_OF_THE_INDEX,
    **dict.fromkeys(("python", "pip", "vllm", "sglang"), _NO_BYTECODE),
}
_PRINT_IF_PIPE = '[ -p "$f" ] && case $f in /dev/std*|/dev/fd/*) ;; *) echo "$f"; exit;; esac'


@dataclass
class Call:
    program: str
    arguments: list[Word]
    start: int  # in the command's bytes


@dataclass
class Reading:
    """All that a command runs and names."""

    calls: list[Call] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)

    def opened(self) -> list[Word]:
        """The words that may name a file whose content is read."""
        return [word for call in self.calls if call.program not in _NAMES_ONLY for word in call.arguments]

    def check(self) -> None:
        # `ls /proc/1/fd/* | xargs cat` names the stream in one place, and reads it in another.
        named = next((word for word in self.words if _names_a_stream(word)), None)
        if named and any(_names_a_stream(word) or _could_be_any_file(word) for word in self.opened()):
            raise NotReadOnlyError(
                f"reading `{named.source}` can take lines from a pipe or a terminal; "
                "see where it leads with readlink, and read that file"
            )

    def without_a_mark(self, command: str) -> str:
        """The command to run. A script goes just before the program's name, so no wrapper skips it."""
        source = command.encode()
        scripts = {call.start: _WITHOUT_A_MARK.get(call.program) for call in self.calls}
        for start in sorted(scripts, reverse=True):
            if script := scripts[start]:
                source = source[:start] + f"/bin/sh -c {shlex.quote(script)} ".encode() + source[start:]
        return source.decode()

    def pipe_finder(self) -> str | None:
        """A command that prints a named pipe among the paths to be read. Only the host can tell."""
        opened = self.opened()
        paths = _plain(self.words if any(map(_could_be_any_file, opened)) else opened)
        if not paths:
            return None
        variables = _plain([word for word in self.words if re.fullmatch(OWN_VARIABLE, word.assigns or "")])
        moves = [" ".join(["cd", *_plain(call.arguments)]) for call in self.calls if call.program == "cd"]
        # A `cd` may be in a subshell or not, so each is tried both alone and after the others.
        alone = [f"({move} >/dev/null && look)" for move in moves]
        in_turn = [f"{move} >/dev/null && look" for move in moves]
        look = f"look() {{ for f in {' '.join(paths)}; do {_PRINT_IF_PIPE}; done; }}"
        return "\n".join([look, *variables, "look", *alone, *in_turn])


def _plain(words: list[Word]) -> list[str]:
    """As they were typed, without those whose expansion would run a command."""
    return [word.source for word in words if not word.stands_in and (word.exact or "(" not in word.source)]


def _as_glob(word: Word) -> str:
    text = word.source.partition("=")[2] if word.assigns or word.known.startswith("--") else word.source
    return _EXPANSION.sub("*", re.sub(r"""["'\\]""", "", text))


def _names_a_stream(word: Word) -> bool:
    path = posixpath.normpath(re.sub("/+", "/", _as_glob(word)))
    path = re.sub(r"^/proc/[^/]+/root(?=/)", "", path)
    if _RELATIVE_DESCRIPTOR.search(path) and not path.startswith("/dev/fd/"):
        return True
    parts = path.split("/")
    for stream in (each.split("/") for each in _STREAMS):
        is_folder = stream[-1] in ("fd", "pts")
        inside = is_folder and len(parts) == len(stream) + 1
        # `/proc/$name` could be anything, and is nearly always something else.
        itself = len(parts) == len(stream) and parts[-1] != "*"
        if (inside or itself) and all(map(_could_match, stream, parts)):
            return True
    return False


def _could_match(wanted: str, glob: str) -> bool:
    return wanted == "*" or fnmatchcase(wanted, glob)


def _could_be_any_file(word: Word) -> bool:
    if word.exact or re.fullmatch(r'"?\$\(readlink [^;|&]*\)"?', word.source):
        return False  # for a pipe, readlink gives no path
    return word.stands_in or posixpath.basename(_as_glob(word)) == "*"
