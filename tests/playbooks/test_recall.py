from dataclasses import replace
from pathlib import Path

import pytest

from orchestrator.lab import Scenario
from orchestrator.lab.plan import Edit
from tests.support.running import causes, run_playbook

pytestmark = pytest.mark.slow


def investigate(tmp_path, lab, *more):
    return run_playbook(tmp_path, "long_context_recall", "--lab", lab.folder, *more)


def test_the_patch_that_the_user_ranked_low_is_found(tmp_path, make_lab):
    lab = make_lab("bad-patch")
    before = lab.snapshot()
    result, found = investigate(tmp_path, lab, "--var", "length=4096")
    assert (result["outcome"], causes(result)) == ("fixed", {"bad-patch"})
    assert result["restarts"] <= 6
    assert "fixed-size page table" in found["bad-patch"]["culprit"]
    assert "```text\ntokens  turns" in result["report"]
    after = lab.snapshot()
    assert {Path(name).name for name, _ in before.files.items() ^ after.files.items()} == {"copy_head.py"}
    assert (after.head, after.argv, after.env) == (before.head, before.argv, before.env)


def test_innocent_patches_are_cleared_by_one_restart_and_the_real_cause_is_found(tmp_path, make_lab):
    lab = make_lab("sparse-topk")
    before = lab.snapshot()
    result, found = investigate(tmp_path, lab)
    assert (result["outcome"], causes(result), result["restarts"]) == ("fixed", {"sparse-topk"}, 2)
    assert (found["bad-patch"]["status"], len(found["bad-patch"]["cleared"])) == ("ruled_out", 7)
    assert "The fix works with them in place, which clears them" in result["report"]  # the eighth
    after = lab.snapshot()
    assert "index_topk" not in " ".join(after.argv)
    assert replace(after, pid=before.pid, argv=before.argv) == before


def test_silent_truncation_is_found_without_being_told_the_length(tmp_path, make_lab):
    flags = {"--context-length": 1024, "--allow-auto-truncate": True}
    lab = make_lab(Scenario("cut", "", harmless=(lambda plan: plan.flags.update(flags),)))
    result, found = investigate(tmp_path, lab)
    assert (result["outcome"], causes(result), result["restarts"]) == ("fixed", {"context-too-small"}, 1)
    assert "without an error" in found["context-too-small"]["reason"]


def test_a_model_that_fails_the_short_control_is_reported_once_the_launch_is_cleared(tmp_path, make_lab):
    blind = Edit("layers/attention/copy_head.py", "LONGEST_COPY = 16", "LONGEST_COPY = 0")
    lab = make_lab(Scenario("blind", "", harmless=(lambda plan: plan.upstream.append(blind),)))
    result, _ = investigate(tmp_path, lab)
    assert (result["outcome"], causes(result)) == ("diagnosed", {"short-control-fails"})
    assert result["restarts"] <= 5  # a plain one, no flags, no features, no other defaults, and back
