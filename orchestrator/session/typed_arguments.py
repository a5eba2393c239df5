"""A tool's arguments as a person types them: NAME=VALUE words, in which all but text is JSON."""

import json
from contextlib import suppress
from typing import Any

from orchestrator.planners.functions import compact_schema
from orchestrator_tools.contract import Args
from orchestrator_tools.errors import UserError


def from_words(words: list[str], model: type[Args]) -> dict[str, Any]:
    """`a.b=1` sets one key of an object, and a list takes its items one word at a time."""
    fields = compact_schema(model).get("properties", {})
    arguments: dict[str, Any] = {}
    for word in words:
        dotted, equals, text = word.partition("=")
        if not equals:
            raise UserError(f"Write NAME=VALUE, in quotes if it has spaces: {word!r} has no `=`.")
        name, _, key = dotted.strip().partition(".")
        field = fields.get(name, {})
        if key and isinstance(arguments.setdefault(name, {}), dict):
            if key in arguments[name]:
                raise UserError(f"{name}.{key} is given twice.")
            arguments[name][key] = _value(text, field.get("properties", {}).get(key, {}))
        elif field.get("type") == "array" and not isinstance(_value(text, field), list):
            arguments.setdefault(name, []).append(_value(text, field.get("items", {})))
        elif name in arguments:
            raise UserError(f"{name} is given twice.")
        else:
            arguments[name] = _value(text, field)
    return arguments


def _value(text: str, field: dict[str, Any]) -> Any:
    if field.get("type") != "string":
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text
