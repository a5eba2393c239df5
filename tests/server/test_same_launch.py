"""A restart and its undo keep what the server inherited, on a real llama-server through a real sshd."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.engine]

PREFER_NODE_0 = (
    "import ctypes, os, sys; number = {'x86_64': 238, 'aarch64': 237}[os.uname().machine]; "
    "ctypes.CDLL(None).syscall(number, 1, ctypes.byref(ctypes.c_ulong(1)), 64); "
    "os.execv(sys.argv[1], sys.argv[1:])"
)


def inherited(pid):
    status = Path(f"/proc/{pid}/status").read_text().splitlines()
    files = [Path(f"/proc/{pid}/{name}").read_text() for name in ("limits", "oom_score_adj")]
    owners = [line for line in status if line.startswith(("Umask", "Groups", "Gid", "Uid"))]
    io_class = subprocess.run(["ionice", "-p", str(pid)], capture_output=True, check=True).stdout
    return [*files, *owners, io_class, os.getpriority(os.PRIO_PROCESS, pid), os.sched_getscheduler(pid)]


def test_limits_umask_niceness_oom_score_and_groups_are_kept_and_the_rest_needs_accepting(host):
    setup = "ulimit -Ss 65536 -Sl 1024 -Sn 900; umask 027; echo 321 > /proc/self/oom_score_adj;"
    wrappers = "ionice -c 3 nice -n 3 setpriv --groups 4242,4243 --no-new-privs"
    wrappers += f' {sys.executable} -c "{PREFER_NODE_0}"'
    host.start(before=f"{setup} {wrappers}")
    found = inherited(host.pid)
    assert "67108864" in found[0] and "4242" in str(found)
    has_numa = Path("/proc/self/numa_maps").exists()

    refusal = host.refused_restart()
    assert "its no_new_privs is 1, and would be 0" in refusal and ("NUMA policy" in refusal) == has_numa
    done = host.restart("--accept-changed")

    assert done["ok"] and inherited(host.pid) == found and "no_new_privs" in host.warnings(done)
    assert host.command("undo", done["run"])["status"] == 0
    assert inherited(host.pid) == found


def test_undo_leaves_a_server_that_was_relaunched_with_the_same_arguments_and_other_variables(host):
    host.start(before="LLAMA_API_KEY=the-first-key-0123 CUDA_VISIBLE_DEVICES=0")
    done = host.restart()
    ours = host.argv
    host.stop()
    host.start(*ours[-2:], before="LLAMA_API_KEY=the-rotated-key-456 CUDA_VISIBLE_DEVICES=1")
    theirs = host.pid
    assert host.argv == ours

    refused = host.command("undo", done["run"])

    assert (refused["status"], host.pid) == (3, theirs)
    assert "this run did not start" in refused["left_changed"][0]["why"]


def test_undo_starts_nothing_beside_someones_server_that_is_still_loading(host):
    host.start()
    done = host.restart()
    host.stop()
    os.mkfifo(host.work / "slow.jinja")  # it waits for this file before it takes the port
    line = shlex.split(host.line("--chat-template-file", "slow.jinja"))
    theirs = subprocess.Popen(line, cwd=host.work, env=host.env, stderr=subprocess.DEVNULL)

    refused = host.command("undo", done["run"])

    assert (refused["status"], theirs.poll(), host.is_up()) == (3, None, False)
    assert "still loading" in refused["left_changed"][0]["why"]
    theirs.kill()
    theirs.wait()
