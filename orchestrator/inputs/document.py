"""YAML as plain data, within limits, and with the line of every value."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NoReturn, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, nodes
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from orchestrator_tools.errors import UserError, did_you_mean

DEEPEST = 32
MOST_VALUES = 20_000  # these two with aliases expanded
MOST_CHARACTERS = 1 << 20
_CORE = "tag:yaml.org,2002:"

M = TypeVar("M", bound=BaseModel)
Where = tuple[str | int, ...]


@dataclass
class Document:
    """YAML 1.2. Tags cannot make objects."""

    name: str
    data: Any = None
    lines: dict[Where, int] = field(default_factory=dict)
    files: dict[Where, str] = field(default_factory=dict)  # where values come from other files
    _values: int = 0
    _characters: int = 0

    @classmethod
    def parse(cls, text: str, name: str) -> "Document":
        document = cls(name)
        text = text.replace("\u00a0", " ").replace("\u202f", " ")  # pasted from a web page
        text = "\n".join(line.rstrip(" \t") for line in text.split("\n"))
        try:
            root, constructor = _composed(text)
            document.data = document._convert(root, (), constructor) if root else None
        except _Refused as refused:
            document.fail_at(*refused.args)
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            line = mark.line + 1 if mark else text.count("\n", 0, getattr(error, "position", 0)) + 1
            problem = getattr(error, "problem", None) or str(error).splitlines()[0]
            document.fail_at(line, f"{problem}. {_advice(text.split(chr(10))[:line], problem)}")
        return document

    def _convert(self, node: nodes.Node, where: Where, constructor: SafeConstructor) -> Any:
        line, kind = node.start_mark.line + 1, str(node.tag).removeprefix(_CORE)
        self.lines.setdefault(where, line)
        self._count(node, where)
        if kind == "seq" and isinstance(node, nodes.SequenceNode):
            return [self._convert(item, (*where, at), constructor) for at, item in enumerate(node.value)]
        if kind == "map" and isinstance(node, nodes.MappingNode):
            return self._mapping(node, where, constructor)
        if isinstance(node, nodes.ScalarNode):
            is_number = kind in ("int", "float")
            if kind in ("str", "timestamp", "value", "merge") or (
                is_number and not _is_plain_number(node.value)
            ):
                return _unquoted(node)
            with suppress(KeyError, ValueError, IndexError):
                if is_number or kind in ("bool", "null"):
                    return constructor.construct_object(node)
        self.fail_at(line, f"the tag {node.tag} is not allowed. Write plain data, or put the text in quotes.")

    def _count(self, node: nodes.Node, where: Where) -> None:
        self._values += 1
        self._characters += len(node.value) + (len(str(where[-1])) if where else 0)
        if self._values > MOST_VALUES or self._characters > MOST_CHARACTERS or len(where) > DEEPEST:
            self.fail_at(
                node.start_mark.line + 1,
                f"with aliases expanded, this passes the limit of {MOST_VALUES} values, "
                f"{MOST_CHARACTERS >> 20} MB or {DEEPEST} levels.",
            )

    def _mapping(self, node: nodes.Node, where: Where, constructor: SafeConstructor) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, nodes.ScalarNode):
                self.fail_at(line, 'a value that starts with {{ needs quotes around it: "{{ name }}".')
            name = _unquoted(key)
            if name in own:
                self.fail_at(
                    line, f"{name!r} is already given on line {self.lines[(*where, name)]}. Keep one."
                )
            self.lines[(*where, name)] = line
            data = self._convert(value, (*where, name), constructor)
            if name != "<<":
                own[name] = data
                continue
            for inherited in data if isinstance(data, list) else [data]:
                merged = (inherited if isinstance(inherited, dict) else {}) | merged
        return merged | own

    def fail_at(self, line: int, message: str) -> NoReturn:
        raise UserError(f"{self.name}:{line}: {message}".strip())

    def place(self, where: Sequence[str | int]) -> str:
        """The file and line of a value, or of the nearest one that holds it."""
        known: Where = ()
        for part in where:  # pydantic puts the names of union members among the keys
            known = (*known, part) if (*known, part) in self.lines else known
        return f"{self.files.get(known, self.name)}:{self.lines.get(known, 1)}"

    def fail(self, where: Sequence[str | int], message: str) -> NoReturn:
        raise UserError(f"{self.place(where)}: {message}".strip())

    def validated(self, model: type[M], more_keys: Iterable[str] = ()) -> M:
        """`more_keys` are top-level keys that were taken out earlier. A hint offers them too."""
        if not isinstance(self.data, dict):
            self.fail_at(
                1,
                f"expected lines of the form `key: value`, such as `{next(iter(model.model_fields))}: ...`.",
            )
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            problem = max(error.errors(), key=lambda e: (e["type"] == "extra_forbidden", len(e["loc"])))
        where = problem["loc"]
        key = next((part for part in reversed(where) if isinstance(part, str) and part.isidentifier()), "")
        if problem["type"] == "extra_forbidden":
            keys = {*_keys_at(model, where[:-1]), *(more_keys if len(where) == 1 else ())}
            hint = did_you_mean(str(where[-1]), sorted(keys))
            self.fail(where, f"{where[-1]!r} is not a key here.{hint}")
        if problem["type"] == "model_type":
            self.fail(where, f"{key} takes keys with values, in braces or on indented lines below it.")
        if problem["type"] == "missing":
            self.fail(where, f"`{key}` is missing. Add it here.")
        self.fail(where, f"{key}: {problem['msg'].removeprefix('Value error, ')}.".removeprefix(": "))


class _Refused(Exception):
    """With the line, and why."""


@lru_cache(maxsize=8)  # playbooks share files
def _composed(text: str) -> tuple[nodes.Node | None, SafeConstructor]:
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = DEEPEST + 1
    try:
        root = yaml.compose(text)
    except MaxDepthExceededError as error:
        raise _Refused(
            error.problem_mark.line + 1, f"this is nested deeper than the limit of {DEEPEST}."
        ) from None
    except (ValueError, OverflowError, AssertionError):  # ruamel.yaml lets these through
        raise _Refused(
            _last_line_read(text),
            "an escape or directive here is not valid. Put backslashes in single quotes.",
        ) from None
    if yaml.version not in (None, (1, 2)):
        raise _Refused(
            text.partition("%YAML")[0].count("\n") + 1, "only YAML 1.2 is read. Remove the %YAML line."
        )
    return root, yaml.constructor


def _last_line_read(text: str) -> int:
    line = 1
    with suppress(ValueError, OverflowError, AssertionError):
        for event in YAML(typ="safe", pure=True).parse(text):
            line = event.start_mark.line + 1
    return line


def _keys_at(annotation: Any, where: Where) -> list[str]:
    """The keys of the model that lies at `where`, through lists, mappings and unions."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (list, dict):
        return _keys_at(arguments[-1], where[1:])
    if origin is not None:
        return [key for option in arguments for key in _keys_at(option, where)]
    fields = getattr(annotation, "model_fields", {})
    if not where:
        return list(fields)
    return _keys_at(fields[where[0]].annotation, where[1:]) if where[0] in fields else []


def _is_plain_number(text: str) -> bool:
    """A commit such as 0123456 or 12e4567 only looks like one."""
    return re.fullmatch(r"[-+]?(?=\.?\d)(0|[1-9][\d_]{0,17})?(\.\d*)?([eE][-+]?\d{1,2})?", text) is not None


def _unquoted(node: nodes.Node) -> str:
    """Word processors curl quotes, which YAML would then keep as part of the text."""
    text: str = node.value
    curled = not getattr(node, "style", None) and text[:1] + text[-1:] in ("\u201c\u201d", "\u2018\u2019")
    return text[1:-1] if curled else text


def _advice(lines_so_far: list[str], problem: str) -> str:
    line = lines_so_far[-1][:300] if lines_so_far else ""
    if "another document" in problem:
        return "Keep one document: remove this `---` and what follows it."
    if "\t" in line:
        return "Use spaces, not tabs."
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return "Use straight quotes, not curly ones."
    if re.search(r""":\s+[^"'\s][^"']*\{\{|:\s+\{\{""", line):
        return "Put quotes around a value that holds {{ }}."
    if "mapping values" in problem:
        return "Check the indentation, and put quotes around text that holds a colon."
    if "alias" in problem or "cannot start any token" in problem:
        return "Put quotes around text that starts with *, @, % or `."
    if "escape" in problem:
        return "Use single quotes around text that holds a backslash."
    return "Check the indentation, quotes and brackets on this line and the one before."
