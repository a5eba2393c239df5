"""1.0.1 on a real server's captures. 0.5.9 on replies written from its source."""

import json

import pytest

from orchestrator_tools.engines import ENGINES
from orchestrator_tools.engines.base import Command, Prompt, Serving, Speculation
from orchestrator_tools.engines.drafts import Drafting
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.values import HttpReply

ENGINE = ENGINES["sglang"]
ROUTES = {"/server_info": "server_info.json", "/v1/loads": "loads.json", "/metrics": "metrics.txt"}
OLD = Serving(version="0.5.9", speculation=Speculation(active=True))


@pytest.fixture
def real(capture):
    return capture("sglang-1.0.1")


def answering(body):
    return lambda route: HttpReply(200, json.dumps(body), [], 0, 0)


def stream(*chunks):
    return HttpReply(200, "", [*enumerate(map(json.dumps, chunks), 1), (9, "[DONE]")], 0, 0)


@pytest.mark.parametrize("routes", [ROUTES, {}], ids=["routes", "log alone"])
def test_the_draft_tokens_that_it_cut_are_reported(real, routes):
    argv = real.text("processes.txt").splitlines()[1].split()[3:]
    requested = ENGINE.requested(Command(argv, {}), {})
    serving = ENGINE.serving(real.routes(routes), ENGINE.latest_start(real.text("server.log")), requested)
    assert requested["--speculative-num-draft-tokens"] == 16
    assert ENGINE.overridden(requested, serving)["--speculative-num-draft-tokens"] == 4
    assert (
        not {"--model-path", "--speculative-num-steps", "--enable-metrics"}
        & ENGINE.overridden(requested, serving).keys()
    )
    assert (serving.model_class, serving.context_length, serving.max_running) == (
        "LlamaForCausalLM",
        2048,
        48,
    )
    assert (serving.speculation.method, serving.speculation.depth, serving.prefix_cache) == ("draft", 3, True)


def test_counts_come_from_the_stream_the_log_and_the_counters(real):
    generation = ENGINE.generation(real.stream("completion-stream.sse"))
    assert (generation.tokens, generation.drafting) == (24, Drafting(18, 8, 24, [7, 6, 5]))
    assert 1 + 18 / 8 in ENGINE.logged_accept_lengths(real.text("server.log"))
    assert ENGINE.generation(real.stream("chat-stream.sse")).text.startswith("The sky is blue")
    counters = ENGINE.load(real.routes(ROUTES))
    assert counters.in_flight == 0 < counters.generated_tokens


def test_a_refusal_gives_the_servers_words(real):
    with pytest.raises(ToolError, match="exceeds the maximum allowed length"):
        ENGINE.generation(HttpReply(400, real.text("too-long.json"), [], 0, 0))


def test_nothing_is_claimed_of_a_silent_server(real):
    assert ENGINE.serving(real.routes({}), "", {"--speculative-algorithm": "EAGLE"}) == Serving()


def test_graphs_are_read_on_a_gpu(real):
    info = json.loads(real.text("server_info.json")) | {"device": "cuda"}
    serving = ENGINE.serving(answering(info), "", {})
    assert (serving.cuda_graphs, serving.cuda_graph_max_batch) == (True, 32)
    info["cuda_graph_config"]["decode"]["backend"] = "disabled"
    assert ENGINE.serving(answering(info), "", {}).cuda_graphs is False


def test_overrides_compare_loosely_and_reach_into_json():
    info = {"speculative_algorithm": "EAGLE", "tp_size": 4, "json_model_override_args": '{"index_topk": 8}'}
    serving = ENGINE.serving(answering(info), "", {})
    assert (
        ENGINE.overridden({"--tp": "4", "--speculative-algorithm": "eagle", "--page-size": 2}, serving) == {}
    )
    asked = {"--speculative-algorithm": "NEXTN", "--json-model-override-args.index_topk": 16}
    assert ENGINE.overridden(asked, serving) == {
        "--speculative-algorithm": "EAGLE",
        "--json-model-override-args.index_topk": 8,
    }


def test_keys_that_the_old_version_shows_are_left_out(real):
    log = "server_args=ServerArgs(api_key='hush', admin_api_key='hush', tp_size=2, disable_cuda_graph=True)"
    info = {
        "api_key": "hush",
        "tp_size": 2,
        "disable_cuda_graph": True,
        "internal_states": [{"api_key": "hush"}],
    }
    for serving in (ENGINE.serving(real.routes({}), log, {}), ENGINE.serving(answering(info), "", {})):
        assert (serving.ranks, serving.cuda_graphs) == (2, False)
        assert "hush" not in serving.model_dump_json()


@pytest.mark.parametrize("serving", [OLD, Serving(version="1.0.1")])
@pytest.mark.parametrize("chat", [True, False])
def test_requests_differ_unless_the_cache_is_to_be_reused(serving, chat):
    fresh, reused = (Prompt("Hello", 8, chat=chat, reuse_cache=reuse) for reuse in (False, True))
    assert ENGINE.request(fresh, serving) != ENGINE.request(fresh, serving)
    assert ENGINE.request(reused, serving) == ENGINE.request(reused, serving)


def test_the_old_version_counts_raw_prompts_on_its_own_route():
    assert ENGINE.request(Prompt("Hello", 8, chat=False), OLD)[0] == "/generate"
    counts = {
        "spec_accept_token_num": 3,
        "spec_verify_ct": 2,
        "spec_draft_token_num": 6,
        "spec_accept_histogram": [1, 0, 0, 1],
    }
    first = {"text": "a", "meta_info": {"completion_tokens": 1, "finish_reason": None}}
    last = {
        "text": "abcdef",
        "meta_info": {"completion_tokens": 6, "finish_reason": {"type": "length"}, **counts},
    }
    generation = ENGINE.generation(stream(first, last))
    assert (generation.text, generation.tokens, generation.drafting) == (
        "abcdef",
        6,
        Drafting(3, 2, 6, [1, 1, 1]),
    )
    with pytest.raises(ToolError, match="ended before"):
        ENGINE.generation(stream(first))
    aborted = {"meta_info": {"finish_reason": {"type": "abort", "message": "Out of memory"}}}
    with pytest.raises(ToolError, match="Out of memory"):
        ENGINE.generation(stream(first, aborted))


def test_the_old_version_counts_chat_steps_from_the_running_usage():
    route, body = ENGINE.request(Prompt("Hello", 8), OLD)
    assert (route, body["stream_options"]["continuous_usage_stats"]) == ("/v1/chat/completions", True)
    steps = [
        {"choices": [{"delta": {"content": "x"}}], "usage": {"completion_tokens": n}} for n in (1, 4, 5, 7)
    ]
    end = [
        {"choices": [{"finish_reason": "length"}], "usage": None},
        {"choices": [], "usage": {"completion_tokens": 7}},
    ]
    assert ENGINE.generation(stream(*steps, *end)).drafting == Drafting(3, 3, 6, [2, 1])
    steps[1]["choices"][0]["delta"]["content"] = "東"  # which may have taken two steps
    assert ENGINE.generation(stream(*steps, *end)).drafting is None


@pytest.mark.parametrize(
    ("algorithm", "depth"), [("DFLASH", 15), ("DSPARK", 15), ("NGRAM", 15), ("EAGLE", 1)]
)
def test_a_block_is_as_deep_as_its_draft_tokens(algorithm, depth):
    info = {
        "speculative_algorithm": algorithm,
        "speculative_num_steps": 1,
        "speculative_num_draft_tokens": 16,
    }
    assert ENGINE.serving(answering(info), "", {}).speculation.depth == depth


def test_dsparks_block_accept_length_is_another_figure():
    log = "Decode batch, accept len: 2.50, accept rate: 0.3, cap len: 4.00, block accept len: 5.10,"
    assert ENGINE.logged_accept_lengths(log) == [2.5]


@pytest.mark.parametrize("workers", [{"dp_size": 8}, {"dp_size": 1, "attn_dp_size": 8}])
def test_the_request_limit_is_that_of_all_workers(workers):
    info = workers | {"internal_states": [{"effective_max_running_requests_per_dp": 6}] * 8}
    assert ENGINE.serving(answering(info), "", {}).max_running == 48


@pytest.mark.parametrize(
    ("log", "cache_type"),
    [
        ("KV Cache is allocated. dtype: torch.float8_e4m3fn, #tokens: 9", "fp8_e4m3"),
        ("Using KV cache dtype: torch.float8_e5m2", "fp8_e5m2"),
        ("KV Cache is allocated. dtype: torch.bfloat16, #tokens: 9", "auto"),
    ],
)
def test_an_auto_cache_may_be_fp8(log, cache_type):
    assert ENGINE.serving(answering({"kv_cache_dtype": "auto"}), log, {}).kv_cache_type == cache_type
