"""A Python file as lines of bytes beside its syntax tree. Edits are made to whole lines."""

import ast
import codecs
import difflib
import io
import tokenize
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from orchestrator_tools.errors import ToolError

Function = ast.FunctionDef | ast.AsyncFunctionDef
Scope = Function | ast.ClassDef


@dataclass(frozen=True)
class Defined:
    """A class or function, with those that enclose it, outermost first."""

    node: Scope
    parents: tuple[Scope, ...]

    @property
    def name(self) -> str:
        return ".".join(scope.name for scope in (*self.parents, self.node))


class Source:
    def __init__(self, data: bytes, what: str = "The file") -> None:
        self.tree = parse(data, what)
        self.bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        self.lines = data.removeprefix(self.bom).splitlines(keepends=True)
        self.encoding = tokenize.detect_encoding(iter(self.lines).__next__)[0]
        self.newline = (ending(self.lines[0]) if self.lines else b"") or b"\n"

    def text(self, first: int = 1, last: int | None = None) -> str:
        """Lines, counted from 1, each ending in LF."""
        lines = self.lines[first - 1 : last]
        return "".join(line.rstrip(b"\r\n").decode(self.encoding, "replace") + "\n" for line in lines)

    def tokens(self) -> Iterator[tokenize.TokenInfo]:
        return tokenize.generate_tokens(io.StringIO(self.text()).readline)

    def indent(self, line: int) -> str:
        text = self.text(line, line)
        return text[: len(text) - len(text.lstrip(" \t\f"))].rpartition("\f")[2]

    def starts_line(self, node: ast.stmt) -> bool:
        return not self.text(node.lineno, node.lineno).encode()[: node.col_offset].strip()

    def encode(self, text: str) -> list[bytes]:
        try:
            return [line + self.newline for line in text.encode(self.encoding).splitlines()]
        except UnicodeEncodeError as error:
            raise ToolError(
                f"The file is {self.encoding}, which cannot hold {text[error.start]!r}. Use an escape."
            ) from error

    def edited(self, drop: Iterable[int] = (), after: dict[int, list[bytes]] | None = None) -> bytes:
        """The file without some lines, and with new ones after others. It ends as it ended before."""
        dropped = set(drop)
        lines = []
        for number, line in enumerate(self.lines, start=1):
            if number not in dropped:
                lines.append(line if ending(line) else line + self.newline)
            lines += (after or {}).get(number, [])
        if lines and not ending(self.lines[-1]):
            lines[-1] = lines[-1].rstrip(b"\r\n")
        return self.bom + b"".join(lines)

    def definitions(self) -> list[Defined]:
        return list(_definitions(self.tree, ()))

    def find_class(self, name: str) -> ast.ClassDef:
        """The last class of that name, since it replaces any earlier one."""
        classes = {each.name: each.node for each in self.definitions() if isinstance(each.node, ast.ClassDef)}
        if name not in classes:
            raise ToolError(f"The file has no class {name}. {nearest(name, classes)}")
        return classes[name]


def parse(data: bytes | str, what: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # such as bad escapes, which are not ours to report
            return ast.parse(data)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise ToolError(f"{what} does not parse as Python: {error}. Correct that first.") from error


def compile_problem(data: bytes) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(data, "the file", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError) as error:
        return f"the result does not compile: {error}"
    return None


def ending(line: bytes) -> bytes:
    return line[len(line.rstrip(b"\r\n")) :]


def span(node: ast.stmt) -> range:
    """The statement's line numbers, decorators included."""
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or first) + 1)


def blocks(node: ast.AST) -> list[list[ast.stmt]]:
    """The lists of statements directly under a node."""
    clauses = [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    found = [getattr(node, "body", []), *(clause.body for clause in clauses)]
    return [block for block in (*found, getattr(node, "orelse", []), getattr(node, "finalbody", [])) if block]


def statements(node: ast.AST, *, nested: bool = True) -> Iterator[ast.stmt]:
    """Statements under a node in source order; without `nested`, only those of its own scope."""
    for block in blocks(node):
        for statement in block:
            yield statement
            if nested or not isinstance(statement, Scope):
                yield from statements(statement, nested=nested)


def nearest(wanted: str, names: Iterable[str]) -> str:
    close = difflib.get_close_matches(wanted, list(dict.fromkeys(names)), n=5, cutoff=0)
    return f"The closest are: {', '.join(close)}." if close else "It has none at all."


def _definitions(node: ast.AST, parents: tuple[Scope, ...]) -> Iterator[Defined]:
    for statement in statements(node, nested=False):
        if isinstance(statement, Scope):
            yield Defined(statement, parents)
            yield from _definitions(statement, (*parents, statement))
