"""A request is judged by what it asks for, in whichever form."""

import pytest

from orchestrator_tools.engines.reply import Reply, ToolCall
from orchestrator_tools.measures.demands import unmet

TOWN = {
    "type": "object",
    "properties": {"town": {"type": "string"}},
    "required": ["town"],
    "additionalProperties": False,
}
SCHEMA = {"response_format": {"type": "json_schema", "json_schema": {"schema": TOWN}}}
WEATHER = {"name": "weather", "parameters": TOWN}
TOOLS = {"tools": [{"type": "function", "function": WEATHER}]}


def said(text="", finish="stop", **more):
    return Reply(status=200, text=text, finish_reason=finish, **more)


def called(name, arguments):
    return said(finish="tool_calls", tool_calls=[ToolCall(name=name, arguments=arguments)])


@pytest.mark.parametrize(
    ("body", "reply", "code"),
    [
        (SCHEMA, said('{"town": "Paris"}'), None),
        (SCHEMA, said("{}"), "schema ignored"),
        (SCHEMA, said('{"town": "Paris"} and so on'), "schema ignored"),
        (SCHEMA, said('{\n "town": "Par', "length"), None),
        (SCHEMA, said('{"to', "length"), None),
        (SCHEMA, said("", "length", reasoning="Let me think"), None),
        (SCHEMA, said('{"city": "Paris", "', "length"), "schema ignored"),
        (SCHEMA, said("The Louvre is in", "length"), "schema ignored"),
        ({"guided_json": '{"type": "integer"}'}, said("Paris"), "schema ignored"),
        ({"extra_body": {"guided_json": TOWN}}, said("Paris"), "schema ignored"),
        ({"response_format": {"type": "json_object"}}, said("Paris"), "schema ignored"),
        ({"response_format": {"type": "text"}}, said("Paris"), None),
        ({"json_schema": {"$ref": "#/nowhere"}}, said("{}"), None),
        ({"json_schema": {"type": "no such type"}}, said("{}"), None),
        ({"json_schema": {"multipleOf": 0.01}}, said("0.07"), None),
        ({"json_schema": {"multipleOf": 2}}, said("7"), "schema ignored"),
        ({"guided_choice": ["yes", "no"]}, said("Perhaps"), "choice ignored"),
        ({"structured_outputs": {"regex": r"\d+"}}, said("12"), None),
        ({"guided_regex": r"\d+"}, said("twelve"), "regex ignored"),
        (TOOLS, said("It is sunny."), None),
        (TOOLS, said('{"name": "weather", "arguments": {}}'), "no tool call"),
        (TOOLS | {"tool_choice": "required"}, said("It is sunny."), "no tool call"),
        (TOOLS | {"tool_choice": "required"}, said("", "length", reasoning="Let me"), None),
        ({"functions": [WEATHER], "function_call": {"name": "weather"}}, said("Sunny."), "no tool call"),
        (TOOLS | SCHEMA, called("weather", '{"town": "Paris"}'), None),
        (TOOLS, called("weather", '{"town": 3}'), "wrong arguments"),
        (TOOLS, called("news", "{}"), "wrong tool"),
        ({"max_completion_tokens": 8}, said(generated_tokens=90), "limit ignored"),
        ({"max_tokens": 8, "n": 4}, said(generated_tokens=32), None),
        ({"n_predict": -1}, said(generated_tokens=90), None),
    ],
)
def test_a_reply_is_held_to_the_requests_own_demands(body, reply, code):
    found = unmet(body, reply)
    assert (found and found.code) == code
