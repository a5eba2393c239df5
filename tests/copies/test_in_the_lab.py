"""Edits and checkouts on copies, of an engine that runs from a git checkout."""

import pytest

from tests.support.running import causes, run_playbook

pytestmark = [pytest.mark.slow, pytest.mark.heavy, pytest.mark.timeout(900)]


@pytest.mark.parametrize(
    ("scenario", "playbook", "cause"),
    [
        ("dead-methods", "low_accept_length", "missing-eagle3-methods"),
        ("bad-patch", "long_context_recall", "bad-patch"),
        ("slow-commit", "throughput_regression", "slow-commit"),
        ("unlisted-crash", "crash_or_hang", "launch-setting"),
    ],
)
def test_the_cause_is_proved_on_copies_and_the_server_restarts_once(
    tmp_path, make_lab, scenario, playbook, cause
):
    lab = make_lab(scenario)
    result, _ = run_playbook(tmp_path, playbook, "--lab", lab.folder, "--copies", 3, timeout=800)
    assert (result["outcome"], result["restarts"]) == ("fixed", 1), result["stderr"]
    assert cause in causes(result) and result["copies"] > 1
