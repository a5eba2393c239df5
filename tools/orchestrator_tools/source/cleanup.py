"""Finds and removes debug prints in a file or tree. Only the files that a search hits are parsed."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context, together
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.errors import ToolError
from orchestrator_tools.files.rewrite import Edit, Rewrite, Rewriting, digest, read_for_edit
from orchestrator_tools.pysource.cleanup_check import cleanup_problem
from orchestrator_tools.pysource.print_block import own_prints
from orchestrator_tools.pysource.source import Source, span
from orchestrator_tools.pysource.vocabulary import MARKER, OWN_PREFIX
from orchestrator_tools.source.originals import Original, originals
from orchestrator_tools.source.prints import in_use_note
from orchestrator_tools.source.repo import existing

if TYPE_CHECKING:
    from orchestrator_tools.pysource.cleanup import Cleaned

MOST_FILES = 2000
MOST_SHOWN = 50
_OURS, _IN_USE = OWN_PREFIX.encode(), b"_orchestrator_in_use_"
_AS_COMMENT = b"#" + _IN_USE


class CleanupArgs(Args):
    path: str = Field(description="a file or folder")
    tag: str | None = Field(None, description="without it, uncommitted prints marked as debugging")


class Print(BaseModel):
    path: str
    line: int
    text: str


@dataclass
class _Survey:
    edits: list[Edit] = field(default_factory=list)
    removed: list[Print] = field(default_factory=list)
    left: list[tuple[Print, str]] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)  # why some files could not be judged


def _survey(context: Context, args: CleanupArgs) -> _Survey:
    if args.tag is not None and not args.tag.strip():
        raise ToolError("An empty tag would match every print. Give a tag such as [EAGLE3-DEBUG], or none.")
    info, survey = existing(context, args.path), _Survey()
    pattern = re.escape(args.tag) if args.tag else MARKER
    (hits, more), known = together(
        lambda: context.host.grep(pattern, info.real_path, glob="*.py", limit=MOST_FILES, names_only=True),
        lambda: originals(context, info),
    )
    paths = [each.path for each in hits]
    if more:
        survey.unseen.append("The search was cut short. Go on with one subfolder at a time.")
    if not args.tag and known is not None:
        paths = [path for path in paths if path in known]
    files = dict(together(*(partial(read_for_edit, context, path) for path in paths)))
    if not args.tag and known is None:
        files = {path: source for path, source in files.items() if _OURS in source}
        if len(files) < len(paths):
            survey.unseen.append(
                f"{len(paths) - len(files)} files hold debugging marks that may be the engine's own: "
                "there is neither a git checkout nor a RECORD to compare with. Give the prints' tag."
            )
    for path, source in files.items():
        try:
            _survey_file(context, survey, path, source, args.tag, (known or {}).get(path))
        except ToolError as error:
            survey.unseen.append(f"{path} was left alone. {error}")
    return survey


def _survey_file(
    context: Context, survey: _Survey, path: str, source: bytes, tag: str | None, original: Original | None
) -> None:
    cleaned = _cleaned(source if tag else _without_prints_in_use(context, source), tag, original)
    survey.edits.append(Edit(path, source, cleaned.source.replace(_AS_COMMENT, b"").replace(_IN_USE, _OURS)))
    survey.removed += [Print(path=path, line=each.line, text=each.text[:300]) for each in cleaned.removed]
    survey.left += [(Print(path=path, line=e.line, text=e.text[:300]), e.reason) for e in cleaned.left]


def _cleaned(source: bytes, tag: str | None, original: Original | None) -> "Cleaned":
    from orchestrator_tools.pysource.cleanup import remove_prints  # libcst is slow to import

    if original and original.digest and not tag:
        # A RECORD holds only a digest. If removing every mark leads back to it, none was the engine's.
        bare = remove_prints(source, tag=None, original=b"")
        if digest(bare.source) == original.digest:
            return bare
    content = original.content if original else None
    if tag and content:
        # With a tag the original only protects its own lines, and parsing it would double the time.
        alone = remove_prints(source, tag=tag, original=None)
        if not (_code_lines(source) - _code_lines(alone.source)) & _code_lines(content):
            return alone
    return remove_prints(source, tag=tag, original=content)


def _code_lines(source: bytes) -> Counter[bytes]:
    return Counter(filter(None, map(bytes.strip, source.splitlines())))


def _without_prints_in_use(context: Context, source: bytes) -> bytes:
    """Prints that this run added become a comment and an ordinary call, on the same lines."""
    for own in own_prints(Source(source).tree) if _OURS in source else []:
        if context.outer_host.stat(context.saved(in_use_note(own.tag))):
            lines, name = source.splitlines(keepends=True), vars(own.parts[0])["name"].encode()
            for number in span(own.parts[0]):
                lines[number - 1] = _AS_COMMENT + lines[number - 1]
            source = b"".join(lines).replace(name, name.replace(_OURS, _IN_USE))
    return source


class PrintsFound(BaseModel):
    prints: list[Print]
    count: int | None = Field(description="of all, shown or not; null if none was found but some may be")
    note: str


@probe()
def debug_print_find(context: Context, args: CleanupArgs) -> PrintsFound:
    """List leftover debug prints."""
    survey = _survey(context, args)
    mark = re.compile(re.escape(args.tag) if args.tag else MARKER)
    found = [each for each in survey.removed if mark.search(each.text) or "by orchestrator" in each.text]
    found += [each for each, _ in survey.left]
    count = None if survey.unseen and not found else len(found)
    return PrintsFound(prints=found[:MOST_SHOWN], count=count, note=" ".join(survey.unseen[:MOST_SHOWN]))


class DebugPrintCleanup(Rewrite[CleanupArgs]):
    """Remove debug prints, and the guards that only they used."""

    name = "debug_print_cleanup"
    args = CleanupArgs

    def rewrite(self, context: Context, args: CleanupArgs) -> Rewriting:
        survey = _survey(context, args)
        changed = [edit.path for edit in survey.edits if edit.before != edit.after]
        warnings = [
            f"Left {each.path}:{each.line}: {reason}." for each, reason in survey.left
        ] + survey.unseen
        if len(warnings) > MOST_SHOWN:
            warnings[MOST_SHOWN:] = [f"And {len(warnings) - MOST_SHOWN} more."]
        left = [{**each.model_dump(), "reason": reason} for each, reason in survey.left]
        where = changed[0] if len(changed) == 1 else f"{len(changed)} files under {args.path}"
        summary = (
            f"Remove debug prints from {where}" if changed else f"No debug print to remove in {args.path}"
        )
        return Rewriting(summary, survey.edits, warnings, {"files": changed, "left": left})

    def problem(self, context: Context, args: CleanupArgs, found: Edit, notes: dict[str, Any]) -> str | None:
        before, after = found.before or b"", found.after or b""
        left = [each["line"] for each in notes["left"] if each["path"] == found.path]
        if args.tag:
            return cleanup_problem(before, after, tag=args.tag, original=None, left=left)
        known = originals(context, existing(context, found.path))
        # A file that no longer differs is its own original.
        original = None if known is None else known.get(found.path, Original(after)).content
        before, after = (_without_prints_in_use(context, each) for each in (before, after))
        return cleanup_problem(before, after, tag=None, original=original, left=left)
