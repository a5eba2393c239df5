"""A fourth engine is one folder: the shipped playbook then finds and fixes a fault on it."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import orchestrator_tools
from orchestrator.lab.processes import free_port
from tests.support.llama import listeners
from tests.support.running import as_json, confirmed, orchestrator

pytestmark = pytest.mark.slow

TOY = Path(__file__).with_name("toy")


@pytest.fixture
def with_toy(tmp_path):
    """The variables that run the product from a copy whose only change is the new folder."""
    tools = shutil.copytree(Path(orchestrator_tools.__file__).parent, tmp_path / "code/orchestrator_tools")
    shutil.copytree(TOY, tools / "engines/toy")
    return {"PYTHONPATH": str(tools.parent)}


@pytest.fixture
def toy_port(tmp_path):
    port = free_port()
    with (tmp_path / "toy.log").open("ab") as log:
        argv = [sys.executable, TOY / "toy_server.py", "--port", str(port), "-k", "1"]
        process = subprocess.Popen(argv, stdout=log, stderr=log, cwd=tmp_path, start_new_session=True)
    while process.poll() is None and not listeners(port):
        time.sleep(0.05)
    yield port
    for pid in listeners(port):  # after a restart it is another process
        if str(TOY) in Path(f"/proc/{pid}/cmdline").read_text():
            os.kill(pid, signal.SIGKILL)
    process.wait()


def test_a_capped_draft_is_proved_and_lifted_on_a_new_engine(tmp_path, with_toy, toy_port):
    target = ["--local", "--port", toy_port]
    result = as_json(
        tmp_path, "run", "low_accept_length", *target, "--yes", "--var", "max_slowdown=1", **with_toy
    )
    assert (result["outcome"], confirmed(result), result["restarts"]) == ("fixed", {"draft-capped"}, 1)
    assert (result["before"], result["after"]) == pytest.approx((1.8, 3.4))

    now = as_json(tmp_path, "tool", "server_inspect", *target, **with_toy)["result"]
    assert (now["engine"], now["settings"]["draft_depth"]) == ("toy", 3)
    assert now["requested"] == {"--port": toy_port, "--lookahead": 3}


def test_playbooks_may_name_the_new_engine(tmp_path, with_toy):
    (path := tmp_path / "ours.yaml").write_text(
        "extends: low_accept_length\nhypotheses: [{id: toy-only, claim: A toy fault., engines: [toy]}]"
    )
    assert orchestrator(tmp_path, "check", path, **with_toy).returncode == 0
    assert orchestrator(tmp_path, "check", path).returncode == 2
