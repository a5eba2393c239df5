"""Real servers on the CPU, beside a scripted nvidia-smi that says they are on an H200."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.lab import Scenario
from orchestrator.lab.plan import Edit
from orchestrator.session.recheck import check_run
from tests.support.llama import llama_server, model_flags
from tests.support.running import as_json, causes, events_of, run_playbook

pytestmark = pytest.mark.slow

IDLE = (Path(__file__).parents[1] / "diagnostics/captures/h200-580/idle.csv").read_text()
BRIEFLY = ("--quick", "--accept-changed")  # the model's config is given its heads after the start
UUID = IDLE.split(", ")[-1].strip()


@pytest.fixture
def on_a_card(install):
    """Whichever process has this port among its arguments holds the memory, so a restart keeps it."""

    def script(port, mib=2000, card=IDLE):
        holders = f'grep -lzx -e {port} -e "--port={port}" /proc/[0-9]*/cmdline 2>/dev/null | cut -d/ -f3'
        users = f'for pid in $({holders}); do echo "{UUID}, $pid, {mib}, server"; done'
        install("nvidia-smi", f"case \"$*\" in *apps*) {users};; pmon*) ;; *) echo '{card.strip()}';; esac")

    return script


@pytest.fixture
def lab_on_a_card(make_lab, on_a_card):
    def make(*edits, upstream=(), **flags):
        def plan_it(plan):
            plan.flags = {f"--{name.replace('_', '-')}": value for name, value in flags.items()}
            plan.uncommitted += edits
            plan.upstream += upstream

        lab = make_lab(Scenario("staged", "", harmless=(plan_it,)))
        config = lab.folder / "models/tiny-llama/config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"num_attention_heads": 4}))
        on_a_card(lab.port)
        return lab

    return make


@pytest.mark.engine
def test_llama_servers_ceiling_comes_from_its_real_file(tmp_path, on_a_card, probe_at):
    with llama_server(tmp_path, *model_flags()) as server:
        on_a_card(server.port)
        before = server.log.read_text()
        ceiling = probe_at(port=server.port)("speed_ceiling", context=1000)
        assert "processing task" not in server.log.read_text().removeprefix(before)
        # llama-server itself logs 136.40 MiB of weights, and 22.50 MiB of cache for 1,024 tokens.
        assert ceiling["step_gb"] == pytest.approx((136.40 + 22.5 * 1000 / 1024) * 2**20 / 1e9, abs=0.001)
        assert (ceiling["bandwidth_gb_s"], ceiling["is_tight"]) == (4800, False)

        for how, why in [
            ({"mib": 100}, "not wholly"),
            ({"card": IDLE.replace("H200", "Z1")}, "bandwidth of the NVIDIA Z1"),
            ({"card": IDLE.replace("700.00, 0,", "700.00, [N/A],")}, "slice"),
            ({"port": "nobody"}, "not seen to use a GPU"),
        ]:
            on_a_card(**{"port": server.port} | how)
            ceiling = probe_at(port=server.port)("speed_ceiling")
            assert why in ceiling["why_unknown"] and ceiling["least_step_s"] is None


def test_a_check_up_times_the_curve_and_gives_the_share(tmp_path, lab_on_a_card):
    lab = lab_on_a_card(max_running_requests=4)
    result = as_json(tmp_path, "doctor", "--lab", lab.folder)
    assert check_run(Path(result["transcript"]).parent, None, [], as_json=False) == 0
    probed = {event.call.tool: event.result for event in events_of(result) if event.type == "probed"}
    share = result["figures"]["decode_tok_s"] * probed["speed_ceiling"]["least_step_s"]
    assert result["figures"]["ceiling_share"] == pytest.approx(share, rel=0.01)
    curve = probed["speed_curve"]
    assert [each["size"] for each in curve["batches"]] == [1, 2, 4]
    assert curve["prompts"][-1]["tokens"] == pytest.approx(2000, rel=0.1)
    assert {each["queue"] for each in probed["latency"]["waits"]} == {0}


@pytest.mark.heavy
def test_with_no_baseline_a_server_far_under_its_ceiling_has_its_edit_found(tmp_path, lab_on_a_card):
    slower = Edit("device.py", "TARGET_PASS_S = 3.0e-3", "TARGET_PASS_S = 3.0e-2")
    lab = lab_on_a_card(slower, max_running_requests=1)
    result, found = run_playbook(tmp_path, "throughput_regression", "--lab", lab.folder, *BRIEFLY)
    assert found["slow-local-change"]["culprit"].endswith("device.py")
    assert "of the ceiling" in result["report"]


SLOW_WITHOUT_GRAPHS = Edit("device.py", "EAGER = 1.55", "EAGER = 15")
A_PASS_A_CHUNK = Edit(
    "managers/scheduler.py",
    "self.device.run(prefill_seconds(new_tokens, graph))",
    "self.device.run(0.044 * (1 + new_tokens // self.server_args.chunked_prefill_size))",
)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("edit", "flags", "cause"),
    [
        (
            SLOW_WITHOUT_GRAPHS,
            {"cuda_graph_max_bs_decode": 2, "max_running_requests": 4},
            "graphs-miss-batch",
        ),
        (A_PASS_A_CHUNK, {"chunked_prefill_size": 64, "max_running_requests": 1}, "small-prefill-batch"),
    ],
    ids=["batch", "prompt"],
)
def test_the_command_that_a_check_up_names_mends_its_cliff(tmp_path, lab_on_a_card, edit, flags, cause):
    lab = lab_on_a_card(edit, **flags)
    found = {each["id"]: each for each in as_json(tmp_path, "doctor", "--lab", lab.folder)["findings"]}
    assert found[cause]["severity"] == "fault"
    result, _ = run_playbook(tmp_path, *shlex.split(found[cause]["next"])[2:], "--accept-changed")
    assert (result["outcome"], causes(result)) == ("fixed", {cause})


@pytest.mark.parametrize("playbook", ["throughput_regression", "high_latency"])
def test_with_no_ceiling_and_no_finding_it_cannot_tell_and_restarts_nothing(tmp_path, make_lab, playbook):
    lab = make_lab("healthy")
    result, _ = run_playbook(tmp_path, playbook, "--lab", lab.folder)
    assert (result["outcome"], result["restarts"], result["status"]) == ("unexplained", 0, 1)
    assert "Cannot tell" in result["report"] and "nvidia-smi shows no GPU" in result["report"]
    assert "is healthy" not in result["report"]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="pinning needs two cores")
def test_a_spinner_is_named_only_if_it_is_pinned_beside_the_server(make_lab, probe_at):
    lab, (one, other, *_) = make_lab("healthy"), os.sched_getaffinity(0)
    os.sched_setaffinity(lab.snapshot().pid, {one})
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            named = []
            for core in (one, other):
                os.sched_setaffinity(spinner.pid, {core})
                rivals = probe_at(port=lab.port)("host_inspect")["core_rivals"]
                named.append(any(f"process {spinner.pid} " in each for each in rivals))
        finally:
            spinner.kill()
    assert named == [True, False]


# No CPU gives a GPU's trace, so the lab's profiler hands out a real one, of a sync in SGLang's loop.
TRACE = Path(__file__).parents[1] / "profiles/traces/sync-stack.json.xz"
WITH_A_PROFILER = [
    Edit("server_args.py", '    add("--api-key",', '    add("--admin-api-key")\n    add("--api-key",'),
    Edit("managers/scheduler.py", "def event_loop(self)", "def event_loop_overlap(self)"),
    Edit("managers/scheduler.py", ".event_loop()", ".event_loop_overlap()"),
    Edit(
        "entrypoints/http_server.py",
        '            elif route == "/flush_cache":',
        f"""            elif route.endswith("_profile"):
                import gzip, lzma, pathlib
                key, body = self.server.manager.server_args.admin_api_key, json.loads(raw)
                allowed = key and self.headers["Authorization"] == f"Bearer {{key}}"
                if allowed and body:
                    trace = pathlib.Path(body["output_dir"], body["profile_id"] + "-TP-0.trace.json.gz")
                    trace.parent.mkdir(exist_ok=True)
                    trace.write_bytes(gzip.compress(lzma.open({str(TRACE)!r}).read(), 1))
                    logger.info(f"Traced to {{trace.parent}}")
                self.send_body("", 200 if allowed else 403)
            elif route == "/flush_cache":""",
    ),
]


@pytest.mark.heavy
def test_a_profile_names_the_edited_function_and_leaves_no_key_or_trace(tmp_path, lab_on_a_card):
    step = "                self.decode()\n"
    slower = Edit("managers/scheduler.py", step, f"{step}                self.device.run(0.03)\n")
    lab = lab_on_a_card(slower, upstream=WITH_A_PROFILER, max_running_requests=1)
    result, found = run_playbook(tmp_path, "throughput_regression", "--lab", lab.folder, *BRIEFLY)
    assert [id for id, each in found.items() if each["unproved"]] == ["slow-function"], result["report"]
    assert "\n+                self.device.run(0.03)\n" in result["report"].partition("## The fix")[0]
    assert "Scheduler.event_loop_overlap" in found["slow-function"]["reason"]
    assert "+                self.device.run(0.03)" in found["slow-function"]["remedy"]
    assert result["command"] is None and "--admin-api-key" not in lab.snapshot().argv
    assert not re.search("k[0-9a-f]{48}", Path(result["transcript"]).read_text() + result["stderr"])
    folders = re.findall(r"Traced to (\S+)", lab.log.read_text())
    assert len(folders) == 2 and not any(Path(each).exists() for each in folders)


def test_with_no_profiler_it_samples_and_says_so(tmp_path, lab_on_a_card):
    lab = lab_on_a_card(max_running_requests=1)
    result = as_json(tmp_path, "tool", "speed_profile", "--lab", lab.folder)["result"]
    assert (result["needs_restart"], result["profile"]) == (True, None)
    assert "coarser" in result["summary"] and "its GPU is busy 0%" in result["summary"]
