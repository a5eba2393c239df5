"""Tools for files: list, read, search and edit."""

from typing import Any

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.errors import ToolError
from orchestrator_tools.files.rewrite import Edit, Rewrite, Rewriting, read_for_edit
from orchestrator_tools.host.output import MOST_CHARACTERS, pattern_of
from orchestrator_tools.logs.loose_lines import cut_as_in_files
from orchestrator_tools.shell.secrecy import hide_keys_behind

MOST_ENTRIES = 500
MOST_MATCHES = 200
MOST_LINES = 400


class EnumerateArgs(Args):
    path: str
    pattern: str | None = Field(None, description="a glob, matched at any depth; without it, one level")


class Entry(BaseModel):
    path: str
    kind: str
    size: int


class Listing(BaseModel):
    entries: list[Entry]
    capped: bool


@probe()
def file_enumerate(context: Context, args: EnumerateArgs) -> Listing:
    """List the files under a folder."""
    depth = None if args.pattern else 1
    found, more = context.host.walk(args.path, args.pattern or "*", depth=depth, limit=MOST_ENTRIES)
    return Listing(
        entries=[Entry(path=each.path, kind=each.kind, size=each.size) for each in found], capped=more
    )


class ReadArgs(Args):
    path: str
    start: int = Field(1, ge=1, description="first line, from 1")
    end: int | None = Field(None, ge=1, description="last line")


class Excerpt(BaseModel):
    text: str
    start: int
    end: int
    total_lines: int | None
    capped: bool = Field(description="lines that were asked for are left out; read on from `end`")


@probe()
def file_read(context: Context, args: ReadArgs) -> Excerpt:
    """Read lines of a file."""
    if args.end is not None and args.end < args.start:
        raise ToolError(f"`end` ({args.end}) comes before `start` ({args.start}).")
    last = args.end or args.start + MOST_LINES - 1
    lines, total = context.host.read_lines(args.path, args.start, last, MOST_CHARACTERS)
    if total is not None and args.start > max(total, 1):
        raise ToolError(f"{args.path} has only {total} lines.")
    hide_keys_behind(context, [(args.path, line) for line in lines[:2]])
    end = args.start + len(lines) - 1
    text = "\n".join(line.rstrip("\n") for line in lines)
    wanted = min(args.end or float("inf"), float("inf") if total is None else total)
    cut = end < wanted or len(text.encode()) >= MOST_CHARACTERS - len(lines)
    text = "\n".join(cut_as_in_files(context, text.split("\n"), [args.path]))
    return Excerpt(text=text, start=args.start, end=end, total_lines=total, capped=cut)


class GrepArgs(Args):
    pattern: str = Field(description="a Python regular expression")
    path: str = Field(description="a file or folder")
    glob: str = Field("*", description="only files named like this")


class Hit(BaseModel):
    path: str
    line: int
    text: str


class Hits(BaseModel):
    matches: list[Hit]
    capped: bool


@probe()
def grep(context: Context, args: GrepArgs) -> Hits:
    """Search files for lines that match a pattern."""
    pattern_of(args.pattern)
    found, more = context.host.grep(args.pattern, args.path, glob=args.glob, limit=MOST_MATCHES)
    hide_keys_behind(context, [(each.path, each.text) for each in found])
    texts = cut_as_in_files(context, [each.text for each in found], [each.path for each in found])
    hits = [Hit(path=each.path, line=each.line, text=text) for each, text in zip(found, texts, strict=True)]
    return Hits(matches=hits, capped=more)


class EditArgs(Args):
    path: str
    old: str = Field(min_length=1, description="text that occurs exactly once")
    new: str


class FileEdit(Rewrite[EditArgs]):
    """Replace one piece of text in a file. Python, JSON and YAML must still parse."""

    name = "file_edit"
    args = EditArgs

    def rewrite(self, context: Context, args: EditArgs) -> Rewriting:
        path, before = read_for_edit(context, args.path)
        old, new = _as_in_file(args, before)
        if (count := before.count(old)) != 1:
            advice = (
                "Add lines around it until it is unique." if count else "Read the file, and copy it exactly."
            )
            raise ToolError(f"`old` occurs {count} times in {path}. {advice}")
        return Rewriting(f"Edit {path}", [Edit(path, before, before.replace(old, new))])

    def problem(self, context: Context, args: EditArgs, found: Edit, notes: dict[str, Any]) -> str | None:
        old, new = _as_in_file(args, found.before or b"")
        head, _, tail = (found.before or b"").partition(old)
        return None if found.after == head + new + tail else "it differs in more than the text asked for."


def _as_in_file(args: EditArgs, content: bytes) -> tuple[bytes, bytes]:
    """With the file's own line ends."""
    old, new = args.old.encode(), args.new.encode()
    if b"\r\n" in content and content.count(b"\r\n") == content.count(b"\n"):
        old, new = (text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (old, new))
    return old, new
