"""Moves a checkout to another commit with its local patches, and back from saved bytes."""

import io
import zipfile
from dataclasses import replace
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from orchestrator_tools.context import Context, together
from orchestrator_tools.contract import Args, Mutation, Plan, Preview, Verification, Writes
from orchestrator_tools.errors import ToolError
from orchestrator_tools.files.rewrite import digest
from orchestrator_tools.host.output import capped
from orchestrator_tools.source import tree_state
from orchestrator_tools.source.carrying import Carried, carry
from orchestrator_tools.source.merging import ConflictError, lost_in_carrying, three_way
from orchestrator_tools.source.repo import MOST_BYTES, File, Repo, git, shown
from orchestrator_tools.source.tree_state import Head, digest_of, read_head, read_index

NOT_RESTORED = "A checkout does not restore compiled packages, installed dependencies or the environment."

Saved = tuple[int, str] | None  # a file's mode and digest
Files = dict[str, File | None]


class CheckoutArgs(Args):
    path: str
    ref: str


class CheckoutRecord(BaseModel):
    root: str
    before: Head
    after: Head
    files: dict[str, tuple[Saved, Saved]]
    index: dict[str, tuple[Saved, Saved]]
    patches: dict[str, list[str]]  # the old, patched and new content of each carried file
    beside: dict[str, str | None]  # local Python work that must stay as it is
    bundle: str  # the saved archive of all those contents, by digest
    attributes: dict[str, Any] = {}  # groups, ACLs and folders' modes, which git does not keep


class GitCheckout(Mutation[CheckoutArgs, CheckoutRecord]):
    """Check out a commit or branch, carrying local patches across."""

    name = "git_checkout"
    args = CheckoutArgs
    record = CheckoutRecord

    def prepare(self, context: Context, args: CheckoutArgs) -> Plan[CheckoutRecord]:
        repo = replace(Repo.at(context, args.path), inside=".")
        before, after = together(lambda: read_head(repo), lambda: _named(repo, args.ref))
        after = before if args.ref in ("HEAD", "@") else after
        carried = carry(repo, before.commit, after.commit)
        contents: dict[str, bytes] = {}

        def keep(data: bytes) -> str:
            contents[name := digest(data) or ""] = data
            return name

        def saved(pair: tuple[File | None, File | None]) -> list[Saved]:
            return [(file.mode, keep(file.data)) if file else None for file in pair]

        beside = [path for path in carried.beside if path.endswith(".py")]
        described = {
            "files": {path: saved(pair) for path, pair in carried.files.items()},
            "index": {path: saved(pair) for path, pair in carried.index.items()},
            "patches": {p.path: [keep(p.old), keep(p.patched), keep(p.new)] for p in carried.patches},
            "beside": {path: digest_of(file) for path, file in repo.working(beside).items()},
        }
        archive = _archive(contents)
        described_too = {
            "root": repo.root,
            "attributes": repo.steps([["attributes", list(carried.files)]])[0],
            "before": before,
            "after": after,
            "bundle": f"{digest(archive)}.zip",
        }
        record = CheckoutRecord.model_validate(described | described_too)
        # Under these names, the undo of an edit to a patched file knows the merged content as this run's.
        merged = [carried.files[each.path][1] for each in carried.patches if each.path in carried.files]
        copies = {f"files/{digest(file.data)}": file.data for file in merged if file}
        return Plan(_preview(record, carried), record, {record.bundle: archive, **copies})

    def writes(self, record: CheckoutRecord) -> Writes:
        return Writes([f"{record.root}/{path}" for path in record.files])

    def apply(self, context: Context, record: CheckoutRecord) -> None:
        move = _Move(context, record)
        head, files, index = move.now()
        if (head, files, index) != (record.before, *move.side(0)):
            raise ToolError(f"{record.root} has changed since it was read, so it was left alone. Try again.")
        move.check_branch(record.after)
        new_files, new_index = move.side(1)
        tree_state.set_index(move.repo, new_index, head)  # first, since a busy git makes it fail
        tree_state.set_files(move.repo, files, new_files)
        move.repo.steps([["restore_attributes", record.attributes, False]], reads=False)
        tree_state.set_head(move.repo, head, record.after)

    def verify(self, context: Context, record: CheckoutRecord) -> Verification:
        move = _Move(context, record)
        (head, files, index), (new_files, new_index) = move.now(), move.side(1)
        wrong = [path for path in files if files[path] != new_files[path] and not move.is_ours(files[path])]
        wrong += [f"the index entry of {path}" for path in index if index[path] != new_index[path]]
        if head != record.after:
            wrong.append("HEAD")
        if wrong:
            begun = any(files[path] == new_files[path] for path in files) or head == record.after
            begun = begun or any(index[path] == new_index[path] for path in index)
            detail = f"Not as at {record.after}: {', '.join(wrong[:5])}."
            return Verification(ok=False, detail=detail, untouched=not begun)
        if lost := move.lost_patch():
            return Verification(ok=False, detail=lost)
        local = sorted({*record.patches, *record.beside})
        kept = f" Local patches are still in effect in {_files(len(local))}." if local else ""
        return Verification(
            ok=True,
            detail=f"HEAD is at {record.after}.{kept} {NOT_RESTORED}",
            result={"head": head.commit, "branch": head.branch, "carried": local},
        )

    def undo(self, context: Context, record: CheckoutRecord) -> None:
        move = _Move(context, record)
        (head, files, index), (_, new_index), (_, old_index) = move.now(), move.side(1), move.side(0)
        theirs = [] if head in (record.before, record.after) else ["HEAD"]
        theirs += [f"the index entry of {p}" for p in index if index[p] not in (old_index[p], new_index[p])]
        restored: Files = {}
        for path, file in files.items():
            try:
                restored[path] = move.restored(path, file)
            except ConflictError:
                theirs.append(path)
        if theirs:
            raise ToolError(
                f"Someone changed {', '.join(theirs[:10])} in {record.root} since, so the checkout was left "
                f"alone. Take that change back and undo again, or return to {record.before} by hand. "
                f"The old contents are saved in {context.saved(record.bundle)}."
            )
        move.check_branch(record.before)
        tree_state.set_index(move.repo, {p: old_index[p] for p in index if index[p] != old_index[p]}, head)
        tree_state.set_files(move.repo, files, restored)
        move.repo.steps([["tidy", path] for path in files], reads=False)
        move.repo.steps([["restore_attributes", record.attributes, True]], reads=False)
        tree_state.set_head(move.repo, head, record.before)

    def verify_undo(self, context: Context, record: CheckoutRecord) -> Verification:
        move = _Move(context, record)
        (head, files, index), (_, old_index) = move.now(), move.side(0)
        wrong = [path for path in files if not move.is_undone(path, files[path])]
        if index != old_index:
            wrong.append("the index")
        if head != record.before:
            wrong.append("HEAD")
        if wrong:
            return Verification(ok=False, detail=f"Not as it was in {record.root}: {', '.join(wrong[:5])}.")
        return Verification(ok=True, detail=f"The files, the index and HEAD are as they were at {head}.")


class _Move:
    """A recorded checkout, with its saved contents."""

    def __init__(self, context: Context, record: CheckoutRecord) -> None:
        self.context, self.record, self.repo = context, record, Repo(context, record.root)

    @cached_property
    def _bundle(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(
            io.BytesIO(self.context.outer_host.read(self.context.saved(self.record.bundle), 0, MOST_BYTES))
        )

    def _file(self, saved: Saved) -> File | None:
        return File(saved[0], self._bundle.read(saved[1])) if saved else None

    def side(self, which: int) -> tuple[Files, Files]:
        """The working files and the index, before (0) or after (1)."""
        files, index = (
            {path: self._file(pair[which]) for path, pair in pairs.items()}
            for pairs in (self.record.files, self.record.index)
        )
        return files, index

    def now(self) -> tuple[Head, Files, Files]:
        head, files, index = together(
            lambda: read_head(self.repo),
            lambda: self.repo.working(self.record.files),
            lambda: read_index(self.repo, self.record.index),
        )
        return head, files, index

    def check_branch(self, head: Head) -> None:
        if head.branch and self.repo.lookup([f"refs/heads/{head.branch}"]) != [head.commit]:
            raise ToolError(
                f"The branch {head.branch} is no longer at {head.commit[:8]}, so {self.record.root} was left "
                "alone. Check out by hand."
            )

    def is_ours(self, file: File | None) -> bool:
        """Another change of this run, such as a clean-up, wrote it."""
        return file is not None and self._has(f"files/{digest(file.data)}")

    def lost_patch(self) -> str | None:
        files = self.repo.working([*self.record.patches, *self.record.beside])
        for path, names in self.record.patches.items():
            old, patched, new = map(self._bundle.read, names)
            file, written = files[path], self.record.files.get(path)
            if written and file != self._file(written[1]) and self.is_ours(file):
                continue
            if lost := lost_in_carrying(path, old, patched, new, file.data if file else b""):
                return f"The local patch to {path} is not in effect: {lost}."
        for path, wanted in self.record.beside.items():
            if digest_of(files[path]) != wanted and not self.is_ours(files[path]):
                return f"The local work in {path} is not as it was."
        return None

    def is_undone(self, path: str, now: File | None) -> bool:
        return now == self._file(self.record.files[path][0]) or self._has(self._note(path, now))

    def restored(self, path: str, now: File | None) -> File | None:
        """The file without this checkout, and with whatever else this run has done to it since."""
        before, after = map(self._file, self.record.files[path])
        if now == after:
            return before
        if self.is_undone(path, now):
            return now
        if not self.is_ours(now):
            raise ConflictError(path)
        merged = three_way(self.repo, path, after, now, before)
        if merged:
            self.context.outer_host.save(self.context.saved(f"files/{digest(merged.data)}"), merged.data)
        self.context.outer_host.save(self.context.saved(self._note(path, merged)), b"")
        return merged

    def _note(self, path: str, result: File | None) -> str:
        return f"merged/{digest(f'{self.record.bundle} {path}'.encode())}-{digest_of(result)}"

    def _has(self, name: str) -> bool:
        return self.context.outer_host.stat(self.context.saved(name)) is not None


def _named(repo: Repo, ref: str) -> Head:
    """A local branch wins over a tag of the same name, as in `git checkout`."""
    [listed] = repo.ask(git("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads"))
    for commit, name in (line.split(" ", 1) for line in shown(listed).splitlines()):
        if name in (ref, f"refs/heads/{ref}"):
            return Head(commit=commit, branch=name.removeprefix("refs/heads/"))
    return Head(commit=repo.commits(ref)[0], branch=None)


def _archive(contents: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in contents.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def _files(number: int) -> str:
    return "1 file" if number == 1 else f"{number} files"


def _preview(record: CheckoutRecord, carried: Carried) -> Preview:
    local = len(carried.patches) + len(carried.beside)
    carrying = f", keeping local work in {_files(local)}" if local else ""
    verbs = {
        path: "add" if not old else "change" if new else "delete"
        for path, (old, new) in carried.files.items()
    }
    return Preview(
        summary=f"Move {record.root} from {record.before} to {record.after}{carrying}",
        diff=capped("".join(f"{verb} {path}\n" for path, verb in verbs.items())),
        warnings=[f"The submodule {path} keeps its files." for path in carried.submodules],
        touches=[f"{record.root}/{path}" for path in carried.files],
        needed=record.before != record.after,
        read_at_start=True,
    )
