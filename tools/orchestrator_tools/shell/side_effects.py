"""Reads that leave a mark: taking lines from a pipe, and git refreshing its index."""

import posixpath
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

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

# `git diff` and `git describe --dirty` rewrite the index whatever GIT_OPTIONAL_LOCKS says (git 2.39).
_REFRESHES_INDEX = {"diff", "describe"}
_GIT_ON_A_COPY_OF_THE_INDEX = """git() (
while case $1 in -C) cd -P -- "$2" || exit; shift;; -P|--no-*) ;; *) false;; esac; do shift; done
case $1 in diff|describe) ;; *) exec git "$@";; esac
index=$(command git rev-parse --git-path index 2>/dev/null) && [ -f "$index" ] || exec git "$@"
copy=$(mktemp) || exit; trap 'rm -f "$copy"' EXIT
cp -p "$index" "$copy" && GIT_INDEX_FILE=$copy command git "$@"
)
"""


@dataclass
class Call:
    program: str
    arguments: list[Word]
    by_the_shell: bool = True  # and not by `timeout` or by its path, which pass over a shell function


@dataclass
class Reading:
    """All that a command runs and names."""

    calls: list[Call] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)

    def opened(self) -> list[Word]:
        """The words that may name a file whose content is read."""
        return [word for call in self.calls if call.program not in _NAMES_ONLY for word in call.arguments]

    def check(self) -> None:
        for call in self.calls:
            if _refreshes_index(call) and not call.by_the_shell:
                raise NotReadOnlyError("git would rewrite its index; call it as plain `git`, with no wrapper")
        # `ls /proc/1/fd/* | xargs cat` names the stream in one place, and reads it in another.
        named = next((word for word in self.words if _names_a_stream(word)), None)
        if named and any(_names_a_stream(word) or _could_be_any_file(word) for word in self.opened()):
            raise NotReadOnlyError(
                f"reading `{named.source}` can take lines from a pipe or a terminal; "
                "see where it leads with readlink, and read that file"
            )

    def preamble(self) -> str:
        """Shell lines to run first, after which these programs leave the host's files as they are."""
        programs = {call.program for call in self.calls}
        lines = ""
        if programs & {"python", "pip", "vllm", "sglang"}:
            lines += "export PYTHONDONTWRITEBYTECODE=1\n"
        if "git" in programs:
            lines += "export GIT_OPTIONAL_LOCKS=0\n"
        if any(map(_refreshes_index, self.calls)):
            lines += _GIT_ON_A_COPY_OF_THE_INDEX
        return lines

    def pipe_finder(self) -> str | None:
        """A command that prints the named pipes among the paths to be read. Only the host can tell."""
        paths = [
            word.source
            for word in self.opened()
            if word.known.startswith(("/", "~", "./"))
            and not word.stands_in
            and not re.search(r"[$(]", word.source)
        ]
        is_pipe = '[ -p "$f" ] && case $f in /dev/std*|/dev/fd/*) ;; *) echo "$f";; esac'
        return f"for f in {' '.join(paths)}; do {is_pipe}; done" if paths else None


def _refreshes_index(call: Call) -> bool:
    return call.program == "git" and any(word.known in _REFRESHES_INDEX for word in call.arguments)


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
