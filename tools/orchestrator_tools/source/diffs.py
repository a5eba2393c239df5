"""How the engine's source differs from a commit, or from what pip installed."""

import re

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.output import MOST_CHARACTERS, capped
from orchestrator_tools.host.values import FileInfo
from orchestrator_tools.source import patches
from orchestrator_tools.source.originals import against_record
from orchestrator_tools.source.patches import FilePatch, Status
from orchestrator_tools.source.repo import NoCheckoutError, Repo, existing, git, names, shown

MOST_FILES = 300
LONGEST_HUNK = 6000


class DiffArgs(Args):
    path: str
    range: str | None = Field(None, description="A..B, or A for all since A; without it, uncommitted work")


class NumberedHunk(BaseModel):
    number: int
    text: str


class FileDiff(BaseModel):
    path: str
    status: Status
    hunks: list[NumberedHunk] | None = Field(description="null if they are not shown")


class Diff(BaseModel):
    root: str = Field(description="paths start here")
    changed_files: list[str]
    files: list[FileDiff]
    left_out_local: list[str] = Field([], description="uncommitted files that the range does not cover")
    capped: bool
    note: str


@probe()
def diff_read(context: Context, args: DiffArgs) -> Diff:
    """Show the source's changes by file and numbered hunk."""
    info = existing(context, args.path)
    try:
        repo = Repo.at(context, info)
    except NoCheckoutError as error:
        if args.range:
            raise
        return _since_installed(context, info, error)
    first, dots, last = re.split(r"(\.\.\.?|$)", args.range or "HEAD", maxsplit=1)
    old, new = repo.commits(first or "HEAD", last or "HEAD")
    if not dots:
        note = f"From {old[:8]} to the working files, with uncommitted and untracked work."
        return _shown(repo.root, patches.since(repo, old), note)
    if dots == "...":
        old = repo.ask(git("merge-base", old, new))[0].decode().strip()
    changes, status = repo.ask(patches.diff(old, new, inside=repo.inside), repo.status())
    local, note = [line[3:] for line in names(status)], f"From {old[:8]} to {new[:8]}."
    if local:
        note += f" This leaves out local changes to {len(local)} files; give {old[:8]} alone to include them."
    result = _shown(repo.root, patches.parse(changes), note)
    result.left_out_local = local[:MOST_FILES]
    return result


def _since_installed(context: Context, info: FileInfo, why_no_git: NoCheckoutError) -> Diff:
    if (record := against_record(context, info)) is None:
        raise ToolError(f"No wheel's RECORD covers {info.path}, so its changes are unknown. {why_no_git}")
    changed = [FilePatch(each.path, each.status) for each in record[1]]
    return _shown(record[0], changed, "Compared with the wheel's RECORD, which tells files but not lines.")


def _shown(root: str, changed: list[FilePatch], note: str) -> Diff:
    files, room, cut = [], MOST_CHARACTERS, len(changed) > MOST_FILES
    for patch in changed[:MOST_FILES]:
        hunks = []
        for number, hunk in enumerate(patch.hunks, start=1):
            text = shown(hunk.text)
            cut = cut or room <= 0 or len(text) > LONGEST_HUNK
            if room > 0:
                hunks.append(NumberedHunk(number=number, text=capped(text, LONGEST_HUNK)))
                room -= len(hunks[-1].text)
        files.append(FileDiff(path=patch.path, status=patch.status, hunks=hunks or None))
    if cut:
        note += f" {len(changed)} files changed, and not all is shown. Ask about one file or folder."
    return Diff(root=root, changed_files=[each.path for each in files], files=files, capped=cut, note=note)
