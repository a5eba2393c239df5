"""A command as a compose file writes it, and the diff for the user's own file in that file's layout."""

import json
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from orchestrator_tools.shell.structure import Word
from orchestrator_tools.supervisors.definition.words import file_diff, rewritten, words_in

_PLAIN = re.compile(r"(--?)?[A-Za-z_/][\w/.=-]*")
_NOT_TEXT = ("on", "off", "yes", "no", "true", "false", "null", "y", "n")


def words_of(command: str | list[str]) -> list[str]:
    return [word.text for word in words_in(command)] if isinstance(command, str) else list(map(str, command))


def like(command: str | list[str], words: list[str]) -> str | list[str]:
    """Text stays text, with its quotes: there a variable may stand for several words."""
    return rewritten(command, words_in(command), words) if isinstance(command, str) and command else words


def diff(files: dict[str, str], name: str, override: dict[str, Any]) -> str:
    """Each key changes in the last file that sets it, or else in the last that has the service."""
    changed = dict(files)
    for key, value in override.items():
        services = {path: found for path, text in changed.items() if (found := _service(text, name))}
        setting = [path for path, service in services.items() if _child(service, key)]
        for path in (setting or list(services))[-1:]:
            changed[path] = _with_key(changed[path], name, key, value)
    return "\n".join(filter(None, (file_diff(path, files[path], changed[path]) for path in files)))


def _service(text: str, name: str) -> MappingNode | None:
    try:
        found = _child(_child(YAML(typ="safe", pure=True).compose(text), "services"), name)
    except YAMLError:
        return None
    return found if isinstance(found, MappingNode) and found.value and not found.flow_style else None


def _child(node: Node | None, key: str) -> Node | None:
    pairs = node.value if isinstance(node, MappingNode) else []
    return next((value for name, value in pairs if name.value == key), None)


def _with_key(text: str, name: str, key: str, value: Any) -> str:
    service = _service(text, name)
    if service is None:
        return text
    node = _child(service, key)
    if node is None:
        return _with_first_key(text, service, key, value)
    if key == "environment":
        (variable, new), *rest = value.items()
        text = _with_variable(text, node, variable, new)
        return _with_key(text, name, key, dict(rest)) if rest else text
    if isinstance(node, SequenceNode) and node.value:
        old = [item.value for item in node.value]
        return _with_items(text, node, old + value if key == "volumes" else words_of(value))
    return _with_text(text, node, value)


def _with_first_key(text: str, mapping: MappingNode, key: str, value: Any) -> str:
    first = mapping.value[0][0].start_mark
    gap = ", " if mapping.flow_style else "\n" + " " * first.column
    return f"{text[: first.index]}{key}: {json.dumps(value, ensure_ascii=False)}{gap}{text[first.index :]}"


def _with_text(text: str, node: Node, value: Any) -> str:
    start, end = node.start_mark.index, node.end_mark.index
    if isinstance(node, ScalarNode) and node.style in (None, ">", "|") and isinstance(value, str):
        start = text.index("\n", start) if node.style else start
        return text[:start] + str(like(text[start:end], words_of(value))) + text[end:]
    return text[:start] + json.dumps(value, ensure_ascii=False) + text[end:]


def _with_items(text: str, node: SequenceNode, wanted: list[str]) -> str:
    items = [Word(str(item.value), item.start_mark.index, item.end_mark.index) for item in node.value]
    gap = ", " if node.flow_style else "\n" + text[text.rfind("\n", 0, items[0].start) + 1 : items[0].start]
    return rewritten(text, items, wanted, _scalar, gap)


def _with_variable(text: str, node: Node, name: str, value: str | None) -> str:
    """A name with no value is how a compose file unsets a variable."""
    if isinstance(node, SequenceNode) and node.value:
        kept = [item.value for item in node.value if item.value.partition("=")[0] != name]
        return _with_items(text, node, [*kept, name if value is None else f"{name}={value}"])
    if not isinstance(node, MappingNode) or not node.value:
        return _with_text(text, node, {name: value})
    if old := _child(node, name):
        return f"{text[: old.start_mark.index]}{json.dumps(value)}{text[old.end_mark.index :]}"
    return _with_first_key(text, node, name, value)


def _scalar(word: str) -> str:
    is_plain = _PLAIN.fullmatch(word) and word.lower() not in _NOT_TEXT
    return word if is_plain else json.dumps(word, ensure_ascii=False)
