"""A change is believed only once the host has been read again."""

import json
import subprocess
import sys

import pytest

from orchestrator.lab.lab import READY_LINE
from orchestrator.planners.results import result_of
from orchestrator.session.options import MethodOptions, RunOptions
from orchestrator.session.session import Session
from orchestrator.session.target import Target
from orchestrator.transcript import events as e
from orchestrator_tools.files.access import FileEdit
from orchestrator_tools.supervisors import restarting, watching
from tests.support.launching import invoke


def call(tmp_path, tool, arguments, lab=None, **options):
    target = (
        Target(lab=str(lab.folder), **options)
        if lab
        else Target(local=True, port=1, state_dir=str(tmp_path / "state"))
    )
    with Session(target, RunOptions(yes=True, transcripts=tmp_path / "runs")) as session:
        session.begin("tool", "yes", MethodOptions())
        session.journal.append(
            e.Requested(request=e.Request(id="1", name=tool, arguments=arguments, by_user=True))
        )
        session.runner.drive()
        assert session.runner.errors == []
        return result_of(session.state.lanes["main"].exchanges["1"].events), list(
            session.state.events.values()
        )


def test_an_apply_that_reports_success_and_does_nothing_fails_and_is_rolled_back(tmp_path, monkeypatch):
    (config := tmp_path / "config.json").write_text('{"layers": 1}')
    monkeypatch.setattr(FileEdit, "apply", lambda *_: "Patched successfully.")
    result, events = call(tmp_path, "file_edit", {"path": str(config), "old": "1", "new": "2"})
    steps = [event.type for event in events if hasattr(event, "change")]
    assert steps == ["prepared", "approval", "intent", "applied", "verified", "intent", "undone"]
    assert not result.ok
    assert "does not hold the change" in result.error


def test_a_patch_script_that_lies_fails_its_verification_and_its_undo_runs(tmp_path):
    (source := tmp_path / "model.py").write_text("x = 1\n")
    arguments = {
        "command": f"touch {tmp_path}/litter; echo already present",
        "verify": f"cat {source}",
        "expect": "def patched",
        "undo": f"rm {tmp_path}/litter",
    }
    result, _ = call(tmp_path, "ssh_exec", arguments)
    assert not result.ok
    assert result.error.endswith("It was put back.")
    assert not (tmp_path / "litter").exists()


def test_a_verify_command_that_passes_beforehand_is_refused(tmp_path):
    result, _ = call(
        tmp_path, "ssh_exec", {"command": f"touch {tmp_path}/new", "verify": "echo ok", "expect": "ok"}
    )
    assert "already prints" in result.error
    assert not (tmp_path / "new").exists()


@pytest.mark.slow
def test_a_restart_whose_port_is_answered_by_another_process_fails(tmp_path, make_lab, monkeypatch):
    lab, verify, impostors = make_lab("healthy", start_seconds=3), restarting.verify, []

    def verify_behind_an_impostor(supervisor, record, side):
        """It takes the port while the new server loads."""
        if side == "before":
            return verify(supervisor, record, side)
        argv = [sys.executable, "-u", "-m", "http.server", "--bind", "127.0.0.1", str(lab.port)]
        impostors.append(subprocess.Popen(argv, cwd=tmp_path, stdout=subprocess.PIPE))
        impostors[0].stdout.readline()
        return verify(supervisor, record, side)

    monkeypatch.setattr(restarting, "verify", verify_behind_an_impostor)
    try:
        result, _ = call(tmp_path, "server_restart", {}, lab)
        assert not result.ok
        assert f"belongs to process {impostors[0].pid}" in result.error
        assert impostors[0].poll() is None
    finally:
        impostors[0].kill()
        impostors[0].communicate()


@pytest.mark.slow
def test_a_flag_that_the_engine_silently_overrides_is_reported_and_put_back(tmp_path, make_lab):
    lab = make_lab("healthy")
    before = lab.snapshot()
    result, _ = call(tmp_path, "server_restart", {"set": {"--speculative-num-draft-tokens": 16}}, lab)
    assert "silently overrode what was asked for: --speculative-num-draft-tokens is 5" in result.error
    assert lab.snapshot().argv == before.argv


@pytest.mark.slow
def test_a_setting_that_is_not_in_force_is_reported_and_put_back(tmp_path, make_lab):
    lab = make_lab("healthy")
    before, code = lab.snapshot(), lab.source / "srt/server_args.py"
    resolve = "def resolve(args: ServerArgs) -> None:\n"
    code.write_text(code.read_text().replace(resolve, f"{resolve}    args.max_running_requests = 48\n"))
    result, _ = call(tmp_path, "server_restart", {"settings": {"max_running": 64}}, lab, accept_changed=True)
    assert not result.ok
    assert "silently overrode what was asked for: max_running is 48." in result.error
    assert lab.snapshot().argv == before.argv


@pytest.mark.slow
def test_a_dying_start_gives_its_earliest_specific_error_and_the_old_launch_returns(tmp_path, make_lab):
    lab = make_lab("healthy")
    before, old_log = lab.snapshot(), lab.log.read_text()
    result, _ = call(tmp_path, "server_restart", {"set": {"--context-length": 10**7}}, lab)
    assert "is greater than the derived context_length" in result.error
    assert (lab.snapshot().argv, lab.snapshot().env) == (before.argv, before.env)
    assert lab.log.read_text().startswith(old_log)


@pytest.mark.slow
def test_an_unknown_flag_is_refused_before_anything_is_stopped(tmp_path, make_lab):
    lab = make_lab("healthy")
    before = lab.snapshot()
    result, _ = call(tmp_path, "server_restart", {"set": {"--speculative-num-stpes": 3}}, lab)
    assert "--speculative-num-steps" in result.error
    assert lab.snapshot() == before


@pytest.mark.slow
def test_a_cache_blob_is_never_written_through_its_link(tmp_path, make_lab):
    lab = make_lab("wrong-layers")
    before, config = lab.snapshot(), lab.draft / "config.json"
    result, _ = call(tmp_path, "file_edit", {"path": str(config), "old": "hidden_size", "new": "x"})
    assert "model_copy" in result.error
    copy = {
        "path": str(lab.draft),
        "to": str(tmp_path / "copy"),
        "config": {"eagle_config.a": [1], "rope_theta": None},
    }
    assert call(tmp_path, "model_copy", copy)[0].ok
    edited = json.loads((tmp_path / "copy/config.json").read_text())
    assert (edited["eagle_config"]["a"], "rope_theta" in edited) == ([1], False)
    assert (tmp_path / "copy/model.safetensors").resolve() == (lab.draft / "model.safetensors").resolve()
    assert lab.snapshot() == before


def test_a_server_that_answers_during_a_silent_warm_up_is_waited_for(tmp_path, make_lab, monkeypatch):
    lab = make_lab("healthy", start_seconds=3)
    monkeypatch.setattr(watching, "QUIET_S", 0)
    assert invoke("tool", "server_restart", "--lab", lab.folder, "--transcripts", tmp_path).returncode == 0
    log = lab.log.read_text()
    assert log.count(READY_LINE) == 2 and "POST /v1/completions" in log.rpartition(READY_LINE)[2]


def test_removing_only_flags_that_the_launch_lacks_restarts_nothing(tmp_path, make_lab):
    lab = make_lab("graphs-off")
    before, where = lab.snapshot(), ["--lab", lab.folder, "--transcripts", tmp_path]
    done = invoke("tool", "server_restart", "--args", '{"unset": ["--disable-cuda-graph"]}', *where)
    assert "Did you mean '--disable-decode-cuda-graph'?" in done.stderr and lab.snapshot() == before
