"""Works out what another commit makes of the files and the index, with local patches on top."""

from dataclasses import dataclass

from orchestrator_tools.errors import ToolError
from orchestrator_tools.source.merging import ConflictError, alike, lost_in_carrying, three_way
from orchestrator_tools.source.repo import SUBMODULE, File, Repo, deltas, git, names, unshown

_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")


@dataclass(frozen=True)
class Patch:
    """A local patch in a file that the two commits differ in."""

    path: str  # where it lies afterwards
    old: bytes
    patched: bytes
    new: bytes


@dataclass(frozen=True)
class Carried:
    """Each path's file before and after."""

    files: dict[str, tuple[File | None, File | None]]
    index: dict[str, tuple[File | None, File | None]]
    patches: list[Patch]
    beside: list[str]  # local work in files that stay as they are
    submodules: list[str]


def carry(repo: Repo, head: str, target: str) -> Carried:
    raw, raw_staged, renamed, status, flagged = repo.ask(
        git("diff-tree", "-r", "-z", "--no-renames", head, target),
        git("diff-index", "--cached", "-z", "--no-renames", head, "--"),
        git("diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status", head, target),
        repo.status(),
        git("ls-files", "-z", "-t"),
    )
    changed = {each.path: each for each in deltas(raw)}
    _refuse_what_cannot_be_carried(repo, set(changed), names(flagged))
    staged = {each.path: each.new for each in deltas(raw_staged) if each.path in changed}
    blobs = repo.contents([*staged.values(), *(side for d in changed.values() for side in (d.old, d.new))])
    old = {path: blobs[delta.old] for path, delta in changed.items()}
    new = {path: blobs[delta.new] for path, delta in changed.items()}
    submodules = [p for p in changed if any(each and each.mode == SUBMODULE for each in (old[p], new[p]))]
    working = repo.working(path for path in changed if path not in submodules)
    index = {path: blobs[staged.get(path, delta.old)] for path, delta in changed.items()}
    renames = dict(zip(names(renamed)[1::3], names(renamed)[2::3], strict=True))
    files, patches = _moved(repo, old, working, new, renames)
    _refuse_obstacles(repo, files)
    beside = [line[3:] for line in names(status) if line[3:] not in changed]
    return Carried(files, _moved(repo, old, index, new, renames)[0], patches, beside, submodules)


def _moved(
    repo: Repo,
    old: dict[str, File | None],
    local: dict[str, File | None],
    new: dict[str, File | None],
    renames: dict[str, str],
) -> tuple[dict[str, tuple[File | None, File | None]], list[Patch]]:
    # A patch follows its file to a new name, if that name is free.
    follows = {a: b for a, b in renames.items() if local.get(a) and b in local and local[b] is None}
    after: dict[str, File | None] = dict.fromkeys(follows)
    patches, conflicts = [], []
    for path in local.keys() - follows.values():
        to, base, ours = follows.get(path, path), old[path], local[path]
        try:
            after[to] = merged = three_way(repo, path, base, ours, theirs := new[to])
        except ConflictError:
            conflicts.append(path)
            continue
        if base and ours and theirs and merged and not alike(base, ours):
            patches.append(Patch(to, base.data, ours.data, theirs.data))
            if lost := lost_in_carrying(to, base.data, ours.data, theirs.data, merged.data):
                conflicts.append(f"{path} ({lost})")
    if conflicts:
        raise _conflict(conflicts)
    return {path: (local[path], after[path]) for path in sorted(local) if local[path] != after[path]}, patches


def _refuse_what_cannot_be_carried(repo: Repo, changed: set[str], flagged: list[str]) -> None:
    if any(line[0] == "M" for line in flagged) or any(repo.lookup(_UNFINISHED)):
        raise ToolError(f"A merge or the like is under way in {repo.root}. Finish or abort it first.")
    if sparse := [line[2:] for line in flagged if line[0] == "S" and line[2:] in changed]:
        raise ToolError(f"git is told to skip {sparse[0]}, which would have to change. Check out by hand.")
    paths = b"".join(unshown(path) + b"\0" for path in changed)
    fields = names(*repo.ask(git("check-attr", "-z", "--stdin", "filter", stdin=paths)))
    for path, driver in zip(fields[::3], fields[2::3], strict=True):
        if driver not in ("unspecified", "unset"):
            raise ToolError(f"{path} would have to pass git's {driver} filter. Check out by hand.")


def _refuse_obstacles(repo: Repo, files: dict[str, tuple[File | None, File | None]]) -> None:
    found = repo.steps([["obstacles", path] for path, (before, _) in files.items() if before is None])
    going = {path for path, (_, after) in files.items() if after is None}
    if staying := {path for paths in found for path in paths} - going:
        raise _conflict(list(staying))


def _conflict(paths: list[str]) -> ToolError:
    listed = ", ".join(sorted(paths)[:10]) + (" and more" if len(paths) > 10 else "")
    return ToolError(
        f"Local changes conflict with that commit in {listed}. Nothing was changed. "
        "Choose another commit, or merge those files by hand."
    )
