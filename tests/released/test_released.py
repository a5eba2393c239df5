"""Playbooks, target files, transcripts and undo records of version 0.1.0 still work."""

import json
import shutil
from pathlib import Path

import pytest

from orchestrator.lab.processes import free_port
from orchestrator.playbook import loader
from orchestrator.session.options import TargetOptions
from orchestrator.session.target import resolve
from orchestrator.transcript.store import first_event
from orchestrator_tools import registry
from tests.support.recordings import records_of, stored
from tests.support.running import as_json, confirmed, run_playbook

HERE = Path(__file__).parent
PLAYBOOKS = ["long_context_recall", "low_accept_length", "startup_failure", "throughput_regression"]


@pytest.mark.parametrize("name", PLAYBOOKS)
def test_its_playbooks_check_without_a_warning(name):
    checked = loader.check(str(HERE / "playbooks" / f"{name}.yaml"))
    assert (checked.playbook.name, checked.warnings) == (name, [])


@pytest.mark.slow
def test_its_playbook_still_mends_the_lab(tmp_path, make_lab):
    path, lab = HERE / "playbooks" / "low_accept_length.yaml", make_lab("eagle-flag")
    result, _ = run_playbook(tmp_path, path, "--lab", lab.folder, "--var", "max_slowdown=1")
    assert (result["outcome"], confirmed(result)) == ("fixed", {"eagle3-run-as-eagle"})


def test_its_target_file_means_the_same():
    target = resolve(TargetOptions(target=HERE / "target.yaml"))
    assert target.model_dump(exclude_defaults=True) == first_event(HERE / "runs" / "file-edit").target


@pytest.mark.parametrize("path", sorted(HERE.glob("undo/*/c*.json")), ids=lambda path: path.stem)
def test_its_undo_records_open_with_nothing_lost(path):
    saved = json.loads(path.read_text())
    record = registry.mutation(saved["tool"]).record.model_validate(saved["record"])
    assert record.model_dump(mode="json", exclude_unset=True) == saved["record"]


@pytest.mark.slow
def test_a_change_that_it_made_can_be_undone(tmp_path):
    run = first_event(HERE / "runs" / "file-edit").run
    transcript = shutil.copytree(HERE / "runs" / "file-edit", tmp_path / "runs" / run) / "transcript.jsonl"
    record = shutil.copytree(HERE / "undo" / "file-edit", tmp_path / "state" / "runs" / run) / "c3.json"
    for path in (transcript, record):
        text = path.read_text().replace("/srv/site", str(tmp_path))
        path.write_text(text.replace('"port":39471', f'"port":{free_port()}'))
    (tmp_path / "serve.conf").write_text("threads = 2\n")

    result = as_json(tmp_path, "undo", "last")

    assert (result["status"], result["left_changed"]) == (0, [])
    assert (tmp_path / "serve.conf").read_text() == "threads = 16\n"


@pytest.mark.slow
def test_resuming_its_run_says_that_the_method_is_todays(tmp_path):
    records = records_of(HERE / "runs" / "file-edit")[:2]
    records[0]["target"] |= {"port": free_port(), "state_dir": str(tmp_path / "state")}
    stored(tmp_path / "runs" / records[0]["run"], records)

    assert "An earlier version made this record" in as_json(tmp_path, "resume", "last")["stderr"]
