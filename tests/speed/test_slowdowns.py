"""What a check-up makes of the speeds that were measured on an H200."""

from pathlib import Path

import pytest

from orchestrator.doctor.report import report
from orchestrator.ledger.fold import fold_all
from orchestrator.transcript.store import Reader
from orchestrator_tools.engines import ENGINES
from orchestrator_tools.host.values import HttpReply
from orchestrator_tools.speed.cliffs import cliff_in
from orchestrator_tools.speed.curve import batch_sizes
from tests.support.measured_8b import SGLANG, batch, curve, log_of, recorded_check_up, serving_of


def check_up(folder, *speeds, **more):
    return report(fold_all(Reader(recorded_check_up(folder, *speeds, **more)).read()))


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
    "copy": ({"tok_s": 114}, {"far-from-ceiling": "warning"}, "36% of the ceiling"),
    "very slow": ({"tok_s": 60}, {"far-from-ceiling": "fault"}, "19% of the ceiling"),
}


@pytest.mark.parametrize("name", SLOWDOWNS)
def test_a_slowdown_is_named_with_its_evidence_and_nothing_else_is(tmp_path, name):
    seen, expected, words = SLOWDOWNS[name]
    findings = check_up(tmp_path, **seen).findings
    assert {each.id: each.severity for each in findings} == expected
    assert words in findings[0].evidence and findings[0].next.startswith("orchestrator run ")
    assert "baseline" not in findings[0].next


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
        ({"max_running": 4, "total_context": 1024}, [1, 2, 3]),
    ],
)
def test_no_batch_is_larger_than_the_server_admits_or_can_hold(limits, sizes):
    assert batch_sizes(serving_of("healthy").model_copy(update=limits), 32) == sizes
