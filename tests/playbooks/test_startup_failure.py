import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.llama import listeners
from tests.support.running import causes, confirmed, run_playbook

pytestmark = pytest.mark.slow

TESTS = Path(__file__).parents[1]


def investigate(tmp_path, lab, *more, launch=None, **env):
    """With a `launch`, the lab's checkout serves as any machine's would."""
    typed = ["--local", "--yes", "--launch", launch, "--cwd", lab.checkout, "--log", lab.log]
    return run_playbook(
        tmp_path, "startup_failure", *(typed if launch else ["--lab", lab.folder]), *more, **env
    )


def mended(lab, more=""):
    return lab.launch.command.replace("--disable-cuda-graph", more)


def test_a_stranger_on_the_port_is_named_and_left_alone(tmp_path, make_lab):
    lab = make_lab("port-taken")
    before = lab.snapshot()
    result, found = investigate(tmp_path, lab)
    assert (result["outcome"], causes(result), result["restarts"]) == ("diagnosed", {"port-taken"}, 0)
    assert f"process {before.bystanders[0]} " in found["port-taken"]["reason"]
    assert "not this server" in found["port-taken"]["reason"]
    assert lab.snapshot() == before


def test_a_removed_flag_gives_way_to_its_successors_and_then_nothing_is_restarted(tmp_path, make_lab):
    lab = make_lab("removed-flag")
    before = lab.snapshot()
    result, _ = investigate(tmp_path, lab)
    assert (result["outcome"], confirmed(result), result["restarts"]) == ("fixed", {"removed-flag"}, 1)
    after = lab.snapshot()
    assert after.argv[-2:] == ["--disable-decode-cuda-graph", "--disable-prefill-cuda-graph"]
    assert replace(after, pid=None, argv=None, env=None) == before
    again, _ = investigate(tmp_path, lab)
    assert (again["outcome"], again["restarts"], lab.snapshot()) == ("healthy", 0, after)


def test_a_short_draft_does_not_cost_the_target_its_context(tmp_path, make_lab):
    result, _ = investigate(tmp_path, make_lab("short-draft"))
    assert (result["outcome"], confirmed(result), result["restarts"]) == ("fixed", {"draft-context-short"}, 1)
    assert "--context-length 8192" in result["command"]


def test_with_no_log_three_faults_are_mended_in_the_order_that_they_show(tmp_path, make_lab):
    lab = make_lab("removed-flag")
    lab.log.unlink()
    launch = mended(lab, "--show-time-cost --random-sead 7 --context-length 999999")
    result, _ = investigate(tmp_path, lab, launch=launch)
    assert (result["outcome"], causes(result)) == (
        "fixed",
        {"removed-flag", "unknown-flag", "context-too-long"},
    )
    assert "--random-seed 7" in result["command"]
    assert "--context-length 16384" in result["command"]


def test_an_old_error_in_the_log_is_not_believed_and_putting_back_means_stopped(tmp_path, make_lab):
    lab = make_lab("removed-flag")
    lab.log.write_text("ModuleNotFoundError: No module named 'since_installed'\n")
    (lab.target / "model.safetensors").unlink()
    result, _ = investigate(tmp_path, lab, launch=mended(lab))
    assert (result["outcome"], causes(result), result["left_changed"]) == ("diagnosed", {"model-missing"}, [])
    assert lab.snapshot().pid is None


def test_a_hung_start_shows_its_last_line_cpu_use_and_stacks_before_it_is_restarted(tmp_path, make_lab):
    lab = make_lab("removed-flag")
    once = tmp_path / "hung-once"
    entry = lab.source / "launch_server.py"
    hang = f"import os, time\nif not os.path.exists({str(once)!r}):\n    open({str(once)!r}, 'w')\n"
    entry.write_text(
        f"{hang}    print('Waiting for the lock', flush=True)\n    time.sleep(600)\n{entry.read_text()}"
    )
    with lab.log.open("wb") as log:
        hung = subprocess.Popen(["env", *shlex.split(mended(lab))], cwd=lab.checkout, stdout=log, stderr=log)
    try:
        result, _ = investigate(tmp_path, lab, "--start-timeout", 3, launch=mended(lab))
        assert hung.poll() == -signal.SIGTERM, result["report"]
    finally:
        hung.kill()
    assert (result["outcome"], result["restarts"]) == ("cleared_by_restart", 1)
    assert "0 cores in use, and the last log line was: Waiting for the lock" in result["report"]
    assert re.search(rf"process {hung.pid}\):\n +<module> \(\S*launch_server.py:5\)", result["report"])


def test_a_worker_left_behind_on_the_port_is_told_from_a_stranger(tmp_path, make_lab):
    lab = make_lab("removed-flag")
    code = (
        "import setproctitle, socket, sys; setproctitle.setproctitle('sglang::scheduler_TP0'); "
        f"held = socket.create_server(('127.0.0.1', {lab.port})); print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        lab.log.open("wb") as log,
        subprocess.Popen([sys.executable, "-c", code], stderr=log, **pipes) as orphan,
    ):
        orphan.stdout.readline()
        result, found = investigate(tmp_path, lab, launch=mended(lab))
        assert listeners(lab.port) == {orphan.pid}
    assert causes(result) == {"port-taken"}
    assert found["port-taken"]["remedy"].startswith(f"End process {orphan.pid} ")


def investigate_on_a_held_card(tmp_path, lab, nvidia_smi, *more):
    """Every start dies as real SGLang did when another process held the card."""
    held, entry = TESTS / "logs/starts/gpu-held.log", lab.source / "launch_server.py"
    lab.log.write_text(held.read_text())
    entry.write_text(
        entry.read_text().replace("launch_server(server_args)", f"sys.exit(open({str(held)!r}).read())")
    )
    shutil.rmtree(lab.checkout / ".git")  # or the search would find that edit
    program = tmp_path / "bin/nvidia-smi"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\n{nvidia_smi}\n")
    program.chmod(0o755)
    return investigate(
        tmp_path, lab, *more, launch=mended(lab), PATH=f"{program.parent}:{os.environ['PATH']}"
    )


def test_the_process_that_holds_the_card_is_named_and_no_smaller_share_is_tried(tmp_path, make_lab):
    card = TESTS / "diagnostics/captures/h200-580/idle.csv"
    users = f"echo '{card.read_text().split()[-1]}, {os.getpid()}, 140000, python3'"
    script = f'case "$*" in *apps*) {users};; *) cat {card};; esac'
    result, found = investigate_on_a_held_card(tmp_path, make_lab("removed-flag"), script)
    assert (result["outcome"], causes(result), result["left_changed"]) == ("diagnosed", {"gpu-occupied"}, [])
    reason = found["gpu-occupied"]["reason"]
    assert "Other processes hold 97% of the card." in reason
    assert f"The largest is process {os.getpid()} (python3, 140000 MiB), run by " in reason
    assert found["out-of-memory"]["status"] == "skipped"
    assert "search" not in found  # no start can work on that card, so no trial could clear a flag


def test_the_error_of_nvidia_smi_is_passed_on_and_no_holder_is_blamed(tmp_path, make_lab):
    error = "Failed to initialize NVML: Driver/library version mismatch"
    script = f"echo '{error}'; exit 18"
    result, _ = investigate_on_a_held_card(tmp_path, make_lab("removed-flag"), script, "--max-restarts", 0)
    assert f"The GPU could not be read. nvidia-smi exits with 18: {error}" in result["notes"]
    assert "gpu-occupied" not in causes(result)
