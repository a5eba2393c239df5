import json
import os
import re
import shlex
import signal
import socket
import time
from urllib.error import HTTPError
from urllib.request import Request

import pytest

from orchestrator.lab import patches
from orchestrator.lab.scenarios import Scenario
from tests.support.llama import direct, listeners, llama_server, model_flags
from tests.support.running import causes, orchestrator, run_playbook

pytestmark = pytest.mark.slow

TOOL = {"type": "function", "function": {"name": "weather", "description": "The weather", "parameters": {}}}
PRIVATE = "What will the weather be at the Harbour Street depot?"


def bug_report(tmp_path, result):
    done = orchestrator(tmp_path, "replay", result["run"], "--bug-report", tmp_path / "bug.md")
    assert done.returncode == 0, done.stderr
    return (tmp_path / "bug.md").read_text()


def test_a_request_that_crashes_is_shrunk_and_the_guilty_flag_is_a_workaround(tmp_path, make_lab):
    lab = make_lab("unlisted-crash")
    result, _ = run_playbook(tmp_path, "crash_or_hang", "--lab", lab.folder)
    assert result["outcome"] == "fixed"
    assert "--enable-mixed-chunk" not in result["command"]
    assert "--enable-symm-mem" in result["command"]
    assert "What matters in the request: temperature." in result["report"].replace("\\", "")
    assert "This is a workaround" in result["report"]

    report = bug_report(tmp_path, result)
    for words in (
        "1.0.1",
        "--enable-mixed-chunk",
        '"temperature"',
        "IndexError: index 4",
        "in prefill",
        "Workaround",
    ):
        assert words in report
    for words in ("Harbour Street", "invoices", "top_p", "own prompt text"):
        assert words not in report


def test_rising_length_finds_a_crash_and_the_server_is_brought_back(tmp_path, make_lab):
    def plant(plan):
        plan.upstream.append(patches.failed_prefill("len(req.tokens) > 400"))

    lab = make_lab(
        Scenario("long-prompt", "A long prompt kills it", harmless=(plant,), playbook="crash_or_hang")
    )
    result, found = run_playbook(tmp_path, "crash_or_hang", "--lab", lab.folder, "--max-restarts", 2)
    assert (result["outcome"], causes(result)) == ("unexplained", set())
    assert "IndexError: index 4" in found["unknown-error"]["reason"]
    assert "is dead after one request of about" in result["report"]
    assert "fields of the request" not in result["report"]
    assert listeners(lab.port)


def test_the_rank_that_hangs_is_named_before_the_restart(tmp_path, make_lab):
    lab = make_lab("rank-hangs")
    (tmp_path / "target.yaml").write_text("drain_timeout: 1\n")  # a stuck server never ends its requests
    where = ["--local", "--port", lab.port, "--target", tmp_path / "target.yaml", "--yes"]
    result, _ = run_playbook(tmp_path, "crash_or_hang", *where, "--var", "timeout=8", "--var", "load=no")
    assert (result["outcome"], causes(result), result["restarts"]) == (
        "cleared_by_restart",
        {"rank-stuck"},
        1,
    )
    report = result["report"].replace("\\", "")
    assert "The odd one out is sglang::scheduler_TP2" in report
    assert report.count("all_reduce (") == 1


def test_a_healthy_server_bears_rising_load_and_a_read_only_run_sends_none(tmp_path, make_lab):
    lab = make_lab("healthy")
    before = lab.snapshot()
    quiet, _ = run_playbook(tmp_path, "crash_or_hang", "--lab", lab.folder, "--read-only")
    assert (quiet["outcome"], "rising load" in quiet["report"]) == ("healthy", False)
    loaded, _ = run_playbook(tmp_path, "crash_or_hang", "--lab", lab.folder)
    assert (loaded["outcome"], "rising load" in loaded["report"]) == ("healthy", True)
    assert lab.snapshot() == before


@pytest.mark.engine
def test_a_request_that_gets_500_from_llama_server_is_shrunk_to_its_tools_and_fixed(tmp_path):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": PRIVATE}]
    body = {"messages": messages, "temperature": 0.2, "tools": [TOOL, TOOL], "seed": 1, "max_tokens": 4}
    (tmp_path / "request.json").write_text(json.dumps(body))
    with llama_server(tmp_path, *model_flags(), "--no-jinja", "--api-key", "sk-test-5f2a9c1d7e") as server:
        earlier = json.dumps({"prompt": "Hi", "n_predict": 1, "grammar": "root ::= ((("}).encode()
        key = {"Authorization": "Bearer sk-test-5f2a9c1d7e"}
        direct.open(Request(f"{server.url}/completion", earlier, key)).close()
        assert "error parsing grammar" in server.log.read_text()
        asked = ["--local", "--port", server.port, "--yes", "--var", f"request={tmp_path / 'request.json'}"]
        result, _ = run_playbook(tmp_path, "crash_or_hang", *asked)
    assert (result["outcome"], "--no-jinja" in result["command"]) == ("fixed", False)
    assert "What matters in the request: tools." in result["report"]
    report = bug_report(tmp_path, result)
    assert "requires --jinja" in report and "parsing grammar" not in report
    for words in (PRIVATE, "sk-test", "seed", socket.gethostname(), os.path.expanduser("~/")):
        assert words not in report


@pytest.mark.engine
def test_a_frozen_llama_server_and_then_a_killed_one_are_diagnosed_with_no_restart(tmp_path):
    with llama_server(tmp_path, *model_flags(), "--no-jinja") as server:
        asked = ["crash_or_hang", "--local", "--port", server.port, "--yes"]
        refused = json.dumps({"messages": [{"role": "user", "content": "Hi"}], "tools": [TOOL]}).encode()
        with pytest.raises(HTTPError, match="500"):  # it logs an error, and lives on
            direct.open(f"{server.url}/v1/chat/completions", refused)
        os.kill(server.pid, signal.SIGSTOP)
        frozen, found = run_playbook(tmp_path, *asked)
        assert (frozen["outcome"], causes(frozen), frozen["restarts"]) == ("diagnosed", {"frozen"}, 0)
        assert f"process {server.pid}" in found["frozen"]["reason"]

        os.kill(server.pid, signal.SIGKILL)
        while listeners(server.port):
            time.sleep(0.05)
        killed, _ = run_playbook(tmp_path, *asked, "--launch", shlex.join(server.argv), "--log", server.log)
        assert (killed["outcome"], causes(killed), killed["restarts"]) == ("diagnosed", {"killed"}, 0)
        assert "It died" not in killed["report"]
        assert re.search(r"errors that did not end it.*requires --jinja", killed["report"])
