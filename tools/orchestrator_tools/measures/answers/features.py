"""Checks on tool calls, JSON mode and reasoning, as far as the model offers them."""

import json
import re
from collections.abc import Callable

from orchestrator_tools.engines.http import dig
from orchestrator_tools.engines.reply import Reply
from orchestrator_tools.measures.answers.questioner import QUESTIONS, Questioner, quoted

_CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
_TOOL = {"name": "get_weather", "description": "The weather in a city now.", "parameters": _CITY}
_WEATHER = "What is the weather in Paris? Use the tool."
_CALL_AS_TEXT = re.compile(r'"name"\s*:\s*"get_weather"|<function=get_weather|<tool_call>|\[TOOL_CALLS\]')
_NEEDS_A_FLAG = re.compile(r"(?<!\w)--[a-z]")
_REASONING_TAG = re.compile(r"</?think(ing)?>|\[/?THINK\]")
_ANSWER = {
    "type": "object",
    "properties": {"capital": {"type": "string", "enum": ["Paris", "Rome"]}},
    "required": ["capital"],
    "additionalProperties": False,
}


def check_tools(ask: Questioner) -> None:
    """`tools` is whether the request is taken, and `tool_parser` whether a call comes back as one."""
    template = _template(ask)
    offered = None if template is None else "tool" in template
    limit = 1 if offered is False else 2 * ask.limit
    tools = [{"type": "function", "function": _TOOL}]
    reply = ask.chat(_WEATHER, tools=tools, max_tokens=limit)
    error = reply.error or ""
    model_wrote_nonsense = "parse input" in error
    if reply.status >= 500 and not model_wrote_nonsense:
        ask.record("tools", False, f"A request with `tools` gets {quoted(reply)}.")
    elif error and offered and _NEEDS_A_FLAG.search(error):
        ask.record("tool_parser", False, f"The model offers tools, and asking for one gets {quoted(reply)}.")
    elif error:
        ask.skip(f"a request with `tools` gets {quoted(reply)}", "tool_parser")
    else:
        ask.record("tools", True, "A request with `tools` is taken.")
        _check_call(ask, reply, offered)
    if reply.tool_calls and _is_json_object(reply.tool_calls[0].arguments):
        _check_streamed_call(
            ask, reply, lambda: ask.chat(_WEATHER, tools=tools, max_tokens=limit, stream=True)
        )


def _check_streamed_call(ask: Questioner, whole: Reply, stream: Callable[[], Reply]) -> None:
    """Engines parse a stream with other code. Greedy text may drift, so it gets a second try."""
    for _ in range(2):
        streamed = stream()
        if ask.skip_if_refused(streamed, "a streamed request with `tools`", "tool_stream"):
            return
        calls = streamed.tool_calls
        if calls and calls[0].name == whole.tool_calls[0].name and _is_json_object(calls[0].arguments):
            ask.record("tool_stream", True, "A tool call comes back whole in a stream too.")
            return
    if streamed.finish_reason == "length":
        ask.skip("the streamed call was not finished within our limit", "tool_stream")
        return
    as_sent, as_streamed = (
        f"{each.tool_calls[0].name}({each.tool_calls[0].arguments[:60]})" if each.tool_calls else quoted(each)
        for each in (whole, streamed)
    )
    ask.record("tool_stream", False, f"Whole, a tool call is {as_sent}; streamed, it is {as_streamed}.")


def _check_call(ask: Questioner, reply: Reply, offered: bool | None) -> None:
    if reply.tool_calls:
        ask.record("tool_parser", True, f"A call to {reply.tool_calls[0].name} was parsed.")
    elif offered is False:
        ask.skip("the model's template has no tools", "tool_parser")
    elif _CALL_AS_TEXT.search(reply.text) and reply.finish_reason == "stop":
        ask.record("tool_parser", False, f"A tool call came back as text: {quoted(reply)}.")
    else:
        ask.skip("the model did not call the tool", "tool_parser")


def _template(ask: Questioner) -> str | None:
    if ask.model and ask.model.chat_template:
        return ask.model.chat_template
    served = dig(ask.props, "chat_template") if ask.model is None else None
    return served if isinstance(served, str) else None


def check_json(ask: Questioner) -> None:
    form = {"type": "json_schema", "json_schema": {"name": "answer", "schema": _ANSWER}}
    reply = ask.chat(QUESTIONS[0].text, response_format=form)
    text = reply.text.rpartition("</think>")[2].strip()
    if reply.error:
        ask.skip(f"a request for JSON gets {quoted(reply)}", "json")
    elif reply.finish_reason == "length" and (not text or text.startswith("{")):
        ask.skip(f"the reply was not finished after {ask.limit} tokens", "json")
    else:
        ask.record("json", _is_json_object(text), f"Asked for JSON by a schema, it replies {quoted(reply)}.")


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def check_reasoning(ask: Questioner, reply: Reply) -> None:
    """`reply` is one for which thinking was not turned off."""
    if _REASONING_TAG.search(reply.text):
        ask.record("reasoning", False, f"The model's thinking is in the answer: {quoted(reply)}.")
    elif reply.reasoning and reply.finish_reason == "stop" and not reply.text.strip():
        ask.answer_is_empty = True
        ask.record(
            "reasoning", False, f"The answer is empty, and all is filed as reasoning: {quoted(reply)}."
        )
    elif reply.reasoning:
        ask.record("reasoning", True, "Reasoning comes apart from the answer.")
