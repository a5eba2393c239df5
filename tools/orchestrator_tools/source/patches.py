"""Changes by file and by hunk, as git finds them."""

import codecs
import hashlib
import re
from dataclasses import dataclass, field
from typing import Literal

from orchestrator_tools.source.repo import File, Repo, Step, git, names, shown

Status = Literal["added", "modified", "deleted", "untracked"]

MOST_UNTRACKED = 200  # beyond these, files are named but not read
LARGEST_UNTRACKED = 1 << 20


@dataclass(frozen=True)
class Hunk:
    text: bytes  # with its @@ line

    @property
    def fingerprint(self) -> str:
        """Of the changed lines alone, so that it holds when the lines around them move."""
        changed = [line for line in lines_of(self.text) if line[:1] in b"+-"]
        return hashlib.sha256(b"".join(changed)).hexdigest()[:12]

    @property
    def start(self) -> int:
        """How many lines of the new file come before it."""
        start, _, count = self.text.split()[2][1:].partition(b",")
        return int(start) - (count != b"0")

    def side(self, mark: bytes) -> bytes:
        """The lines as they were (b"-") or as they are (b"+")."""
        body = re.sub(rb"\n\\ [^\n]*\n", b"\0\n", self.text)  # "\ No newline at end of file"
        lines = [line[1:] for line in lines_of(body)[1:] if line[:1] in (b" ", mark)]
        return b"".join(lines).replace(b"\0\n", b"")


@dataclass(frozen=True)
class FilePatch:
    path: str  # from the checkout's root
    status: Status
    hunks: list[Hunk] = field(default_factory=list)  # none for a binary, large or empty file

    def text(self) -> str:
        if not self.hunks:
            return f"{self.status} {self.path}\n"
        old = "/dev/null" if self.status in ("added", "untracked") else f"a/{self.path}"
        new = "/dev/null" if self.status == "deleted" else f"b/{self.path}"
        return f"--- {old}\n+++ {new}\n" + shown(b"".join(hunk.text for hunk in self.hunks))


def lines_of(data: bytes) -> list[bytes]:
    """Only LF ends a line, as in git."""
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def diff(*commits: str, inside: str = ".", most: int | None = None) -> Step:
    """Between two commits, or from one to the working files. Plumbing heeds no one's diff settings."""
    command = ("diff-tree", "-r") if len(commits) == 2 else ("diff-index",)
    options = ("-p", "--no-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty")
    return git(*command, *options, *commits, "--", inside, most=most)


def parse(output: bytes) -> list[FilePatch]:
    patches: dict[str, FilePatch] = {}
    for section in re.split(rb"(?m)^diff --git ", output)[1:]:
        header, *hunks = re.split(rb"(?m)^(?=@@ )", section)
        both, _, details = header.partition(b"\n")
        name = both[: len(both) // 2]  # "a/NAME b/NAME"
        path = shown((codecs.escape_decode(name[1:-1])[0] if name[:1] == b'"' else name)[2:])
        status: Status = "modified"
        if path not in patches:  # a file that became a link has two sections
            status = "added" if details[:3] == b"new" else "deleted" if details[:3] == b"del" else status
        patches[path] = FilePatch(path, status, [Hunk(each) for each in hunks])
    return list(patches.values())


def since(repo: Repo, base: str) -> list[FilePatch]:
    """From a commit to the working files, with untracked files last."""
    changed, others = repo.ask(diff(base, inside=repo.inside), repo.untracked())
    patches, untracked = parse(changed), names(others)
    files = repo.working(untracked[:MOST_UNTRACKED], cut_at=LARGEST_UNTRACKED + 1)
    return patches + [FilePatch(path, "untracked", _as_new(files.get(path))) for path in untracked]


def _as_new(file: File | None) -> list[Hunk]:
    if not file or not file.data or b"\0" in file.data or len(file.data) > LARGEST_UNTRACKED:
        return []
    lines = lines_of(file.data)
    end = b"" if file.data.endswith(b"\n") else b"\n\\ No newline at end of file\n"
    return [Hunk(b"@@ -0,0 +1,%d @@\n+%s%s" % (len(lines), b"+".join(lines), end))]
