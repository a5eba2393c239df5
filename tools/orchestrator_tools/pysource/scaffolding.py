"""Work out what goes with some prints: the guards, flags, temporaries and imports that only they use.

First gather all that the prints lean on. Then put back whatever the remaining code still needs, until
nothing more comes back.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import libcst as cst

from orchestrator_tools.pysource.cst_statements import Statement, code
from orchestrator_tools.pysource.effects import call_of, last_name, side_effect
from orchestrator_tools.pysource.vocabulary import FLAG_WORD, PURE_FUNCTIONS, SAFE_TO_UNIMPORT

_GUARDS = (cst.If, cst.Else, cst.For, cst.Try, cst.ExceptHandler)
_SEES_ALL_LOCALS = {"locals", "vars", "eval", "exec"}


@dataclass(frozen=True)
class _Binding:
    name: str
    attribute: bool = False


class Scaffolding:
    def __init__(self, module: Statement, original: Statement | None) -> None:
        """Whatever `original` holds is the engine's own, and stays."""
        self._module = module
        self._original = original
        self._binders: dict[str, list[Statement]] = defaultdict(list)
        for statement in module.descendants():
            for binding in _bindings(statement):
                self._binders[binding.name].append(statement)

    def removable_with(self, prints: list[Statement]) -> set[Statement]:
        """The prints and their scaffolding. A print is absent if it shares its line with code that stays."""
        going = self._gather(prints)
        while needed := {each for each in going if self._is_needed(each, going)}:
            going -= needed
        return going

    def _gather(self, prints: list[Statement]) -> set[Statement]:
        going: set[Statement] = set()
        pending = list(prints)
        while pending:
            statement = pending.pop()
            if statement in going:
                continue
            going.add(statement)
            related = [statement.parent, *statement.clauses]
            pending += [each for each in related if each and _is_guard(each)]
            if isinstance(statement.node, cst.ExceptHandler):
                pending += [each for each in statement.body if isinstance(each.node, cst.Pass)]
            pending += [each for each in _flush_after(statement) if statement in prints]
            for name in statement.names:
                pending += [each for each in self._binders[name] if self._only_serves(each, name, statement)]
        return going

    def _only_serves(self, binder: Statement, name: str, user: Statement) -> bool:
        """Whether a statement that binds a name is of a kind that may go with the name's last user."""
        if isinstance(binder.node, cst.For) or self._may_change_in_place(binder, name):
            return False
        bindings = _bindings(binder)
        if all(self._is_local(binder, each) for each in bindings):
            fits = binder.scope in user.ancestors() and name in user.variables
        elif isinstance(binder.node, cst.Import | cst.ImportFrom):
            fits = name in user.variables
        else:
            new_logger = self._original is not None and "getLogger" in binder.names
            fits = new_logger or all(self._is_flag(each.name) for each in bindings)
        if not fits or side_effect(binder) or self._is_original(binder):
            return False
        only_helpers = self._original is not None and all(each.name in PURE_FUNCTIONS for each in bindings)
        return only_helpers or _imported_packages(binder) <= SAFE_TO_UNIMPORT

    def _may_change_in_place(self, binder: Statement, name: str) -> bool:
        """After `y = x`, `y += 1` changes the tensor `x`. A counter that starts from a number is safe."""
        return isinstance(binder.node, cst.AugAssign) and not all(
            isinstance(each.node, cst.AugAssign | cst.Global | cst.Nonlocal)
            or isinstance(getattr(each.node, "value", None), cst.BaseNumber)
            for each in self._binders[name]
        )

    def _is_flag(self, name: str) -> bool:
        """Other files may use a name that outlives a call, so it takes two signs that they do not."""
        set_in_own_guard = any(
            isinstance(guard.node, cst.If) and name in guard.names
            for binder in self._binders[name]
            for guard in binder.ancestors()
        )
        return name.startswith("_") + bool(re.search(FLAG_WORD, name)) + set_in_own_guard >= 2

    def _is_needed(self, statement: Statement, going: set[Statement]) -> bool:
        if not going.issuperset((*statement.body, *statement.clauses, *statement.line_mates)):
            return True
        if _goes_only_with_parent(statement) and statement.parent not in going:
            return True
        if _triggers_handler(statement, going):
            return True
        if _is_flush(statement):
            return not any(statement in _flush_after(each) for each in going)
        return any(self._is_used(statement, each, going) for each in _bindings(statement))

    def _is_used(self, binder: Statement, binding: _Binding, going: set[Statement]) -> bool:
        name = binding.name
        if self._is_local(binder, binding):
            staying = (each for each in (binder.scope, *binder.scope.descendants()) if each not in going)
            return any(name in each.variables or each.variables & _SEES_ALL_LOCALS for each in staying)
        staying = (each for each in self._module.descendants() if each not in going)
        if isinstance(binder.node, cst.Import | cst.ImportFrom) and binder.scope is self._module:
            return any(name in each.variables or name in each.quoted_names for each in staying)
        return any(name in each.names for each in staying)

    def _is_local(self, binder: Statement, binding: _Binding) -> bool:
        return (
            isinstance(binder.scope.node, cst.FunctionDef)
            and not binding.attribute
            and not any(
                isinstance(each.node, cst.Global | cst.Nonlocal) and each.scope is binder.scope
                for each in self._binders[binding.name]
            )
        )

    def _is_original(self, statement: Statement) -> bool:
        return any(each.key == statement.key for each in self._original_scopes[_scope_name(statement)])

    @cached_property
    def _original_scopes(self) -> dict[str, list[Statement]]:
        scopes = defaultdict(list)
        for statement in self._original.descendants() if self._original else ():
            if not statement.body:
                scopes[_scope_name(statement)].append(statement)
        return scopes


def _triggers_handler(statement: Statement, going: set[Statement]) -> bool:
    """Whether it is in a `try` that would be emptied, while a handler has work to do when it fails."""
    block = statement.parent
    if block is None or not isinstance(block.node, cst.Try) or statement not in block.body:
        return False
    handling = [
        each for clause in block.clauses if isinstance(clause.node, cst.ExceptHandler) for each in clause.body
    ]
    works = any(each not in going and not isinstance(each.node, cst.Pass) for each in handling)
    return works and going.issuperset(block.body)


def _scope_name(statement: Statement) -> str:
    scopes = (each.node for each in statement.ancestors())
    return ".".join(node.name.value for node in scopes if isinstance(node, cst.FunctionDef | cst.ClassDef))


def _is_guard(statement: Statement) -> bool:
    if isinstance(statement.node, cst.For) and not _bindings(statement):
        return False
    return isinstance(statement.node, _GUARDS) and not side_effect(statement)


def _goes_only_with_parent(statement: Statement) -> bool:
    return statement.inline or isinstance(statement.node, cst.ExceptHandler | cst.Pass)


def _is_flush(statement: Statement) -> bool:
    return call_of(statement) is not None and statement.key.rstrip(";") in (
        "sys.stdout.flush()",
        "sys.stderr.flush()",
    )


def _flush_after(statement: Statement) -> list[Statement]:
    siblings = statement.parent.body if statement.parent else []
    return [after for before, after in pairwise(siblings) if before is statement and _is_flush(after)]


def _imported_packages(statement: Statement) -> set[str]:
    match statement.node:
        case cst.Import(names=aliases):
            return {alias.evaluated_name.partition(".")[0] for alias in aliases}
        case cst.ImportFrom(module=module, relative=dots):
            return {code(module).partition(".")[0] if module and not dots else "."}
    return set()


def _bindings(statement: Statement) -> list[_Binding]:
    """The names that a statement sets, or none if it sets anything that is not a name or an attribute."""
    match statement.node:
        case cst.Assign(targets=targets):
            return _targets([each.target for each in targets])
        case cst.AnnAssign(target=target) | cst.AugAssign(target=target) | cst.For(target=target):
            return _targets([target])
        case cst.Global(names=items) | cst.Nonlocal(names=items):
            return [_Binding(item.name.value) for item in items]
        case cst.Import(names=[*aliases]) | cst.ImportFrom(names=[*aliases]):
            return [
                _Binding(each.evaluated_alias or each.evaluated_name.partition(".")[0]) for each in aliases
            ]
    match call_of(statement):
        case cst.Call(func=cst.Name("setattr"), args=[_, cst.Arg(cst.SimpleString() as name), _]):
            return [_Binding(name.raw_value, attribute=True)]
        case cst.Call(func=cst.Attribute(value=seen, attr=cst.Name("add"))) if last_name(seen):
            return [_Binding(last_name(seen), attribute=True)]
    return []


def _targets(targets: list[cst.BaseAssignTargetExpression]) -> list[_Binding]:
    flat: list[cst.CSTNode] = []
    for target in targets:
        flat += [each.value for each in target.elements] if isinstance(target, cst.Tuple) else [target]
    if not all(last_name(each) for each in flat):
        return []
    return [_Binding(last_name(each), attribute=isinstance(each, cst.Attribute)) for each in flat]
