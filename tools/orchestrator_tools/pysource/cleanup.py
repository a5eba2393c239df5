"""Take debug prints out of a file. Whole lines go, and every other byte stays."""

import re

import libcst as cst
from pydantic import BaseModel

from orchestrator_tools.errors import ToolError
from orchestrator_tools.pysource.cst_statements import Statement, code, read_statements
from orchestrator_tools.pysource.effects import call_of, side_effect
from orchestrator_tools.pysource.print_block import own_prints
from orchestrator_tools.pysource.scaffolding import Scaffolding
from orchestrator_tools.pysource.source import Source
from orchestrator_tools.pysource.vocabulary import MARKER, PRINTER, STREAMS


class Removed(BaseModel):
    line: int  # in the file as it was
    text: str


class Left(BaseModel):
    line: int  # in the cleaned file
    text: str
    reason: str


class Cleaned(BaseModel):
    source: bytes
    removed: list[Removed] = []
    left: list[Left] = []


def remove_prints(source: bytes, *, tag: str | None, original: bytes | None) -> Cleaned:
    """Remove the prints that carry `tag` or, with no tag, those marked as debugging and not in `original`.

    `original` is the file as committed or installed: b"" for a new file, None if it is not known.
    A block that would be left empty gets a `pass`.
    """
    if tag is not None and not tag.strip():
        raise ToolError("An empty tag would match every print. Give a tag such as [EAGLE3-DEBUG], or none.")
    edit = _Edit(Source(source))
    for own in own_prints(edit.source.tree):
        if tag is None or tag in own.tag:
            edit.remove(own.lines, f"{own.tag} (a print added by orchestrator)")
    mark = re.compile(re.escape(tag) if tag else MARKER)
    # libcst is slow, so it reads only a file that may still hold something to remove.
    if (tag or edit.result() != original) and mark.search(edit.text_without_own_prints()):
        _remove_hand_made(edit, mark, tagged=tag is not None, original=original)
    return edit.cleaned()


class _Edit:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._dropped: set[int] = set()
        self._added: dict[int, list[bytes]] = {}
        self._removed: list[Removed] = []
        self._left: list[tuple[Statement, str]] = []

    def remove(self, lines: range, text: str | None = None) -> None:
        if lines[0] not in self._dropped:
            self._dropped.update(lines)
            self._removed.append(Removed(line=lines[0], text=text or self._text(lines[0], lines[-1])))

    def leave(self, statement: Statement, reason: str) -> None:
        self._left.append((statement, reason))

    def put_pass_at(self, line: int) -> None:
        self._added[line] = self.source.encode(f"{self.source.indent(line)}pass")

    def text_without_own_prints(self) -> str:
        """Blank lines stand in for them, so that line numbers hold."""
        ours = {line for own in own_prints(self.source.tree) for line in own.lines}
        lines = self.source.text().split("\n")
        return "\n".join("" if number in ours else line for number, line in enumerate(lines, start=1))

    def result(self) -> bytes:
        return self.source.edited(self._dropped, self._added)

    def cleaned(self) -> Cleaned:
        left = [
            Left(line=self._moved(each.first), text=self._text(each.first, each.last), reason=reason)
            for each, reason in sorted(self._left, key=lambda entry: entry[0].first)
        ]
        return Cleaned(
            source=self.result(), removed=sorted(self._removed, key=lambda each: each.line), left=left
        )

    def _moved(self, line: int) -> int:
        return line - sum(each < line for each in self._dropped) + sum(each < line for each in self._added)

    def _text(self, first: int, last: int) -> str:
        return self.source.text(first, last).strip()


def _remove_hand_made(edit: _Edit, mark: re.Pattern[str], *, tagged: bool, original: bytes | None) -> None:
    text = edit.text_without_own_prints()
    module = read_statements(text)
    marked = _marked(module, text, mark)
    if not tagged:
        marked = [each for each in marked if _is_print(each)]
    if not marked:
        return
    engine_text = "" if original is None else Source(original, "The committed or installed file").text()
    engine = None if original is None else read_statements(engine_text)
    committed = {each.key for each in _marked(engine, engine_text, mark)} if engine else set()
    prints = []
    for statement in marked:
        if not tagged and engine is None:
            edit.leave(
                statement, "it may be the engine's own, as there is no original to compare; give its tag"
            )
        elif tagged or statement.key not in committed:
            if reason := _reason_to_leave(statement):
                edit.leave(statement, reason)
            else:
                prints.append(statement)
    if any(each.key in committed for each in prints):
        engine, engine_text = None, ""  # their scaffolding was committed with them
    going = Scaffolding(module, engine).removable_with(prints)
    for statement in prints:
        if statement not in going:
            shared = statement.inline or any(each is not statement for each in statement.line_mates)
            why = "it shares its line with code that stays" if shared else "a handler may count on it to fail"
            edit.leave(statement, why)
    _remove_statements(edit, module, going)
    _remove_labels(edit, module, going, mark, engine_text)


def _marked(module: Statement, text: str, mark: re.Pattern[str]) -> list[Statement]:
    """The simple statements with the mark in a string of theirs, or the prints with it in their comment."""
    hits = {number for number, line in enumerate(text.split("\n"), start=1) if mark.search(line)}
    return [
        each
        for each in module.descendants()
        if isinstance(each.node, cst.BaseSmallStatement)
        and hits.intersection(range(each.first, each.last + 1))
        and (any(mark.search(string) for string in _strings(each)) or _labelled_print(each, mark))
    ]


def _strings(statement: Statement) -> list[str]:
    return [
        code(part) for part in statement.parts if isinstance(part, cst.SimpleString | cst.FormattedString)
    ]


def _labelled_print(statement: Statement, mark: re.Pattern[str]) -> bool:
    return _is_print(statement) and bool(mark.search(f"){statement.comment}"))


def _is_print(statement: Statement) -> bool:
    call = call_of(statement)
    return bool(call and re.fullmatch(PRINTER, code(call.func)))


def _reason_to_leave(statement: Statement) -> str | None:
    call = call_of(statement)
    if not call or not _is_print(statement):
        return "it is not a plain print or logger call"
    for argument in call.args:
        if (
            argument.keyword
            and argument.keyword.value in ("file", "stream")
            and code(argument.value) not in STREAMS
        ):
            return f"it writes to {code(argument.value)}, which something may read"
    effect = side_effect(statement)
    return f"`{effect}` may have a side effect" if effect else None


def _remove_statements(edit: _Edit, module: Statement, going: set[Statement]) -> None:
    for statement in module.descendants():
        if statement in going:
            edit.remove(range(statement.first, statement.last + 1))
        elif statement.body and going.issuperset(statement.body):
            edit.put_pass_at(statement.body[0].first)


def _remove_labels(
    edit: _Edit, module: Statement, going: set[Statement], mark: re.Pattern[str], engine: str
) -> None:
    """Comments right above a removed statement go too, if they carry the mark themselves."""
    for statement in module.descendants():
        if statement not in going:
            continue
        floor = max((each.last for each in module.descendants() if each.last < statement.first), default=0)
        for line in range(statement.first - 1, floor, -1):
            comment = edit.source.text(line, line).strip()
            if not comment.startswith("#") or not mark.search(f"){comment}") or comment in engine:
                break
            edit.remove(range(line, line + 1))
