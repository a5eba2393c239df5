"""The captures are real output of the probe's own queries. Faults are made by changing one field."""

import os
from pathlib import Path

import pytest

from orchestrator.lab.processes import free_port
from orchestrator_tools.diagnostics import gpu

CAPTURES = Path(__file__).with_name("captures")
H200 = CAPTURES / "h200-580"


def card(name="busy", **changed):
    (found,) = gpu.parse((H200 / f"{name}.csv").read_text())
    return found.model_copy(update=changed)


def test_a_real_line_is_read_by_position():
    busy = card()
    assert (busy.name, busy.clock_mhz, busy.reasons, busy.total_mib) == ("NVIDIA H200", 1455, 4, 143771)
    assert gpu.parse((CAPTURES / "h100-580-idle.csv").read_text())[0].name == "NVIDIA H100 80GB HBM3"


def test_missing_values_are_unknown_and_a_refusal_is_no_card():
    line = (H200 / "busy.csv").read_text().replace("1455", "[N/A]").replace("0x0000000000000004", "N/A")
    (found,) = gpu.parse(line.replace("\n", "\r\n"))
    assert (found.clock_mhz, found.reasons, gpu.faults([found])) == (None, None, [])
    assert gpu.parse((H200 / "unknown-field.txt").read_text()) == []


def test_an_idle_card_is_not_judged_however_low_its_clock_and_link():
    assert card("idle").clock_mhz < 400
    assert gpu.faults([card("idle", pcie_gen=1)]) is None


def test_the_default_power_cap_is_no_fault():
    assert gpu.faults([card()]) == gpu.faults([card(clock_mhz=1100)]) == []


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        ({"reasons": 0x24}, "is slowed by heat"),
        ({"reasons": 0, "clock_mhz": 705}, "runs at 705 of 1980 MHz"),
        ({"power_limit": 350}, "is held at 350 W of its default 700 W"),
        ({"pcie_gen": 1}, "uses PCIe generation 1 of 5"),
        ({"pcie_width": 4}, "uses 4 of 16 PCIe lanes"),
        ({"ecc_errors": 2}, "has 2 uncorrected memory errors"),
    ],
)
def test_a_fault_under_load_is_named(changed, words):
    assert gpu.faults([card("idle"), card(**changed)]) == [f"GPU 0 {words}"]


def test_one_throttled_sample_among_good_ones_is_no_fault():
    assert gpu.faults([card(), card(reasons=0x20, pcie_gen=1), card()]) == []


def test_the_watch_ends_early_only_for_a_card_that_was_busy_and_never_faulty():
    assert gpu.is_cleared([card("idle"), *[card()] * 3])
    assert not gpu.is_cleared([card("idle"), *[card()] * 2])
    assert not gpu.is_cleared([card(reasons=0x20), *[card()] * 3])


@pytest.mark.slow
def test_with_no_server_the_cards_users_are_listed(install, probe_at):
    install("nvidia-smi", f'case "$2" in *apps*) cat {H200}/busy-users.csv;; *) cat {H200}/busy.csv;; esac')
    report = probe_at(port=free_port())("gpu_inspect")
    assert (report["faults"], report["free_share"]) == ([], 0.994)
    assert report["others"] == ["process 658 (/opt/torch/.venv/bin/python3, 874 MiB)"]


@pytest.mark.slow
def test_a_running_server_is_loaded_while_the_card_is_sampled(install, probe_at, make_lab, tmp_path):
    lab = make_lab("healthy")
    seen = tmp_path / "seen"  # the card is busy only if the server's log has grown since the last look
    grown = f'now=$(wc -c < {lab.log}); was=$(cat {seen} || echo "$now"); echo "$now" > {seen}'
    pick = f'if [ "$now" = "$was" ]; then cat {H200}/idle.csv; else cat {H200}/busy.csv; fi'
    install("nvidia-smi", f'case "$2" in *apps*) cat {H200}/busy-users.csv;; *) {grown}; {pick};; esac')
    before = lab.log.read_text().count("POST /v1/completions")
    report = probe_at(port=lab.port)("gpu_inspect")
    assert lab.log.read_text().count("POST /v1/completions") > before
    assert report["faults"] == []
    assert report["others"] is None  # none of the listed ids is the server's, as in a container


@pytest.mark.parametrize(
    ("launch", "is_in_the_way"),
    [
        ("python -m sglang.launch_server --model-path M", False),
        ("python -m sglang.launch_server --model-path M --base-gpu-id 1", True),
        ("python -m sglang.launch_server --model-path M --tp 2", True),
        ("CUDA_VISIBLE_DEVICES=1,0 vllm serve M", True),
        ("CUDA_VISIBLE_DEVICES=0,1 vllm serve M", False),
        ("vllm serve M -dp 2", True),
        ("llama-server -m M", True),
    ],
)
@pytest.mark.slow
def test_a_full_card_counts_only_if_the_launch_would_take_it(
    install, probe_at, tmp_path, launch, is_in_the_way
):
    first = (H200 / "idle.csv").read_text()
    (tmp_path / "cards").write_text(first + "1" + first[1:].replace(card().uuid, "GPU-second"))
    users = f"echo 'GPU-second, {os.getpid()}, 140000, python3'"
    install("nvidia-smi", f'case "$*" in *apps*) {users};; *) cat {tmp_path}/cards;; esac')
    report = probe_at(launch=f"{launch} --port {free_port()}", cwd=str(tmp_path))("gpu_inspect")
    assert (report["held_share"] > 0.9, report["holder"] is not None) == (is_in_the_way, is_in_the_way)


def test_without_nvidia_smi_everything_is_unknown(install, probe_at):
    install("nvidia-smi", "echo 'NVIDIA-SMI has failed'; exit 9")
    report = probe_at()("gpu_inspect")
    assert (report["gpus"], report["faults"], report["others"]) == (None, None, None)
    assert report["error"] == "nvidia-smi exits with 9: NVIDIA-SMI has failed"


def test_a_machine_with_no_nvidia_smi_has_no_error(install, probe_at):
    install("nvidia-smi", "exec no-such-program")
    assert probe_at()("gpu_inspect")["error"] is None


@pytest.mark.slow
@pytest.mark.parametrize(("state", "is_busy"), [("idle", False), ("busy", True)])
def test_a_neighbour_holds_memory_by_being_there_and_is_busy_only_if_it_computes(
    install, probe_at, state, is_busy
):
    users = f"echo '{card().uuid}, {os.getpid()}, 140000, python3'"
    install("nvidia-smi", f'case "$*" in *apps*) {users};; pmon*) exit 1;; *) cat {H200}/{state}.csv;; esac')
    report = probe_at(port=free_port())("gpu_inspect")
    assert report["holder"].startswith(f"process {os.getpid()} (python3, 140000 MiB), run by ")
    assert (report["held_share"], bool(report["busy_others"])) == (0.974, is_busy)
