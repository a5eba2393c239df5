"""Verify a clean-up from the two files alone.

It uses another parser than the remover and none of its logic; they share only lists of names.
"""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from orchestrator_tools.pysource import vocabulary
from orchestrator_tools.pysource.source import Function, Scope, Source, compile_problem, span, statements

_BLOCK_FIELDS = ("body", "handlers", "cases", "orelse", "finalbody")


def cleanup_problem(
    before: bytes, after: bytes, *, tag: str | None, original: bytes | None, left: Collection[int] = ()
) -> str | None:
    """None if only debugging went and all of it went, but for prints at the `left` lines of `after`."""
    if before != after and (problem := compile_problem(after)):
        return problem
    old, new = Source(before), Source(after)
    cuts = _cuts(old.tree, new.tree, new.tree)
    if cuts is None:
        return "code was added, changed or moved"
    check = _Check(old, new, cuts, tag, original)
    return check.wrong_cut() or check.stray_bytes() or check.unreported(left)


@dataclass(frozen=True)
class _Cut:
    statement: ast.stmt
    scope: ast.AST  # what is left of the function, class or module that held it
    lines: range


def _cuts(old: ast.AST, new: ast.AST, scope: ast.AST) -> list[_Cut] | None:
    """The statements that `new` lacks, or None if it is not `old` with statements taken out."""
    if type(old) is not type(new) or _header(old) != _header(new):
        return None
    scope = new if isinstance(new, Scope) else scope
    cuts: list[_Cut] = []
    for name in _BLOCK_FIELDS:
        was, pending = getattr(old, name, []), list(getattr(new, name, []))
        else_went = name == "orelse" and not pending
        for node in was:
            inner = _cuts(node, pending[0], scope) if pending else None
            if inner is not None:
                cuts += inner
                pending.pop(0)
            elif isinstance(node, ast.stmt):
                first = span(_before_else(old))[-1] + 1 if else_went else span(node)[0]
                cuts.append(_Cut(node, scope, range(first, span(node).stop)))
            else:
                return None
        filler = (
            was and len(getattr(new, name, [])) == 1 and all(isinstance(each, ast.Pass) for each in pending)
        )
        if pending and not filler:
            return None
    return cuts


def _before_else(node: ast.AST) -> ast.stmt:
    holder = (getattr(node, "handlers", None) or [node])[-1]
    last: ast.stmt = vars(holder)["body"][-1]
    return last


def _own_nodes(node: ast.AST) -> list[ast.AST]:
    """The direct children, without nested statements."""
    nested = ast.stmt | ast.ExceptHandler | ast.match_case
    return [child for child in ast.iter_child_nodes(node) if not isinstance(child, nested)]


def _header(node: ast.AST) -> list[object]:
    plain = [value for _, value in ast.iter_fields(node) if isinstance(value, str | int)]
    declared = node.names if isinstance(node, ast.Global | ast.Nonlocal) else []
    return [*plain, *declared, *map(ast.dump, _own_nodes(node))]


class _Check:
    def __init__(
        self, old: Source, new: Source, cuts: list[_Cut], tag: str | None, original: bytes | None
    ) -> None:
        self.old, self.new, self.cuts, self.tag, self.original = old, new, cuts, tag, original
        self.mark = re.compile(re.escape(tag) if tag else vocabulary.MARKER)
        engine = statements(Source(original).tree) if original and not tag else ()
        self.committed = {ast.dump(each) for each in engine if _is_print(each)}

    def wrong_cut(self) -> str | None:
        for cut in self.cuts:
            for statement in _unfold(cut.statement):
                if reason := self._objection(statement, cut.scope):
                    return f"line {statement.lineno} (`{_brief(statement)}`) was removed, but {reason}"
        if _disarmed_handlers(self.new.tree) > _disarmed_handlers(self.old.tree):
            return "a `try` was emptied, so its handler can no longer run"
        return None

    def stray_bytes(self) -> str | None:
        if self.old.bom != self.new.bom:
            return "the byte order mark changed"
        was, now = _comparable(self.old), _comparable(self.new)
        if was and now and _ends_line(self.old) != _ends_line(self.new) and self.new.lines[-1].strip():
            return "the end of the file changed"
        remaining = iter(was)
        for line in now:
            if line.strip() != b"pass" and line not in remaining:
                return f"the line {line!r} is new or changed"
        cut = {number for each in self.cuts for number in each.lines}
        for line in Counter(line for number, line in enumerate(was, 1) if number not in cut) - Counter(now):
            text = line.decode(self.old.encoding, "replace").strip()
            if not (text.startswith("#") and self.mark.search(f"){text}")):
                return f"the line {line!r} was removed, but is no part of a debug print"
        return None

    def unreported(self, left: Collection[int]) -> str | None:
        for statement in statements(self.new.tree):
            if (_is_print(statement) or _is_ours(statement)) and statement.lineno not in left:
                texts = (each.value for each in ast.walk(statement) if isinstance(each, ast.Constant))
                marked = any(self.mark.search(f'"{text}') for text in texts if isinstance(text, str))
                if _is_ours(statement):
                    marked = isinstance(statement, ast.Expr) and (marked or not self.tag)
                if marked and ast.dump(statement) not in self.committed:
                    return f"the print at line {statement.lineno} is still there, and was not reported"
        return None

    def _objection(self, statement: ast.stmt, scope: ast.AST) -> str | None:
        if _is_ours(statement):
            other = self.tag and isinstance(statement, ast.Expr) and not self._carries_mark(statement)
            return "it has another tag" if other else None
        if effect := _effect(statement):
            return f"`{_brief(effect)}` may have a side effect"
        if _is_print(statement):
            if not self._carries_mark(statement):
                return "it is not marked as debugging"
            engines = not self.tag and (self.original is None or ast.dump(statement) in self.committed)
            return "it may be the engine's own" if engines else None
        if isinstance(statement, ast.If | ast.Try | ast.Pass) or _is_flush(statement):
            return None
        if _imports_for_effect(statement):
            return "importing that may have a side effect"
        names = _names_set_by(statement)
        if not names:
            return "it is functional code"
        if isinstance(statement, ast.AugAssign) and not self._is_counter(names[0]):
            return "it may change another name's object in place"
        return next(filter(None, (self._loss(name, statement, scope) for name in names)), None)

    def _loss(self, name: str, statement: ast.stmt, scope: ast.AST) -> str | None:
        """What is lost with this binding. An attribute's name starts with a dot."""
        bare = name.lstrip(".")
        gone = [node for cut in self.cuts for node in ast.walk(cut.statement)]
        shared = any(
            isinstance(each, ast.Global | ast.Nonlocal) and name in each.names
            for each in (*gone, *ast.walk(scope))
        )
        local = isinstance(scope, Function) and name == bare and not shared
        imported = isinstance(statement, ast.Import | ast.ImportFrom)
        if bare in _reads(ast.walk(scope if local else self.new.tree), variables_only=local or imported):
            return f"{bare} is still used"
        if isinstance(statement, ast.For):
            return None
        if len(_names_set_by(statement)) == 1 and bare not in _reads(gone, variables_only=False):
            return f"no removed print used {bare}"
        flag = (
            bare.startswith("_") or re.search(vocabulary.FLAG_WORD, bare) or "getLogger" in _brief(statement)
        )
        return None if local or imported or flag else f"other files may use {bare}"

    def _is_counter(self, name: str) -> bool:
        gone = (each for cut in self.cuts for each in _unfold(cut.statement))
        starts = (each for each in gone if isinstance(each, ast.Assign) and name in _names_set_by(each))
        return all(isinstance(each.value, ast.Constant) for each in starts)

    def _carries_mark(self, statement: ast.stmt) -> bool:
        text = self.old.text(statement.lineno, statement.end_lineno)
        return bool(self.mark.search(text) or self.mark.search(ast.unparse(statement)))


def _unfold(statement: ast.stmt) -> Iterator[ast.stmt]:
    yield statement
    if not _is_ours(statement):
        yield from statements(statement)


def _callee(statement: ast.stmt) -> str:
    match statement:
        case ast.Expr(ast.Call(func=function)):
            return ast.unparse(function)
    return ""


def _is_print(statement: ast.stmt) -> bool:
    return bool(re.fullmatch(vocabulary.PRINTER, _callee(statement)))


def _is_flush(statement: ast.stmt) -> bool:
    return _callee(statement) in ("sys.stdout.flush", "sys.stderr.flush")


def _imports_for_effect(statement: ast.stmt) -> bool:
    match statement:
        case ast.Import(names=aliases):
            return any(each.name.partition(".")[0] not in vocabulary.SAFE_TO_UNIMPORT for each in aliases)
        case ast.ImportFrom(module=module, names=aliases, level=dots):
            safe = not dots and (module or "").partition(".")[0] in vocabulary.SAFE_TO_UNIMPORT
            return not (safe or all(each.name in vocabulary.PURE_FUNCTIONS for each in aliases))
    return False


def _disarmed_handlers(tree: ast.AST) -> int:
    def idle(block: list[ast.stmt]) -> bool:
        return all(isinstance(each, ast.Pass) for each in block)

    tries = (node for node in ast.walk(tree) if isinstance(node, ast.Try) and idle(node.body))
    return sum(not idle(handler.body) for node in tries for handler in node.handlers)


def _is_ours(statement: ast.stmt) -> bool:
    match statement:
        case ast.FunctionDef(name=name) | ast.Delete([ast.Name(name)]) | ast.Expr(ast.Call(ast.Name(name))):
            return name.startswith(vocabulary.OWN_PREFIX)
    return False


def _effect(statement: ast.stmt) -> ast.AST | None:
    outermost = statement.value if isinstance(statement, ast.Expr) else None
    for node in (node for part in _own_nodes(statement) for node in ast.walk(part)):
        match node:
            case ast.NamedExpr() | ast.Await() | ast.Yield() | ast.YieldFrom():
                return node
            case ast.keyword(arg="file", value=stream) if ast.unparse(stream) not in vocabulary.STREAMS:
                return node
            case ast.Call(func=ast.Name(id=name)) if name in vocabulary.PURE_FUNCTIONS:
                continue
            case ast.Call(func=ast.Attribute(attr=name)) if name in vocabulary.PURE_METHODS:
                continue
            case ast.Call() if node is not outermost:
                return node
    return None


def _names_set_by(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return [alias.asname or alias.name.partition(".")[0] for alias in aliases]
        case ast.Global(names=names) | ast.Nonlocal(names=names):
            return names
        case ast.Expr(ast.Call(ast.Name("setattr"), [_, ast.Constant(str(name)), _])):
            return [f".{name}"]
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(id=name) | ast.Attribute(attr=name), "add"))):
            return [f".{name}"]
        case ast.Assign() | ast.AnnAssign() | ast.AugAssign() | ast.For():
            nodes = (node for part in _own_nodes(statement) if _is_stored(part) for node in ast.walk(part))
            stored = [node for node in nodes if _is_stored(node)]
            if not any(isinstance(node, ast.Subscript) for node in stored):
                attributes = [f".{node.attr}" for node in stored if isinstance(node, ast.Attribute)]
                return attributes + [node.id for node in stored if isinstance(node, ast.Name)]
    return []


def _is_stored(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)


def _reads(nodes: Iterable[ast.AST], *, variables_only: bool) -> set[str]:
    found = set()
    for node in nodes:
        match node:
            case ast.Name(id=name, ctx=ast.Load() | ast.Del()) | ast.AugAssign(target=ast.Name(id=name)):
                found.add(name)
            case ast.Attribute(attr=name, ctx=ast.Load()) | ast.Constant(str(name)) if not variables_only:
                found.add(name)
    return found


def _ends_line(source: Source) -> bool:
    return source.lines[-1].endswith((b"\n", b"\r"))


def _comparable(source: Source) -> list[bytes]:
    """The lines, as if the last one ended like the first."""
    if not source.lines or _ends_line(source):
        return source.lines
    return [*source.lines[:-1], source.lines[-1] + source.newline]


def _brief(node: ast.AST) -> str:
    return ast.unparse(node).partition("\n")[0][:80]
