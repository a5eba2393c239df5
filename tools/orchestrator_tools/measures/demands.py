"""What a request demands of its reply, in whichever form it says so, and whether the reply meets that.

An engine drops a field that it does not know and answers HTTP 200, so the status alone says nothing.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from orchestrator_tools.engines.http import dig
from orchestrator_tools.engines.reply import Reply
from orchestrator_tools.engines.routes import LIMITS, Body

STANDARD_SCHEMA = "response_format.json_schema.schema"
# Where engines have taken each constraint, or clients have put it. A dot leads into an object.
PLACES = {
    "schema": (
        *(STANDARD_SCHEMA, "response_format.schema", "response_format.json_schema", "text.format.schema"),
        *("structured_outputs.json", "guided_json", "json_schema", "sampling_params.json_schema", "format"),
    ),
    "choice": ("structured_outputs.choice", "guided_choice"),
    "regex": ("structured_outputs.regex", "guided_regex", "regex", "sampling_params.regex"),
}
TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call")
TOOLS_DROPPED = "tools dropped"
OVERSHOOT = 4  # tokens past a limit: an engine may finish a character first
_CERTAIN_IN_A_BEGINNING = ("type", "additionalProperties")  # what more text could not mend


@dataclass(frozen=True)
class Unmet:
    code: str  # equal for the same failure
    words: str


def unmet(body: Body, reply: Reply) -> Unmet | None:
    """None also where it cannot be told, as when the reply was cut off before it said anything."""
    body = with_extra_body_lifted(body)
    return _limit(body, reply) or _tools(body, reply) or _constraint(body, reply)


def with_extra_body_lifted(body: Body) -> Body:
    """OpenAI's client merges `extra_body` into the body. Sent as a field, it means nothing to a server."""
    extra = body.get("extra_body")
    if not isinstance(extra, dict):
        return body
    return {name: value for name, value in body.items() if name != "extra_body"} | extra


def constraint(body: Body, kind: str) -> tuple[str, Any] | None:
    """Its place in the body, and its value."""
    for place in PLACES[kind]:
        value = dig(body, *place.split("."))
        if kind == "schema" and isinstance(value, str):
            with suppress(ValueError):
                value = json.loads(value)
        if value and isinstance(value, {"schema": dict, "choice": list, "regex": str}[kind]):
            return place, value
    if kind == "schema" and dig(body, "response_format", "type") == "json_object":
        return "response_format.type", {"type": "object"}
    return None


def offered_tools(body: Body) -> dict[str, Any]:
    """The schema of each one's arguments, by its name. Empty if the request forbids a call."""
    body = with_extra_body_lifted(body)
    listed = body.get("tools") or body.get("functions")
    if not isinstance(listed, list) or _tool_choice(body) == "none":
        return {}
    functions = [dig(tool, "function") or dig(tool, "custom") or tool for tool in listed]
    return {
        each["name"]: each.get("parameters") or each.get("input_schema")
        for each in functions
        if isinstance(dig(each, "name"), str)
    }


def named_tool(body: Body) -> str | None:
    choice = body.get("tool_choice") or body.get("function_call")
    name = dig(choice, "function", "name") or dig(choice, "name")
    return name if isinstance(name, str) else None


def _tool_choice(body: Body) -> Any:
    choice = body.get("tool_choice") or body.get("function_call")
    return choice.get("type") if isinstance(choice, dict) else choice


def _limit(body: Body, reply: Reply) -> Unmet | None:
    limits = {name: body[name] for name in LIMITS if isinstance(body.get(name), int)}
    has_several_replies = isinstance(body.get("prompt"), list) or any(
        body.get(name) not in (None, 1) for name in ("n", "n_cmpl", "best_of")
    )
    if not limits or min(limits.values()) <= 0 or has_several_replies:
        return None
    name = max(limits, key=lambda each: limits[each])
    if (reply.generated_tokens or 0) <= limits[name] + OVERSHOOT:
        return None
    words = f"The reply has {reply.generated_tokens} tokens, though {name} is {limits[name]}."
    return Unmet("limit ignored", words)


def _tools(body: Body, reply: Reply) -> Unmet | None:
    tools, named = offered_tools(body), named_tool(body)
    if not tools or reply.finish_reason == "function_call":
        return None
    was_cut = reply.finish_reason == "length"
    for call in reply.tool_calls:
        if call.name not in tools or named not in (None, call.name):
            return Unmet("wrong tool", f"The reply calls {call.name!r}, which the request does not allow.")
        schema = tools[call.name]
        if call.arguments and isinstance(schema, dict) and (why := _misfit(call.arguments, schema, was_cut)):
            return Unmet("wrong arguments", f"The arguments of the call to {call.name} are wrong: {why}")
    if reply.tool_calls or (was_cut and not reply.text.strip()):
        return None
    if named or _tool_choice(body) in ("required", "any"):
        ending = " when it reaches its limit" if was_cut else ""
        return Unmet("no tool call", f"The request demands a tool call, and the reply has none{ending}.")
    names = "|".join(map(re.escape, tools))
    if re.search(rf'"name": ?"({names})",\s*"(arguments|parameters)"|<function=({names})>', reply.text):
        return Unmet("no tool call", "The reply holds a tool call as plain text.")
    return None


def _constraint(body: Body, reply: Reply) -> Unmet | None:
    text, was_cut = reply.text.strip(), reply.finish_reason == "length"
    if reply.tool_calls or (was_cut and not text):
        return None
    if (schema := constraint(body, "schema")) and (why := _misfit(text, schema[1], was_cut)):
        return Unmet("schema ignored", f"The reply does not follow the request's JSON schema: {why}")
    if choice := constraint(body, "choice"):
        choices = [str(each).strip() for each in choice[1]]
        if not any(each.startswith(text) if was_cut else each == text for each in choices):
            return Unmet("choice ignored", "The reply is none of the request's choices.")
    if (pattern := constraint(body, "regex")) and not was_cut:
        with suppress(re.error):  # the engine's dialect may not be Python's
            if not re.fullmatch(pattern[1], reply.text):
                return Unmet("regex ignored", "The reply does not match the request's regular expression.")
    return None


def _misfit(text: str, schema: dict[str, Any], was_cut: bool) -> str | None:
    """Why this text, or any that begins with it if it was cut, is no instance of the schema."""
    # Late, since they take a tenth of a second to import.
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        value = from_json(text, allow_partial="trailing-strings" if was_cut else False)
    except ValueError as error:
        return None if was_cut and str(error).startswith("EOF") else "it is not JSON."
    validator = validators.validator_for(schema, default=Draft202012Validator)
    # With a registry of our own, a `$ref` to a URL is never fetched.
    with suppress(SchemaError, Unresolvable, RecursionError, re.error):
        validator.check_schema(schema)
        for found in validator(schema, registry=Registry()).iter_errors(value):
            if found.validator == "multipleOf" and isinstance(found.validator_value, float):
                continue  # in binary, 0.07 is no multiple of 0.01
            if not was_cut or found.validator in _CERTAIN_IN_A_BEGINNING:
                return f"{found.json_path} breaks its `{found.validator}`."
    return None
