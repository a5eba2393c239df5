"""Creating, inspecting and removing a lab."""

import json
import os
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.lab import SCENARIOS, Lab, processes
from orchestrator.lab.lab import READY_LINE, wait_for_line
from orchestrator_tools.errors import UserError

pytestmark = pytest.mark.slow


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def all_gone(found):
    return lambda: not any(map(processes.is_running, found))


def accept_length(lab, ask):
    body = {"text": "Describe a storm.", "sampling_params": {"temperature": 0, "max_new_tokens": 200}}
    return json.loads(ask(lab, "/generate", body)[1])["meta_info"]["spec_accept_length"]


def test_a_restart_clears_stale_state_and_down_stops_the_relaunched_server(start_lab, ask):
    lab = start_lab("restart-clears")
    before, first = lab.snapshot(), processes.find(lab.folder)
    assert [process.argv[0] for process in first[1:]] == ["sglang::scheduler_TP0", "sglang::scheduler_TP1"]
    assert accept_length(lab, ask) < 1.7

    os.kill(before.pid, signal.SIGKILL)
    wait_until(all_gone(first))
    assert lab.snapshot().pid is None
    log = lab.folder / "second.log"
    assert wait_for_line(processes.start(before.argv, before.env, lab.checkout, log), log, READY_LINE, 60)
    assert accept_length(lab, ask) > 2.4
    after, second = lab.snapshot(), processes.find(lab.folder)
    assert (after.files, after.argv) == (before.files, before.argv)
    assert after.pid != before.pid

    Lab.open(lab.folder).down()
    assert len(second) == 3
    assert all_gone(second)()
    assert not lab.folder.exists()


def test_sigterm_lets_a_request_in_flight_finish(start_lab, ask):
    lab = start_lab("healthy")
    found = processes.find(lab.folder)
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(ask, lab, "/v1/completions", {"prompt": "Go on.", "max_tokens": 500})
        wait_until(lambda: json.loads(ask(lab, "/v1/loads")[1])["loads"][0]["num_running_reqs"] == 1)
        os.kill(found[0].pid, signal.SIGTERM)
        assert json.loads(reply.result()[1])["usage"]["completion_tokens"] == 500
    wait_until(all_gone(found))
    assert "Gracefully exiting... Remaining number of requests 0" in lab.log.read_text()


def test_a_lab_holds_no_answer_key_shows_changes_and_ends_with_its_folder(start_lab):
    lab = start_lab("two-faults")
    assert Lab.open(lab.folder) == lab
    assert not any(lab.state_dir.iterdir())
    scenario = SCENARIOS["two-faults"]
    everything = b"".join(path.read_bytes() for path in lab.folder.rglob("*") if path.is_file())
    assert not [
        word for word in (scenario.name, *(c.kind for c in scenario.causes)) if word.encode() in everything
    ]

    before = lab.snapshot()
    (lab.source / "version.py").write_text("")
    (lab.draft / "extra.json").write_text("{}")
    after = lab.snapshot()
    changed = {name for name, _ in after.files.items() - before.files.items()}
    assert changed == {"engine/python/sglang/version.py", "models/tiny-llama-draft/extra.json"}
    assert after.status != before.status

    found = processes.find(lab.folder)
    shutil.rmtree(lab.folder)
    wait_until(all_gone(found))


def test_a_taken_port_fails_the_start_and_its_holder_outlives_another_lab(start_lab, ask):
    lab = start_lab("port-taken")
    assert "Could not reserve" in lab.log.read_text()
    assert "address already in use" in lab.log.read_text()
    start_lab("removed-flag").down()
    assert ask(lab, "/health")[0] == 200
    assert (lab.snapshot().pid, len(lab.snapshot().bystanders)) == (None, 1)


def test_the_launch_line_starts_once_the_removed_flag_is_gone(start_lab):
    lab = start_lab("removed-flag")
    assert "--disable-cuda-graph was removed in SGLang 1.0; use" in lab.log.read_text()
    argv = ["/bin/sh", "-c", lab.launch.command.replace(" --disable-cuda-graph", "")]
    assert wait_for_line(processes.start(argv, {}, lab.launch.cwd, lab.log), lab.log, READY_LINE, 60)
    assert lab.snapshot().pid


def test_a_folder_with_other_files_is_neither_used_nor_removed(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(UserError, match="is not empty"):
        Lab.create(SCENARIOS["healthy"], tmp_path)
    with pytest.raises(UserError, match="no lab in"):
        Lab.open(tmp_path)
    assert (tmp_path / "thesis.txt").read_text() == "mine"


def test_other_systems_are_told_that_the_lab_needs_linux(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(UserError, match="only on Linux"):
        Lab.create(SCENARIOS["healthy"], tmp_path)
