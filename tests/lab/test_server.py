"""The practice server's routes, log and command line."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from orchestrator.lab import Lab, Scenario, faults
from orchestrator.lab.sglang.srt.server_args import prepare_server_args, resolve

pytestmark = pytest.mark.slow

KEY = "sk-test-key"
CHAT = {
    "messages": [{"role": "user", "content": "Why is the sea salty?"}],
    "max_tokens": 60,
    "temperature": 0,
}


def key_and_metrics(plan):
    plan.flags |= {"--api-key": KEY, "--enable-metrics": True}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    scenario = Scenario("keyed", "", (), (key_and_metrics, faults.debug_prints))
    lab = Lab.create(scenario, tmp_path_factory.mktemp("lab"), start_seconds=0)
    yield lab
    lab.down()


@pytest.fixture
def call(lab, ask):
    return lambda route, body=None: json.loads(ask(lab, route, body, KEY)[1])


def test_a_stream_carries_the_same_text_with_usage_and_a_histogram(lab, ask, call):
    body = CHAT | {
        "stream": True,
        "stream_options": {"include_usage": True},
        "return_spec_tokens_details": True,
    }
    *lines, done = ask(lab, "/v1/chat/completions", body, KEY)[1].strip().split("\n\n")
    *chunks, details, usage = (json.loads(line.removeprefix("data: ")) for line in lines)
    text = "".join(chunk["choices"][0]["delta"]["content"] for chunk in chunks)
    assert done == "data: [DONE]"
    assert text == call("/v1/chat/completions", CHAT)["choices"][0]["message"]["content"]
    assert usage["usage"]["completion_tokens"] == len(text) == 60
    spec = details["sglext"]["spec_tokens_details"]
    assert sum(spec["spec_correct_drafts_histogram"]) == spec["spec_verify_ct"] == len(chunks) - 2


def test_concurrent_requests_get_their_own_answers(call):
    def complete(number):
        body = {"prompt": f"Count from {number}.", "max_tokens": 40, "temperature": 0}
        return call("/v1/completions", body)["choices"][0]["text"]

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(complete, range(4)))
    assert together == [complete(number) for number in range(4)]
    assert len(set(together)) == 4


def test_a_fresh_salt_misses_the_prefix_cache(call):
    def cached(salt):
        body = {"text": "The same words again.", "sampling_params": {"max_new_tokens": 1}, "cache_salt": salt}
        return call("/generate", body)["meta_info"]["cached_tokens"]

    assert [cached("a"), cached("a"), cached("b")] == [0, 20, 0]


def test_a_code_is_recalled_from_an_earlier_turn(call):
    turns = [
        ("user", "The secret code for Orion is 90417. " + "Rain fell on the hills all day. " * 250),
        ("assistant", "Noted."),
        ("user", "The secret code for Orion is"),
    ]
    messages = [{"role": role, "content": content} for role, content in turns]
    reply = call("/v1/chat/completions", CHAT | {"messages": messages})
    assert reply["choices"][0]["message"]["content"].startswith(" 90417.")


@pytest.mark.parametrize(
    "body", [[], {}, {"prompt": ""}, {"prompt": 3}, {"prompt": "x", "max_tokens": 0}, {"prompt": "x" * 17000}]
)
def test_a_bad_request_is_refused_and_the_server_goes_on(lab, ask, body):
    assert ask(lab, "/v1/completions", body, KEY)[0] == 400
    assert ask(lab, "/health")[0] == 200


def test_the_key_guards_all_but_health_and_metrics_and_is_never_shown(lab, ask):
    assert [ask(lab, route)[0] for route in ("/server_info", "/ready", "/metrics")] == [401, 200, 200]
    assert KEY not in ask(lab, "/server_info", key=KEY)[1] + lab.log.read_text()


def test_metrics_count_generated_tokens(lab, ask, call):
    def generated():
        families = text_string_to_metric_families(ask(lab, "/metrics")[1])
        return next(f.samples[0].value for f in families if f.name == "sglang:generation_tokens")

    before = generated()
    call("/v1/chat/completions", CHAT)
    assert generated() == before + 60


def test_the_log_tells_classes_capacity_and_earlier_traffic(lab):
    log = lab.log.read_text()
    assert re.findall(r"TP0\] Load weight end.*type=(\w+)", log) == [
        "LlamaForCausalLM",
        "LlamaForCausalLMEagle3",
    ]
    assert "max_running_requests=48, context_len=16384" in log
    assert re.search(r"Decode batch.*accept len: [23]\.\d\d, .*cuda graph: True", log)


def test_a_once_only_print_fires_on_each_ranks_dummy_pass(lab):
    warm_up, _, serving = lab.log.read_text().partition("Started server process")
    assert warm_up.count("[EAGLE3-DEBUG] draft embeds: (8, 64)") == 2
    assert "EAGLE3-DEBUG" not in serving


def test_a_failing_rank_wraps_its_error_and_ends_the_server(lab):
    live = lab.snapshot()
    argv = [*live.argv, "--context-length", "99999"]
    failed = subprocess.run(argv, env=live.env, capture_output=True, text=True, timeout=60)
    assert failed.returncode == 1
    assert re.search(
        r"(?s)Scheduler hit an exception.*greater than the derived.*Received sigquit", failed.stderr
    )


def resolved(*words):
    args = prepare_server_args(["--model", "m", "--speculative-draft-model=d", *words])
    resolve(args)
    return args


def test_unset_draft_settings_take_the_engines_defaults():
    args = resolved("--speculative-algo", "NEXTN", "--tp", "2")
    assert (args.speculative_algorithm, args.tp_size, args.max_running_requests) == ("EAGLE", 2, 48)
    assert (args.speculative_num_steps, args.speculative_eagle_topk, args.speculative_num_draft_tokens) == (
        5,
        4,
        8,
    )


def test_the_command_line_wins_over_the_config_file(tmp_path):
    (tmp_path / "c.yaml").write_text("port: 1\ntp-size: 2\nenable-metrics: true\n")
    args = resolved("--port", "2", "--config", str(tmp_path / "c.yaml"))
    assert (args.port, args.tp_size, args.enable_metrics) == (2, 2, True)
