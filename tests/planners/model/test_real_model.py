"""A real llama-server as the planner. SmolLM2 is too weak to debug, so this tests the plumbing alone."""

import json
import urllib.request
from pathlib import Path

import pytest

from orchestrator.planners.model import conversation
from orchestrator.transcript import events as e
from tests.support import parts
from tests.support.llama import direct, llama_server, model_flags
from tests.support.running import as_json, events_of

pytestmark = [pytest.mark.slow, pytest.mark.engine]
WITH_TOOLS = ["--jinja", "--chat-template-file", Path(__file__).with_name("with_tools.jinja")]


def post(server, route, body):
    request = urllib.request.Request(server.url + route, json.dumps(body).encode())
    with direct.open(request) as response:
        return json.load(response)


def test_the_system_prompt_and_all_schemas_take_at_most_6000_tokens(tmp_path):
    messages = [{"role": "system", "content": conversation.system_prompt()}, {"role": "user", "content": "."}]
    with llama_server(tmp_path, *model_flags(), *WITH_TOOLS) as server:
        prompt = post(server, "/apply-template", {"messages": messages, "tools": conversation.schemas()})
        tokens = post(server, "/tokenize", {"content": prompt["prompt"]})["tokens"]
    assert all(tool["function"]["name"] in prompt["prompt"] for tool in conversation.schemas())
    print(len(tokens), "tokens")
    assert len(tokens) <= 6000


def test_a_context_too_small_for_the_schemas_is_said_plainly(tmp_path):
    with llama_server(tmp_path, *model_flags(), *WITH_TOOLS) as server:
        result = chat(tmp_path, server)
    assert "does not fit the model's context" in json.dumps(result)
    assert result["status"] == 3


@pytest.mark.heavy  # a prompt of 3,000 tokens takes minutes on a CPU
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("size", ["135M", "1.7B"])
def test_a_real_model_gets_a_tool_call_through_and_the_turn_ends_cleanly(tmp_path, size):
    settings = tmp_path / "config/orchestrator/settings.yaml"
    settings.parent.mkdir(parents=True)
    settings.write_text("tool_choice: required\ntimeout: 1500\ncontext_tokens: 8192\nmax_steps: 2\n")
    flags = ["-m", parts.gguf_model(size), "-t", 2, "-c", 8192, "-np", 1, "--temp", 0]
    flags += ["--reverse-prompt", "."]  # or it rambles for a thousand tokens, at one a second
    with llama_server(tmp_path, *flags, *WITH_TOOLS) as server:
        result = chat(tmp_path, server)
    events = events_of(result)
    first = next(event for event in events if isinstance(event, e.Replied))
    assert first.requests and first.prompt_tokens > 2500
    assert any(isinstance(event, e.Probed) and event.result for event in events)
    assert isinstance(events[-1], e.Ended) and "Traceback" not in result["stderr"]


def chat(folder, server):
    model = ["--model", "smollm2", "--base-url", f"{server.url}/v1"]
    words = "Call server_inspect. Then name the engine in one word."
    return as_json(folder, "chat", "--lab", "healthy", "--read-only", *model, "-m", words, timeout=1700)
