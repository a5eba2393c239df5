from orchestrator_tools.crashes.shrinking import cut_down, grown, what_matters
from orchestrator_tools.engines.routes import CHAT

HELLO = [{"role": "user", "content": "Hello"}]
TOOLS = [{"type": "function", "function": {"name": name, "description": "Does it."}} for name in "abcde"]
TURNS = [{"role": role, "content": f"Turn {n}. " * 50} for n, role in enumerate(["user", "assistant"] * 4)]
BODY = {
    "model": "m",
    "messages": [*TURNS, *HELLO],
    "tools": TOOLS,
    "seed": 1,
    "top_p": 0.5,
    "max_tokens": 900,
}


def names(body):
    return [tool["function"]["name"] for tool in body.get("tools", [])]


def test_one_tool_and_one_parameter_that_fail_together_are_all_that_is_left():
    small = cut_down(CHAT, BODY, lambda body: "d" in names(body) and "seed" in body)
    tool = {"type": "function", "function": {"name": "d"}}
    assert small == {"model": "m", "messages": HELLO, "tools": [tool], "seed": 1, "max_tokens": 8}
    assert what_matters(CHAT, small) == ["tools", "seed"]


def test_a_failure_of_length_keeps_one_message_of_about_that_length():
    small = cut_down(CHAT, BODY, lambda body: any(len(each["content"]) > 200 for each in body["messages"]))
    (message,) = small["messages"]
    assert 200 < len(message["content"]) < 210
    assert what_matters(CHAT, small) == ["messages"]


def test_a_limit_that_matters_is_kept():
    assert what_matters(CHAT, cut_down(CHAT, BODY, lambda body: body.get("max_tokens", 0) > 99)) == [
        "max_tokens"
    ]


def test_growing_meets_a_guilty_part_alone_before_it_meets_it_in_company():
    first = next(body for body in grown(CHAT, BODY) if "d" in names(body))
    assert first == {"model": "m", "messages": HELLO, "tools": [TOOLS[3]], "max_tokens": 8}


def test_a_native_request_grows_by_its_sampling_settings():
    body = {"text": "Private words", "sampling_params": {"top_k": 3, "min_p": 0.1}}
    first = next(each for each in grown("/generate", body) if "min_p" in each["sampling_params"])
    assert (first["text"], what_matters("/generate", first)) == ("Hello", ["min_p"])


def test_two_fields_that_kill_only_together_are_met_as_a_pair():
    first = next(body for body in grown(CHAT, BODY) if "d" in names(body) and "top_p" in body)
    assert (names(first), what_matters(CHAT, first)) == (["d"], ["tools", "top_p"])


def test_a_tool_calls_arguments_go_if_it_fails_without_them():
    call = {"type": "function", "function": {"name": "f", "arguments": '{"patient": "Ann"}'}}
    body = {"messages": [{"role": "assistant", "tool_calls": [call]}]}
    shrunk = str(cut_down("/v1/chat/completions", body, lambda body: "arguments" in str(body)))
    assert "arguments" in shrunk and "Ann" not in shrunk
