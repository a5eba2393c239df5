"""Check-ups that the GPU rig recorded, with no baseline, as today's playbooks judge them.

They took the 8B's padding for holes in its weights. That probe has its own test, so its result is left out.
"""

import pytest

from orchestrator.doctor.report import report
from orchestrator.ledger.fold import fold_all
from orchestrator.transcript.store import Reader
from tests.support.recordings import on_an_h200, stored

SLOWDOWNS = {
    "native": ({"graphs-overruled": "fault"}, "torch native"),
    "blocking": ({"debug-variables": "fault"}, "CUDA_LAUNCH_BLOCKING"),
    "float32": ({"float32": "fault", "prefill-far-from-ceiling": "warning"}, "36% of the ceiling"),
    "sync": ({"far-from-ceiling": "warning"}, "of the ceiling"),
    "neighbour": ({"gpu-shared": "fault"}, "process 19653"),
    "small_chunks": ({"small-prefill-batch": "fault"}, "takes 64"),
    "small_graphs": ({"graphs-miss-batch": "fault"}, "cover 4"),
    "small_pool": ({"small-cache": "fault"}, "2100 tokens"),
    "pinned": ({"too-many-threads": "warning", "cores-shared": "warning"}, "process 22199"),
}


def judged_again(folder, name):
    started, *rest = on_an_h200(name)
    probes = [each for each in rest if each["type"] == "probed"]
    for probe in probes:
        if probe["call"]["args"].get("find_holes"):
            probe["result"]["holes"] = []
    return report(fold_all(Reader(stored(folder, [started, *probes])).read()))


@pytest.mark.parametrize(
    ("name", "share"), [("idle", 0.617), ("loaded", 0.617), ("live", None), ("smol", 0.035), ("toy", 0.00213)]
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
