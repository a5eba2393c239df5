"""The search on a real llama-server, through a real sshd: one guilty setting among twelve."""

import json
import os
import shlex
import signal
import sys

import gguf
import numpy as np
import pytest

from orchestrator.lab.processes import free_port
from tests.support import llama, parts
from tests.support.running import as_json, events_of, orchestrator, run_playbook
from tests.support.sshd import Sshd

pytestmark = [pytest.mark.engine, pytest.mark.timeout(900)]

KEY = "sesame-4f9a1c77e2"
PROTECTED = ["-c", "1024", "--api-key", KEY, "--no-webui", "--alias", "tiny"]
INNOCENT = [
    *(["-t", "1"], ["-np", "1"], ["--no-warmup"], ["-b", "512"], ["-ub", "256"], ["--min-p", "0.04"]),
    *(["--seed", "7"], ["--keep", "4"], ["--timeout", "500"], ["--threads-http", "2"], ["--poll", "0"]),
]
QUESTION = {"prompt": "The capital of France is", "max_tokens": 3, "temperature": 0}


def flags(guilty, at=6):
    settings = [*INNOCENT[:at], guilty, *INNOCENT[at:]]
    return ["-m", str(parts.gguf_model("135M")), *PROTECTED, *(word for each in settings for word in each)]


@pytest.fixture
def host(tmp_path):
    with Sshd(tmp_path / "ssh") as sshd:
        yield ["--host", sshd.alias, "--ssh-config", sshd.config]


def now_running(port):
    (pid,) = llama.listeners(port)
    with open(f"/proc/{pid}/cmdline") as file:
        return file.read().split("\0")[1:-1]


def test_a_grammar_that_fails_the_users_request_is_tried_last_and_alone(tmp_path, host):
    (tmp_path / "ask.json").write_text(json.dumps(QUESTION))
    with llama.llama_server(tmp_path, *flags(["--grammar", "root ::= [0-9]+"])) as server:
        words = ["--var", f"request={tmp_path / 'ask.json'}", "--var", "expect=Paris", "--port", server.port]
        result, found = run_playbook(tmp_path, "failing_check", *host, *words, "--yes", timeout=850)
        assert now_running(server.port) == [*flags([]), *server.argv[-4:]]
    assert (result["outcome"], result["server"]["state"]) == ("fixed", "up")
    assert result["restarts"] <= 7
    assert found["launch-setting"]["culprit"].startswith("--grammar")
    removed = [each.call.args.get("unset", []) for each in events_of(result) if each.type == "prepared"]
    assert not any("--grammar" in each for each in removed[:3]) and removed[3] == ["--grammar"]
    assert result["server"]["launch_changes"] == ["--grammar is gone"] and KEY not in result["report"]


def test_a_flag_that_stops_the_start_is_found_and_all_else_stays(tmp_path, host):
    port = free_port()
    launch = shlex.join([str(parts.llama_server()), *flags(["--override-kv", "llama.block_count=int:77"], 9)])
    try:
        words = ["--launch", f"{launch} --port {port}", "--yes"]
        result, found = run_playbook(tmp_path, "startup_failure", *host, *words, timeout=850)
        assert (result["outcome"], result["restarts"] <= 9) == ("fixed", True), result["report"]
        assert now_running(port) == [*flags([], 9), "--port", str(port)]
    finally:
        for pid in llama.listeners(port):
            os.kill(pid, signal.SIGKILL)
    assert found["launch-setting"]["culprit"].startswith("--override-kv")


@pytest.mark.heavy
def test_a_variable_is_found_by_the_users_own_command(tmp_path, host):
    ask = f"curl -s $ORCHESTRATOR_URL/v1/completions -H @key -d {shlex.quote(json.dumps(QUESTION))}"
    (tmp_path / "key").write_text(f"Authorization: Bearer {KEY}\n")
    with llama.llama_server(tmp_path, *flags([]), env={"LLAMA_ARG_ROPE_FREQ_SCALE": "0.01"}) as server:
        words = ["--var", f"check=cd {tmp_path} && {ask} | grep -q Paris", "--port", server.port]
        refused = orchestrator(tmp_path, "run", "failing_check", *host, *words, "--read-only")
        assert refused.returncode == 2 and "needs an approval" in refused.stderr
        result, found = run_playbook(tmp_path, "failing_check", *host, *words, "--yes", timeout=850)
    assert (result["outcome"], result["restarts"] <= 11) == ("fixed", True)
    assert found["launch-setting"]["culprit"] == "LLAMA_ARG_ROPE_FREQ_SCALE=0.01"


@pytest.mark.heavy
def test_with_none_guilty_one_trial_clears_all_twelve(tmp_path, host):
    (tmp_path / "ask.json").write_text(json.dumps(QUESTION))
    with llama.llama_server(tmp_path, *flags(["--top-p", "0.9"])) as server:
        words = ["--var", f"request={tmp_path / 'ask.json'}", "--var", "expect=Lyon", "--port", server.port]
        result = as_json(tmp_path, "run", "failing_check", *host, *words, "--yes", timeout=850)
        assert now_running(server.port) == server.argv[1:]
    (search,) = [each for each in result["hypotheses"] if each["id"] == "search"]
    assert (result["outcome"], search["status"], result["restarts"]) == ("unexplained", "ruled_out", 4)
    assert len([label for label in search["cleared"] if label.startswith("--")]) == 12


def adapter(path):
    """Random weights, which change any answer."""
    writer, chance = gguf.GGUFWriter(path, "llama"), np.random.default_rng(1)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 8)
    for layer in range(30):
        for half, spread, shape in (("a", 0.05, (8, 576)), ("b", 2, (192, 8))):
            weights = chance.normal(0, spread, shape).astype("f4")
            writer.add_tensor(f"blk.{layer}.attn_v.weight.lora_{half}", weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


MORE_SLOTS = """
name: slots
search: true
symptom:
  measure:
    tool: server_request
    path: /completion
    body: {prompt: The capital of France is, n_predict: 2, temperature: 0, cache_prompt: true}
    expect: Lyon
  healthy_if: passed
facts:
  server: {tool: server_inspect}
hypotheses:
  - id: slots
    claim: c
    proves_if: "'--parallel' not in server.requested"
    experiment: [{tool: server_restart, settings: {max_running: 4}}]
"""


def test_what_the_owner_intends_the_run_added_or_the_request_overrides_is_not_judged(tmp_path):
    intent = ["--lora-scaled", f"{adapter(tmp_path / 'tune.gguf')}:0"]
    launch = ["-m", parts.gguf_model("135M"), "-t", 1, "-c", 512, "--temp", 0.5, *intent]
    (tmp_path / "slots.yaml").write_text(MORE_SLOTS)
    with llama.llama_server(tmp_path, *launch, "--json-schema", '{"type": "integer"}') as server:
        target = ["--local", "--port", server.port]
        earlier = {"port": server.port, "arguments": {"--ctx-size": 512, "--logit-bias": "5+1"}}
        asked = ["tool", "server_suspects", "--args", json.dumps({"earlier": earlier}), *target]
        built_in = as_json(tmp_path, *asked)["result"]
        result, found = run_playbook(tmp_path, tmp_path / "slots.yaml", *target, "--yes", timeout=850)

    assert {"--json-schema", "--lora-scaled", "--logit-bias"} < set(built_in["kept"])
    assert "launch-changed" in {each["kind"] for each in built_in["items"]}
    assert not any(word in json.dumps(built_in["items"]) for word in ("schema", "lora", "logit"))

    cleared, reason = found["search"]["cleared"], found["search"]["reason"]
    assert found["search"]["status"] == "inconclusive"
    assert [label.split()[0] for label in cleared if label.startswith("--")] == [
        *("--threads", "--lora-scaled", "--json-schema")
    ]
    assert "the prefix cache" not in cleared and "0.5; the prefix cache." in reason
    assert {"--parallel", "--kv-unified"} < set(reason.rstrip(".").split(", "))
    assert result["left_changed"] == []


MIXES_ADAPTERS = """
import json, os, random, sys, urllib.request

def ask(prompt, scale, cache=True):
    body = {"prompt": prompt, "n_predict": 2, "temperature": 0, "cache_prompt": cache}
    body["lora"] = [{"id": 0, "scale": scale}]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return json.load(opener.open(os.environ["ORCHESTRATOR_URL"] + "/completion", json.dumps(body).encode()))

story = f"{random.randrange(10**4)}. The keeper was called Marta Quill. She lit the lamp. Her name was Marta"
ask("Hello", 0), ask(story, 1), ask(f"Zebras {random.random()}", 0)
sys.exit(ask(story, 0)["content"] != ask(story, 0, cache=False)["content"])
"""


@pytest.mark.heavy
def test_a_cache_that_outlasts_no_cache_prompt_is_a_suspect_of_its_own(tmp_path):
    """llama-server b9222 keeps prompts in host memory with no regard to the adapter that computed them."""
    (tmp_path / "check.py").write_text(MIXES_ADAPTERS)
    launch = [*llama.model_flags(), "--lora-scaled", f"{adapter(tmp_path / 'tune.gguf')}:0"]
    with llama.llama_server(tmp_path, *launch) as server:
        words = ["--var", f"check={sys.executable} {tmp_path / 'check.py'}", "--port", server.port]
        result, found = run_playbook(tmp_path, "failing_check", "--local", *words, "--yes", timeout=850)
        assert now_running(server.port) == [*server.argv[1:], "--cache-ram", "0"]
    assert (result["outcome"], found["feature-bug"]["culprit"]) == (
        "fixed",
        "the prompt cache in host memory",
    )


TWO_AT_ONCE = """
one() {
  curl -s --noproxy '*' -o /dev/null -w '%{http_code}' $ORCHESTRATOR_URL/completion -d "{\\"n_predict\\": 24,
    \\"ignore_eos\\": true, \\"cache_prompt\\": false, \\"prompt\\": \\"$(printf " $1%.0s" $(seq 140))\\"}"
}
[ "$(one red & one blue & wait)" = 200200 ]
"""


@pytest.mark.heavy
def test_slots_that_overfill_one_context_are_named_by_the_log_and_the_context_is_left_alone(tmp_path):
    (tmp_path / "pair.sh").write_text(TWO_AT_ONCE)
    with llama.llama_server(tmp_path, "-m", parts.gguf_model("135M"), "-t", 1, "-c", 256) as server:
        words = ["--var", f"check=bash {tmp_path / 'pair.sh'}", "--port", server.port, "--quick"]
        result, found = run_playbook(tmp_path, "failing_check", "--local", *words, "--yes", timeout=850)
        assert now_running(server.port) == [*server.argv[1:], "--kv-unified", "--parallel", "1"]
    assert result["outcome"] == "fixed"
    assert "raise the context to 1024" in found["named-by-error"]["remedy"]
