"""A real server's captures. Where it speculates, lines written from the source."""

import pytest

from orchestrator_tools.engines import ENGINES
from orchestrator_tools.engines.base import Command, Prompt, Serving, Speculation
from orchestrator_tools.engines.drafts import Drafting
from orchestrator_tools.host.values import HttpReply

ENGINE = ENGINES["vllm"]
ROUTES = {"/v1/models": "models.json", "/version": "version.json", "/metrics": "metrics.txt"}
SPECULATING_LOG = """\
INFO [model.py:788] Resolved architecture: LlamaForCausalLM
INFO [model.py:788] Resolved architecture: Eagle3LlamaForCausalLM
INFO [core.py:156] Initializing a V1 LLM engine (v0.35.0) with config: model='/m, large', \
speculative_config=SpeculativeConfig(method='eagle3', model='/d', num_spec_tokens=3), dtype=torch.float16, \
max_seq_len=2048, enforce_eager=False, enable_prefix_caching=False, \
compilation_config={'cudagraph_mode': <CUDAGraphMode.FULL: 2>, 'max_cudagraph_capture_size': 64}
INFO [eagle3_utils.py:33] Using Eagle3 auxiliary layers from model: (2, 16, 29)
INFO [metrics.py:100] SpecDecoding metrics: Mean acceptance length: 2.50, Accepted throughput: 60.00 tokens/s
"""
SPECULATING_METRICS = """\
vllm:generation_tokens_total{engine="0"} 30.0
vllm:spec_decode_num_drafts_total{engine="0"} 6.0
vllm:spec_decode_num_drafts_total{engine="1"} 4.0
vllm:spec_decode_num_draft_tokens_total{engine="0"} 20.0
vllm:spec_decode_num_accepted_tokens_total{engine="0"} 12.0
vllm:spec_decode_num_accepted_tokens_per_pos_total{engine="0",position="1"} 4.0
vllm:spec_decode_num_accepted_tokens_per_pos_total{engine="0",position="0"} 8.0
"""


@pytest.fixture
def real(capture):
    return capture("vllm-0.35.0")


def test_a_server_that_runs_as_asked_has_no_overrides(real):
    requested = ENGINE.requested(Command(real.text("processes.txt").splitlines()[1].split()[3:], {}), {})
    serving = ENGINE.serving(real.routes(ROUTES), ENGINE.latest_start(real.text("server.log")), requested)
    assert (serving.version, serving.model_class, serving.model_name) == (
        "0.35.0",
        "LlamaForCausalLM",
        requested["--model"],
    )
    assert (serving.context_length, serving.cuda_graphs, serving.prefix_cache) == (2048, False, True)
    assert ENGINE.overridden(requested, serving) == {}


def test_without_a_log_the_routes_tell_less(real):
    serving = ENGINE.serving(real.routes({"/v1/models": "models.json", "/version": "version.json"}), "", {})
    assert (serving.version, serving.context_length) == ("0.35.0", 2048)
    assert (serving.cuda_graphs, serving.speculation.active) == (None, None)


def test_a_stream_is_read(real):
    generation = ENGINE.generation(real.stream("chat-stream.sse"))
    assert (generation.text[:15], generation.tokens, generation.prompt_tokens) == ("The sky is blue", 24, 37)
    counters = ENGINE.load(real.routes(ROUTES))
    assert counters.in_flight == 0 < counters.generated_tokens


def test_speculation_is_read_from_the_log(real):
    serving = ENGINE.serving(real.routes({}), SPECULATING_LOG, {})
    assert serving.speculation == Speculation(
        active=True,
        method="eagle3",
        draft_path="/d",
        depth=3,
        topk=1,
        draft_class="Eagle3LlamaForCausalLM",
        aux_layers=[2, 16, 29],
    )
    assert (serving.model_path, serving.cuda_graphs, serving.cuda_graph_max_batch) == ("/m, large", True, 16)
    assert ENGINE.logged_accept_lengths(SPECULATING_LOG) == [2.5]


@pytest.mark.parametrize(
    ("flags", "limits"),
    [
        ({"--max-num-seqs": "8"}, (8, 16)),
        ({"--max-num-seqs": "8", "--data-parallel-size": "3"}, (24, 48)),
        ({"--max-num-seqs": "8", "-dp": "3"}, (24, 48)),
        ({"--data-parallel-size": "3"}, (None, 48)),
    ],
)
def test_each_data_parallel_worker_has_the_limits_to_itself(real, flags, limits):
    serving = ENGINE.serving(real.routes({}), SPECULATING_LOG, flags)
    assert (serving.max_running, serving.cuda_graph_max_batch) == limits


@pytest.mark.parametrize(("name", "method"), [("deepseek_mtp", "mtp"), ("ngram_gpu", "ngram")])
def test_a_method_has_one_name(real, name, method):
    serving = ENGINE.serving(real.routes({}), "", {"--speculative-config": {"method": name}})
    assert serving.speculation.method == method


def test_overrides_allow_for_other_ways_to_write_a_value(real):
    serving = ENGINE.serving(real.routes({}), SPECULATING_LOG, {})
    same = {
        "--dtype": "half",
        "--max-model-len": "2K",
        "--no-enable-prefix-caching": True,
        "--spec-tokens": "3",
    }
    assert ENGINE.overridden(same, serving) == {}
    other = {"--max-model-len": 8192, "-sc": {"method": "eagle", "model": "/d"}, "--no-enforce-eager": False}
    assert ENGINE.overridden(other | {"--enable-prefix-caching": True}, serving) == {
        "--max-model-len": 2048,
        "--speculative-config.method": "eagle3",
        "--no-enforce-eager": True,
        "--enable-prefix-caching": False,
    }


def test_draft_counters_are_summed_over_engines():
    def get(route):
        return HttpReply(200, SPECULATING_METRICS, [], 0, 0)

    assert ENGINE.load(get).drafting == Drafting(12, 10, 20, [8, 4])
    speculation = ENGINE.serving(get, "", {"--spec-tokens": 2}).speculation
    assert (speculation.active, speculation.depth) == (True, 2)


def test_a_page_that_is_not_prometheus_has_no_counters():
    assert ENGINE.load(lambda route: HttpReply(200, "<p>Please log in</p>", [], 0, 0)).in_flight is None


def test_a_chat_request_carries_its_history_and_a_fresh_salt():
    prompt = Prompt("And then?", 8, history=[{"role": "user", "content": "Hi"}])
    (route, body), (_, other) = (ENGINE.request(prompt, Serving(model_name="m")) for _ in range(2))
    assert (route, body["model"], len(body["messages"])) == ("/v1/chat/completions", "m", 2)
    assert body["cache_salt"] != other["cache_salt"]
