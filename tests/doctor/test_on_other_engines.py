"""A server of an unknown engine: real Ollama, and real llama-server behind a gateway that hides it."""

import json
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from orchestrator_tools.measures import workload
from tests.measures.conftest import probe_at  # noqa: F401
from tests.support import llama
from tests.support.launching import invoke
from tests.support.ollama import ollama

pytestmark = [pytest.mark.engine, pytest.mark.timeout(1200)]

OPENAI_FIELDS = {
    *("model", "messages", "prompt", "max_tokens", "temperature", "seed", "stream", "stream_options"),
    *("tools", "response_format", "presence_penalty", "frequency_penalty", "logit_bias"),
    *("logprobs", "top_logprobs"),
}


def doctor(folder, *words):
    done = invoke("doctor", *words, "--transcripts", folder / "runs", "--json")
    result = json.loads(done.stdout) | {"status": done.returncode}
    found = {each["id"]: each for each in result["findings"] if each["id"] != "slow-prefill"}  # by the clock
    return result, found


@pytest.fixture
def server(tmp_path):
    with ollama(tmp_path, usual="", short="PARAMETER num_ctx 384") as server:
        yield server


def test_ollama_is_asked_only_for_a_loaded_model_and_its_silent_cut_is_a_fault(tmp_path, server):
    result, _ = doctor(tmp_path, "--url", server.url)
    assert result["status"] == 3 and "None of the server's models is loaded" in result["error"]
    assert "usual:latest" in result["error"] and server.loaded() == []

    server.load("short")
    result, _ = doctor(tmp_path, "--url", server.url, "--served-model", "usual")
    assert "usual:latest is not loaded" in result["error"]
    result, _ = doctor(tmp_path, "--local", "--port", server.port, "--served-model", "short")
    assert f"`orchestrator doctor --url {server.url} --served-model short`" in result["error"]

    result, found = doctor(tmp_path, "--url", server.url, "--served-model", "short")
    assert (result["status"], result["server"]["engine"]) == (1, "unknown")
    cut = found["prompt-cut"]
    assert cut["severity"] == "fault" and "made for 8192" in cut["evidence"]
    assert 0.9 * 384 < int(cut["evidence"].removeprefix("It cuts at about ").split()[0]) <= 384
    assert "num_ctx" in cut["next"] and set(found) == {"prompt-cut", "small-context"}
    assert server.loaded() == ["short:latest"]


@pytest.mark.heavy
def test_ollamas_usual_context_is_a_note_until_a_prompt_of_the_users_is_cut(tmp_path, server):
    server.load("usual")
    result, found = doctor(tmp_path, "--url", server.url)
    assert (result["status"], {id: each["severity"] for id, each in found.items()}) == (
        0,
        {"prompt-cut": "note"},
    )
    assert {"answers", "stopping", "temperature", "streaming", "JSON mode"} <= set(result["fine"])

    turns = [
        ("user", " ".join(workload.filler(30_000, 1))),
        ("assistant", "Noted."),
        ("user", "Who painted?"),
    ]
    chat = {"messages": [{"role": role, "content": text} for role, text in turns]}
    (path := tmp_path / "prompts.jsonl").write_text(json.dumps(chat) + "\n")
    result, found = doctor(tmp_path, "--url", server.url, "--var", f"prompts={path}")
    assert (result["status"], found["prompt-cut"]["severity"]) == (1, "fault")
    assert "Your longest prompt" in found["prompt-cut"]["evidence"]


@contextmanager
def gateway(upstream, models, refuses=(), drops=()):
    """Has OpenAI's routes alone. Yields its URL, and the route and fields of each POST."""
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            cards = [{"id": name, "owned_by": "us"} for name in models]
            self.answer(*((200, json.dumps({"data": cards})) if self.path == "/v1/models" else (404, "")))

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            posts.append((self.path, fields := set(json.loads(body))))
            if refused := fields & set(refuses):
                return self.answer(400, json.dumps({"error": {"message": f"Unsupported: {refused}"}}))
            try:
                reply = llama.direct.open(urllib.request.Request(upstream + self.path, body), timeout=300)
            except urllib.error.HTTPError as error:
                reply = error
            with reply:
                self.answer(reply.status, "", reply.headers["Content-Type"])
                for line in reply:
                    for field in drops:
                        line = line.replace(f'"{field}"'.encode(), b'"dropped"')
                    self.wfile.write(line)
            return None

        def answer(self, status, text, kind="application/json"):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", posts
        finally:
            server.shutdown()


def test_nothing_is_sent_to_a_server_that_does_not_say_which_of_its_models_are_loaded(tmp_path):
    with gateway(None, ["one", "two"]) as (url, posts):
        result, _ = doctor(tmp_path, "--url", url)
        assert "one, two" in result["error"] and "--served-model" in result["error"]
        result, _ = doctor(tmp_path, "--url", url, "--served-model", "three")
        assert "no model 'three'" in result["error"] and posts == []


def test_a_request_of_the_users_keeps_the_fields_that_ours_leave_out(probe_at):  # noqa: F811
    body = {"messages": [{"role": "user", "content": "Hi"}], "reasoning_effort": "high"}
    with gateway(None, ["one"], refuses=["reasoning_effort"]) as (url, _):
        ask = probe_at(None, url=url, allow_live=True)
        result = ask("server_request", path="/v1/chat/completions", body=body)
    assert result["status"] == 400 and "reasoning_effort" in result["why"]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("refuses", "drops", "unchecked"),
    [
        ((), (), None),
        (("seed", "stream", "response_format"), (), "streaming"),
        ((), ("usage", "timings"), "long prompts"),
    ],
)
def test_a_refused_field_or_missing_usage_is_not_checked_and_no_fault(tmp_path, refuses, drops, unchecked):
    with (
        llama.llama_server(tmp_path, *llama.model_flags(), "-c", 1024) as server,
        gateway(server.url, ["one"], refuses, drops) as (url, posts),
    ):
        result, found = doctor(tmp_path, "--url", url)
    assert (result["status"], result["server"]["engine"], found) == (0, "unknown", {})
    assert {route for route, _ in posts} == {"/v1/chat/completions", "/v1/completions"}
    assert set().union(*(fields for _, fields in posts)) <= OPENAI_FIELDS
    skipped = " ".join(each["what"] for each in result["not_checked"])
    assert unchecked in skipped if unchecked else "long prompts" not in skipped
