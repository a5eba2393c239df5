"""What a run says of the server and of its changes when it ends, and what it keeps apart."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from orchestrator.lab import Scenario, faults
from orchestrator.session.recheck import check_run
from tests.support import llama
from tests.support.running import COMMAND, as_json, environment, run_playbook
from tests.support.sshd import Sshd

pytestmark = pytest.mark.slow


def test_each_playbook_of_a_chat_is_a_case_of_its_own(tmp_path, make_lab):
    lab = make_lab(Scenario("both", "Two symptoms", (faults.eagle_flag, faults.sparse_topk)))
    lines = "/run low_accept_length max_slowdown=1\n/run long_context_recall\n"
    command = [*COMMAND, "chat", "--lab", lab.folder, "--json"]
    done = subprocess.run(command, input=lines, env=environment(tmp_path), capture_output=True, text=True)
    result = json.loads(done.stdout)
    assert [(case["title"], case["outcome"]) for case in result["cases"]] == [
        ("low_accept_length", "fixed"),
        ("long_context_recall", "fixed"),
    ]
    causes = [(each["case"], each["id"]) for each in result["hypotheses"] if each["cause"]]
    assert causes == [(0, "eagle3-run-as-eagle"), (1, "sparse-topk")]
    run = Path(result["transcript"]).parent
    report = (run / "report.md").read_text()
    assert report.index("sparse-topk") < report.index("Earlier, ") < report.index("eagle3-run-as-eagle")
    assert check_run(run, None, [], as_json=False) == 0


def test_a_later_plain_restart_does_not_hide_the_real_change(tmp_path, make_lab):
    lab = make_lab("graphs-off")
    lines = '/tool server_restart {"unset": ["--disable-decode-cuda-graph"]}\n/tool server_restart\n'
    command = [*COMMAND, "chat", "--lab", lab.folder, "--json"]
    done = subprocess.run(command, input=lines, env=environment(tmp_path), capture_output=True, text=True)
    result = json.loads(done.stdout)
    assert [each["summary"] for each in result["left_changed"]] == [
        "Restart the server without --disable-decode-cuda-graph"
    ]
    assert result["server"]["launch_changes"] == ["--disable-decode-cuda-graph is gone"]


def test_a_server_that_was_never_up_is_the_first_thing_that_the_report_says(tmp_path, make_lab):
    result, _ = run_playbook(tmp_path, "startup_failure", "--lab", make_lab("port-taken").folder)
    assert (result["server"]["state"], result["restarts"]) == ("down", 0)
    assert result["report"].startswith("# The server is DOWN.")


@pytest.mark.engine
@pytest.mark.parametrize(("consent", "state"), [("--read-only", "down"), ("--yes", "up")])
def test_a_server_that_dies_under_our_benchmark_is_brought_back_or_said_to_be_down(tmp_path, consent, state):
    with Sshd(tmp_path / "ssh") as sshd, llama.llama_server(tmp_path, *llama.model_flags()) as server:
        target = ["--host", sshd.alias, "--ssh-config", sshd.config, "--port", server.port]
        words = ["run", "throughput_regression", "--var", "baseline=1", *target, consent, "--json"]
        run = subprocess.Popen(
            [*COMMAND, *map(str, words)], env=environment(tmp_path), stdout=subprocess.PIPE
        )
        while server.log.read_text().count("processing task") < 2:
            assert run.poll() is None
            time.sleep(0.05)
        os.kill(server.pid, signal.SIGKILL)
        result = json.loads(run.communicate()[0])
        assert (result["outcome"], result["server"]["state"]) == ("stopped", state)
        assert bool(llama.listeners(server.port)) == (state == "up")
        report = (Path(result["transcript"]).parent / "report.md").read_text()
        if state == "down":
            assert report.startswith("# The server is DOWN.") and "was up, and is down" in report
        else:
            assert as_json(tmp_path, "undo", "last")["server"]["state"] == "up"
