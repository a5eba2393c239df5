import json
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.playbook import loader
from orchestrator.views import reference
from orchestrator_tools.errors import UserError
from tests.support.launching import invoke
from tests.support.paper import HEAD, hypothesis
from tests.support.running import as_json, orchestrator
from tests.support.sshd import Sshd, make_key
from tests.support.terminal import Terminal


def test_help_imports_no_heavy_library():
    code = "import sys, orchestrator.cli; print(*sys.modules)"
    loaded = set(
        subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, check=True
        ).stdout.split()
    )
    assert "typer" in loaded
    assert not loaded & {"langgraph", "openai", "paramiko", "pydantic", "numpy", "libcst", "mcp", "jinja2"}


@pytest.mark.parametrize("name", loader.shipped())
def test_every_shipped_playbook_is_valid(name):
    assert loader.read(name)[1].name == name


def test_the_tool_reference_matches_the_declarations(tmp_path):
    assert Path("docs/tools.md").read_text() == reference.markdown()
    shown = orchestrator(tmp_path, "tool", "file_read", "-h").stdout
    assert "path=TEXT" in shown and "total_lines" in shown.partition("Result:")[2]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "low_accept_lenght"], "Did you mean 'low_accept_length'?"),
        (["run", "low_accept_length", "--var", "max_slowdwn=1"], "Did you mean 'max_slowdown'?"),
        (["run", "low_accept_length", "--var", "max_slowdown=lots"], "takes a number"),
        (["run", "low_accept_length", "--lab", "helthy"], "Did you mean 'healthy'?"),
        (["run", "low_accept_length", "--port", "8000"], "Say where the server is"),
        (["run", "low_accept_length", "--local", "--host", "x"], "only one of"),
        (["tool", "file_reed"], "Did you mean 'file_read'?"),
        (["tool", "file_read", "--args", "{path: x}"], "--args is not JSON"),
        (["tool", "file_read", "--args", '{"pth": "x"}'], "did you mean 'path'?"),
        (["resume", "last"], "There is no run"),
    ],
)
@pytest.mark.slow
def test_bad_input_gets_one_message_and_starts_nothing(tmp_path, words, message):
    done = orchestrator(tmp_path, *words)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr
    assert not (tmp_path / "runs").exists()


@pytest.mark.slow
def test_a_refused_login_gets_one_message(tmp_path):
    with Sshd(tmp_path) as sshd:
        for half in sshd.folder.glob("client_key*"):
            half.unlink()
        make_key(sshd.client_key)
        done = orchestrator(
            tmp_path, "run", "low_accept_length", "--host", sshd.alias, "--ssh-config", sshd.config
        )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "login" in done.stderr


@pytest.mark.slow
def test_a_lab_that_is_up_serves_several_commands_and_runs_lists_them(tmp_path):
    lab = as_json(tmp_path, "lab", "up", "capped-draft", "--start-seconds", "0")
    try:
        server = as_json(tmp_path, "tool", "server_inspect", "--lab", "capped-draft")["result"]
        assert (server["port"], server["overridden"]) == (lab["port"], {"--speculative-num-draft-tokens": 2})
        assert "capped" not in str(server)
        logs = as_json(
            tmp_path, "tool", "server_logs", "--args", '{"pattern": "fired up"}', "--lab", "capped-draft"
        )
        assert len(logs["result"]["lines"]) == 1
        listed = as_json(tmp_path, "runs")["runs"]
        assert [run["what"] for run in listed] == ["tool server_inspect", "tool server_logs"]
    finally:
        assert "is down" in orchestrator(tmp_path, "lab", "down").stdout
    assert not Path(lab["folder"]).exists()


def test_a_lab_run_cannot_take_its_consent_to_another_target(tmp_path):
    (target := tmp_path / "target.yaml").write_text("local: true\n")
    done = orchestrator(tmp_path, "resume", "transcripts/examples/lab", "--target", target)
    assert (done.returncode, "can go on only there" in done.stderr) == (2, True)


@pytest.mark.slow
def test_an_approval_stays_on_the_screen_when_the_board_comes_back(tmp_path, make_lab):
    lab = make_lab("eagle-flag")
    words = ["run", "low_accept_length", "--local", "--port", lab.port, "--max-restarts", 1]
    with Terminal(tmp_path, *words) as screen:
        screen.sees("Go ahead?")
        asked = screen.text[screen.text.rindex("Restart the server") :]
        screen.type("y\r")
        screen.sees("owns port")
        assert f"{asked} y" in screen.text
        screen.exit_status()


@pytest.mark.parametrize(
    "condition", ["server.cuda_graphs == 'false'", "tok_s < '5'", "server.version == 1.0"]
)
def test_comparing_text_with_a_number_or_a_flag_is_a_mistake(tmp_path, condition):
    (path := tmp_path / "book.yaml").write_text(HEAD + hypothesis("a", proves_if=condition))
    with pytest.raises(UserError, match=r"book.yaml:\d+: .* quotes"):
        loader.read(str(path))


@pytest.mark.slow
def test_undoing_a_run_that_changed_nothing_says_so_and_names_the_one_that_did(tmp_path, make_lab):
    where = ["--lab", make_lab("healthy").folder, "--transcripts", tmp_path]
    changed = json.loads(
        invoke("tool", "server_restart", "--args", '{"env": {"A": "1"}}', "--json", *where).stdout
    )
    invoke("tool", "server_inspect", *where)
    done = invoke("undo", "last", *where[2:])
    assert "No symptom was measured. That run changed nothing" in done.stdout
    assert f"Run {changed['run']} has 1 change" in done.stderr


def test_a_playbooks_help_has_its_variables(tmp_path):
    shown = orchestrator(tmp_path, "run", "failing_check", "--help").stdout
    assert "timeout=120" in shown and "--copies" in shown


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("run low", "low_accept_length"), ("replay --transcripts transcripts/examples sg", "sglang-gpu")],
)
def test_the_shell_completes_playbooks_and_runs(tmp_path, typed, offered):
    shell = {"COMP_WORDS": f"orchestrator {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert offered in orchestrator(tmp_path, _ORCHESTRATOR_COMPLETE="complete_bash", **shell).stdout.split()


def test_a_copy_of_a_shipped_playbook_finds_its_examples(tmp_path):
    (copy := tmp_path / "mine.yaml").write_text(loader.shipped()["wrong_output"].read_text())
    assert "Examples that hold" in orchestrator(tmp_path, "check", copy).stdout
