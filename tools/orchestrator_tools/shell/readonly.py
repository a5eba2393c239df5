"""Decide whether a command only reads. Whatever is not known to be read-only is refused.

This judges the text. It trusts the host's own programs, PATH and configuration files.
"""

import re
from collections.abc import Iterator

from tree_sitter import Node, Parser

from orchestrator_tools.shell.commands import check_command, check_variable
from orchestrator_tools.shell.side_effects import Call, Reading
from orchestrator_tools.shell.structure import BASH
from orchestrator_tools.shell.words import NotReadOnlyError, Word, read_words

MAX_LENGTH = 10_000

_SUBSTITUTIONS = {"command_substitution", "process_substitution"}
_SIMPLE = {"command", "test_command", "variable_assignment", "variable_assignments"}
_REDIRECTS = {"file_redirect", "herestring_redirect"}
_GROUPS = _SUBSTITUTIONS | {
    *("program", "list", "pipeline", "subshell", "compound_statement", "negated_command"),
    *("redirected_statement", "if_statement", "elif_clause", "else_clause"),
    *("for_statement", "while_statement", "do_group"),
}
_OPERATORS = {";", "&&", "||", "|", "|&", "(", ")", "$(", "<("}
_KEYWORDS = {"{", "}", "!", "if", "then", "elif", "else", "fi", "for", "in", "while", "do", "done"}

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
_GAP = re.compile(rb"(?:[ \t]\\\n|[ \t\n])*")
_REDIRECT = re.compile(rb"\d?(<<<|<|>>|>&|>)|(&>>?)")


def why_not_read_only(command: str) -> str | None:
    """None if the command is safe to run as a probe, by bash or sh. Otherwise, the part that is not."""
    try:
        reading_of(command)
    except NotReadOnlyError as refusal:
        return str(refusal)
    return None


def reading_of(command: str) -> Reading:
    """What a read-only command runs and names. Any other command raises NotReadOnlyError."""
    if len(command) > MAX_LENGTH:
        raise NotReadOnlyError(f"the command is longer than {MAX_LENGTH} characters")
    if found := _CONTROL_CHARACTER.search(command):
        raise NotReadOnlyError(f"the command holds the control character {found[0]!r}")
    source = command.encode()
    root = Parser(BASH).parse(source).root_node
    if root.has_error:
        raise NotReadOnlyError("the command does not parse as shell")
    judge = _Judge(source)
    try:
        judge.group(root, 0, len(source))
    except RecursionError:
        raise NotReadOnlyError("the command is nested too deeply") from None
    judge.reading.check()
    return judge.reading


class _Judge:
    """Walks the tree and accounts for every byte, so that nothing the parser skipped can run."""

    def __init__(self, source: bytes) -> None:
        self.source = source
        self.reading = Reading()

    def group(self, node: Node, start: int, end: int) -> None:
        if self.source.startswith((b"((", b"$(("), start):
            raise NotReadOnlyError("arithmetic can assign variables and run commands")
        loop_words = node.children_by_field_name("value")
        previous = None
        for child in node.children:
            if child.type == "heredoc_redirect":
                raise NotReadOnlyError("a heredoc can hide commands from the parser")
            # Inside double quotes, the parser counts the blanks before `$(` as part of it.
            self._gap(start, max(start, child.start_byte), previous, child)
            if child in loop_words:
                self._words(child, start, child.end_byte)
            else:
                self._part(child)
            start, previous = child.end_byte, child
        self._gap(start, end, None, None)

    def _part(self, node: Node) -> None:
        if node.type in _GROUPS:
            self.group(node, node.start_byte, node.end_byte)
        elif node.type in _SIMPLE:
            self._simple(node)
        elif node.type in _REDIRECTS:
            self._redirect(node)
        elif node.type == "variable_name":
            check_variable(self._text(node))
        elif node.type == "&":
            raise NotReadOnlyError("`&` leaves a process running")
        elif node.type != "comment" and node.type not in _OPERATORS | _KEYWORDS:
            raise NotReadOnlyError(f"`{self._text(node)}` is shell syntax that is not known to be read-only")

    def _gap(self, start: int, end: int, before: Node | None, after: Node | None) -> None:
        gap = self.source[start:end]
        if not _GAP.fullmatch(gap) or (before and after and not self._apart(before, gap, after)):
            near = self.source[max(0, start - 15) : end + 15].decode(errors="replace")
            raise NotReadOnlyError(f"cannot tell what the shell makes of {near!r}")

    def _apart(self, before: Node, gap: bytes, after: Node) -> bool:
        """Whether the shell, too, ends one part and starts another here."""
        if after.type == "comment":
            return bool(gap)
        if before.type in _OPERATORS or after.type in _OPERATORS:
            return True
        new_line = b"\n" in gap.replace(b"\\\n", b"")
        if after.type in _REDIRECTS:
            return not new_line and (bool(gap) or self._text(after)[0] in "<>&")
        if before.type in _SIMPLE or before.type == "redirected_statement":
            return new_line
        return bool(gap)

    def _simple(self, node: Node) -> None:
        words: list[Word] = []
        start = node.start_byte
        for child in node.children:
            if child.type in _REDIRECTS:
                words += self._words(node, start, child.start_byte)
                self._redirect(child)
                start = child.end_byte
                if self.source[start : min(start + 1, node.end_byte)].strip(b" \t"):
                    raise NotReadOnlyError(f"cannot tell where `{self._text(child)}` ends")
        calls = check_command(words + self._words(node, start, node.end_byte))
        self.reading.calls += calls

    def _redirect(self, node: Node) -> None:
        text = self._text(node)
        operator = _REDIRECT.match(self.source, node.start_byte)
        # In `{name}>file` and `0<file`, what the parser calls an argument is a file descriptor.
        if not operator or re.fullmatch(rb"[\d}]", self.source[node.start_byte - 1 : node.start_byte]):
            raise NotReadOnlyError(f"cannot tell what `{text}` redirects; put a space before it")
        targets = self._words(node, operator.end(), node.end_byte)
        if len(targets) != 1:
            raise NotReadOnlyError(f"`{text}` has arguments after a redirection; put them before it")
        _check_target(operator[1] or operator[2], targets[0], text)
        if operator[1] == b"<":
            self.reading.calls.append(Call("<", targets, node.start_byte))

    def _words(self, node: Node, start: int, end: int) -> list[Word]:
        judged = {}
        for inner in _substitutions(node):
            opening = inner.children[0]
            if opening.type != "`" and start <= (at := opening.end_byte - 2) < end:
                self.group(inner, at, inner.end_byte)
                judged[at] = inner.end_byte
        words = read_words(self.source, start, end, judged)
        self.reading.words += words
        return words

    def _text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")[:60]


def _substitutions(node: Node) -> Iterator[Node]:
    if node.type in _SUBSTITUTIONS:
        yield node
    else:
        for child in node.children:
            yield from _substitutions(child)


def _check_target(operator: bytes, target: Word, text: str) -> None:
    if operator == b"<":
        # A target that splits is an error to the shell, so only its start matters.
        whole = Word(known=target.known, exact=target.exact)
        if whole.may_start_with("/dev/tcp/") or whole.may_start_with("/dev/udp/"):
            raise NotReadOnlyError(f"`{text}` may open a network connection")
    elif operator != b"<<<":
        harmless = ("1", "2", "-") if operator == b">&" else ("/dev/null",)
        if not target.exact or target.known not in harmless:
            raise NotReadOnlyError(f"`{text}` writes to a file")
