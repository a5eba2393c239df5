"""What every change to files shares: save the old bytes, replace atomically, read back, put back."""

import ast
import difflib
import hashlib
import json
import re
import warnings
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from orchestrator_tools.context import Context
from orchestrator_tools.contract import A, Mutation, Plan, Preview, Verification, Writes
from orchestrator_tools.errors import ToolError
from orchestrator_tools.files.shared_caches import is_shared
from orchestrator_tools.host.output import MOST_CHARACTERS, capped

LARGEST_FILE = 8 << 20
NO_NEWLINE = "\\ No newline at end of file"


@dataclass(frozen=True)
class Edit:
    """None stands for a file that is not there."""

    path: str
    before: bytes | None
    after: bytes | None
    mode: int | None = None


@dataclass(frozen=True)
class Rewriting:
    summary: str
    edits: list[Edit]
    warnings: list[str] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)  # kept for `problem`, and given as the result


class SavedEdit(BaseModel):
    path: str
    before: str | None  # digests, which also name the saved copies
    after: str | None
    mode: int | None = None


class RewriteRecord(BaseModel):
    args: dict[str, Any]
    edits: list[SavedEdit]
    notes: dict[str, Any] = {}


def digest(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def read_for_edit(context: Context, path: str) -> tuple[str, bytes]:
    """A file's real path and its bytes, if it is ours to replace."""
    data = context.host.read(path, 0, LARGEST_FILE + 1)
    info = context.host.stat(path)
    if info is None or len(data) > LARGEST_FILE:
        raise ToolError(f"{path} is larger than the {LARGEST_FILE >> 20} MB that can be edited.")
    if is_shared(context, info.real_path):
        raise ToolError(
            f"{path} is a model cache's shared file, which other users of the model read too. "
            "Use model_copy to make a folder that links to the weights, and serve from there."
        )
    return info.real_path, data


class Rewrite(Mutation[A, RewriteRecord]):
    record = RewriteRecord

    @abstractmethod
    def rewrite(self, context: Context, args: A) -> Rewriting:
        """Work out the new bytes."""

    @abstractmethod
    def problem(self, context: Context, args: A, found: Edit, notes: dict[str, Any]) -> str | None:
        """What is wrong with a file as it was read back, judged without the code that wrote it."""

    def prepare(self, context: Context, args: A) -> Plan[RewriteRecord]:
        rewriting = self.rewrite(context, args)
        edits = [edit for edit in rewriting.edits if edit.before != edit.after]
        for edit in edits:
            if (problem := syntax_problem(edit.path, edit.after)) and not syntax_problem(
                edit.path, edit.before
            ):
                raise ToolError(f"The edit would break {edit.path}, so it was not made: {problem}")
        diff = "".join(map(unified_diff, edits))
        preview = Preview(
            summary=rewriting.summary,
            diff=capped(diff),
            diff_is_cut=len(diff) > MOST_CHARACTERS,
            warnings=rewriting.warnings,
            touches=[edit.path for edit in edits],
            needed=bool(edits),
            read_at_start=True,
        )
        saved = [
            SavedEdit(path=e.path, before=digest(e.before), after=digest(e.after), mode=e.mode) for e in edits
        ]
        copies = {
            f"files/{digest(data)}": data for e in edits for data in (e.before, e.after) if data is not None
        }
        return Plan(
            preview, RewriteRecord(args=args.model_dump(), edits=saved, notes=rewriting.notes), copies
        )

    def writes(self, record: RewriteRecord) -> Writes:
        return Writes([edit.path for edit in record.edits])

    def apply(self, context: Context, record: RewriteRecord) -> None:
        for edit in record.edits:
            context.host.replace(edit.path, _copy(context, edit.after), expect=edit.before, mode=edit.mode)

    def verify(self, context: Context, record: RewriteRecord) -> Verification:
        args = self.args.model_validate(record.args)
        digests = context.host.digests([edit.path for edit in record.edits])
        for edit, now in zip(record.edits, digests, strict=True):
            if now not in (edit.before, edit.after) and _is_ours(context, now):
                continue  # checked when it was made; a later change of ours has built on it
            if now != edit.after:
                theirs = (
                    all(d != e.after for e, d in zip(record.edits, digests, strict=True))
                    and now != edit.before
                )
                what = "was changed by someone else first" if theirs else "does not hold the change"
                return Verification(ok=False, detail=f"{edit.path} {what}.", untouched=theirs)
            found = Edit(
                edit.path, _copy(context, edit.before), context.host.read(edit.path) if now else None
            )
            if problem := self.problem(context, args, found, record.notes):
                return Verification(ok=False, detail=f"{edit.path}: {problem}")
        count = len(record.edits)
        detail = f"Read back and checked {count} file{'s' * (count != 1)}."
        return Verification(ok=True, detail=detail, result=record.notes)

    def undo(self, context: Context, record: RewriteRecord) -> None:
        refused = []
        for edit, now in zip(record.edits, context.host.digests([e.path for e in record.edits]), strict=True):
            if _is_undone(context, edit, now):
                continue
            restored = _copy(context, edit.before)
            if now != edit.after:
                restored = _take_out(context, edit, now)
                if restored is None:
                    refused.append(_left_alone(context, edit))
                    continue
            context.host.replace(edit.path, restored, expect=now, mode=edit.mode)
        if refused:
            raise ToolError(" ".join(refused))

    def verify_undo(self, context: Context, record: RewriteRecord) -> Verification:
        digests = context.host.digests([edit.path for edit in record.edits])
        for edit, now in zip(record.edits, digests, strict=True):
            if not _is_undone(context, edit, now):
                return Verification(ok=False, detail=f"{edit.path} is not as it was.")
        return Verification(ok=True, detail="The files are as they were, by their digests.")


def _copy(context: Context, name: str | None) -> bytes | None:
    return None if name is None else context.outer_host.read(context.saved(f"files/{name}"))


def _is_ours(context: Context, name: str | None) -> bool:
    return name is not None and context.outer_host.stat(context.saved(f"files/{name}")) is not None


def _merged_note(context: Context, edit: SavedEdit, result: str | None) -> str:
    return context.saved(f"merged/{edit.after}-{result}")


def _is_undone(context: Context, edit: SavedEdit, now: str | None) -> bool:
    return now == edit.before or context.outer_host.stat(_merged_note(context, edit, now)) is not None


def _take_out(context: Context, edit: SavedEdit, now: str | None) -> bytes | None:
    """Take one edit out of a file that this run has changed again since, as a clean-up may."""
    if not _is_ours(context, now) or edit.before is None or edit.after is None:
        return None
    base, ours, theirs = (_copy(context, name) or b"" for name in (edit.after, now, edit.before))
    merged = merge(base, ours, theirs)
    if merged is not None:
        context.outer_host.save(context.saved(f"files/{digest(merged)}"), merged)
        context.outer_host.save(_merged_note(context, edit, digest(merged)), b"")
    return merged


def _left_alone(context: Context, edit: SavedEdit) -> str:
    copy = (
        f"The original is saved at {context.saved(f'files/{edit.before}')}." if edit.before else "It was new."
    )
    return f"{edit.path} was changed by someone else since, so it was left alone. {copy}"


def merge(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Both sides' changes to `base`, by line; None if they overlap."""
    lines = base.splitlines(keepends=True)
    hunks = sorted(
        (start, end, other[first:last])
        for other in (ours.splitlines(keepends=True), theirs.splitlines(keepends=True))
        for tag, start, end, first, last in difflib.SequenceMatcher(None, lines, other).get_opcodes()
        if tag != "equal"
    )
    merged: list[bytes] = []
    done = 0
    for start, end, replacement in hunks:
        if start < done:
            return None
        merged += lines[done:start] + replacement
        done = end
    return b"".join(merged + lines[done:])


def unified_diff(edit: Edit) -> str:
    """As git writes one, line ends included, but for its absolute paths."""
    texts = [(data or b"").decode(errors="replace") for data in (edit.before, edit.after)]
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in texts)
    old_name, new_name = ("/dev/null" if data is None else edit.path for data in (edit.before, edit.after))
    lines = difflib.unified_diff(old, new, old_name, new_name)
    return "".join(line if line.endswith("\n") else f"{line}\n{NO_NEWLINE}\n" for line in lines)


def syntax_problem(path: str, data: bytes | None) -> str | None:
    """Why a Python, JSON or YAML file does not parse."""
    try:
        if data is not None and path.endswith((".py", ".pyi")):
            with warnings.catch_warnings(action="ignore"):
                compile(ast.parse(data), path, "exec", dont_inherit=True)
        elif data is not None and path.endswith(".json"):
            json.loads(data)
        elif data is not None and path.endswith((".yaml", ".yml")):
            list(YAML(typ="safe", pure=True).compose_all(data))
    except (SyntaxError, ValueError, YAMLError, RecursionError) as error:
        return " ".join(str(error).split())
    return None
