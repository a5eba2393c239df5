"""Add a once-only debug print to a function, verify it, and read its values back from a log."""

import ast
import json
import re

from pydantic import BaseModel, JsonValue

from orchestrator_tools.errors import ToolError
from orchestrator_tools.pysource.print_block import own_prints, render
from orchestrator_tools.pysource.source import (
    Function,
    Source,
    blocks,
    compile_problem,
    nearest,
    parse,
    span,
    statements,
)
from orchestrator_tools.pysource.vocabulary import MUTATORS, OWN_PREFIX

_JUMPS = ast.Return | ast.Raise | ast.Continue | ast.Break
_NOT_RUN_AS_PYTHON = re.compile(r"(?:^|\.)(?:n?jit|script|script_method|prim_func|kernel)$")


class Printed(BaseModel):
    rank: int | None  # None if the process shows no rank: then only its pid tells it from the others
    pid: int
    values: dict[str, JsonValue]  # an expression that raised has the value "<error: ...>"


def add_print(
    source: bytes,
    *,
    function: str,
    after: str | None,
    expressions: list[str],
    tag: str,
    armed_by: str | None = None,
    env: str | None = None,
) -> bytes:
    """The print fires once per process, when the file `armed_by` exists and `env` is set and not 0."""
    if not tag.strip() or not tag.isprintable():
        raise ToolError("The tag must be one line of visible text, such as [EAGLE3-DEBUG].")
    if not expressions:
        raise ToolError("Give at least one expression to print.")
    parsed = Source(source)
    candidates = _functions(parsed, function)
    line, indent = _after_anchor(parsed, candidates, after) if after else _top_of_body(parsed, candidates)
    place = f"{function}:{line}:{parsed.text()}"
    block = render(place, tag, {text: _checked(text) for text in expressions}, armed_by, env)
    indented = "".join(f"{indent}{each}\n" for each in block.splitlines())
    result = parsed.edited(after={line: parsed.encode(indented)})
    if problem := compile_problem(result):
        raise ToolError(f"With a print after line {line}, {problem}. Choose another anchor or expression.")
    return result


def read_prints(log: str, tag: str) -> list[Printed]:
    """Every whole print with this tag, whatever the server wrote around it on the same line."""
    found = []
    for match in re.finditer(re.escape(tag) + r' (?=\{"rank")', log):
        try:
            found.append(Printed.model_validate(json.JSONDecoder().raw_decode(log, match.end())[0]))
        except ValueError:
            continue  # torn by another writer, or by the end of the log
    return found


def print_problem(before: bytes, after: bytes, tag: str, function: str) -> str | None:
    """None if `after` is `before` plus one whole print with this tag, in this function."""
    if problem := compile_problem(after):
        return problem
    new = Source(after)
    homes = [each.node for each in new.definitions() if each.name == function]
    prints = [
        each
        for home in homes
        for each in own_prints(home)
        if each.tag == tag and each.parts[0] in statements(home, nested=False)
    ]
    if not prints:
        return f"{function} holds no print tagged {tag}"
    if not any(new.edited(drop=each.lines) == before for each in prints):
        return "the change is not exactly one new print"
    return None


def _checked(expression: str) -> str:
    match parse(expression.strip(), f"The expression {expression!r}").body:
        case [ast.Expr(value)]:
            if any(_has_effect(node) for node in ast.walk(value)):
                raise ToolError(
                    f"{expression!r} would change the server's state. Print something that only reads."
                )
            return ast.unparse(value)
    raise ToolError(f"{expression!r} is not one expression. Give something like hidden_states.shape.")


def _has_effect(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            in_place = name.endswith("_") and not name.endswith("__")  # torch's convention
            return in_place or name in MUTATORS
    return isinstance(node, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await)


def _functions(source: Source, name: str) -> list[Function]:
    functions = [(each.name, each.node) for each in source.definitions() if isinstance(each.node, Function)]
    found = [node for each, node in functions if each == name]
    if not found:
        others = (each for each, _ in functions if OWN_PREFIX not in each)
        raise ToolError(f"The file has no function {name}. {nearest(name, others)}")
    for decorator in (each for node in found for each in _decorators(node)):
        if _NOT_RUN_AS_PYTHON.search(decorator):
            raise ToolError(f"@{decorator} compiles {name}, and a print would break it. Print in its caller.")
    return [node for node in found if not {"overload", "typing.overload"} & set(_decorators(node))] or found


def _decorators(function: Function) -> list[str]:
    return [ast.unparse(each).partition("(")[0] for each in function.decorator_list]


def _top_of_body(source: Source, candidates: list[Function]) -> tuple[int, str]:
    function = candidates[0]
    if len(candidates) > 1:
        lines = ", ".join(str(each.lineno) for each in candidates)
        raise ToolError(f"{function.name} is defined at lines {lines}. Give `after`, to say which is meant.")
    first = function.body[0]
    if not source.starts_line(first):
        raise ToolError(
            f"The body of {function.name} is on its `def` line. Put it on a line of its own first."
        )
    has_docstring = ast.get_docstring(function) is not None
    return span(first)[-1] if has_docstring else span(first)[0] - 1, source.indent(first.lineno)


def _after_anchor(source: Source, candidates: list[Function], anchor: str) -> tuple[int, str]:
    ours = {part for function in candidates for each in own_prints(function) for part in each.parts}
    texts = {
        statement: " ".join(source.text(span(statement)[0], span(statement)[-1]).split())
        for function in candidates
        for statement in statements(function, nested=False)
        if source.starts_line(statement) and statement not in ours
    }
    wanted = " ".join(anchor.split())
    holders = [each for each, text in texts.items() if wanted in text]
    innermost = [each for each in holders if not set(statements(each)) & set(holders)]
    found = [each for each in innermost if texts[each] == wanted] or innermost
    if not found:
        others = (f"`{text[:80]}`" for each, text in texts.items() if not blocks(each))
        raise ToolError(f"No statement of {candidates[0].name} holds {anchor!r}. {nearest(wanted, others)}")
    if len(found) > 1:
        listed = "; ".join(f"line {each.lineno}: `{texts[each][:80]}`" for each in found[:5])
        raise ToolError(f"{len(found)} statements hold {anchor!r} ({listed}). Give more of the one you mean.")
    if isinstance(found[0], _JUMPS):
        raise ToolError(
            f"A print after `{texts[found[0]][:80]}` would never run. Anchor it one statement earlier."
        )
    return span(found[0])[-1], source.indent(found[0].lineno)
