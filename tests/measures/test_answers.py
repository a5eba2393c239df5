"""What our small models cannot be made to do on a real server: think, call tools, or fail in a stream."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest

from orchestrator_tools.engines.reply import Reply
from orchestrator_tools.errors import ToolError, UserError
from orchestrator_tools.measures.answers import questioner
from orchestrator_tools.measures.answers.questioner import QUESTIONS
from orchestrator_tools.measures.garbage import is_garbage
from tests.support.running import orchestrator

ANSWERS = dict(zip((each.text for each in QUESTIONS), ("Paris.", "Tokyo.", "Rome.", "Cold."), strict=True))
CALL = {"name": "get_weather", "arguments": '{"city": "Paris"}'}


def sound_message(body):
    if "tools" in body:
        return {"content": "", "tool_calls": [{"function": CALL}]}
    if "response_format" in body:
        return {"content": '{"capital": "Paris"}'}
    return {
        "content": ANSWERS.get(body["messages"][-1]["content"], "Yes."),
        "reasoning_content": "Let me see.",
    }


def continued(body):
    code = re.search(r"\d{5}", body["prompt"])
    return code[0] if code else f"word {body['seed'] if body['temperature'] else 0}"


@contextmanager
def scripted(spoil=lambda body: {}, status=lambda body: 200, continued=continued, error="Not now."):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(200 if self.path == "/v1/models" else 404, json.dumps({"data": [{"id": "m"}]}))

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if not self.path.endswith("completions"):
                self.answer(404, "{}")
                return
            if (code := status(body)) != 200:
                self.answer(code, json.dumps({"error": {"message": error}}))
                return
            if "prompt" in body:
                choice, prompt = {"text": continued(body)}, body["prompt"]
            else:
                choice, prompt = {"message": sound_message(body) | spoil(body)}, str(body["messages"])
            usage = {"prompt_tokens": len(prompt.split()), "completion_tokens": 4}
            reply = json.dumps({"choices": [choice | {"finish_reason": "stop"}], "usage": usage})
            if body.get("stream"):
                self.answer(200, f"data: {reply}\n\ndata: [DONE]\n\n", "text/event-stream")
            else:
                self.answer(200, reply)

        def answer(self, status, text, kind="application/json"):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def thinking_in_the_answer(body):
    return {"content": f"<think>Let me see.</think>{sound_message(body)['content']}", "reasoning_content": ""}


def call_cut_in_a_stream(body):
    cut = CALL | {"arguments": CALL["arguments"][:-2]}
    return {"tool_calls": [{"function": cut}]} if "tools" in body and body.get("stream") else {}


def call_as_text(body):
    return (
        {"content": f"<tool_call>{json.dumps(CALL)}</tool_call>", "tool_calls": []} if "tools" in body else {}
    )


@pytest.mark.parametrize(
    ("spoil", "failed"),
    [
        (lambda body: {}, []),
        (thinking_in_the_answer, ["reasoning"]),
        (call_as_text, ["tool_parser"]),
        (call_cut_in_a_stream, ["tool_stream"]),
        (lambda body: {"content": "!!!!"} if body.get("stream") else {}, ["stream"]),
        (lambda body: {"content": "Paris."} if "response_format" in body else {}, ["json"]),
    ],
)
def test_each_defect_fails_its_own_check_and_no_other(probe_at, spoil, failed):
    with scripted(spoil) as url:
        result = probe_at(None, url=url)("answers")
    assert result["failed"] == failed
    assert {"reasoning", "tool_parser", "stream", "json", "template"} <= result["evidence"].keys()


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr(questioner, "PAUSES_S", (0, 0))


@pytest.mark.parametrize(("code", "served"), [(429, 0), (503, 0), (429, 3), (503, 12)])
def test_a_server_that_turns_requests_away_gets_no_verdict(probe_at, no_pauses, code, served):
    asked = count()
    with (
        scripted(status=lambda body: 200 if next(asked) < served else code) as url,
        pytest.raises(ToolError if served else UserError, match=f"turns requests away .HTTP {code}"),
    ):
        probe_at(None, url=url)("answers")


def test_a_fault_that_was_seen_outlasts_later_refusals(probe_at, no_pauses):
    def status(body):
        return 429 if body.get("temperature") else 200

    with scripted(spoil=lambda body: {"content": "!!!!"}, status=status) as url:
        result = probe_at(None, url=url)("answers")
    assert "right" in result["failed"] and "HTTP 429" in result["not_checked"]["the remaining checks"]


def test_a_request_that_is_turned_away_once_is_sent_again(probe_at, no_pauses):
    asked = count()
    with scripted(status=lambda body: 200 if next(asked) % 2 else 429) as url:
        assert probe_at(None, url=url)("answers")["failed"] == []


@pytest.mark.parametrize("code", [404, 500])
def test_errors_in_place_of_replies_blame_no_layer(probe_at, code):
    with scripted(status=lambda body: code) as url:
        result = probe_at(None, url=url)("answers")
    assert (result["failed"], result["layer"]) == (["right"], None)


def answering(*words):
    by_question = dict(zip(ANSWERS, words, strict=True))
    return lambda body: {} if "response_format" in body else {"content": by_question.get(last(body), "Ja.")}


def never_copies(body):
    return continued(body | {"prompt": "", "seed": body.get("seed")})


def last(body):
    return body["messages"][-1]["content"]


@pytest.mark.parametrize(
    "script",
    [
        {"spoil": lambda body: {"content": "I only talk about banking."}},
        {"spoil": lambda body: {"content": "Not my topic."}, "continued": lambda body: "Not my topic."},
        {"spoil": answering("パリです。", "東京です。", "ローマです。", "冷たい")},
        {"spoil": answering("Lyon.", "Kyoto.", "Milan.", "Warm."), "continued": never_copies},
        {"status": lambda body: 400 if "messages" in body else 200},
        {"status": lambda body: 400 if "messages" in body else 200, "error": "The template failed."},
    ],
    ids=["declines", "declines raw text too", "another language", "does not know", "a guard", "no template"],
)
def test_replies_that_a_working_server_gives_are_neither_a_fault_nor_fine(probe_at, script):
    with scripted(**script) as url, pytest.raises(ToolError, match="No answer could be judged"):
        probe_at(None, url=url)("answers")


def test_later_checks_ask_only_what_it_has_answered_right(probe_at):
    with scripted(answering("Parigi.", "Edo.", "Roma.", "Cold.")) as url:
        result = probe_at(None, url=url, allow_live=True)("answers")
    assert result["failed"] == [] and {"defaults", "together"} <= result["evidence"].keys()


def test_unexpected_answers_are_no_fault_if_refusals_end_the_look_into_them(probe_at, no_pauses):
    with (
        scripted(
            lambda body: {"content": "No."}, lambda body: 429 if body.get("temperature") else 200
        ) as url,
        pytest.raises(ToolError, match="turns requests away"),
    ):
        probe_at(None, url=url)("answers")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", True),
        ("!!!!", True),
        ("The capital is" + " dock" * 12, True),
        ("ab\ufffd\ufffdcd", True),
        ("capital 首都 столица عاصمة", True),
        ("東京（トウキョウ、Tokyo）です。", False),  # noqa: RUF001
        ("東\ufffd", False),
        ("👍", False),
        ("I do not know. " * 9, False),
    ],
)
def test_garbage_is_what_no_working_model_writes(text, expected):
    assert is_garbage(Reply(status=200, text=text)) == expected


@pytest.mark.slow
def test_refusals_that_begin_midway_leave_a_check_up_without_a_verdict(tmp_path):
    def status(body):
        return 429 if "Japan" in str(body) else 200

    with scripted(status=status) as url:
        done = orchestrator(tmp_path, "doctor", "--url", url)
    assert (done.returncode, "Cannot tell" in done.stdout, "HTTP 429" in done.stdout) == (3, True, True)
    assert "No fault was found" not in done.stdout and "\nfine " not in done.stdout
    assert orchestrator(tmp_path, "resume", "last").returncode == 3


@pytest.mark.slow
def test_an_answer_that_is_all_filed_as_reasoning_is_a_fault(tmp_path):
    with scripted(lambda body: {"content": "", "reasoning_content": sound_message(body)["content"]}) as url:
        done = orchestrator(tmp_path, "doctor", "--url", url, "--json")
    found = json.loads(done.stdout)
    faults = [each["id"] for each in found["findings"] if each["severity"] == "fault"]
    assert (found["status"], "reasoning-unsplit" in faults, "answers" in found["fine"]) == (
        "fault",
        True,
        False,
    )
