"""Places where a class only seems to have a method."""

import ast
import re
import tokenize
from dataclasses import dataclass

from orchestrator_tools.pysource.source import Defined, Function, Source


@dataclass(frozen=True)
class Lookalike:
    line: int
    detail: str
    is_copy: bool  # a definition that seems meant for this class, and not a mention or another's method
    movable: Function | None = None


def lookalikes(source: Source, owner: ast.ClassDef, name: str) -> list[Lookalike]:
    """The most telling first. Of two movable copies, the later is the newer."""
    definitions = [each for each in source.definitions() if each.node.name == name]
    found = [_from_definition(source, owner, each) for each in reversed(definitions)]
    found += _in_text(source, name)
    return sorted(found, key=lambda each: (not each.movable, not each.is_copy))


def _from_definition(source: Source, owner: ast.ClassDef, defined: Defined) -> Lookalike:
    node, parent = defined.node, defined.parents[-1] if defined.parents else None
    if parent is owner:
        movable = node if isinstance(node, Function) and node not in owner.body else None
        return Lookalike(node.lineno, "under a condition that is never true", is_copy=True, movable=movable)
    if isinstance(parent, ast.ClassDef):
        return Lookalike(node.lineno, f"in another class, {parent.name}", is_copy=False)
    detail = f"nested in another function, {parent.name}" if parent else "outside the class"
    in_other_class = any(isinstance(each, ast.ClassDef) and each is not owner for each in defined.parents)
    if isinstance(node, Function) and not in_other_class and _can_move(node, parent or source.tree):
        return Lookalike(node.lineno, detail, is_copy=True, movable=node)
    return Lookalike(node.lineno, detail, is_copy=True)


def _can_move(node: Function, home: Function | ast.Module) -> bool:
    parameters = [*node.args.posonlyargs, *node.args.args]
    if not parameters or parameters[0].arg not in ("self", "cls"):
        return False
    if home.body == [node]:
        return False  # it is all that its home is for
    inside = set(ast.walk(node))
    outside = set(ast.walk(home)) - inside
    if any(isinstance(each, ast.Name) and each.id == node.name for each in outside):
        return False  # in use where it is
    free = {each.id for each in inside if isinstance(each, ast.Name)} - _bound(inside)
    return isinstance(home, ast.Module) or not free & _bound(outside)


def _bound(nodes: set[ast.AST]) -> set[str]:
    stored = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    return stored | {each.arg for each in nodes if isinstance(each, ast.arg)}


def _in_text(source: Source, name: str) -> list[Lookalike]:
    mention = re.compile(rf"(\bdef\s+)?\b{re.escape(name)}\b")
    if not mention.search(source.text()):
        return []
    return [
        Lookalike(
            token.start[0] + token.string.count("\n", 0, match.start()),
            "in a comment" if token.type == tokenize.COMMENT else "in a string",
            is_copy=bool(match[1]),
        )
        for token in source.tokens()
        if token.type != tokenize.NAME
        for match in mention.finditer(token.string)
    ]
