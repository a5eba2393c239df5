"""A file's statements as libcst reads them, each with its lines, its parent and the names it mentions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import libcst as cst

from orchestrator_tools.errors import ToolError
from orchestrator_tools.pysource.source import parse, span, statements

_EMPTY = cst.Module([])
_NESTED_FIELDS = {"body", "orelse", "handlers", "finalbody", "cases"}
_LAYOUT_FIELD = re.compile(r"whitespace|lpar|rpar|comma|leading_lines|lines_after|semicolon|^dot$")


@dataclass(eq=False)
class Statement:
    """A simple statement, a compound one, or a clause such as `else`."""

    node: cst.CSTNode
    parent: "Statement | None"
    first: int
    last: int
    comment: str = ""  # at the end of its line
    inline: bool = False  # on its parent's line, as in `if x: y`
    line_mates: list["Statement"] = field(default_factory=list)  # joined to it by semicolons
    body: list["Statement"] = field(default_factory=list)
    clauses: list["Statement"] = field(default_factory=list)

    def descendants(self) -> Iterator["Statement"]:
        for child in (*self.body, *self.clauses):
            yield child
            yield from child.descendants()

    def ancestors(self) -> Iterator["Statement"]:
        if self.parent:
            yield self.parent
            yield from self.parent.ancestors()

    @cached_property
    def scope(self) -> "Statement":
        scopes = (cst.FunctionDef, cst.ClassDef, cst.Module)
        return next(each for each in self.ancestors() if isinstance(each.node, scopes))

    @cached_property
    def parts(self) -> list[cst.CSTNode]:
        """The nodes of the statement itself, without those of the statements under it."""
        return [part for child in _children(self.node, _NESTED_FIELDS) for part in walk(child)]

    @cached_property
    def variables(self) -> set[str]:
        labels = {part.attr for part in self.parts if isinstance(part, cst.Attribute)}
        labels |= {part.keyword for part in self.parts if isinstance(part, cst.Arg) and part.keyword}
        return {part.value for part in self.parts if isinstance(part, cst.Name) and part not in labels}

    @cached_property
    def quoted_names(self) -> set[str]:
        """Names in strings that may be code: in getattr, in __all__ or as an annotation."""
        strings = (part.raw_value for part in self.parts if isinstance(part, cst.SimpleString))
        code_like = (text for text in strings if " " not in re.sub(r", | \| ", "", text))
        return {name for text in code_like for name in re.findall(r"\w+", text)}

    @cached_property
    def names(self) -> set[str]:
        return {part.value for part in self.parts if isinstance(part, cst.Name)} | self.quoted_names

    @cached_property
    def key(self) -> str:
        """Equal for two statements that differ only in layout and kind of quotes."""
        return re.sub(r"""[\s"',\\]""", "", code(self.node))


def read_statements(text: str) -> Statement:
    try:
        module = cst.parse_module(text)
    except cst.ParserSyntaxError as error:
        raise ToolError(f"libcst cannot read line {error.raw_line} of the file. Edit it by hand.") from error
    return _Builder(text).compound(module, None)


def code(node: cst.CSTNode) -> str:
    return _EMPTY.code_for_node(node)


def walk(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """Several times quicker than a libcst visitor, which rebuilds every node that it passes."""
    pending = [node]
    while pending:
        yield (current := pending.pop())
        pending += _children(current, set())


_fields: dict[type, list[str]] = {}


def _children(node: cst.CSTNode, skipped: set[str]) -> Iterator[cst.CSTNode]:
    if type(node) not in _fields:
        _fields[type(node)] = [name for name in node.__dataclass_fields__ if not _LAYOUT_FIELD.search(name)]
    for name in _fields[type(node)]:
        if name not in skipped:
            yield from _nodes(getattr(node, name, None))


def _nodes(value: object) -> Sequence[cst.CSTNode]:
    if isinstance(value, list | tuple):
        return [each for each in value if isinstance(each, cst.CSTNode)]
    return [value] if isinstance(value, cst.CSTNode) else []


class _Builder:
    """Line numbers come from `ast`, which lists the same statements in the same order.

    libcst's own PositionProvider takes several times as long as its parser.
    """

    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        self.spans = map(span, statements(parse(text, "The file")))
        self.reached = 0

    def compound(self, node: cst.CSTNode, parent: Statement | None) -> Statement:
        first = next(self.spans)[0] if isinstance(node, cst.BaseCompoundStatement) else self._next_code_line()
        statement = Statement(node, parent, first, first)
        for block in _nodes(getattr(node, "body", None)):
            for line in block.body if isinstance(block, cst.IndentedBlock) else [block]:
                statement.body += self._line(line, statement)
        for name in ("handlers", "cases", "orelse", "finalbody"):
            clauses = _nodes(getattr(node, name, None))
            statement.clauses += [self.compound(each, statement) for each in clauses]
        statement.last = self.reached
        return statement

    def _next_code_line(self) -> int:
        """Where a clause such as `else` starts, which `ast` does not record."""
        numbers = range(self.reached + 1, len(self.lines) + 1)
        return next((each for each in numbers if self.lines[each - 1].strip()[:1] not in ("", "#")), 1)

    def _line(self, line: cst.CSTNode, parent: Statement) -> list[Statement]:
        if not isinstance(line, cst.SimpleStatementLine | cst.SimpleStatementSuite):
            return [self.compound(line, parent)]
        spans = [next(self.spans) for _ in line.body]
        self.reached = spans[-1][-1]
        comment = line.trailing_whitespace.comment.value if line.trailing_whitespace.comment else ""
        inline = isinstance(line, cst.SimpleStatementSuite)
        mates: list[Statement] = []
        for small in line.body:
            mates.append(Statement(small, parent, spans[0][0], self.reached, comment, inline, mates))
        return mates
