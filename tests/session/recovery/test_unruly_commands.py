"""benchmarks/crashes.py measures the time and memory of these."""

import json
import os
import signal
from pathlib import Path

import pytest

from orchestrator.lab.processes import free_port
from tests.support import crashing

pytestmark = pytest.mark.slow


def execute(folder, **args):
    where = ["--local", "--yes", "--port", free_port()]
    return crashing.run(folder, "tool", "ssh_exec", "--args", json.dumps(args), *where)


def test_a_gigabyte_of_output_is_capped(tmp_path):
    result = execute(tmp_path, command="head -c 1000000000 /dev/zero", timeout_s=120)["result"]

    assert (result["exit_code"], result["capped"]) == (0, True)
    assert result["dropped_bytes"] > 999_000_000
    assert sum(path.stat().st_size for path in (tmp_path / "runs").rglob("*")) < 1_000_000


@pytest.mark.parametrize("command", ["cat /dev/zero", "sleep 3600"])
def test_a_command_that_never_ends_is_ended(tmp_path, command):
    verified = {"verify": f"cat {tmp_path}/began", "expect": "yes"}

    done = execute(tmp_path, command=f"echo yes > {tmp_path}/began; {command}", timeout_s=2, **verified)

    assert done["result"]["output"].endswith("[timed out]")


def test_a_daemon_that_holds_the_pipes_is_not_waited_for(tmp_path):
    file = tmp_path / "pid"
    command = f"setsid sleep 3600 & echo pid $! > {file}"
    try:
        done = execute(tmp_path, command=command, verify=f"cat {file}", expect="pid", timeout_s=3600)
        assert done["ok"]
        assert Path("/proc", file.read_text().split()[1]).exists()
    finally:
        os.kill(int(file.read_text().split()[1]), signal.SIGKILL)
