"""`chat -m`, and lines on stdin."""

import json
import subprocess
from subprocess import PIPE

import pytest

from tests.support.running import COMMAND, as_json, confirmed, environment, orchestrator
from tests.support.scripted_model import ScriptedModel, call, json_body

pytestmark = pytest.mark.slow


def piped(folder, lines, *words):
    command = [*COMMAND, "chat", *map(str, words)]
    return subprocess.run(
        command, input=lines.encode(), env=environment(folder), capture_output=True, timeout=200, check=False
    )


def test_one_turn_prints_only_the_reply_on_stdout_and_a_failed_model_is_status_3(tmp_path):
    suspects = "Tier 1\n- the indexer\nTier 2\n- the cache"
    script = [call("ssh_exec", command="uname"), "It is **Linux**.", json_body({"error": "No such key"}, 401)]
    with ScriptedModel(script) as model:
        done = orchestrator(tmp_path, "chat", "--local", "-m", "Which system?", *model.flags)
        assert (done.returncode, done.stdout.strip()) == (0, "It is **Linux**.")
        assert "ssh_exec command=uname" in done.stderr and "read-only" in done.stderr
        result = as_json(tmp_path, "chat", "--resume", "last", "-m", suspects)
    assert (result["status"], result["ok"], result["reply"]) == (3, False, "")
    assert "No such key" in result["errors"][0]
    assert [each["claim"] for each in result["hypotheses"]] == ["the indexer", "the cache"]
    assert suspects in model.requests[-1].text


def test_piped_lines_are_turns_and_a_mistake_ends_them(tmp_path):
    lines = "\ufeff!echo first\r\n\r\n/tool file_read path=/no/such\r\n/run nothing\r\n!echo never\r\n"
    done = piped(tmp_path, lines, "--local", "--json")
    result = json.loads(done.stdout)
    first, missing = result["results"]
    assert first["result"]["stdout"] == "first\n" and not missing["ok"]
    assert done.returncode == 2 and "There is no playbook 'nothing'" in result["errors"][0]


def test_a_command_that_fails_is_status_1_even_with_nobody_reading_its_output(tmp_path):
    command = [*COMMAND, "chat", "--local", "-m", "!ls /no/such"]
    with subprocess.Popen(command, env=environment(tmp_path), stdout=PIPE, stderr=PIPE, text=True) as process:
        process.stdout.close()
        story = process.stderr.read()
    assert process.returncode == 1 and "Traceback" not in story
    (report,) = tmp_path.glob("runs/*/report.md")
    assert report.read_text().startswith("# Finished")


def test_a_playbook_runs_in_a_chat_and_a_playbooks_run_goes_on_as_one(tmp_path, make_lab):
    lab = make_lab("eagle-flag")
    looked = as_json(tmp_path, "run", "low_accept_length", "--lab", lab.folder, "--read-only")
    assert looked["outcome"] == "diagnosed"

    done = piped(tmp_path, "/hypotheses\n/run low_accept_length\n/changes\n", "--resume", "last", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["run"], result["outcome"]) == (0, looked["run"], "fixed"), done.stderr
    assert confirmed(result) == {"eagle3-run-as-eagle"}
    assert b"(part of the fix)" in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-m", " "], "-m is empty"),
        (["--resume", "last", "--local"], "keeps the run's own target"),
        (["--base-url", "http://127.0.0.1:1/v1"], "Add --model NAME"),
    ],
)
def test_a_mistake_in_the_options_is_named_before_anything_starts(tmp_path, words, message):
    done = orchestrator(tmp_path, "chat", *words)
    assert done.returncode == 2 and message in done.stderr
    assert not (tmp_path / "runs").exists()
