"""Vendors' quirks and errors, as their sources and documentation describe them."""

import json
import socket
from threading import Event

import pytest

from orchestrator.planners.model import client
from orchestrator.transcript import events as e
from tests.support.scripted_model import Call, Raw, call, chunk, json_body, stream

ITEMS = {"items": [{"id": "h", "claim": "It is the draft."}]}
TEXT = json.dumps(ITEMS)


def piece(name="hypotheses", arguments=TEXT, **more):
    return {"function": {"name": name, "arguments": arguments}, **more}


def error(message, status=400, **headers):
    return json_body({"error": {"message": message}}, status, **headers)


WHOLE = {"choices": [{"message": {"role": "assistant", "content": None, "tool_calls": [piece(id="a")]}}]}
ONE_CALL = {
    "arguments as an object": stream(
        chunk("tool_calls", tool_calls=[piece(arguments=ITEMS, index=0, id="a")])
    ),
    "no index": stream(chunk("tool_calls", tool_calls=[piece(id="a")])),
    "no id": stream(chunk("tool_calls", tool_calls=[piece(index=0)])),
    "finish reason stop": stream(chunk("stop", tool_calls=[piece(index=0, id="a")])),
    "no finish reason": stream(chunk(tool_calls=[piece(index=0, id="a")])),
    "no DONE": stream(chunk("tool_calls", tool_calls=[piece(index=0, id="a")]), done=False),
    "comments, and empty choices": stream(
        ": PROCESSING", {"created": None, "choices": []}, chunk(tool_calls=[piece(index=0, id="a")])
    ),
    "name and id in every piece": stream(
        *(chunk(tool_calls=[piece(arguments=part, index=0, id="a")]) for part in (TEXT[:9], TEXT[9:]))
    ),
    "nulls in later pieces": stream(
        chunk(tool_calls=[piece(arguments="", index=0, id="a")]),
        chunk(content=None, tool_calls=[piece(None, index=0, id=None, type=None)]),
    ),
    "CRLF": Raw(f"data: {json.dumps(chunk(tool_calls=[piece(id='a')]))}\r\n\r\ndata: [DONE]\r\n\r\n"),
    "no stream at all": json_body(WHOLE),
}


@pytest.mark.parametrize("quirk", ONE_CALL)
def test_a_call_is_run_and_sent_back_in_the_standard_form(hostless, quirk):
    talk = hostless([ONE_CALL[quirk], "Noted."]).say()
    assert talk.state.case.hypotheses["h"].claim == "It is the draft."
    *_, said, result = talk.requests[-1].messages
    (sent,) = said["tool_calls"]
    assert sent == {"id": result["tool_call_id"], "type": "function", **piece()} and sent["id"]


@pytest.mark.parametrize("more", [{}, {"index": 0}], ids=["no index", "always index 0"])
def test_whole_calls_in_a_row_stay_apart(hostless, more):
    calls = [chunk(tool_calls=[piece("ledger", "", id=id, **more)]) for id in "ab"]
    assert [each["ok"] for each in hostless([stream(*calls), "Done."]).say().results] == [True, True]


def test_an_id_is_kept_as_it_is_unless_it_was_used_before(hostless):
    reply = stream(chunk(tool_calls=[piece("ledger", "{}", index=0, id="functions.ledger:0")]))
    talk = hostless([reply, reply, "Done."]).say()
    first, second = (each["tool_call_id"] for each in talk.requests[-1].messages if each["role"] == "tool")
    assert first == "functions.ledger:0" != second


def test_reasoning_and_signatures_are_sent_back_unchanged(hostless):
    signature = "sk-" + "aB3+/x9Z" * 12  # shaped like a key, and so a temptation to the redactor
    extra = {"google": {"thought_signature": signature}}
    details = [{"type": "reasoning.text", "text": "Hm.", "signature": signature}]
    reply = stream(
        chunk(reasoning_content="Let me ", reasoning="Let "),
        chunk(reasoning_content="see.", reasoning="us.", reasoning_details=details),
        chunk(tool_calls=[piece(id="a", extra_content=extra)]),
    )
    said = hostless([reply, "Done."]).say().requests[-1].messages[-2]
    assert (said["reasoning_content"], said["reasoning"]) == ("Let me see.", "Let us.")
    assert (said["reasoning_details"], said["tool_calls"][0]["extra_content"]) == (details, extra)


def test_running_totals_of_usage_are_not_added_up(hostless):
    usage = [{"usage": {"prompt_tokens": 5000, "completion_tokens": n}} for n in (1, 2, 3)]
    assert hostless([stream(*(chunk(content="a") | each for each in usage))]).say().state.tokens == 5003


def test_text_streams_as_it_comes_whatever_its_characters(hostless):
    pieces = ["naïve \u2028 line ", "\x85 日本語"]
    talk = hostless([stream(*(f"data: {json.dumps(chunk(content=p), ensure_ascii=False)}" for p in pieces))])
    heard = []
    talk.runner.world.model.on_text = lambda lane, text: heard.append(text)
    talk.say()
    assert heard == pieces


def test_there_is_one_system_message_and_never_two_user_messages_in_a_row(hostless):
    talk = hostless(["Yes."])
    talk.runner.journal.append(e.Said(text="One."))
    assert [each["role"] for each in talk.say("Two.").requests[0].messages] == ["system", "user"]


@pytest.mark.parametrize(
    ("name", "arguments", "complaint"),
    [
        ("hypotheses", '{"items": [', "not valid JSON"),
        ("hypotheses", "[1]", "one JSON object"),
        ("hypotheses", '{"item": []}', "did you mean 'items'"),
        ("hypotheses", '{"items": [{"claim": "x"}]}', "'items.0.id' is required"),
        ("measure_symptom", '{"healthy_if": "tok_s >="}', "Jinja"),
        ("legder", "{}", "ledger"),
    ],
)
def test_a_malformed_call_goes_back_with_the_reason_and_leaves_valid_history(
    hostless, name, arguments, complaint
):
    talk = hostless([Call(name, arguments), "Sorry."]).say()
    assert complaint in talk.results[0]["error"]
    sent = talk.requests[-1].messages[-2]["tool_calls"][0]["function"]["arguments"]
    assert isinstance(json.loads(sent, parse_constant=pytest.fail), dict)


@pytest.mark.parametrize("content", ["", "First I will"])
def test_nothing_is_run_from_a_reply_that_was_cut_off(hostless, content):
    talk = hostless([stream(chunk("length", content=content, tool_calls=[piece(id="a")])), "Oh."]).say()
    last = talk.requests[-1].messages[-1]
    assert not talk.state.case.hypotheses and last["role"] == "user" and "cut off" in last["content"]


PASSING = {
    "429": error("Slow down", 429, **{"Retry-After": "0.01"}),
    "429 until a date": error("Slow down", 429, **{"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}),
    "500": error("Oops", 500),
    "a proxy's page": Raw("<html>Bad gateway</html>", 502, {"Content-Type": "text/html"}),
    "in the body of a 200": json_body({"error": {"message": "Upstream is busy", "code": 503}}),
    "in mid-stream": stream(chunk(tool_calls=[piece(id="a")]), {"error": {"message": "Gone", "code": 502}}),
    "as a finish reason": stream(chunk("error", tool_calls=[piece(id="a")])),
    "a stream that breaks off": stream(chunk(tool_calls=[piece(id="a")]), done=False),
    "a stream that breaks off in a line": Raw('data: {"choices": [{"del'),
}


@pytest.mark.parametrize("trouble", PASSING)
def test_what_may_pass_is_tried_again_and_its_half_reply_is_dropped(hostless, trouble):
    talk = hostless([PASSING[trouble], "Here."]).say()
    assert [reply.message["content"] for reply in talk.events(e.Replied)] == ["Here."]
    assert not talk.state.case.hypotheses


def test_retries_back_off_and_come_to_an_end(hostless, monkeypatch):
    pauses = []
    monkeypatch.setattr(client, "sleep", pauses.append)
    script = [error("Busy", 429, **{"Retry-After": "7"}), *[error("Down", 503)] * 9]
    talk = hostless(script, retry_pause=1).say()
    assert pauses == [7, 2, 4, 8, 16]
    assert "Down" in talk.pause and len(talk.requests) == client.ATTEMPTS


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (error("Bad key", 401), "Bad key. Check OPENAI_API_KEY"),
        (error("No such model", 404), "No such model. Check --model"),
        (json_body({"object": "error", "message": "Flat words", "code": 400}, 400), "Flat words"),
        (json_body([{"error": {"message": "Listed words", "code": 400}}], 400), "Listed words"),
        (json_body({"error": "Bare words"}, 400), "Bare words"),
        (Raw("<html>Welcome</html>", 200, {"Content-Type": "text/html"}), "not JSON"),
        (json_body({"status": "up"}), "no chat completion"),
        (error('"auto" tool choice requires --enable-auto-tool-choice'), "cannot call tools"),
        (error("tools param requires --jinja flag", 500), "cannot call tools"),
        (error("gemma:2b does not support tools"), "cannot call tools"),
    ],
)
def test_what_will_not_pass_is_said_at_once_and_the_conversation_goes_on(hostless, reply, words):
    talk = hostless([reply, "Better."]).say()
    assert words in talk.pause and len(talk.requests) == 1
    assert talk.say("Again.").pause == ""


def test_an_endpoint_that_is_not_there_is_named(hostless):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        assert url in hostless([], base_url=url).say().pause


@pytest.mark.parametrize(
    "overflow",
    [
        error("This model's maximum context length is 8192 tokens."),
        json_body({"object": "error", "message": "The input is longer than the model's context length"}, 400),
        json_body({"error": {"message": "Too much", "type": "exceed_context_size_error"}}, 400),
        error("no user query found", 500),
        json_body({"error": {"message": "Too much", "code": "context_length_exceeded"}}, 400),
        error("Input length (9000 tokens) exceeds the maximum allowed length (8186 tokens)."),
        json_body({"error": {"message": "Upstream", "code": 400, "metadata": {"raw": "prompt is too long"}}}),
        json_body([{"error": {"message": "It exceeds the maximum number of tokens allowed"}}], 400),
    ],
)
def test_an_overflow_compacts_the_conversation_and_keeps_the_ledger(hostless, overflow):
    chatter = [["word " * 600, call("ledger")]] * 4
    talk = hostless([call("hypotheses", **ITEMS), *chatter, overflow, "It fits."]).say("My question.")
    refused, compacted = talk.requests[-2:]
    assert compacted.tokens < refused.tokens - 1500
    assert compacted.body["max_tokens"] < refused.body["max_tokens"]
    assert "It is the draft." in compacted.text and "My question." in compacted.text and talk.pause == ""


def test_overflows_that_no_compaction_cures_end_the_turn(hostless):
    assert "does not fit" in hostless(lambda request: error("prompt is too long")).say().pause


def test_a_model_that_wants_max_completion_tokens_gets_it(hostless):
    talk = hostless([error("Unsupported parameter: use 'max_completion_tokens' instead."), "Hello."]).say()
    assert talk.requests[-1].body.keys() & {"max_tokens", "max_completion_tokens"} == {
        "max_completion_tokens"
    }


@pytest.mark.parametrize(
    ("reply", "warning"),
    [
        ('<tool_call>{"name": "ledger", "arguments": {}}</tool_call>', "cannot call tools"),
        (stream(chunk("stop", content="Hi") | {"usage": {"prompt_tokens": 600}}), "cutting the prompt"),
        (stream(chunk("stop")), "empty"),
    ],
)
def test_silent_failures_are_warned_of(hostless, reply, warning):
    assert warning in hostless([reply]).say().events(e.Replied)[0].warning


def test_a_stop_does_not_wait_for_a_silent_endpoint(hostless):
    over = Event()

    def silent(request):
        talk.runner.stop("Ctrl-C", turn_only=True)
        over.wait(60)
        return "Too late."

    talk = hostless([silent, "In time."])
    assert talk.say().pause == "Ctrl-C"
    over.set()
    assert talk.say("Again.").events(e.Replied)[-1].message["content"] == "In time."


def test_a_forced_tool_choice_holds_only_for_the_first_reply_of_a_turn(hostless):
    talk = hostless([call("ledger"), "Done."], tool_choice="required", api_key="k-123").say()
    assert [request.body.get("tool_choice") for request in talk.requests] == ["required", None]
    assert talk.requests[0].headers["authorization"] == "Bearer k-123"


def test_a_model_that_refuses_tools_while_it_reasons_needs_no_setting(hostless):
    def endpoint(request):
        if request.body.get("reasoning_effort") == "none":
            return "Hello."
        return error(
            "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
        )

    talk = hostless(endpoint).say().say("Again.")
    assert talk.pause == "" and len(talk.requests) == 3
    chosen = hostless(endpoint, extra_body={"reasoning_effort": "high"}).say()
    assert "Check `extra_body`" in chosen.pause and len(chosen.requests) == 1


def test_extra_body_adds_keys_and_a_null_takes_one_out(hostless):
    extra = {"chat_template_kwargs": {"enable_thinking": False}, "stream_options": None}
    body = hostless(["Hello."], extra_body=extra).say().requests[0].body
    assert body["chat_template_kwargs"] == {"enable_thinking": False} and "stream_options" not in body


def test_fragments_of_reasoning_go_back_merged_by_index(hostless):
    fragments = [
        {"type": "reasoning.text", "index": 0, "text": "Let ", "signature": None},
        {"type": "reasoning.text", "index": 0, "text": "me see."},
        {"type": "reasoning.encrypted", "index": 1, "id": "r1", "data": "opaque"},
        {"type": "reasoning.text", "index": 0, "signature": "signed"},
        {"type": "reasoning.summary", "index": 2, "summary": "One"},
        {"type": "reasoning.summary", "index": 2, "summary": " two"},
    ]
    reply = stream(
        *(chunk(reasoning_details=[each]) for each in fragments), chunk(tool_calls=[piece(id="a")])
    )
    assert hostless([reply, "Done."]).say().requests[-1].messages[-2]["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "text": "Let me see.", "signature": "signed"},
        fragments[2],
        {"type": "reasoning.summary", "index": 2, "summary": "One two"},
    ]


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "1"}])
def test_a_rate_limit_is_waited_out_for_over_a_minute(hostless, monkeypatch, headers):
    pauses = []
    monkeypatch.setattr(client, "sleep", pauses.append)
    talk = hostless(lambda request: error("Slow down", 429, **headers), retry_pause=1).say()
    assert sum(pauses) > 60 and "rate limit" in talk.pause and "--model" not in talk.pause


def test_an_account_without_credit_is_not_tried_again(hostless):
    body = {"error": {"message": "You exceeded your current quota.", "code": "insufficient_quota"}}
    talk = hostless([json_body(body, 429), "Never."]).say()
    assert len(talk.requests) == 1 and "billing" in talk.pause and "--model" not in talk.pause


ONLY_THINKING = {
    "in its own field": stream(chunk("stop", reasoning_content="Hm.")),
    "in tags": stream(chunk("stop", content="<think>Hm.</think>\n")),
    "cut off in tags": stream(chunk("length", content="<think>Hm, and")),
    "never sent": stream(chunk("length")),
}


@pytest.mark.parametrize("form", ONLY_THINKING)
def test_a_reply_that_is_all_thinking_is_asked_for_again(hostless, form):
    talk = hostless([ONLY_THINKING[form], "<think>Hm.</think>Here."]).say()
    assert len(talk.requests) == 2 and "only thinking" in talk.requests[-1].text and talk.pause == ""


def test_a_model_that_only_ever_thinks_ends_the_turn(hostless):
    talk = hostless(lambda request: ONLY_THINKING["in tags"]).say()
    assert len(talk.requests) == 3 and "extra_body" in talk.pause
