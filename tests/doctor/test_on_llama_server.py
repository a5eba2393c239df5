"""Each staged fault is found by doctor, and then fixed or diagnosed by the playbook that it names."""

import pytest

from tests.support import llama
from tests.support.running import as_json, causes, run_playbook
from tests.support.staged import staged

pytestmark = [pytest.mark.engine, pytest.mark.timeout(1200)]

# The staged fault, the finding, and how its playbook ends.
TABLE = [
    ("template", "wrong-template", "fixed"),
    ("stop-token", "stop-token", "diagnosed"),
    ("rope-scale", "rope-override", "fixed"),
    ("rope-base", "rope-in-file", "diagnosed"),
    ("top-k", "temperature-ignored", "fixed"),
    ("word-salad", "sampling-defaults", "fixed"),
    ("no-jinja", "tools-refused", "fixed"),
    ("cut-short", "replies-cut-short", "fixed"),
    ("no-cache", "prefix-cache-off", "fixed"),
    ("small-batch", "small-prefill-batch", "fixed"),
]


def doctor(folder, server, *more):
    result = as_json(folder, "doctor", "--local", "--port", server.port, *more, timeout=1100)
    by_the_clock = ("slow-prefill", "warning")  # a busy machine can cause it
    findings = [each for each in result["findings"] if (each["id"], each["severity"]) != by_the_clock]
    return result, {each["id"]: each for each in findings if each["severity"] != "note"}


def test_a_weak_model_with_odd_but_harmless_flags_gets_a_clean_bill(tmp_path):
    with staged(tmp_path, "odd-flags") as server:
        result, found = doctor(tmp_path, server)
    assert (result["status"], found) == (0, {})
    assert {"answers", "stopping", "temperature", "JSON mode", "prefix cache"} <= set(result["fine"])


def test_gpu_layers_that_no_gpu_takes_are_a_fault(tmp_path):
    # With no Vulkan driver to load, this build finds no GPU on any machine.
    no_driver = {"VK_DRIVER_FILES": "/none.json"}
    with llama.llama_server(tmp_path, *llama.model_flags(), "-ngl", 99, env=no_driver) as server:
        result, found = doctor(tmp_path, server)
    assert (result["status"], list(found), "log" in result["fine"]) == (1, ["runs-on-cpu"], False)
    assert "--list-devices" in found["runs-on-cpu"]["next"]


@pytest.mark.heavy
@pytest.mark.parametrize(("fault", "finding", "outcome"), TABLE, ids=[row[0] for row in TABLE])
def test_a_staged_fault_is_found_and_its_playbook_deals_with_it(tmp_path, fault, finding, outcome):
    with staged(tmp_path, fault) as server:
        result, found = doctor(tmp_path, server, "--fix", "--yes")
    assert list(found) == [finding]
    assert list(result["fixes"].values()) == [outcome]
    assert result["status"] == (0 if outcome == "fixed" else 1)


def test_faults_that_the_check_up_proved_are_mended_in_one_restart(tmp_path):
    flags = [*llama.model_flags(), "--top-k", 1, "--no-jinja", "--no-cache-prompt"]
    with llama.llama_server(tmp_path, *flags) as server:
        result, found = doctor(tmp_path, server, "--fix", "--yes", "--max-restarts", 1)
    assert set(found) == {"temperature-ignored", "tools-refused", "prefix-cache-off"}
    assert (result["status"], result["fixes"]) == (0, {"wrong_output": "fixed", "high_latency": "fixed"})


@pytest.mark.heavy
def test_a_fault_that_no_hypothesis_names_is_left_to_the_search(tmp_path):
    with staged(tmp_path, "special-tokens") as server:
        target = ["--local", "--port", server.port, "--yes"]
        result, _ = run_playbook(tmp_path, "wrong_output", *target, timeout=1100)
    assert (result["outcome"], "--special" in result["command"]) == ("fixed", False)


@pytest.mark.heavy
def test_given_prompts_and_load_it_finds_a_clock_in_the_prefix_and_a_queue(tmp_path):
    rules = "Answer politely, and never give advice on matters of law or medicine. " * 6
    (tmp_path / "prompts").write_text("".join(f"It is 09:1{n}. {rules} Say {n}.\n" for n in range(4)))
    with staged(tmp_path, "healthy") as server:
        _, found = doctor(
            tmp_path, server, "--var", f"prompts={tmp_path / 'prompts'}", "--var", "concurrency=4"
        )
        assert set(found) == {"changing-prefix", "requests-queue"}
        assert "character 11" in found["changing-prefix"]["evidence"]
        target = ["--local", "--port", server.port, "--yes", "--var", "concurrency=4"]
        result, _ = run_playbook(tmp_path, "high_latency", *target, timeout=1100)
    assert (result["outcome"], causes(result)) == ("fixed", {"requests-queue"})
