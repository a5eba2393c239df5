"""Takes suspects out of the working files. HEAD and the index stay."""

import re
import stat
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from pydantic import Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args
from orchestrator_tools.errors import ToolError
from orchestrator_tools.files.rewrite import Edit, Rewrite, Rewriting
from orchestrator_tools.source import patches
from orchestrator_tools.source.merging import ConflictError, is_regular, three_way, with_line_ends_of
from orchestrator_tools.source.patches import lines_of
from orchestrator_tools.source.repo import Blob, File, Repo, deltas, git, names

WITNESS_LINES = 5
_ID = re.compile(
    r"(?P<kind>commit|file|hunk):(?P<commit>[0-9a-f]{7,64})"
    r"(?::(?:(?P<hunk>[0-9a-f]{12})\.(?P<twin>\d+):)?(?P<path>.+))?",
    re.DOTALL,
)


class RevertArgs(Args):
    path: str
    ids: list[str] = Field(min_length=1, description="from git_suspects")


@dataclass(frozen=True)
class _Suspect:
    kind: str
    commit: str  # for a file or hunk, the commit that its change is counted from
    path: str = ""
    hunk: str | None = None
    twin: int = 0  # which of several hunks that change the same lines

    def __str__(self) -> str:
        return f"a hunk of {self.path}" if self.hunk else self.path or self.commit[:8]


@dataclass(frozen=True)
class _Removal:
    suspect: _Suspect
    path: str
    with_it: File | None
    without_it: File | None


class GitRevert(Rewrite[RevertArgs]):
    """Take suspects out of the working files, leaving HEAD and the index."""

    name = "git_revert"
    args = RevertArgs

    def rewrite(self, context: Context, args: RevertArgs) -> Rewriting:
        repo = Repo.at(context, args.path)
        suspects = _in_order(repo, args.ids)
        removals = [removal for suspect in suspects for removal in _removals(repo, suspect)]
        before = repo.working(each.path for each in removals)
        after = dict(before)
        for each in removals:
            if not all(map(is_regular, filter(None, (before[each.path], each.with_it, each.without_it)))):
                raise ToolError(f"{each.path} is a link or a submodule, which cannot be reverted here.")
            if each.suspect.kind == "file":
                # All that came after its base is in its change, whichever suspects have gone before.
                after[each.path] = three_way(repo, each.path, each.with_it, each.with_it, each.without_it)
            elif not _covered(each, suspects):
                after[each.path] = _without(repo, each, after[each.path])
        edits = [_edit(f"{repo.root}/{path}", before[path], after[path]) for path in before]
        listed = ", ".join(map(str, suspects[:5]))
        if len(suspects) > 5:
            listed += f" and {len(suspects) - 5} more"
        gone = {f"{repo.root}/{path}": _witnesses(path, removals) for path in before}
        return Rewriting(f"Revert {listed} in the working files of {repo.root}", edits, notes={"gone": gone})

    def problem(self, context: Context, args: RevertArgs, found: Edit, notes: dict[str, Any]) -> str | None:
        before, after = _lines(found.before), _lines(found.after)
        stayed = [line for line in notes["gone"][found.path] if 0 < after[line] >= before[line]]
        return f"the reverted line `{stayed[0][:80]}` is still there." if stayed else None


def _in_order(repo: Repo, ids: list[str]) -> list[_Suspect]:
    """Newest first. A change since some commit is newer than that commit."""
    suspects = [_parsed(each) for each in dict.fromkeys(ids)]
    commits = repo.commits(*(each.commit for each in suspects))
    suspects = [replace(each, commit=commit) for each, commit in zip(suspects, commits, strict=True)]
    oldest = repo.ask(git("merge-base", "--octopus", "HEAD", *commits))[0].decode().strip()
    history = repo.ask(git("rev-list", "--topo-order", "HEAD", "--not", f"{oldest}^@"))[0].decode().split()
    age = {commit: number for number, commit in enumerate(history)}
    for each in suspects:
        if each.kind == "commit" and each.commit not in age:
            raise ToolError(
                f"{each} is not in HEAD's history, so it cannot be reverted. List the suspects again."
            )
    rank = {"hunk": 0, "file": 1, "commit": 2}
    return sorted(suspects, key=lambda each: (age.get(each.commit, len(age)), rank[each.kind]))


def _parsed(text: str) -> _Suspect:
    found = _ID.fullmatch(text)
    path = found and found["path"]
    if (
        not found
        or (bool(path), bool(found["hunk"])) != (found["kind"] != "commit", found["kind"] == "hunk")
        or (path and {"", ".", "..", ".git"} & set(path.split("/")))
    ):
        raise ToolError(f"{text!r} is not a suspect's id. Take the ids from git_suspects.")
    return _Suspect(found["kind"], found["commit"], path or "", found["hunk"], int(found["twin"] or 0))


def _covered(removal: _Removal, suspects: list[_Suspect]) -> bool:
    """The whole file goes back further than this anyway."""
    older = suspects[suspects.index(removal.suspect) :]
    return any(each.kind == "file" and each.path == removal.path for each in older)


def _removals(repo: Repo, suspect: _Suspect) -> list[_Removal]:
    if suspect.kind == "commit":
        changed = deltas(*repo.ask(git("diff-tree", "-r", "-z", f"{suspect.commit}^", suspect.commit)))
        blobs = repo.contents(side for each in changed for side in (each.old, each.new))
        return [_Removal(suspect, each.path, blobs[each.new], blobs[each.old]) for each in changed]
    now = repo.working([suspect.path])[suspect.path]
    if suspect.kind == "hunk":
        return [_Removal(suspect, suspect.path, now, _without_hunk(repo, suspect, now))]
    return [_Removal(suspect, suspect.path, now, _as_committed(repo, suspect, now))]


def _as_committed(repo: Repo, suspect: _Suspect, now: File | None) -> File | None:
    for line in names(*repo.ask(git("ls-tree", "-z", suspect.commit, "--", suspect.path))):
        mode, _, sha = line.partition("\t")[0].split()
        if file := repo.contents([blob := Blob(int(mode, 8), sha)])[blob]:
            return File(file.mode, with_line_ends_of(now.data if now else b"", file.data))
    return None


def _without_hunk(repo: Repo, suspect: _Suspect, now: File | None) -> File | None:
    for patch in patches.since(replace(repo, inside=suspect.path), suspect.commit):
        for hunk in [each for each in patch.hunks if each.fingerprint == suspect.hunk][suspect.twin :]:
            if now is None or patch.status != "modified":
                return _as_committed(repo, suspect, now)
            lines, end = lines_of(now.data), hunk.start + len(lines_of(hunk.side(b"+")))
            lines[hunk.start : end] = [with_line_ends_of(now.data, hunk.side(b"-"))]
            return File(now.mode, b"".join(lines))
    raise ToolError(f"{suspect.path} no longer holds that hunk. List the suspects again.")


def _without(repo: Repo, removal: _Removal, file: File | None) -> File | None:
    try:
        return three_way(repo, removal.path, removal.with_it, file, removal.without_it)
    except ConflictError:
        raise ToolError(
            f"Reverting {removal.suspect} conflicts with later changes to {removal.path}. "
            "Nothing was changed. Revert those along with it."
        ) from None


def _edit(path: str, before: File | None, after: File | None) -> Edit:
    """A file that comes or goes needs its mode on record, and any other keeps its own."""
    only = None if before and after else before or after
    return Edit(
        path,
        before.data if before else None,
        after.data if after else None,
        stat.S_IMODE(only.mode) if only else None,
    )


def _lines(data: bytes | None) -> Counter[str]:
    return Counter(line.strip() for line in (data or b"").decode(errors="replace").splitlines())


def _witnesses(path: str, removals: list[_Removal]) -> list[str]:
    """Some lines that only the suspects brought, for the verification to look for."""
    brought: dict[str, None] = {}
    for each in (each for each in removals if each.path == path):
        with_it, without_it = (
            _lines(file.data if file else None) for file in (each.with_it, each.without_it)
        )
        back = without_it - with_it
        brought = {line: None for line in brought if line not in back}
        brought |= {line: None for line in with_it if line not in without_it and 0 < len(line) < 200}
    return list(brought)[:WITNESS_LINES]
