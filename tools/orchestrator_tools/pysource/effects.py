"""What running a statement may do, beyond computing values. A call is harmless only if it is known to be."""

import re

import libcst as cst

from orchestrator_tools.pysource import vocabulary
from orchestrator_tools.pysource.cst_statements import Statement, code


def call_of(statement: Statement) -> cst.Call | None:
    node = statement.node
    return node.value if isinstance(node, cst.Expr) and isinstance(node.value, cst.Call) else None


def last_name(node: cst.CSTNode) -> str:
    """`b` of both `b` and `a.b`."""
    name = node.attr if isinstance(node, cst.Attribute) else node
    return name.value if isinstance(name, cst.Name) else ""


def side_effect(statement: Statement) -> str | None:
    """The first part that may change something. The statement's own call (the print) is not judged."""
    iterated = [statement.node.iter] if isinstance(statement.node, cst.For) else []
    own_call = call_of(statement)
    for part in statement.parts:
        if isinstance(part, cst.NamedExpr | cst.Await | cst.Yield | cst.Asynchronous):
            return code(part).strip()
        if isinstance(part, cst.Call) and part is not own_call and not _is_pure(part):
            return code(part)
        iterated += _iterated_by(part)
    return next((code(each) for each in iterated if _may_be_iterator(each, statement.scope)), None)


def _is_pure(call: cst.Call) -> bool:
    name = last_name(call.func)
    if any(arg.keyword and arg.keyword.value in ("out", "inplace") for arg in call.args):
        return False
    if not isinstance(call.func, cst.Attribute):
        return name in vocabulary.PURE_FUNCTIONS
    if name == "get":
        keyed = call.args and not call.args[0].keyword
        return bool(keyed) and not re.search(vocabulary.QUEUE_NAME, code(call.func.value))
    return name in vocabulary.PURE_METHODS


def _iterated_by(part: cst.CSTNode) -> list[cst.BaseExpression]:
    match part:
        case cst.CompFor(iter=value) | cst.StarredElement(value=value) | cst.Arg(star="*", value=value):
            return [value]
        case cst.ComparisonTarget(operator=cst.In() | cst.NotIn(), comparator=value):
            return [value]
        case cst.Call() if last_name(part.func) in vocabulary.CONSUMERS:
            return [arg.value for arg in part.args]
    return []


def _may_be_iterator(value: cst.BaseExpression, scope: Statement) -> bool:
    """Going by its name, or by what the same scope assigns to it. Types are not known here."""
    name = last_name(value)
    if not name:
        return False
    for statement in scope.descendants():
        match statement.node:
            case cst.Assign(targets=[target, *_], value=made) if last_name(target.target) == name:
                maker = last_name(made.func) if isinstance(made, cst.Call) else ""
                if isinstance(made, cst.GeneratorExp) or maker in vocabulary.ITERATOR_MAKERS:
                    return True
                if re.search(vocabulary.ITERATOR_NAME, maker):
                    return True
    return bool(re.search(vocabulary.ITERATOR_NAME, name))
