"""Real SGLang and vLLM on the CPU, each in a network namespace of its own."""

import glob
import json
import os
import re
import shlex

import pytest

from orchestrator_tools.comparing.divergence import apart
from orchestrator_tools.comparing.fingerprint import Fingerprint
from orchestrator_tools.diagnostics import gpu
from orchestrator_tools.engines.profiling import OUR_FOLDERS
from tests.support.cpu_engines.servers import SGLANG, VLLM, draft_flags, eagle3_models, self_draft, serve
from tests.support.running import as_json, confirmed, run_playbook

pytestmark = [pytest.mark.engine, pytest.mark.heavy, pytest.mark.timeout(1500)]


def target(server):
    return ["--local", "--exec-prefix", shlex.join(server.exec_prefix), "--port", server.port, "--yes"]


def test_sglang_is_adopted_measured_and_restarted_with_a_deeper_draft(tmp_path):
    with serve(SGLANG, tmp_path, *self_draft(steps=1)) as server:
        variables = ["--var", "min_accept_length=2.5", "--var", "max_slowdown=1"]
        result = as_json(tmp_path, "run", "low_accept_length", *target(server), *variables, timeout=900)
        assert (result["outcome"], confirmed(result)) == ("fixed", {"draft-capped"}), result["stderr"]
        now = as_json(tmp_path, "tool", "server_inspect", *target(server))["result"]
        assert (now["engine"], now["version"], now["speculation"]["depth"]) == ("sglang", "1.0.1", 3)
        assert now["source_root"].endswith("/sglang")


def test_our_own_streams_are_not_traffic_to_sglang_with_metrics(tmp_path):
    with serve(SGLANG, tmp_path, "--enable-metrics") as server:
        found = as_json(tmp_path, "doctor", *target(server)[:-1], timeout=900)
    assert (found["status"], found["figures"]["decode_tok_s"] > 0) == (0, True), found


def test_an_eagle3_head_run_as_eagle_for_one_step_is_mended_and_then_left_alone(tmp_path):
    model, head = eagle3_models()
    flags = ["--model-path", model, "--context-length", 1024, *draft_flags("EAGLE", head, steps=1)]
    with serve(SGLANG, tmp_path, *flags) as server:
        words = ["low_accept_length", *target(server), "--var", "max_slowdown=1"]
        result, _ = run_playbook(tmp_path, *words, timeout=900)
        assert (result["outcome"], result["restarts"]) == ("fixed", 2), result["stderr"]
        assert confirmed(result) == {"eagle3-run-as-eagle", "draft-capped"}
        assert result["before"] < 1.1 < 2 < result["after"]

        in_force = json.loads(server.request("/server_info"))
        assert (in_force["speculative_algorithm"], in_force["speculative_num_steps"]) == ("EAGLE3", 3)
        again, _ = run_playbook(tmp_path, *words)
        assert (again["outcome"], again["restarts"]) == ("healthy", 0)


def test_vllm_is_adopted_measured_and_restarted(tmp_path):
    with serve(VLLM, tmp_path) as server:

        def tool(name, arguments="{}"):
            done = as_json(tmp_path, "tool", name, "--args", arguments, *target(server), timeout=600)
            assert done["ok"], done
            return done["result"]

        assert tool("benchmark", '{"requests": 2, "max_tokens": 24}')["tok_s"] > 0
        assert tool("server_restart", '{"set": {"--max-model-len": 768}}')["changed"]
        now = tool("server_inspect")
        assert (now["engine"], now["context_length"]) == ("vllm", 768)
        slow = as_json(tmp_path, "run", "throughput_regression", "--var", "baseline=1", *target(server))
        assert (slow["outcome"], slow["restarts"]) == ("healthy", 0)


@pytest.mark.parametrize("engine", [SGLANG, VLLM], ids=["sglang", "vllm"])
def test_a_prompt_is_scored_at_once_only_with_memory_to_spare_and_the_two_ways_agree(tmp_path, engine):
    def fingerprint(used_mib):
        cells = dict.fromkeys(gpu.FIELDS, "N/A") | {
            "index": 0,
            "name": "card",
            "total_mib": 9000,
            "used_mib": used_mib,
        }
        smi.write_text(f"#!/bin/sh\necho '{', '.join(map(str, cells.values()))}'\n")
        smi.chmod(0o755)
        words = ["tool", "divergence", "record=true", *target(server)]
        result = as_json(tmp_path, *words, PATH=f"{tmp_path}:{os.environ['PATH']}", timeout=900)["result"]
        return Fingerprint.model_validate(result["fingerprint"])

    smi = tmp_path / "nvidia-smi"
    with serve(engine, tmp_path) as server:
        full, roomy = fingerprint(used_mib=8800), fingerprint(used_mib=1000)
    assert (len(full.passages["story"].cold), len(roomy.passages["story"].cold)) == (2, 48)
    for passage in roomy.passages.values():
        passage.cached = passage.cold  # so that each place is held against the other way of scoring it
    found = apart(full, roomy)
    assert (len(found.places) > 60, found.figure < 0.0002) == (True, True)
    assert roomy.chat.endswith("<|im_start|>assistant\n")


@pytest.mark.parametrize("engine", [SGLANG, VLLM], ids=["sglang", "vllm"])
def test_a_sound_server_agrees_with_itself_and_gets_no_finding(tmp_path, engine):
    with serve(engine, tmp_path) as server:
        result = as_json(tmp_path, "doctor", *target(server)[:-1], timeout=1200)
    by_the_clock = ("slow-prefill", "warning")  # a busy machine can cause it
    found = {(each["id"], each["severity"]) for each in result["findings"] if each["severity"] != "note"}
    of_our_rig = {("debug-variables", "warning"), ("graphs-off", "warning")}  # it turns compiling off
    assert found - {by_the_clock, *of_our_rig} == set(), result["findings"]
    assert {"warm against cold", "batching", "the template's marks", "copying"} <= set(result["fine"])


@pytest.mark.parametrize("engine", [SGLANG, VLLM], ids=["sglang", "vllm"])
def test_the_profiler_is_switched_on_by_a_setting_and_its_traces_are_deleted(tmp_path, engine):
    def tool(*words):
        done = as_json(tmp_path, "tool", *words, *target(server), timeout=900)
        assert done["ok"], done
        return done

    before = set(glob.glob(f"{OUR_FOLDERS}*"))
    with serve(engine, tmp_path) as server:
        assert tool("speed_profile")["result"]["needs_restart"]
        restarted = tool("server_restart", "--args", '{"settings": {"profiler": true}}')
        decoding, reading = (
            tool("speed_profile", f"stage={each}")["result"] for each in ("decode", "prefill")
        )
    assert not re.search("k[0-9a-f]{48}", json.dumps(restarted))
    assert re.search("trace of [4-6] steps", decoding["summary"]) and "trace of" in reading["summary"]
    assert set(glob.glob(f"{OUR_FOLDERS}*")) == before
