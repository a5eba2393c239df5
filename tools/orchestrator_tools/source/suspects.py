"""Lists the commits, files and hunks that can be tested by reverting them."""

import posixpath
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.errors import ToolError, did_you_mean
from orchestrator_tools.host.output import capped
from orchestrator_tools.source import patches
from orchestrator_tools.source.history import log
from orchestrator_tools.source.patches import FilePatch
from orchestrator_tools.source.repo import Repo, git, names, shown
from orchestrator_tools.source.suspect_list import Listed, read_list

MOST_COMMITS = 500
LONGEST_DIFF = 4000
ALL_DIFFS = 150_000
_LOGS = (".log", ".out")


class SuspectsArgs(Args):
    path: str
    base: str | None = Field(None, description="a good commit; without it, HEAD")
    listed: Any = Field(None, description="only these: [{commit|file, hunk?, tier?, required?}]")
    commits_only: bool = False
    leave_out: list[str] = Field([], description="full paths of changed files")


class Suspect(BaseModel):
    id: str = Field(description="for git_revert")
    label: str
    commit: str | None = None
    parent: str | None = None
    tier: int | None = None
    note: str | None = None
    diff: str


class Suspects(BaseModel):
    items: list[Suspect]
    required: list[str] = []
    count: int
    note: str = ""


@probe()
def git_suspects(context: Context, args: SuspectsArgs) -> Suspects:
    """List the commits and local changes since a good commit, for git_revert."""
    repo = Repo.at(context, args.path)
    base, head = repo.commits(args.base or "HEAD", "HEAD")
    if args.listed is None:
        found = _since(repo, base, head, args)
    else:
        found = _listed(repo, base, read_list(args.listed))
    for item in found.items:
        item.diff = capped(item.diff, min(LONGEST_DIFF, ALL_DIFFS // found.count))
    return found


def _since(repo: Repo, base: str, head: str, args: SuspectsArgs) -> Suspects:
    between, behind = repo.ask(
        git("rev-list", "--first-parent", f"-{MOST_COMMITS + 1}", f"{base}..{head}"),
        git("rev-list", "-1", f"{head}..{base}"),
    )
    if len(between.split()) > MOST_COMMITS:
        raise ToolError(f"More than {MOST_COMMITS} commits follow {base[:8]}. Give a later `base`.")
    items = _commits(repo, between.decode().split())
    notes = [f"{base[:8]} holds commits that HEAD lacks, and those are not listed."] if behind else []
    changed = [] if args.commits_only else patches.since(repo, head)
    local = [patch for patch in changed if f"{repo.root}/{patch.path}" not in args.leave_out]
    kept = [p for p in local if p.status != "untracked" or (p.hunks and not p.path.endswith(_LOGS))]
    if len(kept) < len(local):
        notes.append(
            f"{len(local) - len(kept)} untracked logs, binaries, empty or unread files are left out."
        )
    items += [_file(head, patch) for patch in kept]
    return Suspects(items=items, count=len(items), note=" ".join(notes))


def _commits(repo: Repo, commits: list[str]) -> list[Suspect]:
    if not commits:
        return []
    lines = names(*repo.ask(log("%H %P\t%s", "--no-walk=unsorted", *commits)))
    heads = [(*ids.split()[:2], subject) for ids, subject in (line.split("\t", 1) for line in lines)]
    if first := next((each for each in heads if len(each) < 3), None):
        raise ToolError(f"{first[0][:8]} has no parent here, so it cannot be reverted. Leave it out.")
    diffs = repo.ask(*(patches.diff(parent, sha, most=LONGEST_DIFF * 8) for sha, parent, _ in heads))
    return [
        Suspect(
            id=f"commit:{sha}", label=f"{sha[:8]} {subject[:72]}", commit=sha, parent=parent, diff=shown(d)
        )
        for (sha, parent, subject), d in zip(heads, diffs, strict=True)
    ]


def _file(base: str, patch: FilePatch) -> Suspect:
    return Suspect(id=f"file:{base}:{patch.path}", label=patch.path, diff=patch.text())


def _hunk(base: str, patch: FilePatch, number: int) -> Suspect:
    hunk = patch.hunks[number - 1]
    twins = [each.fingerprint for each in patch.hunks[: number - 1]].count(hunk.fingerprint)
    return Suspect(
        id=f"hunk:{base}:{hunk.fingerprint}.{twins}:{patch.path}",
        label=f"{patch.path}#{number}",
        diff=replace(patch, hunks=[hunk]).text(),
    )


def _listed(repo: Repo, base: str, entries: list[Listed]) -> Suspects:
    changed = patches.since(replace(repo, inside="."), base) if any(each.file for each in entries) else []
    by_path = {patch.path: patch for patch in changed}
    shas = repo.lookup([each.commit or "" for each in entries])
    commits = {each.commit: each for each in _commits(repo, list(dict.fromkeys(filter(None, shas))))}
    answers = repo.steps([git("merge-base", "--is-ancestor", sha or "", "HEAD") for sha in commits])
    elsewhere = {sha for sha, (code, _, _) in zip(commits, answers, strict=True) if code}
    found: dict[str, tuple[Suspect, Listed]] = {}
    for number, (entry, sha) in enumerate(zip(entries, shas, strict=True), start=1):
        patch = _patch_of(repo, entry.file, by_path)
        if problem := _problem(entry, patch, sha, by_path, base, sha in elsewhere):
            raise ToolError(f"Suspect {number}: {problem}")
        item = (
            (_hunk(base, patch, entry.hunk) if entry.hunk else _file(base, patch)) if patch else commits[sha]
        )
        if item.id in found:
            raise ToolError(f"Suspect {number}: {item.label} is listed twice. Keep one.")
        found[item.id] = item.model_copy(update={"tier": entry.tier, "note": entry.note}), entry
    required = [item for item, entry in found.values() if entry.required]
    items = [item for item, entry in found.values() if not entry.required]
    _refuse_overlap(repo, base, items, required)
    items.sort(key=lambda item: (item.tier is None, item.tier or 0))
    return Suspects(items=items, required=[item.label for item in required], count=len(items))


def _patch_of(repo: Repo, file: str | None, changed: dict[str, FilePatch]) -> FilePatch | None:
    """A file may be named from the checkout's root, from the folder asked about, or in full."""
    paths = (posixpath.join(repo.root, folder, file) for folder in (".", repo.inside)) if file else ()
    return next(filter(None, (changed.get(posixpath.relpath(path, repo.root)) for path in paths)), None)


def _problem(
    entry: Listed,
    patch: FilePatch | None,
    sha: str | None,
    changed: dict[str, FilePatch],
    base: str,
    elsewhere: bool,
) -> str | None:
    if patch and (entry.hunk or 0) > len(patch.hunks):
        return f"{patch.path} has {len(patch.hunks)} hunks since {base[:8]}. diff_read numbers them."
    if not patch and sha and elsewhere:
        return f"{sha[:8]} is not in HEAD's history, so it is not in effect. Leave it out."
    if patch or sha:
        return None
    if not entry.file:
        return f"{entry.commit!r} names no commit. Check it, and put it in quotes."
    hint = did_you_mean(entry.file, list(changed)[:20]) or " Give an earlier `base`."
    what = "no commit and no file" if entry.commit else "no file"
    return f"{entry.file!r} is {what} changed since {base[:8]}.{hint}"


def _refuse_overlap(repo: Repo, base: str, items: list[Suspect], required: list[Suspect]) -> None:
    """Reverting a whole file would take a required change in it along."""
    whole = {item.label for item in items if item.id.startswith("file:")}
    for item in required if whole else []:
        paths = [item.id.split(":", 3)[-1]]
        if item.commit:
            later, touched = repo.ask(
                git("rev-list", "-1", f"{base}..{item.commit}"),
                git("diff-tree", "-r", "-z", "--name-only", item.parent or "", item.commit),
            )
            paths = names(touched) if later else []
        if shared := whole.intersection(paths):
            raise ToolError(
                f"Reverting {min(shared)} would also revert {item.label}, which is required. "
                "List that file's other hunks instead; diff_read numbers them."
            )
