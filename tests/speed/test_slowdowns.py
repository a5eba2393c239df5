"""SGLang with an 8B on an H200: its real logs, and the speeds that were measured beside them.

The ceiling and the cliffs are worked out from those, and laid over a recorded check-up of the lab.
"""

import lzma
from functools import cache
from pathlib import Path

import pytest

from orchestrator.doctor.report import report
from orchestrator.ledger.fold import fold_all
from orchestrator.transcript.store import Reader
from orchestrator_tools.diagnostics.gpu import Gpu
from orchestrator_tools.engines import ENGINES
from orchestrator_tools.engines.base import Command, Running
from orchestrator_tools.host.values import HttpReply
from orchestrator_tools.speed.card import known_card
from orchestrator_tools.speed.ceiling import CeilingArgs, ceiling_of
from orchestrator_tools.speed.cliffs import Batch, Prefill, cliff_in, prompt_cliff
from orchestrator_tools.speed.curve import batch_sizes
from orchestrator_tools.speed.limits import Limits
from orchestrator_tools.speed.placement import Placement
from orchestrator_tools.speed.shape import shape_of
from tests.support import published
from tests.support.recordings import records_of, stored

RECORDED = Path(__file__).parents[1] / "released" / "format_2" / "runs" / "doctor"
SGLANG = ENGINES["sglang"]
CARD = Gpu(index=0, name="NVIDIA H200", total_mib=143771, used_mib=110_000)
GRAPHS = {"cuda_graphs": True, "graph_max_batch": 32, "max_running": 32, "prefill_batch": 8192}
REQUEST_TOKENS = 128 + 48


def log_of(name):
    return lzma.decompress((Path(__file__).with_name("logs") / f"{name}.log.xz").read_bytes()).decode()


@cache
def serving_of(name):
    return SGLANG.serving(lambda route: HttpReply(404, "", [], 0, 0), SGLANG.latest_start(log_of(name)), {})


def batch(size, tok_s, at_once=None):
    running = min(size, at_once or size)
    tokens = size * REQUEST_TOKENS
    return Batch(size=size, token_s=running / tok_s, tok_s=tok_s, tokens=tokens, held_back=size - running)


def curve(alone=198, loaded=1450, *, graphs_up_to=32, at_once=None):
    """From one client to 24, a step grows evenly. Beyond the graphs it takes the 26 ms that were timed."""
    batches = []
    for size in (1, 2, 4, 8, 16, 32):
        running = min(size, at_once or size)
        step = 1 / alone + (24 / loaded - 1 / alone) * (running - 1) / 23 if size <= graphs_up_to else 0.026
        batches.append(batch(size, running / step, at_once))
    return batches


def check_up(folder, tok_s=198, first_token_s=0.09, batches=None, log="healthy", model="LLAMA_8B", **more):
    serving = serving_of(log)
    limits = Limits(shape_of(published.contents_of(getattr(published, model))), known_card(CARD.name))
    batches = batches or curve()
    cliff = cliff_in(batches, serving.cache_tokens)
    settings = SGLANG.settings(Running(Command(["sglang", "serve"], {}), {}, serving)).given()
    server = serving.model_dump(exclude={"model_path"}) | {"requested": {}, "overridden": {}}
    server["settings"] = settings | GRAPHS | more.pop("settings", {})
    laid_over = {
        "server_inspect": server | more.pop("server", {}),
        "benchmark": {"tok_s": tok_s, "accept_length": 1, "drafted_per_step": 0},
        "gpu_inspect": {"gpus": [CARD.model_dump()], "busy_others": []},
        "host_inspect": {"debugging": {}, "core_rivals": []},
    }
    added = {
        "speed_ceiling": ceiling_of(Placement(limits, [CARD]), serving, CeilingArgs()).model_dump(),
        "speed_curve": {
            "prefill_tok_s": 2000 / first_token_s,
            "prompt_cliff": prompt_cliff(Prefill(tokens=2000, first_token_s=first_token_s), limits),
            "batches": [each.model_dump() for each in batches],
            "cliff": cliff and cliff.model_dump(),
            "disturbed": False,
        },
    }
    started, *rest = records_of(RECORDED)
    probes = [each for each in rest if each["type"] == "probed"]
    for probe in probes:
        tool = probe["call"]["tool"]
        probe["result"] |= laid_over.get(tool, {}) | more.get(tool, {})
    probes += [
        probes[0] | {"call": {"tool": tool, "args": {}}, "result": each} for tool, each in added.items()
    ]
    records = [each | {"seq": seq} for seq, each in enumerate([started, *probes], 1)]
    return report(fold_all(Reader(stored(folder, records)).read()))


@pytest.mark.parametrize("tok_s", [198, 165])
def test_the_sound_server_has_its_share_and_no_finding(tmp_path, tok_s):
    found = check_up(tmp_path, tok_s)
    assert found.findings == []
    assert found.figures["ceiling_share"] == pytest.approx(tok_s * 15.02e9 / 4.8e12, abs=0.002)
    assert {"decoding against the GPU's ceiling", "prefill against the GPU's ceiling"} < set(found.fine)
    assert "larger batches" in found.fine


@pytest.mark.parametrize("model", ["LLAMA_1B", "QWEN3_30B", "LLAMA_8B_AWQ"])
def test_a_model_that_reaches_little_when_sound_is_neither_accused_nor_called_fine(tmp_path, model):
    found = check_up(tmp_path, 140, model=model)
    assert (found.findings, found.figures["ceiling_share"] < 0.2) == ([], True)
    assert not any("ceiling" in words for words in found.fine)


def test_a_speed_over_the_ceiling_shows_no_share(tmp_path):
    found = check_up(tmp_path, 400)
    assert "ceiling_share" not in found.figures and "decoding against the GPU's ceiling" not in found.fine


NO_GRAPHS = {"settings": {"cuda_graphs": False, "graph_max_batch": None}, "batches": curve(26, 600)}
SLOWDOWNS = {
    "graphs_off": (
        {"tok_s": 26, **NO_GRAPHS, "server": {"requested": {"--disable-decode-cuda-graph": True}}},
        {"graphs-off": "fault"},
        "8% of the ceiling",
    ),
    "native": (
        {"tok_s": 29, "log": "torch-native", **NO_GRAPHS}
        | {"server": {"requested": {"--disable-prefill-cuda-graph": True}}},
        {"graphs-overruled": "fault"},
        "torch native attention backend",
    ),
    "blocking": (
        {"tok_s": 124, "host_inspect": {"debugging": {"CUDA_LAUNCH_BLOCKING": None}}},
        {"debug-variables": "fault"},
        "CUDA_LAUNCH_BLOCKING",
    ),
    "float32": (
        {"tok_s": 116, "first_token_s": 0.638, "log": "float32"},
        {"float32": "fault", "prefill-far-from-ceiling": "warning"},
        "36% of the ceiling",
    ),
    "copy": ({"tok_s": 114}, {"far-from-ceiling": "warning"}, "36% of the ceiling"),
    "sync": ({"tok_s": 144}, {"far-from-ceiling": "warning"}, "45% of the ceiling"),
    "very slow": ({"tok_s": 60}, {"far-from-ceiling": "fault"}, "19% of the ceiling"),
    "neighbour": (
        {"tok_s": 110, "gpu_inspect": {"busy_others": ["process 7, computing 98% of the time"]}},
        {"gpu-shared": "fault"},
        "process 7",
    ),
    "small_chunks": (
        {"first_token_s": 1.382, "settings": {"prefill_batch": 64}},
        {"small-prefill-batch": "fault"},
        "2000 tokens takes 1382 ms",
    ),
    "small_graphs": (
        {"batches": curve(graphs_up_to=4), "log": "small-graphs", "settings": {"graph_max_batch": 4}},
        {"graphs-miss-batch": "fault"},
        "at 8 only 308",
    ),
    "small_pool": (
        {"batches": curve(at_once=11), "log": "small-pool"},
        {"small-cache": "fault"},
        "holds 2100 tokens",
    ),
    "pinned": (  # on an H100 it lost a ninth
        {"tok_s": 176, "host_inspect": {"cores": 1, "spare_cores": 0, "core_rivals": ["process 9 spins"]}},
        {"cores-shared": "warning"},
        "process 9",
    ),
}


@pytest.mark.parametrize("name", SLOWDOWNS)
def test_a_slowdown_is_named_with_its_evidence_and_nothing_else_is(tmp_path, name):
    seen, expected, words = SLOWDOWNS[name]
    findings = check_up(tmp_path, **seen).findings
    assert {each.id: each.severity for each in findings} == expected
    assert words in findings[0].evidence and findings[0].next.startswith("orchestrator run ")
    at_the_load = name in ("small_graphs", "small_pool")
    assert ("--var concurrency=32" in findings[0].next) == at_the_load
    assert name == "pinned" or "baseline" not in findings[0].next


def test_the_figures_for_24_clients_alone_show_each_cliff():
    sound, few = batch(24, 1450), batch(4, 4 * 198)
    assert cliff_in([batch(1, 198), few, sound], 12288) is None
    assert cliff_in([batch(1, 198), few, batch(16, 1300), batch(24, 615)], 12288).kind == "steps"
    assert cliff_in([batch(1, 198), few, batch(24, 984, at_once=11)], 2100).kind == "cache"


def test_requests_that_missed_each_other_in_a_roomy_cache_are_no_cliff():
    assert cliff_in([batch(8, 8000), batch(16, 4000, at_once=4)], 100_000) is None


def test_the_reason_for_no_graphs_belongs_to_its_own_start():
    assert serving_of("torch-native").graphs_off_because == "of using torch native attention backend"
    assert "is disabled because" not in SGLANG.latest_start(log_of("torch-native") + log_of("healthy"))
    assert SGLANG.latest_start(log_of("healthy") + log_of("torch-native")).count("server_args=") == 1


def test_the_caches_size_is_read_from_either_engines_log():
    log = (Path(__file__).parents[1] / "engines/captures/vllm-0.35.0/server.log").read_text()
    vllm = ENGINES["vllm"].serving(lambda route: HttpReply(404, "", [], 0, 0), log, {})
    assert (vllm.cache_tokens, vllm.effective["device"]) == (8576, "cpu")
    assert serving_of("small-pool").cache_tokens == 2100


@pytest.mark.parametrize(
    ("limits", "sizes"),
    [
        ({}, [1, 2, 4, 8, 16, 32]),
        ({"max_running": 6}, [1, 2, 4, 6]),
        ({"max_running": 1}, [1]),
        ({"max_running": 4, "total_context": 1024}, [1, 2]),
    ],
)
def test_no_batch_is_larger_than_the_server_admits_or_can_hold(limits, sizes):
    assert batch_sizes(serving_of("healthy").model_copy(update=limits), 32) == sizes
