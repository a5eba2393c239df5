"""Runs that the GPU rig recorded, with no baseline, as today's code judges them."""

import pytest

from orchestrator.doctor.report import report
from orchestrator.ledger.fold import fold_all
from orchestrator.playbook import loader
from orchestrator.session.recheck import check_run
from orchestrator.transcript.store import Reader
from orchestrator.views.summary import summarize
from tests.support.recordings import on_an_h200, stored

SLOWDOWNS = {
    "graphs_off": ({"graphs-off": "fault"}, "of the ceiling"),
    "native": ({"graphs-overruled": "fault"}, "torch native"),
    "blocking": ({"debug-variables": "fault"}, "CUDA_LAUNCH_BLOCKING"),
    "float32": ({"float32": "fault", "prefill-far-from-ceiling": "warning"}, "36% of the ceiling"),
    "copy": ({"far-from-ceiling": "warning"}, "36% of the ceiling"),
    "sync": ({"far-from-ceiling": "warning"}, "39% of the ceiling"),
    "no_overlap": ({"far-from-ceiling": "warning"}, "41% of the ceiling"),
    "neighbour": ({"gpu-shared": "fault"}, "process "),
    "small_chunks": ({"small-prefill-batch": "fault"}, "takes 64"),
    "small_graphs": ({"graphs-miss-batch": "fault"}, "cover 4"),
    "small_pool": ({"small-cache": "fault"}, "2100 tokens"),
    "pinned": ({"too-many-threads": "fault", "cores-shared": "fault"}, "process "),
}


def state_of(folder, records):
    return fold_all(Reader(stored(folder, records)).read())


def judged_again(folder, name):
    started, *rest = on_an_h200(name)
    return report(state_of(folder, [started, *(each for each in rest if each["type"] == "probed")]))


@pytest.mark.parametrize(
    ("name", "share"),
    [("idle", 0.622), ("loaded", 0.616), ("live", None), ("smol", 0.0172), ("toy", 0.00213)],
)
def test_a_sound_server_has_no_finding(tmp_path, name, share):
    found = judged_again(tmp_path, name)
    assert (found.findings, found.figures.get("ceiling_share")) == ([], share)


@pytest.mark.parametrize("name", SLOWDOWNS)
def test_a_slowdown_is_named_with_its_evidence_and_nothing_else_is(tmp_path, name):
    (expected, words), findings = SLOWDOWNS[name], judged_again(tmp_path, name).findings
    assert {each.id: each.severity for each in findings} == expected
    assert any(words in each.evidence for each in findings)
    assert ("--var concurrency=32" in findings[0].next) == (name in ("small_graphs", "small_pool"))
    assert name == "pinned" or "baseline" not in findings[0].next


@pytest.mark.parametrize(
    ("name", "cause", "words", "restarts"),
    [
        ("small_chunks_mended", "small-prefill-batch", "takes 64", 1),
        ("copy_mended", "slow-function", "LlamaMLP.forward", 4),
        ("search", "launch-setting", "rms_norm_eps", 6),
        ("search_on_copies", "launch-setting", "rms_norm_eps", 1),
        ("layer", "patch-to-that-module", "layer 12's attention", 3),
    ],
)
def test_a_run_is_decided_again_as_it_was(tmp_path, name, cause, words, restarts):
    summary = summarize(state_of(tmp_path, on_an_h200(name)))
    (found,) = [each for each in summary.hypotheses if each.cause]
    assert (summary.outcome, found.id, summary.restarts) == ("fixed", cause, restarts)
    assert words in found.model_dump_json()
    assert check_run(tmp_path, None, [], as_json=False) == 0


def test_a_wrong_reply_that_ran_on_is_not_reported_by_its_length(tmp_path):
    assert "generated_tokens" not in summarize(state_of(tmp_path, on_an_h200("search"))).model_dump_json()


@pytest.mark.parametrize(("control_s", "has_a_price"), [(0.081, False), (0.035, True)])
def test_a_gain_has_a_price_only_if_no_start_without_it_was_as_slow(tmp_path, control_s, has_a_price):
    state = state_of(tmp_path, on_an_h200("copy_mended"))
    state.case.goal.notes = loader.read("throughput_regression")[1].notes
    state.case.trials[2].result["ttft_s"] = control_s
    assert any("has a price" in note for note in summarize(state).notes) == has_a_price
