"""Give a class a method, and check afterwards that nothing else happened."""

import ast

from orchestrator_tools.errors import ToolError
from orchestrator_tools.pysource.ancestry import Class, Module
from orchestrator_tools.pysource.dead_code import lookalikes
from orchestrator_tools.pysource.methods import members
from orchestrator_tools.pysource.source import (
    Function,
    Scope,
    Source,
    blocks,
    compile_problem,
    span,
    statements,
)


def add_method(source: bytes, class_name: str, name: str, code: str | None) -> bytes:
    """Move the method in from where it lies dead. If there is no such copy, insert `code`."""
    parsed = Source(source)
    owner = parsed.find_class(class_name)
    if line := members(Class(Module("", parsed.tree), owner)).get(name):
        raise ToolError(f"{class_name} already defines {name}, at line {line}. To change it, edit the file.")
    if not parsed.starts_line(owner.body[0]):
        raise ToolError(
            f"The body of {class_name} is on its `class` line. Put it on a line of its own first."
        )
    indent = parsed.indent(owner.body[0].lineno)
    inserted: dict[int, list[bytes]] = {}
    if dead := _dead_copy(parsed, owner, name):
        first = _reach_up(parsed, dead, span(dead)[0], "#")
        method = _reindented(parsed, dead, first, indent)
        drop = range(_reach_up(parsed, dead, first, ""), span(dead).stop)
        if _block_of(parsed.tree, dead) == [dead]:
            inserted[drop[-1]] = parsed.encode(f"{parsed.indent(dead.lineno)}pass\n")
    elif code:
        method, drop = _from_code(code, name, indent), range(0)
    else:
        raise ToolError(f"The file has no dead copy of {name} that can be moved. Give the method's code.")
    inserted.setdefault(span(owner)[-1], []).extend(parsed.encode("\n" + method))
    result = parsed.edited(drop, after=inserted)
    if problem := compile_problem(result):
        raise ToolError(f"With {name} in {class_name}, {problem}. Correct the method's code.")
    return result


def method_problem(before: bytes, after: bytes, class_name: str, *names: str) -> str | None:
    """None if the class gained the methods, new or moved unchanged, and the rest is as it was."""
    if problem := compile_problem(after):
        return problem
    old, new = Source(before), Source(after)
    try:
        owner = new.find_class(class_name)
    except ToolError:
        return f"the class {class_name} is gone"
    old_owner = old.find_class(class_name)
    had = members(Class(Module("", old.tree), old_owner))
    for name in (name for name in names if name not in had):
        added = [each for each in owner.body if isinstance(each, Function) and each.name == name]
        if not added:
            return f"{class_name} does not define {name}"
        owner.body.remove(added[-1])
        if dead := _dead_copy(old, old_owner, name):
            if _meaning(dead) != _meaning(added[-1]):
                return f"{name} changed as it was moved"
            block = _block_of(old.tree, dead)
            block[:] = [each for each in block if each is not dead] or [ast.Pass()]
    if ast.dump(old.tree) != ast.dump(new.tree):
        return f"code other than {class_name}.{' and '.join(names)} changed"
    return None


def _dead_copy(source: Source, owner: ast.ClassDef, name: str) -> Function | None:
    return next((each.movable for each in lookalikes(source, owner, name) if each.movable), None)


def _block_of(tree: ast.Module, statement: ast.stmt) -> list[ast.stmt]:
    return next(block for each in (tree, *statements(tree)) for block in blocks(each) if statement in block)


def _reach_up(source: Source, node: Function, line: int, start: str) -> int:
    """Extend a line upwards over the comments ("#") or the blank lines ("") above a function."""
    ends = (span(each)[-1] for each in statements(source.tree))
    floor = max((end for end in ends if end < node.lineno), default=0)
    while line - 1 > floor and source.text(line - 1, line - 1).strip()[:1] == start:
        line -= 1
    return line


def _from_code(code: str, name: str, indent: str) -> str:
    text = code.removeprefix("\ufeff").lstrip("\r\n")
    indented = text[:1] in " \t"
    parsed = Source(("if True:\n" * indented + text).encode(errors="replace"), "The method's code")
    match list(statements(parsed.tree, nested=False))[indented:]:
        case [ast.FunctionDef() | ast.AsyncFunctionDef() as method] if method.name == name:
            return _reindented(parsed, method, 1 + indented, indent)
    raise ToolError(f"The code must be one `def {name}(...)` and nothing else.")


def _reindented(source: Source, method: Function, first: int, indent: str) -> str:
    old, fixed = source.indent(method.lineno), _lines_inside_strings(method)
    lines = []
    for number in range(first, span(method).stop):
        line = source.text(number, number)
        lines.append(line if number in fixed or not line.strip() else indent + line.removeprefix(old))
    return "".join(lines)


def _lines_inside_strings(method: Function) -> set[int]:
    """Lines whose indentation is part of a value. A docstring's is not."""
    docstring = method.body[0] if ast.get_docstring(method) else None
    return {
        line
        for part in ast.iter_child_nodes(method)
        if part is not docstring
        for node in ast.walk(part)
        if isinstance(node, ast.Constant | ast.JoinedStr)
        for line in range(node.lineno + 1, (node.end_lineno or 0) + 1)
    }


def _meaning(method: Scope) -> str:
    """The method's tree, whatever the indentation of its docstring."""
    match method.body[0]:
        case ast.Expr(ast.Constant(str(text)) as docstring):
            docstring.value = " ".join(text.split())
    return ast.dump(method)
