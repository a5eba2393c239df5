from pathlib import Path

import pytest

from orchestrator.views.player import write_bug_report

RUNS = Path(__file__).parents[1] / "released/runs"


@pytest.mark.parametrize("run", sorted(path.name for path in RUNS.iterdir()))
def test_a_run_of_any_playbook_gives_a_report(tmp_path, run):
    write_bug_report(RUNS / run, tmp_path / "bug.md")
    report = (tmp_path / "bug.md").read_text()
    assert "## Environment" in report and "## What was tried" in report


def test_a_failed_start_gives_its_launch_and_its_error(tmp_path):
    write_bug_report(RUNS / "removed-flag", tmp_path / "bug.md")
    launch, _, error = (tmp_path / "bug.md").read_text().partition("## What happens")
    assert "--disable-cuda-graph" in launch.partition("## To reproduce")[2]
    assert "--disable-cuda-graph was removed" in error
