"""Kills and link faults all along the default lab run: python -m benchmarks.crashes [PART ...]

The parts are `kills`, `links` and `commands`. Every case gets a lab of its own, and the checks of the tests.
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from orchestrator.lab import SCENARIOS, Lab
from orchestrator.lab.processes import free_port
from tests.support import crashing
from tests.support.crashing import After
from tests.support.proxy import Proxy
from tests.support.running import COMMAND, environment
from tests.support.sshd import Sshd

AT_ONCE = 4
LINK_FAULTS = 8  # of each kind


@contextmanager
def new_lab():
    with tempfile.TemporaryDirectory() as name:
        lab = Lab.create(SCENARIOS["two-faults"], Path(name) / "two-faults", start_seconds=0)
        try:
            yield Path(name), lab
        finally:
            lab.down()


def tally(title, check, cases):
    """Prints how many cases pass, and returns whether all do."""

    def passes(case):
        try:
            with new_lab() as (folder, lab):
                check(folder, lab, case)
        except Exception:
            print(f"FAILED: {title}, {case}\n{traceback.format_exc()}", flush=True)
            return False
        return True

    with ThreadPoolExecutor(AT_ONCE) as pool:
        passed = sum(pool.map(passes, cases))
    print(f"{title}: {passed} of {len(cases)}", flush=True)
    return passed == len(cases)


def kills():
    with new_lab() as (folder, lab):
        result = crashing.run(folder, "run", crashing.quick_playbook(folder), "--lab", lab.folder)
        crashing.assert_two_faults_fixed(result, lab)
        points = [After("event", event.seq) for event in crashing.last_events(folder)]
    checks = {"SIGKILL, then resume": crashing.kill_and_resume, "SIGKILL, then undo": crashing.kill_and_undo}
    return [tally(title, check, points) for title, check in checks.items()]


def run_through_proxy(folder, lab, case=None):
    """Returns the bytes that the run sent and received."""
    found = lab.snapshot()
    with Sshd(folder) as sshd, Proxy(sshd.port) as proxy:
        words = crashing.over_ssh(folder, lab, sshd, proxy)
        if case:
            getattr(proxy, case[0])(after_bytes=case[1])
        result = crashing.run(folder, *words, **crashing.IMPATIENT)
        carried = proxy.carried
        assert proxy.faults == bool(case)
        crashing.assert_two_faults_fixed(result, lab)
        assert crashing.starts(lab) - 1 == result["restarts"] == 2
        crashing.assert_nothing_written_twice(folder)
        crashing.assert_undoes(folder, lab, found)
    return carried


def links():
    with new_lab() as (folder, lab):
        carried = run_through_proxy(folder, lab)
    # Past the login, and well before the end: how much a run says varies with how long it polls.
    seeded, results = random.Random(4), []
    for fault in ("cut", "freeze"):
        cases = [(fault, int(carried * seeded.uniform(0.05, 0.7))) for _ in range(LINK_FAULTS)]
        results.append(tally(f"{fault}, then undo", run_through_proxy, cases))
    return results


def commands():
    print(f"{'ssh_exec':36}{'seconds':>8}{'peak MB':>9}")
    with tempfile.TemporaryDirectory() as name:
        pid = Path(name) / "pid"
        daemon = {
            "command": f"setsid sleep 600 & echo pid $! > {pid}",
            "verify": f"cat {pid}",
            "expect": "pid",
        }
        cases = {
            "nothing": {"command": "true"},
            "1 GB of output": {"command": "head -c 1000000000 /dev/zero"},
            "endless output, 5 s limit": {"command": "cat /dev/zero", "timeout_s": 5},
            "a daemon that holds the pipes": daemon,
        }
        results = [measure(Path(name), title, args) for title, args in cases.items()]
        os.kill(int(pid.read_text().split()[1]), signal.SIGKILL)
    return results


def measure(folder, title, args):
    """The peak is that of the command line or of its agent, whichever is larger."""
    words = ["tool", "ssh_exec", "--args", json.dumps(args), "--local", "--yes", "--port", str(free_port())]
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    began = time.monotonic()
    process = subprocess.Popen([*COMMAND, *words], env=environment(folder), **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    megabytes = usage.ru_maxrss / 1024
    print(f"{title:36}{time.monotonic() - began:8.1f}{megabytes:9.0f}", flush=True)
    return status == 0 and megabytes < 300


def main():
    parts = {part.__name__: part for part in (commands, kills, links)}
    results = [result for name in sys.argv[1:] or parts for result in parts[name]()]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
