"""Transcripts and undo records of format 2 still open whole, replay and undo."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from orchestrator.lab.processes import free_port
from orchestrator.transcript.store import first_event
from orchestrator_tools import registry
from tests.support import testhost
from tests.support.launching import invoke, value_of
from tests.support.running import as_json
from tests.support.testhost.deployments import NAME, Unit

HERE = Path(__file__).parent / "format_2"
GUILTY_FLAG = "--enable-fp32-lm-head"
TELLS = {
    "search": GUILTY_FLAG,
    "doctor": "Few of the draft",
    "file-edit": "serve.conf",
    "unit": "-c 768",
}


def restore(name, runs, state_dir, renamed):
    """Put a run and its undo records where it left them. `renamed` maps what it recorded to what is here."""
    run = first_event(HERE / "runs" / name).run
    for kind, folder in (("runs", runs / run), ("undo", state_dir / "runs" / run)):
        shutil.copytree(HERE / kind / name, folder)
        for path in filter(Path.is_file, folder.iterdir()):
            text = path.read_text()
            for old, new in renamed.items():
                text = text.replace(old, str(new))
            path.write_text(text)
    return run


def launch_in(path):
    return json.loads(path.read_text())["record"]["before"]


def as_saved(launch, key):
    return json.dumps({key: launch[key]})[1:-1]


@pytest.mark.parametrize(("name", "words"), TELLS.items())
def test_its_runs_replay_in_the_terminal_and_as_a_page(tmp_path, name, words):
    played = invoke("replay", HERE / "runs" / name)
    assert played.returncode == 0 and words in played.stdout, played.stderr
    assert invoke("replay", HERE / "runs" / name, "--html", tmp_path / "page.html").returncode == 0
    assert words in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("name", ["search", "file-edit", "unit"])
def test_its_undo_records_open_with_nothing_lost(name):
    records = [json.loads(path.read_text()) for path in HERE.glob(f"undo/{name}/c*.json")]
    assert records
    for saved in records:
        record = registry.mutation(saved["tool"]).record.model_validate(saved["record"])
        assert record.model_dump(mode="json", exclude_unset=True) == saved["record"]


@pytest.mark.slow
def test_its_file_edit_can_be_undone(tmp_path):
    renamed = {"/srv/site": tmp_path, '"port":39471': f'"port":{free_port()}'}
    run = restore("file-edit", tmp_path / "runs", tmp_path / "state", renamed)
    (tmp_path / "serve.conf").write_text("threads = 2\n")

    result = as_json(tmp_path, "undo", run)

    assert (result["status"], result["left_changed"]) == (0, [])
    assert (tmp_path / "serve.conf").read_text() == "threads = 16\n"


@pytest.mark.slow
def test_the_fix_of_its_search_can_be_undone(tmp_path, make_lab):
    lab = make_lab("unlisted-flag")
    as_found = lab.snapshot().argv
    fix = json.dumps({"unset": [GUILTY_FLAG]})
    assert as_json(tmp_path / "fix", "tool", "server_restart", "--args", fix, "--lab", lab.folder)["ok"]
    (own,) = lab.state_dir.glob("runs/*/c*.json")
    here, there = (launch_in(path) for path in (own, HERE / "undo" / "search" / "c161.json"))
    shutil.rmtree(lab.state_dir / "runs")
    renamed = {
        **{as_saved(there, key): as_saved(here, key) for key in ("uid", "cpus", "inherited")},
        "33669": lab.port,
        "/srv/labs/lab-67fee7": lab.folder,
        "/opt/venv/bin/python": sys.executable,
        "/opt/python/bin/python3.11": Path(sys.executable).resolve(),
    }
    run = restore("search", tmp_path / "runs", lab.state_dir, renamed)

    result = as_json(tmp_path, "undo", run)

    assert (result["status"], result["left_changed"]) == (0, []), result["stderr"]
    assert lab.snapshot().argv == as_found


@pytest.mark.engine
@pytest.mark.heavy
def test_its_restart_under_systemd_can_be_undone(tmp_path):
    with testhost.machine() as host:
        server = Unit(host, tmp_path)
        server.deploy("-c", "512")
        as_found = server.definition()
        drop_in = (HERE / "undo" / "unit" / "zz-orchestrator.conf").read_text()
        host.write(f"{server.path}.d/zz-orchestrator.conf", drop_in)
        host.run(f"systemctl daemon-reload; systemctl restart {NAME}")
        server.wait_until_up()
        state_dir = host.path("/root/.local/state/orchestrator")
        run = restore("unit", server.runs, state_dir, {"/srv/site/ssh_config": host.ssh_config})

        server.undo({"run": run})

        server.wait_until_up()
        (running,) = server.servers()
        assert (value_of("-c", running), server.definition()) == ("512", as_found)
