"""A git checkout on the host, read as exact bytes. Several questions share one round trip."""

import io
import json
import posixpath
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from orchestrator_tools.context import Context
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.values import FileInfo

Step = list[Any]  # an operation of on_host.py, and its arguments

MOST_BYTES = 256 << 20
LARGEST_FILE = 32 << 20
TIMEOUT_S = 120
SUBMODULE = 0o160000


class NoCheckoutError(ToolError):
    """The path is in no git checkout that can be read."""


@dataclass(frozen=True)
class File:
    mode: int  # with the file's type, as git and stat give it
    data: bytes


@dataclass(frozen=True)
class Blob:
    mode: int
    sha: str


@dataclass(frozen=True)
class Delta:
    """One path in two trees. None stands for a file that is not there."""

    path: str
    old: Blob | None
    new: Blob | None


def encoded(data: bytes) -> str:
    return b64encode(data).decode()


def shown(data: bytes) -> str:
    return data.decode("utf-8", "backslashreplace")


def unshown(name: str) -> bytes:
    return re.sub(rb"\\x([89a-f][0-9a-f])", lambda found: bytes([int(found[1], 16)]), name.encode())


def names(output: bytes) -> list[str]:
    return [shown(name) for name in output.split(b"\0") if name]


def git(*words: str, stdin: bytes = b"", files: Sequence[bytes] = (), most: int | None = None) -> Step:
    if any("\0" in word for word in words):
        raise ToolError("A name for git cannot hold a NUL character. Leave it out.")
    return ["git", words, encoded(stdin), list(map(encoded, files)), most]


def existing(context: Context, path: str) -> FileInfo:
    if info := context.host.stat(path):
        return info
    context.host.read(path, 0, 1)  # its error lists what does exist nearby
    raise ToolError(f"{path} does not exist.")


@cache
def _program() -> str:
    return Path(__file__).with_name("on_host.py").read_text()


def on_host(context: Context, folder: str, steps: Sequence[Step], *, reads: bool = True) -> list[Any]:
    if not steps:
        return []
    argv = [context.host.identity.python, "-I", "-S", "-Xutf8", "-c", _program()]
    request = json.dumps(steps).encode()
    done = context.host.run(
        argv, cwd=folder, stdin=request, timeout_s=TIMEOUT_S, limit=MOST_BYTES, repeatable=reads
    )
    if done.code is None or done.dropped_bytes:
        raise ToolError(f"The answer from {folder} is too large or too slow. Ask about a smaller part.")
    if done.stderr.startswith("git: No such file"):
        raise NoCheckoutError("The host has no git. Install it there to work with the engine's history.")
    if done.code:
        raise ToolError(f"In {folder}, {done.stderr.strip()[-500:]}")
    return list(json.loads(done.stdout))


@dataclass(frozen=True)
class Repo:
    context: Context
    root: str
    inside: str = "."  # the path that was asked about, from the root

    @classmethod
    def at(cls, context: Context, path: str | FileInfo) -> "Repo":
        info = existing(context, path) if isinstance(path, str) else path
        folder = info.real_path if info.kind == "directory" else posixpath.dirname(info.real_path)
        steps = [git("rev-parse", "--show-toplevel"), git("rev-parse", "--verify", "--quiet", "HEAD")]
        (code, top, complaint), (unborn, _, _) = on_host(context, folder, steps)
        if "dubious ownership" in complaint or "unsafe repository" in complaint:
            raise NoCheckoutError(
                f"The checkout at {info.path} is another user's, and git will not read it. "
                "Log in as its owner, or pass --exec-prefix 'sudo -n -u USER'."
            )
        if code and "not a git repository" not in complaint:
            raise NoCheckoutError(f"git cannot read {info.path}: {complaint.strip()[:300]}")
        root = shown(b64decode(top)).removesuffix("\n")
        inside = posixpath.relpath(info.real_path, root or "/")
        # A virtual environment often lies inside some other project's checkout.
        if code or unborn or {"site-packages", "dist-packages"} & set(inside.split("/")):
            raise NoCheckoutError(
                f"{info.path} is not in a git checkout with commits. "
                "If pip installed it, diff_read lists the files that were changed since."
            )
        return cls(context, root, inside)

    def steps(self, steps: Sequence[Step], *, reads: bool = True) -> list[Any]:
        return on_host(self.context, self.root, steps, reads=reads)

    def ask(self, *commands: Step, reads: bool = True) -> list[bytes]:
        """What each git command printed. All must succeed."""
        answers = self.steps(commands, reads=reads)
        for (_, words, *_), (code, _, complaint) in zip(commands, answers, strict=True):
            if code:
                raise ToolError(f"git {words[0]} failed in {self.root}: {complaint.strip()[:500]}")
        return [b64decode(output) for _, output, _ in answers]

    def lookup(self, refs: Sequence[str]) -> list[str | None]:
        """Each ref's commit. They go by standard input, where none can be an option."""
        lines = [f"{ref}^{{commit}}\n" if ref.isprintable() and ref.strip() else "?\n" for ref in refs]
        answers = self.steps([git("cat-file", "--batch-check", stdin=line.encode()) for line in lines])
        found = [shown(b64decode(output)).split() for _, output, _ in answers]
        return [words[0] if words[1:2] == ["commit"] and words[-1].isdigit() else None for words in found]

    def commits(self, *refs: str) -> list[str]:
        found = self.lookup(refs)
        if None in found:
            raise ToolError(
                f"{refs[found.index(None)]!r} names no commit in {self.root}. "
                "git_history lists what is there; fetch it first if it is not."
            )
        return [sha for sha in found if sha]

    def objects(self, wanted: Iterable[str]) -> dict[str, bytes | None]:
        """The content of each blob, named by its id or as COMMIT:PATH. None if there is no such blob."""
        found: dict[str, bytes | None] = dict.fromkeys(wanted)
        asked = [name for name in found if "\n" not in name]  # git takes them one to a line
        request = b"".join(unshown(name) + b"\n" for name in asked)
        output = io.BytesIO(*self.ask(git("cat-file", "--batch", stdin=request)) if asked else ())
        for name in asked:
            if (size := output.readline().split()[-1]).isdigit():
                found[name] = output.read(int(size) + 1)[:-1]
            elif ":" not in name:
                raise ToolError(f"{self.root} lacks the object {name}. Fetch its full history first.")
        return found

    def contents(self, blobs: Iterable[Blob | None]) -> dict[Blob | None, File | None]:
        """A submodule's content is the id of its commit."""
        real = {blob for blob in blobs if blob}
        data = self.objects(blob.sha for blob in real if blob.mode != SUBMODULE)
        return {None: None} | {b: File(b.mode, data.get(b.sha, b.sha.encode()) or b"") for b in real}

    def working(self, paths: Iterable[str], cut_at: int | None = None) -> dict[str, File | None]:
        unique = list(dict.fromkeys(paths))
        answers = self.steps([["read", path, cut_at or LARGEST_FILE + 1] for path in unique])
        files = {
            path: found and File(found[0], b64decode(found[1]))
            for path, found in zip(unique, answers, strict=True)
        }
        for path, file in files.items():
            if file and len(file.data) > LARGEST_FILE:
                raise ToolError(f"{path} is larger than the {LARGEST_FILE >> 20} MB that can be changed.")
        return files

    def untracked(self) -> Step:
        return git("ls-files", "-z", "--others", "--exclude-standard", "--", self.inside)

    def status(self) -> Step:
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty")
        return git("status", *options, "--", self.inside)


def deltas(raw: bytes) -> list[Delta]:
    """From `--raw -z` without renames."""
    fields = raw.split(b"\0")
    found = []
    for head, path in zip(fields[::2], fields[1::2], strict=False):
        old_mode, new_mode, old, new, _ = head.decode().lstrip(":").split()
        sides = [Blob(int(m, 8), sha) if int(m, 8) else None for m, sha in ((old_mode, old), (new_mode, new))]
        found.append(Delta(shown(path), *sides))
    return found
