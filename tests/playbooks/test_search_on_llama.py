"""The search on a real llama-server, through a real sshd: one guilty setting among twelve."""

import json
import os
import shlex
import signal

import pytest

from orchestrator.lab.processes import free_port
from tests.support import llama, parts
from tests.support.running import as_json, orchestrator, run_playbook
from tests.support.sshd import Sshd

pytestmark = [pytest.mark.engine, pytest.mark.timeout(900)]

KEY = "sesame-4f9a1c77e2"
PROTECTED = ["-c", "1024", "--api-key", KEY, "--no-webui", "--alias", "tiny"]
INNOCENT = [
    *(["-t", "1"], ["-np", "1"], ["--no-warmup"], ["-b", "512"], ["-ub", "256"], ["--min-p", "0.04"]),
    *(["--seed", "7"], ["--keep", "4"], ["--timeout", "500"], ["--threads-http", "2"], ["--poll", "0"]),
]
QUESTION = {"prompt": "The capital of France is", "max_tokens": 3, "temperature": 0}


def flags(guilty, at=6):
    settings = [*INNOCENT[:at], guilty, *INNOCENT[at:]]
    return ["-m", str(parts.gguf_model("135M")), *PROTECTED, *(word for each in settings for word in each)]


@pytest.fixture
def host(tmp_path):
    with Sshd(tmp_path / "ssh") as sshd:
        yield ["--host", sshd.alias, "--ssh-config", sshd.config]


def now_running(port):
    (pid,) = llama.listeners(port)
    with open(f"/proc/{pid}/cmdline") as file:
        return file.read().split("\0")[1:-1]


def test_a_flag_that_spoils_a_reply_is_found_and_all_else_stays(tmp_path, host):
    (tmp_path / "ask.json").write_text(json.dumps(QUESTION))
    with llama.llama_server(tmp_path, *flags(["--grammar", "root ::= [0-9]+"])) as server:
        words = ["--var", f"request={tmp_path / 'ask.json'}", "--var", "expect=Paris", "--port", server.port]
        result, found = run_playbook(tmp_path, "failing_check", *host, *words, "--yes", timeout=850)
        assert now_running(server.port) == [*flags([]), *server.argv[-4:]]
    assert (result["outcome"], result["server"]["state"]) == ("fixed", "up")
    assert result["restarts"] <= 7
    assert found["launch-setting"]["culprit"].startswith("--grammar")
    assert result["server"]["launch_changes"] == ["--grammar is gone"] and KEY not in result["report"]


def test_a_flag_that_stops_the_start_is_found_and_all_else_stays(tmp_path, host):
    port = free_port()
    launch = shlex.join([str(parts.llama_server()), *flags(["--override-kv", "llama.block_count=int:77"], 9)])
    try:
        words = ["--launch", f"{launch} --port {port}", "--yes"]
        result, found = run_playbook(tmp_path, "startup_failure", *host, *words, timeout=850)
        assert (result["outcome"], result["restarts"] <= 9) == ("fixed", True), result["report"]
        assert now_running(port) == [*flags([], 9), "--port", str(port)]
    finally:
        for pid in llama.listeners(port):
            os.kill(pid, signal.SIGKILL)
    assert found["launch-setting"]["culprit"].startswith("--override-kv")


@pytest.mark.heavy
def test_a_variable_is_found_by_the_users_own_command(tmp_path, host):
    ask = f"curl -s $ORCHESTRATOR_URL/v1/completions -H @key -d {shlex.quote(json.dumps(QUESTION))}"
    (tmp_path / "key").write_text(f"Authorization: Bearer {KEY}\n")
    with llama.llama_server(tmp_path, *flags([]), env={"LLAMA_ARG_ROPE_FREQ_SCALE": "0.01"}) as server:
        words = ["--var", f"check=cd {tmp_path} && {ask} | grep -q Paris", "--port", server.port]
        refused = orchestrator(tmp_path, "run", "failing_check", *host, *words, "--read-only")
        assert refused.returncode == 2 and "needs an approval" in refused.stderr
        result, found = run_playbook(tmp_path, "failing_check", *host, *words, "--yes", timeout=850)
    assert (result["outcome"], result["restarts"] <= 7) == ("fixed", True)
    assert found["launch-setting"]["culprit"] == "LLAMA_ARG_ROPE_FREQ_SCALE=0.01"


@pytest.mark.heavy
def test_with_none_guilty_one_trial_clears_all_twelve(tmp_path, host):
    (tmp_path / "ask.json").write_text(json.dumps(QUESTION))
    with llama.llama_server(tmp_path, *flags(["--top-p", "0.9"])) as server:
        words = ["--var", f"request={tmp_path / 'ask.json'}", "--var", "expect=Lyon", "--port", server.port]
        result = as_json(tmp_path, "run", "failing_check", *host, *words, "--yes", timeout=850)
        assert now_running(server.port) == server.argv[1:]
    (search,) = result["hypotheses"]
    assert (result["outcome"], search["status"], result["restarts"]) == ("unexplained", "ruled_out", 3)
    assert len([label for label in search["cleared"] if label.startswith("--")]) == 12
