"""Other ways to write a request. It sends nothing, and knows no engine: the server shows which it takes.

A *form* says the same in other words. A *detour* asks for something else, and so can only avoid a fault.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from orchestrator_tools.crashes import shrinking
from orchestrator_tools.engines.http import dig
from orchestrator_tools.engines.routes import GENERATING, LIMITS, Body
from orchestrator_tools.measures import demands

Message = dict[str, Any]
MOST_FIELDS = 12


@dataclass(frozen=True)
class Rewrite:
    advice: str  # what the client should do, to follow "It works if you"
    apply: Callable[[Body], Body]  # gives an equal body where there is nothing to rewrite
    changes_prompt: bool = False  # the model then reads another text, so its answer may differ by chance
    drops_parts: bool = False  # so it may end an error only by dropping the part that brings it


def forms(path: str) -> list[Rewrite]:
    """Any of them can be applied together, in this order. The mildest come first."""
    limit = GENERATING.get(path, "")
    return [
        Rewrite("put the fields of `extra_body` in the body itself", demands.with_extra_body_lifted),
        Rewrite("leave out the fields that are null", _without_nulls),
        Rewrite(f"give the limit as `{limit}`", partial(_limit_as, limit)),
        Rewrite("send `tools` and `tool_choice` in place of `functions` and `function_call`", _as_tools),
        Rewrite('wrap each tool as {"type": "function", "function": …}', partial(_wrapped_tools, path)),
        Rewrite(
            "offer only the tool that you name, with `tool_choice` required",
            _only_the_named_tool,
            drops_parts=True,
        ),
        _of_messages("send each message's text as one string, and not as parts or null", _as_strings),
        _of_messages("use the role system in place of developer", _developer_as_system),
        _of_messages("merge all system messages into one, at the start", _system_first),
        _of_messages("join the messages that one role sends in a row", _turns_joined),
        _of_messages("put the system message into the first user message", _system_in_user_turn),
    ]


def constraint_forms(body: Body) -> Iterator[Rewrite]:
    """A schema, a choice or a regular expression in each other place. Only one can be applied."""
    body = demands.with_extra_body_lifted(body)
    if found := demands.constraint(body, "schema"):
        old, schema = found
        standard = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        yield _moved(old, "response_format", standard, f"the schema at `{demands.STANDARD_SCHEMA}`")
        yield _moved(old, "json_schema", schema, "the schema at `json_schema`")
        yield _moved(old, "structured_outputs.json", schema, "the schema at `structured_outputs.json`")
        for place in ("json_schema", "sampling_params.json_schema"):
            yield _moved(old, place, json.dumps(schema), f"the schema at `{place}`, as a string")
    elif found := demands.constraint(body, "choice"):
        old, choices = found[0], [str(each) for each in found[1]]
        grammar = "root ::= " + " | ".join(json.dumps(each, ensure_ascii=False) for each in choices)
        yield _moved(old, "structured_outputs.choice", choices, "the choices at `structured_outputs.choice`")
        yield _moved(old, "regex", "|".join(map(re.escape, choices)), "the choices at `regex`")
        yield _moved(old, "grammar", grammar, "the choices at `grammar`")
    elif found := demands.constraint(body, "regex"):
        for place in ("structured_outputs.regex", "regex", "sampling_params.regex"):
            yield _moved(found[0], place, found[1], f"the regular expression at `{place}`")


def leaves_the_standard(path: str, body: Body, rewritten: Body) -> bool:
    """Every engine documents `response_format` for a chat, so it is no mistake even where it fails."""
    before, after = (demands.constraint(each, "schema") for each in (body, rewritten))
    if not (before and after and path.endswith("/chat/completions")):
        return False
    kind = {demands.STANDARD_SCHEMA: "json_schema", "response_format.type": "json_object"}.get(before[0])
    return kind is not None and dig(body, "response_format", "type") == kind and after[0] != before[0]


def detours(body: Body, switches_cache: bool) -> Iterator[Rewrite]:
    if switches_cache:
        yield Rewrite("send `cache_prompt: false`", lambda body: body | {"cache_prompt": False})
    yield Rewrite("allow eight times as many tokens", _with_higher_limit)
    for name in shrinking.optional_fields(body)[:MOST_FIELDS]:
        yield Rewrite(f"leave out `{name}`", partial(_without, name))
    for share, words in ((2, "half"), (8, "an eighth")):
        yield Rewrite(f"cut its long texts to {words}", partial(shrinking.with_shorter_texts, share=share))


def _without(place: str, body: Body) -> Body:
    """The field goes with its object, unless that holds other settings too."""
    outer, _, inner = place.partition(".")
    if outer == "sampling_params" and inner:
        return body | {outer: _without(inner, body[outer])}
    return {name: value for name, value in body.items() if name != outer}


def _moved(old: str, new: str, value: Any, words: str) -> Rewrite:
    def apply(body: Body) -> Body:
        rest = _without(old, demands.with_extra_body_lifted(body))
        outer, _, inner = new.partition(".")
        beside = rest[outer] if isinstance(rest.get(outer), dict) else {}
        return rest | {outer: beside | {inner: value} if inner else value}

    return Rewrite(f"put {words}, in place of `{old}`", apply)


def _without_nulls(body: Body) -> Body:
    return {name: value for name, value in body.items() if value is not None}


def _limit_as(own: str, body: Body) -> Body:
    others = [name for name in LIMITS if name != own and body.get(name) is not None]
    if not others or own not in LIMITS:
        return body
    return {name: value for name, value in body.items() if name not in others} | {own: body[others[0]]}


def _with_higher_limit(body: Body) -> Body:
    return body | {name: 8 * body[name] for name in LIMITS if isinstance(body.get(name), int)}


def _as_tools(body: Body) -> Body:
    if not isinstance(body.get("functions"), list):
        return body
    new = _without("functions", _without("function_call", body))
    new["tools"] = [{"type": "function", "function": each} for each in body["functions"]]
    if choice := body.get("function_call"):
        new["tool_choice"] = {"type": "function", "function": choice} if isinstance(choice, dict) else choice
    return _with_messages(_calls_as_tool_calls, new)


def _calls_as_tool_calls(messages: list[Message]) -> list[Message]:
    new, call_id = [], ""
    for number, message in enumerate(messages):
        if call := message.get("function_call"):
            call_id = f"call{number:05}"  # some templates want nine letters and digits
            calls = [{"id": call_id, "type": "function", "function": call}]
            new.append(_without("function_call", message) | {"tool_calls": calls})
        elif message.get("role") == "function":
            new.append(message | {"role": "tool", "tool_call_id": call_id})
        else:
            new.append(message)
    return new


def _wrapped_tools(path: str, body: Body) -> Body:
    """The other routes take their tools bare."""
    if not (path.endswith("/chat/completions") and isinstance(body.get("tools"), list)):
        return body
    tools = []
    for tool in body["tools"]:
        if dig(tool, "name"):
            function = {key.replace("input_schema", "parameters"): each for key, each in tool.items()}
            tools.append({"type": "function", "function": _without("type", function)})
        else:
            tools.append({"type": "function"} | tool if isinstance(tool, dict) else tool)
    return body | {"tools": tools}


def _only_the_named_tool(body: Body) -> Body:
    name, tools = demands.named_tool(body), body.get("tools")
    if not (name and isinstance(tools, list)):
        return body
    named = [tool for tool in tools if dig(tool, "function", "name") == name]
    return body | {"tools": named, "tool_choice": "required"} if named else body


def _of_messages(advice: str, change: Callable[[list[Message]], list[Message]]) -> Rewrite:
    return Rewrite(advice, partial(_with_messages, change), changes_prompt=True)


def _with_messages(change: Callable[[list[Message]], list[Message]], body: Body) -> Body:
    messages = body.get("messages")
    if not (isinstance(messages, list) and all(isinstance(each, dict) for each in messages)):
        return body
    return body | {"messages": change(messages)}


def _text_of(message: Message) -> str | None:
    """None if it holds more than text, such as an image, which no rewrite may lose."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    parts = content if isinstance(content, list) else [content]
    texts = [part if isinstance(part, str) else dig(part, "text") for part in parts]
    return "\n".join(texts) if all(isinstance(text, str) for text in texts) else None


def _joined(first: Message, second: Message) -> Message | None:
    texts = [_text_of(first), _text_of(second)]
    if None in texts or first.get("tool_calls"):
        return None
    return second | {"content": "\n\n".join(filter(None, texts))}


def _as_strings(messages: list[Message]) -> list[Message]:
    return [each if (text := _text_of(each)) is None else each | {"content": text} for each in messages]


def _developer_as_system(messages: list[Message]) -> list[Message]:
    return [each | {"role": "system"} if each.get("role") == "developer" else each for each in messages]


def _system_first(messages: list[Message]) -> list[Message]:
    system = [each for each in messages if each.get("role") == "system"]
    return _turns_joined(system) + [each for each in messages if each.get("role") != "system"]


def _turns_joined(messages: list[Message]) -> list[Message]:
    new: list[Message] = []
    for message in messages:
        repeats_role = bool(new) and new[-1].get("role") == message.get("role") != "tool"
        if repeats_role and (both := _joined(new[-1], message)):
            new[-1] = both
        else:
            new.append(message)
    return new


def _system_in_user_turn(messages: list[Message]) -> list[Message]:
    if [each.get("role") for each in messages[:2]] != ["system", "user"]:
        return messages
    both = _joined(*messages[:2])
    return [both, *messages[2:]] if both else messages
