"""A request or a command as the measure."""

import os
import signal
import threading
from functools import partial
from pathlib import Path

import pytest

from orchestrator_tools import registry
from orchestrator_tools.engines import routes
from orchestrator_tools.engines.reply import read_reply
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.values import HttpReply
from tests.support import llama, parts

CAPTURES = Path(__file__).parents[1] / "engines" / "captures"
CHAT = "/v1/chat/completions"
QUESTION = "What is the capital of France?"
ASK = {"messages": [{"role": "user", "content": QUESTION}], "temperature": 0, "max_tokens": 10}
TOOL = {"type": "function", "function": {"name": "f", "parameters": {"properties": {"url": {}}, "url": "a"}}}


def picture(url):
    return {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/flush_cache", {}),
        ("/v1/completions/../../sleep", {}),
        ("/completion?x=1", {}),
        ("/completion", {"lora": [{"id": 0, "scale": 1}]}),
        ("/generate", {"image_data": ["/srv/picture.png"]}),
        ("/generate", {"sampling_params": {"n": 500}}),
        ("/generate", {"custom_logit_processor": "x"}),
        ("/v1/responses", {"tools": [{"type": "web_search"}]}),
        (CHAT, picture("http://pictures.invalid/a.png")),
    ],
)
def test_a_request_that_could_do_more_than_ask_is_refused(path, body):
    with pytest.raises(ToolError):
        registry.parse("server_request", {"path": path, "body": body})
    with pytest.raises(ToolError):
        registry.parse("server_request", {"path": path, "body": {}, "others": [body]})


def test_inline_pictures_and_tools_are_allowed_and_only_a_crash_needs_approval():
    args = {"path": CHAT, "body": picture("data:image/png;base64,AAAA") | {"tools": [TOOL]}}
    needs_approval = registry.find("server_request").needs_approval
    assert needs_approval(registry.parse("server_request", args)) is None
    assert needs_approval(registry.parse("server_request", args | {"may_crash": True}))


def test_every_spelling_of_a_token_limit_is_lowered():
    body = {"n_predict": -1, "max_tokens": 9, "sampling_params": {"max_new_tokens": 10**6}}
    lowered = {"n_predict": 2048, "max_tokens": 9, "sampling_params": {"max_new_tokens": 2048}}
    assert routes.with_limits_lowered(body) == lowered


@pytest.mark.parametrize("engine", ["sglang-1.0.1", "vllm-0.35.0"])
def test_captured_replies_read_alike_whole_and_streamed(engine):
    whole = HttpReply(200, (CAPTURES / engine / "completion.json").read_text(), [], 0, 1)
    reply = read_reply("/v1/completions", whole)
    assert (reply.error, reply.finish_reason, reply.prompt_tokens, reply.generated_tokens) == (
        None,
        "length",
        8,
        24,
    )
    lines = (CAPTURES / engine / "completion-stream.sse").read_text().splitlines()
    events = [(1, line[6:]) for line in lines if line.startswith("data: ")]
    streamed = read_reply("/v1/completions", HttpReply(200, "", events, 0, 1))
    assert (streamed.error, streamed.text) == (None, reply.text)
    assert "ended before" in read_reply("/v1/completions", HttpReply(200, "", events[:2], 0, 1)).error


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with llama.llama_server(tmp_path_factory.mktemp("llama"), *llama.model_flags(), "--no-jinja") as server:
        yield server


@pytest.mark.engine
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, ASK),
        ("/v1/messages", ASK),
        ("/v1/responses", {"input": QUESTION, "temperature": 0, "max_output_tokens": 10}),
        ("/v1/completions", {"prompt": "Paris, Paris, Paris,", "temperature": 0, "max_tokens": 3}),
        ("/completion", {"prompt": "Paris, Paris, Paris,", "temperature": 0, "n_predict": 3}),
    ],
)
def test_every_generating_route_gives_text_and_counts(server, probe_at, path, body, stream):
    result = probe_at(server.port)(
        "server_request", path=path, body=body | {"stream": stream}, expect="Paris"
    )
    assert (result["passed"], result["failure"]) == (True, None), result
    assert result["text"].count("capital") <= 1
    assert result["finish_reason"] in ("stop", "length")
    assert result["prompt_tokens"] > 3
    assert 0 < result["generated_tokens"] <= 10
    assert (result["first_token_s"] is not None) == stream


@pytest.mark.engine
def test_failures_are_results_with_codes(server, probe_at):
    probe = probe_at(server.port)
    refused = probe("server_request", path=CHAT, body=ASK | {"tools": [TOOL]})
    assert (refused["failure"], refused["server_down"]) == (
        "http 500: tools param requires --jinja flag",
        False,
    )
    wrong = probe("server_request", path=CHAT, body=ASK, expect=r"\d", warm_up=True)
    assert (wrong["failure"], wrong["cached_tokens"]) == ("no match", wrong["prompt_tokens"] - 1)
    assert probe("server_request", path="/tokenize", body={"content": "a"}, expect="tokens")["passed"]


@pytest.mark.engine
def test_a_command_passes_by_its_status_or_its_figure(server, probe_at):
    probe = probe_at(server.port)
    assert probe("command_check", command=f'test "$ORCHESTRATOR_URL" = {server.url}')["passed"]
    assert probe("command_check", command="exit 3")["failure"] == "exit 3"
    assert probe("command_check", command="sleep 30", timeout_s=0.2)["failure"] == "timeout"
    slow = probe("command_check", command="echo 7; echo 'p95: 1,200.5 ms'", at_most=900)
    assert (slow["figure"], slow["failure"]) == (1200.5, "over 900")
    assert probe("command_check", command="echo 0.9", at_least=0.8)["passed"]
    with pytest.raises(ToolError, match="was not found"):
        probe("command_check", command="./no-such-check")
    with pytest.raises(ToolError, match="one number"):
        probe("command_check", command="echo 3 of 4", at_least=1)


@pytest.mark.engine
def test_a_hang_and_a_crash_are_results(tmp_path, probe_at):
    with llama.llama_server(tmp_path, *llama.model_flags()) as server:
        probe = probe_at(server.port)
        endless = {"path": "/completion", "body": {"prompt": "a", "ignore_eos": True}}
        killer = threading.Thread(target=kill_when_busy, args=[server])
        killer.start()
        crashed = probe("server_request", **endless)
        killer.join()
        assert (crashed["server_down"], crashed["repeat_with"]) == (True, {"may_crash": True})
        assert crashed["failure"].startswith("crash")
        assert probe("command_check", command="true")["failure"] == crashed["failure"]
    with llama.llama_server(tmp_path, *llama.model_flags()) as server:
        late = probe_at(server.port)("server_request", **endless, timeout_s=0.3)
        assert (late["failure"], late["server_down"]) == ("hang", False)


def kill_when_busy(server):
    while b'"is_processing":true' not in llama.direct.open(f"{server.url}/slots").read():
        pass
    os.kill(server.pid, signal.SIGKILL)


@pytest.mark.engine
def test_one_measure_takes_requests_in_turn_or_at_once(tmp_path, probe_at):
    red, blue = ({"prompt": f" {word}" * 290, "n_predict": 8, "ignore_eos": True} for word in ("red", "blue"))
    with llama.llama_server(tmp_path, "-m", parts.gguf_model("135M"), "-c", 512, "-t", 1) as server:
        ask = partial(probe_at(server.port), "server_request", path="/completion", body=red)
        together, in_turn = ask(others=[blue], at_once=True), ask(others=[red])
    assert together["failure"].startswith("http 500")
    assert in_turn["passed"] and in_turn["cached_tokens"] > in_turn["others"][0]["prompt_tokens"] / 2
