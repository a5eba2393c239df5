"""The team's own folder, and the playbook that docs/playbooks.md puts there."""

import re
from pathlib import Path

import pytest

from orchestrator.lab.processes import free_port
from orchestrator.ledger.state import State
from orchestrator.planners.functions import RunPlaybook, functions
from orchestrator.planners.symptom import playbook_task
from orchestrator.playbook import library, loader
from orchestrator.session.recheck import check_run
from orchestrator_tools.errors import ToolError, UserError
from tests.support.running import as_json, orchestrator

FROM_THE_DOCS = re.search(r"```yaml\n(extends:.*?)```", Path("docs/playbooks.md").read_text(), re.DOTALL)[1]


@pytest.fixture(autouse=True)
def ours(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(library.SETTING, raising=False)
    (path := Path("playbooks/ours.yaml")).parent.mkdir()
    path.write_text(FROM_THE_DOCS)
    return path


def test_ten_lines_from_the_docs_add_a_hypothesis_to_a_shipped_playbook():
    checked, parent = loader.check("ours"), loader.read("throughput_regression")[1]
    first, *rest = checked.playbook.hypotheses
    assert len(FROM_THE_DOCS.splitlines()) <= 10
    assert (first.id, len(first.examples), checked.warnings) == ("tracing-left-on", 2, [])
    assert checked.own == ["tracing-left-on"]
    assert [each.id for each in rest] == [each.id for each in parent.hypotheses]


def test_a_model_or_an_agent_is_offered_it_and_can_run_it():
    assert "ours" in functions()["run_playbook"].description
    assert "tracing-left-on" in playbook_task(State(), RunPlaybook(name="ours"), by_user=False).playbook


def test_a_model_is_told_when_it_has_a_mistake(ours):
    ours.write_text("extends: [")
    with pytest.raises(ToolError, match=r"ours\.yaml:1"):
        playbook_task(State(), RunPlaybook(name="ours"), by_user=False)


def test_a_setting_names_another_folder(monkeypatch):
    Path("playbooks").rename("elsewhere")
    monkeypatch.setenv(library.SETTING, "elsewhere")
    assert loader.read("ours")[1].name == "ours"
    monkeypatch.setenv(library.SETTING, "nowhere")
    with pytest.raises(UserError, match="not a folder"):
        loader.read("ours")


def test_parts_and_other_programs_files_are_not_listed():
    Path("playbooks/part.yaml").write_text("hypotheses: []")
    Path("playbooks/deploy.yml").write_text("- hosts: all")
    assert list(library.the_teams()) == ["ours"]


def test_a_shipped_name_means_the_shipped_playbook_and_says_so(ours):
    ours.rename("playbooks/startup_failure.yaml")
    checked = loader.check("startup_failure", with_examples=False)
    assert "tracing-left-on" not in checked.text and "by its path" in checked.warnings[-1]


@pytest.mark.slow
def test_a_bare_run_lists_the_playbooks_and_starts_nothing(tmp_path):
    done = orchestrator(tmp_path, "run")
    assert done.returncode == 2 and not (tmp_path / "runs").exists()
    assert re.search(r"(?m)^ours +Extends throughput_regression", done.stdout)
    assert re.search(r"(?m)^low_accept_length +A server", done.stdout)


@pytest.mark.slow
def test_a_printed_playbook_stands_alone_and_its_warnings_are_in_the_json(tmp_path):
    printed = orchestrator(tmp_path, "check", "ours", "--print").stdout
    assert "extends:" not in printed
    Path("copy.yaml").write_text(printed.replace("'--enable-trace' in server.requested", "engine == 'vlm'"))
    result = as_json(tmp_path, "check", "copy.yaml")
    assert (result["status"], result["hypotheses"][0]) == (0, "tracing-left-on")
    assert ["'vlm'" in warning for warning in result["warnings"]] == [True]


@pytest.mark.slow
@pytest.mark.parametrize("typed", ["/run ours", "/tool run_playbook name=ours"])
def test_a_run_of_one_can_be_checked_where_the_folder_is_missing(tmp_path, ours, typed):
    ours.write_text(
        "name: ours\nsymptom: {measure: {tool: file_read, path: /proc/version}, healthy_if: text}"
    )
    result = as_json(tmp_path, "chat", "--local", "--port", free_port(), "-m", typed)
    assert result["outcome"] == "healthy"
    ours.unlink()
    assert check_run(Path(result["transcript"]).parent, None, [], as_json=False) == 0
