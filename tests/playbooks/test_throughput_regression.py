from dataclasses import replace
from pathlib import Path

import pytest

from orchestrator.lab import Scenario
from orchestrator.ledger import facts
from orchestrator.ledger.fold import fold_all
from orchestrator.planners import search
from tests.support.running import as_json, causes, confirmed, events_of, run_playbook, statuses

pytestmark = pytest.mark.slow


def investigate(tmp_path, lab, *more):
    return run_playbook(tmp_path, "throughput_regression", "--lab", lab.folder, *more)


def but_the_process(snapshot):
    return replace(snapshot, pid=None, argv=None)


@pytest.mark.alone
def test_graphs_are_turned_back_on(tmp_path, make_lab):
    lab = make_lab("graphs-off")
    before = lab.snapshot()
    result, _ = investigate(tmp_path, lab)
    assert (result["outcome"], causes(result)) == ("fixed", {"graphs-off"})
    assert result["restarts"] <= 3
    assert lab.snapshot().argv == [word for word in before.argv if "cuda-graph" not in word]
    assert but_the_process(lab.snapshot()) == but_the_process(before)


@pytest.mark.alone
def test_the_slow_commit_is_found_under_a_local_patch_from_a_good_commit_alone(tmp_path, make_lab):
    lab = make_lab("slow-commit")
    before = lab.snapshot()
    result, found = investigate(tmp_path, lab, "--var", "baseline=")
    assert (result["outcome"], causes(result)) == ("fixed", {"slow-commit"})
    assert result["restarts"] <= 8
    assert "Order draft steps on the stream" in found["slow-commit"]["culprit"]
    assert "+        self.device.synchronize()" in result["report"]
    after = lab.snapshot()
    changed = {Path(name).name for name, _ in before.files.items() ^ after.files.items()}
    assert changed == {"eagle_worker.py"}
    assert (after.head, after.branch, after.stashes, after.argv) == (before.head, "main", "", before.argv)

    # Our own revert is uncommitted work too. Had the server stayed slow, it must not have been a suspect.
    state = fold_all(events_of(result))
    bisected = {item["label"] for item in facts.scope(state)["patches"]["items"]}
    searched = {arm.label for arm in search.experiment(state, []).arms if arm.names.id == "local-edit"}
    assert bisected == searched != set()
    assert not any(label.endswith("eagle_worker.py") for label in bisected)


@pytest.mark.alone
def test_a_baseline_that_never_was_blames_no_commit(tmp_path, make_lab):
    lab = make_lab("phantom-baseline")
    before = lab.snapshot()
    result, _ = investigate(tmp_path, lab)
    assert (result["outcome"], causes(result), result["status"]) == ("unexplained", set(), 1)
    assert all(event.check.ok for event in events_of(result) if event.type == "verified")  # no wasted start
    assert replace(lab.snapshot(), pid=before.pid) == before
    # On a busy machine the other load is rightly a suspect, and small gains stay unclear.
    unsettled = {"suspected", "inconclusive"} & set(statuses(result).values())
    is_sure = not unsettled and "Cannot tell" not in result["report"]
    assert ("does not reproduce" in result["report"]) == is_sure
    cleared = statuses(result)["slow-commit"] == "ruled_out"
    assert ("does not restore compiled packages" in result["report"]) == cleared


@pytest.mark.alone
def test_a_draft_too_deep_is_swept_by_speed(tmp_path, make_lab):
    lab = make_lab("too-deep")
    before = lab.snapshot()
    result, found = investigate(tmp_path, lab)
    assert (result["outcome"], causes(result)) == ("fixed", {"too-deep"})
    rows = [label for label, _ in found["too-deep"]["table"]]
    assert rows == ["as found", "speculation off", "depth 2", "depth 4", "depth 8"]
    after = lab.snapshot()
    assert after.argv[after.argv.index("--speculative-num-steps") + 1] in ("2", "4")
    assert but_the_process(after) == but_the_process(before)


@pytest.mark.alone
def test_an_earlier_run_is_the_reference_and_what_differs_is_shown(tmp_path, make_lab):
    lab = make_lab(
        Scenario("keyed", "", harmless=(lambda plan: plan.flags.update({"--api-key": "sk-0123456789"}),))
    )
    nothing, _ = investigate(tmp_path, lab)
    assert (nothing["status"], nothing["restarts"]) == (1, 0)
    assert "Cannot tell" in nothing["report"] and "--var baseline=" in nothing["report"]
    first, _ = investigate(tmp_path, lab, "--var", "baseline=1")
    slower = '{"set": {"--disable-decode-cuda-graph": true}}'
    assert as_json(tmp_path, "tool", "server_restart", "--args", slower, "--lab", lab.folder)["ok"]
    for consent in (["--read-only"], []):  # a run that left the server slow is no reference for the next
        result, _ = investigate(tmp_path, lab, *consent, "--var", "tolerance=0.2")
        assert f"reference: {first['before']:g} tok/s, from the earlier run" in result["report"]
        assert (
            "arguments    --disable-decode-cuda-graph: absent → given\nenvironment  the same"
            in result["report"]
        )
    assert (result["outcome"], confirmed(result)) == ("fixed", {"graphs-off"})


def test_a_good_commit_that_does_not_exist_is_bad_input(tmp_path, make_lab):
    result, _ = investigate(tmp_path, make_lab("healthy"), "--var", "good=nonesuch")
    assert (result["status"], result["restarts"]) == (2, 0)
    assert "Check --var good" in result["words"]
