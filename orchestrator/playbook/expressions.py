"""Jinja expressions over plain data, in three-valued logic: true, false or unknown.

A null or missing value is unknown, and so is whatever is computed from it, except that
`unknown or true` is true and `unknown and false` is false.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from jinja2 import (
    StrictUndefined,
    TemplateRuntimeError,
    TemplateSyntaxError,
    Undefined,
    UndefinedError,
    nodes,
)
from jinja2.parser import Parser
from jinja2.runtime import TemplateReference
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from orchestrator_tools.errors import did_you_mean

LONGEST = 2_000
_HOLE = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
METHODS = {"startswith", "endswith", "lower", "upper", "split", "strip"}
_FILTERS = (
    "abs default first float int join last length list lower map max min reject rejectattr reverse round "
    "select selectattr sort string sum unique upper"
)
_JINJAS_TESTS = "defined undefined eq ne gt ge lt le in number string true false"

Scope = Mapping[str, Any]


class UnknownError(Exception):
    """The value depends on something that nobody could see."""


class ExpressionError(ValueError):
    """The expression itself is wrong."""


class _DataOnly(ImmutableSandboxedEnvironment):
    """Reaches keys and items, and no attribute of any Python object."""

    intercepted_binops = frozenset({"*", "**", "%"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, str) and attribute in METHODS:
            return getattr(obj, attribute)
        return self.getitem(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        try:
            value = obj[argument] if isinstance(obj, dict | list | tuple | str) else None
        except (LookupError, TypeError):
            value = None
        return self.undefined(name=str(argument)) if value is None else value

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        _known([left, right])
        if operator == "**" or not (isinstance(left, int | float) and isinstance(right, int | float)):
            raise ExpressionError("`*` and `%` take numbers only, and `**` is not available")
        return super().call_binop(context, operator, left, right)


def _known(value: Any) -> Any:
    if isinstance(value, Undefined):
        raise UnknownError
    if callable(value) or isinstance(value, TemplateReference):
        raise ExpressionError("expressions see data only; a method needs its brackets")
    if isinstance(value, dict):
        return {key: _known(item) for key, item in value.items()}
    return [_known(item) for item in value] if isinstance(value, list | tuple | Iterator) else value


def _strict(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: function(*_known(args))


def _keys_matching(mapping: Any, pattern: str) -> list[str]:
    """At any depth, as dotted paths."""
    found = []
    for key, value in mapping.items() if isinstance(mapping, dict) else []:
        if re.search(pattern, key):
            found.append(key)
        else:
            found += [f"{key}.{inner}" for inner in _keys_matching(value, pattern)]
    return found


_ENV = _DataOnly(undefined=StrictUndefined, optimized=False)
_ENV.globals.clear()
_ENV.filters = {name: _ENV.filters[name] for name in _FILTERS.split()} | {
    "plus": _strict(lambda numbers, amount: [number + amount for number in numbers]),
    "keys_matching": _strict(_keys_matching),
    "counted": _strict(lambda number, noun: f"{number:.10g} {noun}{'' if number == 1 else 's'}"),
    "percent": _strict(lambda share: f"{share:.0%}"),
    "matching": _strict(lambda lines, pattern: [line for line in lines if re.search(pattern, line)]),
}
_ENV.tests = {name: _ENV.tests[name] for name in _JINJAS_TESTS.split()} | {
    "matching": _strict(lambda text, pattern: re.search(pattern, str(text)) is not None)
}
TESTS = list(_ENV.tests)


@lru_cache(maxsize=4096)
def parse(expression: str) -> nodes.Expr:
    if len(expression) > LONGEST:
        raise ExpressionError(f"an expression may have at most {LONGEST} characters")
    try:
        parser = Parser(_ENV, expression, state="variable")
        tree = parser.parse_expression()
        if not parser.stream.eos:
            raise ExpressionError(f"unexpected {parser.stream.current.value!r} in `{expression.strip()}`")
    except TemplateSyntaxError as error:
        raise ExpressionError(f"{error.message} in `{expression.strip()}`") from None
    except RecursionError:
        raise ExpressionError("the expression is nested too deeply") from None
    for node in nodes.Tuple([tree], "load").find_all((nodes.Filter, nodes.Test, nodes.Getattr)):
        if isinstance(node, nodes.Getattr) and node.attr.startswith("_"):
            raise ExpressionError(f"`.{node.attr}` is not available: expressions see data only")
        if isinstance(node, nodes.Filter | nodes.Test):
            kind, known = ("filter", _ENV.filters) if isinstance(node, nodes.Filter) else ("test", _ENV.tests)
            if node.name not in known:
                raise ExpressionError(f"there is no {kind} {node.name!r}.{did_you_mean(node.name, known)}")
    return tree


class _InnerLogic(NodeTransformer):
    """Takes each `and` and `or` out of a larger expression, since Jinja's own are two-valued."""

    def __init__(self) -> None:
        self._parts: dict[str, Callable[[Scope], Any]] = {}

    def visit_And(self, node: nodes.Expr) -> nodes.Name:
        name = f"_part{len(self._parts)}"
        self._parts[name] = _compile(node)
        return nodes.Name(name, "load", lineno=1)

    visit_Or = visit_And

    def values(self, scope: Scope) -> dict[str, Any]:
        known = {}
        for name, part in self._parts.items():
            with suppress(UnknownError):
                known[name] = part(scope)
        return known


def _compile(node: nodes.Expr) -> Callable[[Scope], Any]:
    if isinstance(node, nodes.And | nodes.Or):
        return _connective([_compile(node.left), _compile(node.right)], isinstance(node, nodes.Or))
    if isinstance(node, nodes.Not):
        inner = _compile(node.node)
        return lambda scope: not inner(scope)
    inner_logic = _InnerLogic()
    assign = nodes.Assign(nodes.Name("result", "store"), inner_logic.visit(node), lineno=1)
    template = _ENV.from_string(nodes.Template([assign], lineno=1).set_environment(_ENV))  # type: ignore[arg-type]

    def run(scope: Scope) -> Any:
        names = {name: value for name, value in scope.items() if value is not None}
        context = template.new_context(names | inner_logic.values(scope))
        try:
            for _ in template.root_render_func(context):
                pass
            return _known(context.vars["result"])
        except (UndefinedError, TypeError, ArithmeticError):
            raise UnknownError from None  # a host's data can be of any shape

    return run


def _connective(sides: list[Callable[[Scope], Any]], deciding: bool) -> Callable[[Scope], Any]:
    def run(scope: Scope) -> Any:
        values = []
        for side in sides:
            try:
                values.append(side(scope))
            except UnknownError:
                continue
            if bool(values[-1]) is deciding:
                return values[-1]
        if len(values) < len(sides):
            raise UnknownError
        return values[-1]

    return run


@lru_cache(maxsize=4096)
def _compiled(expression: str) -> Callable[[Scope], Any]:
    return _compile(parse.__wrapped__(expression))  # a tree of its own, since compiling alters it


def evaluate(expression: str, scope: Scope) -> Any:
    """Raises UnknownError where the value cannot be known."""
    try:
        return _compiled(expression)(scope)
    except (re.error, ValueError, AttributeError, TemplateRuntimeError) as error:
        raise ExpressionError(f"{error} in `{expression.strip()}`") from None


def truth(expression: str | None, scope: Scope) -> bool | None:
    try:
        return None if expression is None else bool(evaluate(expression, scope))
    except UnknownError:
        return None


def split(template: str) -> tuple[list[str], list[str]]:
    """A template's literal parts, and the expressions between them."""
    pieces = _HOLE.split(template)
    return pieces[::2], pieces[1::2]


def as_text(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def render(template: Any, scope: Scope) -> Any:
    """Fill every `{{ }}` in a JSON value. A string that is one hole keeps its value's type."""
    if isinstance(template, dict):
        return {as_text(render(key, scope)): render(item, scope) for key, item in template.items()}
    if isinstance(template, list):
        return [render(item, scope) for item in template]
    if not isinstance(template, str):
        return template
    parts, holes = split(template)
    values = [evaluate(hole, scope) for hole in holes]
    if parts == ["", ""]:
        return values[0]
    return "".join(part + as_text(value) for part, value in zip(parts, [*values, ""], strict=True))


def sentence(template: str | None, scope: Scope) -> str | None:
    """A template as words, or None if it names an unknown."""
    try:
        return None if template is None else as_text(render(template, scope)).strip() or None
    except UnknownError:
        return None


def paths(expression: str) -> list[list[str]]:
    """The dotted names that an expression reads, such as ["server", "speculation", "depth"]."""
    found: list[list[str]] = []

    def visit(node: nodes.Node, tail: list[str]) -> None:
        if isinstance(node, nodes.Name):
            found.append([node.name, *tail])
        elif isinstance(node, nodes.Getattr):
            visit(node.node, [node.attr, *tail])
        else:
            for child in node.iter_child_nodes():
                visit(child, [])

    visit(parse(expression), [])
    return found
