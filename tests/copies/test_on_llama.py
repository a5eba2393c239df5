"""Copies of a real llama-server that a steady client is using."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from orchestrator.session.recheck import check_run
from tests.support import llama, parts
from tests.support.launching import wait_until
from tests.support.running import COMMAND, orchestrator, run_playbook
from tests.support.steady import steady_client

# A copy yields the CPU, so beside other tests it would crawl.
pytestmark = [pytest.mark.engine, pytest.mark.alone, pytest.mark.timeout(900)]

KEY = "sesame-4f9a1c77e2"
INNOCENT = [
    *("-t", "1", "-np", "1", "--no-warmup", "-b", "512", "-ub", "256", "--min-p", "0.04", "--seed", "7"),
    *("--keep", "4", "--timeout", "500", "--threads-http", "2", "--poll", "0"),
]
GUILTY = ["--reverse-prompt", " Paris"]
QUESTION = {"prompt": "The capital of France is", "max_tokens": 3, "temperature": 0}


@pytest.fixture
def server(tmp_path):
    (tmp_path / "ask.json").write_text(json.dumps(QUESTION))
    (tmp_path / "slots").mkdir()
    own = ["--api-key", KEY, "--log-file", tmp_path / "own.log", "--slot-save-path", tmp_path / "slots"]
    flags = ["-m", parts.gguf_model("135M"), "-c", 512, *own, *INNOCENT[:7], *GUILTY, *INNOCENT[7:]]
    with llama.llama_server(tmp_path, *flags, env={"MARK": str(tmp_path)}) as server:
        yield server


def words(server, *more):
    check = ["--var", f"request={server.log.parent / 'ask.json'}", "--var", "expect=Paris"]
    return [
        "failing_check",
        "--local",
        "--port",
        server.port,
        "--yes",
        *(more if "--var" in more else [*check, *more]),
    ]


def copies_of(server):
    """By the variable that they have from it: each one's id, and its arguments."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            argv = (process / "cmdline").read_text().split("\0")
            is_one = f"MARK={server.log.parent}\0" in (process / "environ").read_text()
        except (OSError, ValueError):
            continue
        if is_one and "--port" in argv and str(server.port) not in argv:
            found[int(process.name)] = argv
    return found


def test_a_flag_is_confirmed_while_the_server_serves_and_then_mended_in_one_restart(tmp_path, server):
    log_begins = (tmp_path / "own.log").read_text()
    with steady_client(server.url, KEY) as client:
        refused = orchestrator(tmp_path, "run", *words(server))
        result, found = run_playbook(tmp_path, *words(server, "--copies", 4), timeout=800)
    assert "add --copies 4" in " ".join(refused.stdout.split()) and "--yes --var" in refused.stdout
    assert (result["outcome"], result["restarts"], result["rounds"]) == ("diagnosed", 0, 3), result["report"]
    assert found["launch-setting"]["culprit"].startswith("--reverse-prompt")
    assert (
        f"--port {server.port}" in found["launch-setting"]["command"] and "live traffic" in result["report"]
    )
    assert (llama.listeners(server.port), client.lost, copies_of(server)) == ({server.pid}, 0, {})
    assert client.answered > 10 and (tmp_path / "own.log").read_text().startswith(log_begins)
    assert KEY not in Path(result["transcript"]).read_text()
    assert check_run(Path(result["transcript"]).parent, None, [], as_json=False) == 0


@pytest.mark.heavy
def test_with_allow_live_it_is_mended_in_one_restart_which_undo_takes_back(tmp_path, server):
    with steady_client(server.url, KEY):
        result, _ = run_playbook(tmp_path, *words(server, "--copies", 4, "--allow-live"), timeout=800)
    assert (result["outcome"], result["restarts"], result["after"]) == ("fixed", 1, 1), result["report"]
    assert result["server"]["launch_changes"] == ["--reverse-prompt is gone"]
    assert orchestrator(tmp_path, "undo", "last", "--yes").returncode == 0
    (pid,) = llama.listeners(server.port)
    assert Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1] == server.argv


@pytest.mark.parametrize("in_a_file", [False, True], ids=["in the command", "in a script"])
def test_a_check_that_asks_the_server_itself_is_refused(tmp_path, server, in_a_file):
    check = f"curl -s --noproxy '*' {server.url}/health | grep -q never"
    (tmp_path / "check.sh").write_text(check)
    given = f"check=sh {tmp_path / 'check.sh'}" if in_a_file else f"check={check}"
    done = orchestrator(tmp_path, "run", *words(server, "--var", given, "--copies", 2))
    assert (done.returncode, "$ORCHESTRATOR_URL" in done.stderr, copies_of(server)) == (2, True, {}), (
        done.stdout
    )


@pytest.mark.parametrize("killed", ["the run", "its agent"])
def test_a_copy_keeps_to_itself_and_is_gone_after_sigkill(tmp_path, server, killed):
    given = ["--var", "check=sleep 100", "--copies", 1, "--transcripts", tmp_path / "runs"]
    run = subprocess.Popen([*COMMAND, "run", *map(str, words(server, *given))], stdout=subprocess.DEVNULL)
    try:
        wait_until(lambda: copies_of(server))
        ((pid, argv),) = copies_of(server).items()
        folder = Path(argv[argv.index("--slot-save-path") + 1])
        assert argv[argv.index("--host") + 1] == "127.0.0.1" and KEY in argv
        assert folder.is_dir() and not any(str(tmp_path) in word for word in argv)
        assert (os.getpriority(os.PRIO_PROCESS, pid), Path(f"/proc/{pid}/oom_score_adj").read_text()) == (
            19,
            "1000\n",
        )
        (agent,) = (
            int(each)
            for path in Path(f"/proc/{run.pid}/task").glob("*/children")
            for each in path.read_text().split()
        )
        os.kill(run.pid if killed == "the run" else agent, signal.SIGKILL)
        wait_until(lambda: pid not in copies_of(server) and not folder.parents[1].exists())
    finally:
        run.kill()
        run.wait()
    wait_until(lambda: not copies_of(server))
    assert llama.listeners(server.port) == {server.pid}
