"""The commands of a shell script, each with its place in the text and with what encloses it."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

BASH = Language(tree_sitter_bash.language())
SHELLS = ("sh", "bash", "dash", "ash", "zsh", "ksh")
RUNNERS = (  # each runs one command once, and ends with it
    *("env", "sudo", "su", "runuser", "nohup", "setsid", "time", "timeout", "numactl", "script"),
    *("uv", "conda", "mamba", "micromamba", "pixi", "tini", "docker-init", "dumb-init"),
)
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
ALL_ARGUMENTS = ("$@", "${@}", "$*")

_COMMANDS = ("command", "declaration_command", "unset_command", "variable_assignment")
_LOOPS = ("while_statement", "for_statement", "c_style_for_statement")
_WRITES = (">", ">>", ">|", "&>", "&>>", ">&")
_ENDLESS = re.compile(rb"while\s+(true\b|:|\[+ (1|true) \]|sleep\b)|until\s+false|for\s*\(\(\s*;\s*;")
_QUOTED_PART = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\\n|\\(.)|([^'"\\]+)""", re.DOTALL)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-=]([^}]*))?\})")


@dataclass(frozen=True)
class Word:
    text: str  # without its quotes, and with its variables not filled in
    start: int
    end: int


@dataclass(frozen=True)
class Loop:
    start: int
    is_endless: bool  # by its condition; a `break` may still end it


@dataclass(frozen=True)
class Command:
    """A simple command or an assignment, with its redirections set apart."""

    words: list[Word]
    outputs: tuple[str, ...] = ()  # the files that `>`, `>>` or `&>` send its output to
    function: str | None = None  # the one whose body it is in
    loop: Loop | None = None  # the outermost
    is_substituted: bool = False  # it is inside `$(...)`
    pipeline: int | None = None  # where the one that it is a part of begins
    branches: tuple[tuple[int, int], ...] = ()  # where each `if` or `case` around it begins, and its branch

    def excludes(self, other: "Command") -> bool:
        """Whether only one of the two can run."""
        theirs = dict(other.branches)
        return any(theirs.get(choice, branch) != branch for choice, branch in self.branches)

    @property
    def texts(self) -> list[str]:
        return [word.text for word in self.words]

    @property
    def assignments(self) -> dict[str, str]:
        """Also those that `export` or `env` is given."""
        return {found[1]: found[2] for found in map(ASSIGNMENT.fullmatch, self.texts) if found}

    @property
    def argv(self) -> list[str]:
        """From its program on. Empty for a bare assignment."""
        return from_its_program(self.texts)

    @property
    def program(self) -> str:
        return posixpath.basename(self.argv[0]) if self.argv else ""

    def __str__(self) -> str:
        return " ".join(self.texts)


def from_its_program(words: list[str]) -> list[str]:
    """Past assignments, `exec`, and runners such as `nohup` with their options."""
    for at, word in enumerate(words):
        is_setting = word.startswith("-") or ASSIGNMENT.fullmatch(word)
        if not (is_setting or posixpath.basename(word) in (*RUNNERS, "exec")):
            return words[at:]
    return []


def commands_in(script: str) -> list[Command]:
    """In the order that they are written."""
    source = script.encode(errors="surrogateescape")
    return list(_commands_below(Parser(BASH).parse(source).root_node, source, Command([])))


def is_well_formed(script: str) -> bool:
    """`commands_in` reads on past an open quote or a stray bracket, and may then miss words."""
    return not Parser(BASH).parse(script.encode(errors="surrogateescape")).root_node.has_error


def _commands_below(node: Node, source: bytes, within: Command) -> Iterator[Command]:
    if node.type == "function_definition" and (name := node.child_by_field_name("name")):
        within = replace(within, function=_text(source, name.start_byte, name.end_byte))
    elif node.type in _LOOPS and within.loop is None:
        within = replace(within, loop=Loop(node.start_byte, bool(_ENDLESS.match(source, node.start_byte))))
    elif node.type in ("command_substitution", "process_substitution"):
        within = replace(within, is_substituted=True)
    elif node.type == "pipeline" and within.pipeline is None:
        within = replace(within, pipeline=node.start_byte)
    is_part_of_a_command = (
        node.type == "variable_assignment" and node.parent and node.parent.type in _COMMANDS
    )
    if node.type in _COMMANDS and not is_part_of_a_command and (words := _words(node, source)):
        yield replace(within, words=words, outputs=_outputs(node, source))
    for child in node.named_children:
        yield from _commands_below(child, source, _in_branch(node, child, within))


def _in_branch(node: Node, child: Node, within: Command) -> Command:
    if child.type in ("elif_clause", "else_clause", "case_item"):
        branch = child.start_byte
    elif node.type == "if_statement" and child not in node.children_by_field_name("condition"):
        branch = node.start_byte
    else:
        return within
    return replace(within, branches=(*within.branches, (node.start_byte, branch)))


def paths_fed_in(script: str) -> list[str]:
    """The files after `<`, and the patterns that a `for` goes through."""
    source, words = script.encode(errors="surrogateescape"), []
    waiting = [Parser(BASH).parse(source).root_node]
    while waiting:
        node = waiting.pop()
        waiting += node.named_children
        if node.type == "file_redirect" and any(child.type == "<" for child in node.children):
            words += node.children_by_field_name("destination")[:1]
        elif node.type == "for_statement":
            words += node.children_by_field_name("value")
    return [unquoted(_text(source, word.start_byte, word.end_byte)) for word in words]


@dataclass(frozen=True)
class Script:
    text: str  # a file's name, or with `is_inline` the commands themselves
    is_inline: bool


def script_among(argv: list[str]) -> Script | None:
    """What a shell or an interpreter with this command line runs. None for a prompt."""
    is_inline = False
    for before, word in pairwise(argv):
        if word.startswith(("-", "+")):
            is_inline |= bool(re.fullmatch(r"-[a-z]*c[a-z]*", word))
        elif not re.fullmatch(r"--init-file|--rcfile|[-+][a-z]*[oO]", before):
            return Script(word, is_inline)
    return None


def _parts(command: Node) -> list[Node]:
    """Its words and its redirections."""
    parts = [command] if command.type == "variable_assignment" else list(command.children)
    # tree-sitter-bash 0.25 hangs the redirection of `a && b > FILE` on the whole list.
    whole = command
    while whole.parent and whole.parent.type in ("list", "pipeline") and whole.next_sibling is None:
        whole = whole.parent
    if whole.parent and whole.parent.type == "redirected_statement":
        parts += whole.parent.children_by_field_name("redirect")
    return parts


def _outputs(command: Node, source: bytes) -> tuple[str, ...]:
    files = []
    for part in _parts(command):
        writes = part.type == "file_redirect" and any(child.type in _WRITES for child in part.children)
        file = part.child_by_field_name("destination") if writes else None
        if file and file.type not in (
            "number",
            "process_substitution",
        ):  # a number is a descriptor, in `2>&1`
            files.append(unquoted(_text(source, file.start_byte, file.end_byte)))
    return tuple(files)


def _words(command: Node, source: bytes) -> list[Word]:
    spans: list[tuple[int, int]] = []
    for part in _parts(command):
        # tree-sitter-bash 0.25 takes the words after `> FILE` for more files, and splits at a continued line.
        is_redirect = part.type.endswith("_redirect")
        for word in part.children_by_field_name("destination")[1:] if is_redirect else [part]:
            if spans and source[spans[-1][1] : word.start_byte] in (b"", b"\\\n"):
                spans[-1] = (spans[-1][0], word.end_byte)
            elif word.type != "comment" and word.end_byte > word.start_byte:
                spans.append((word.start_byte, word.end_byte))
    return [
        Word(unquoted(_text(source, start, end)), len(_text(source, 0, start)), len(_text(source, 0, end)))
        for start, end in spans
    ]


def _text(source: bytes, start: int, end: int) -> str:
    return source[start:end].decode(errors="surrogateescape")


def unquoted(word: str) -> str:
    parts = _QUOTED_PART.findall(word)
    return "".join(single + _unescaped(double) + escaped + bare for single, double, escaped, bare in parts)


def _unescaped(quoted: str) -> str:
    return re.sub(r'\\\n|\\(["\\$`])', r"\1", quoted)


def filled_in(text: str, variables: dict[str, str]) -> str:
    """A variable that is not known stays as it is written."""

    def value(found: re.Match[str]) -> str:
        name, default = found[1] or found[2], found[3]
        if default is not None:
            return variables.get(name) or default
        return variables.get(name, found[0])

    return _VARIABLE.sub(value, text)


def with_assignments(variables: dict[str, str], command: Command) -> dict[str, str]:
    """The variables once this command has run."""
    variables = dict(variables)
    for name, value in command.assignments.items():
        variables[name] = filled_in(value, variables)
    return variables
