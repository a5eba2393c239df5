"""Three-way merges that write nothing, and a check of their result that does not rest on them."""

import ast
from base64 import b64decode
from collections import Counter
from collections.abc import Iterator

from orchestrator_tools.errors import ToolError
from orchestrator_tools.pysource.source import Function, Scope, blocks, parse
from orchestrator_tools.source.repo import File, Repo, git

_KIND = 0o170000
_EXECUTABLE = 0o100
REGULAR = 0o100000


class ConflictError(ToolError):
    """Its message is the path."""


def is_regular(file: File) -> bool:
    return file.mode & _KIND == REGULAR


def alike(one: File | None, other: File | None) -> bool:
    """As far as git tells files apart."""
    if one is None or other is None:
        return one is other
    same_kind = (one.mode ^ other.mode) & (_KIND | _EXECUTABLE * is_regular(one)) == 0
    return same_kind and one.data == other.data


def with_line_ends_of(model: bytes, data: bytes) -> bytes:
    """git may store with LF what the working file has with CRLF."""
    is_crlf = 0 < model.count(b"\r\n") == model.count(b"\n")
    return data.replace(b"\n", b"\r\n") if is_crlf and b"\r\n" not in data else data


def three_way(
    repo: Repo, path: str, base: File | None, ours: File | None, theirs: File | None
) -> File | None:
    """`ours`, with the change from `base` to `theirs`."""
    if ours and base and (converted := with_line_ends_of(ours.data, base.data)) != base.data:
        base = File(base.mode, converted)
        theirs = theirs and File(theirs.mode, with_line_ends_of(ours.data, theirs.data))
    if alike(ours, theirs) or alike(base, theirs):
        return ours
    if not (base and ours and theirs and all(map(is_regular, (base, ours, theirs)))):
        if alike(base, ours):
            return theirs
        raise ConflictError(path)
    mode = ours.mode
    if (base.mode ^ theirs.mode) & _EXECUTABLE:
        mode = mode | (mode & 0o444) >> 2 if theirs.mode & _EXECUTABLE else mode & ~0o111
    if base.data in (ours.data, theirs.data):
        return File(mode, theirs.data if base.data == ours.data else ours.data)
    [(code, merged, _)] = repo.steps([git("merge-file", "-p", files=[ours.data, base.data, theirs.data])])
    if code:
        raise ConflictError(path)
    return File(mode, b64decode(merged))


def lost_in_carrying(path: str, old: bytes, patched: bytes, new: bytes, carried: bytes) -> str | None:
    """What the patch from `old` to `patched` does, that the one from `new` to `carried` fails to do."""
    try:
        counts = [_in_effect(path, each) for each in (old, patched, new)]
    except ToolError:
        path = ""  # it was not valid Python to begin with, so lines are all there is to compare
        counts = [_in_effect(path, each) for each in (old, patched, new)]
    try:
        now = _in_effect(path, carried)
    except ToolError:
        return "it no longer parses"
    was, wanted, upstream = counts
    for part in wanted - was:
        if now[part] < max(upstream[part], was[part] + 1) and now[part] <= upstream[part]:
            return f"`{part[1][:80]}` is no longer live code in its place"
    for part in was - wanted:
        if now[part] > wanted[part] and now[part] >= upstream[part]:
            return f"`{part[1][:80]}`, which it removed, is back"
    return None


def _in_effect(path: str, data: bytes) -> Counter[tuple[str, str]]:
    if path.endswith(".py"):
        return Counter(_live(parse(data, path), ""))
    return Counter(("", line.strip()) for line in data.decode(errors="replace").splitlines())


def _live(node: ast.AST, place: str) -> Iterator[tuple[str, str]]:
    """Each statement that can run, with the classes around it. A function's name may change upstream."""
    for block in blocks(node):
        last = {each.name: each for each in block if isinstance(each, Scope) and not each.decorator_list}
        for statement in block:
            if isinstance(statement, Scope) and last.get(statement.name, statement).lineno > statement.lineno:
                continue  # a later definition replaces it
            text = ast.unparse(statement)
            yield place, text.strip().partition(":\n")[0] if blocks(statement) else text
            within = f".{statement.name}" if isinstance(statement, ast.ClassDef) else ""
            yield from _live(statement, place + (".()" if isinstance(statement, Function) else within))
            if isinstance(statement, ast.Return | ast.Raise | ast.Continue | ast.Break):
                break
