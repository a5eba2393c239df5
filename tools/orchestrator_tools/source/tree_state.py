"""Reads and sets the three things that a checkout changes: working files, index entries and HEAD."""

import hashlib
from collections.abc import Collection

from pydantic import BaseModel

from orchestrator_tools.files.rewrite import digest
from orchestrator_tools.source.history import OUR_MOVE, branch_name
from orchestrator_tools.source.repo import SUBMODULE, Blob, File, Repo, encoded, git, names, unshown


class Head(BaseModel, frozen=True):
    commit: str
    branch: str | None

    def __str__(self) -> str:
        return f"{self.branch} ({self.commit[:8]})" if self.branch else self.commit[:8]


def read_head(repo: Repo) -> Head:
    commit, name = repo.ask(git("rev-parse", "HEAD"), git("rev-parse", "--symbolic-full-name", "HEAD"))
    return Head(commit=commit.decode().strip(), branch=branch_name(name))


def set_head(repo: Repo, now: Head, wanted: Head) -> None:
    reason = f"{OUR_MOVE} moving from {now} to {wanted}"
    if wanted.branch and now != wanted:
        repo.ask(git("symbolic-ref", "-m", reason, "HEAD", f"refs/heads/{wanted.branch}"), reads=False)
    elif now != wanted:
        repo.ask(git("update-ref", "--no-deref", "-m", reason, "HEAD", wanted.commit), reads=False)


def read_index(repo: Repo, paths: Collection[str]) -> dict[str, File | None]:
    entries: dict[str, Blob] = {}
    for line in names(*repo.ask(git("ls-files", "-z", "--stage"))):
        mode, sha, _ = line.partition("\t")[0].split()
        entries[line.partition("\t")[2]] = Blob(int(mode, 8), sha)
    blobs = repo.contents(entries.get(path) for path in paths)
    return {path: blobs[entries.get(path)] for path in paths}


def set_index(repo: Repo, wanted: dict[str, File | None], head: Head) -> None:
    """All entries change at once."""
    if not wanted:
        return
    blobs = {file.data for file in wanted.values() if file and file.mode != SUBMODULE}
    ids, nothing = _stored(repo, blobs, head), File(0, b"0" * len(head.commit))
    lines = []
    for path, file in _removals_first(wanted):
        entry = file or nothing
        sha = entry.data if entry.mode in (0, SUBMODULE) else ids[entry.data]
        lines.append(b"%o %s\t%s\0" % (entry.mode, sha, unshown(path)))
    repo.ask(git("update-index", "-z", "--index-info", stdin=b"".join(lines)), reads=False)
    repo.steps([git("update-index", "-q", "--refresh")], reads=False)


def _stored(repo: Repo, blobs: set[bytes], head: Head) -> dict[bytes, bytes]:
    """Each content's id. git is given those that it lacks: a merged one, or a staged one that it dropped."""
    hashed = hashlib.sha1 if len(head.commit) == 40 else hashlib.sha256
    ids = {data: hashed(b"blob %d\0%s" % (len(data), data)).hexdigest().encode() for data in blobs}
    [answers] = repo.ask(
        git("cat-file", "--batch-check", stdin=b"".join(sha + b"\n" for sha in ids.values()))
    )
    lacking = [
        data for data, line in zip(ids, answers.splitlines(), strict=True) if line.endswith(b"missing")
    ]
    repo.ask(*(git("hash-object", "-w", "--stdin", stdin=data) for data in lacking), reads=False)
    return ids


def set_files(repo: Repo, now: dict[str, File | None], wanted: dict[str, File | None]) -> None:
    """Each file is replaced atomically, and only while it is as in `now`."""
    steps = [
        ["write", path, file and file.mode, encoded(file.data if file else b""), digest_of(now[path])]
        for path, file in _removals_first(wanted)
        if file != now[path]
    ]
    repo.steps(steps, reads=False)


def digest_of(file: File | None) -> str | None:
    return digest(file.data) if file else None


def _removals_first(files: dict[str, File | None]) -> list[tuple[str, File | None]]:
    """A file may take the place of a folder, or the reverse."""
    return sorted(files.items(), key=lambda item: item[1] is not None)
