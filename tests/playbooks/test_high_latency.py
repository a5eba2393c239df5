import re
from pathlib import Path

import pytest

from orchestrator.lab import Scenario
from tests.support.llama import llama_server, model_flags
from tests.support.running import causes, run_playbook

pytestmark = pytest.mark.slow


def investigate(tmp_path, make_lab, flags, *more):
    lab = make_lab(Scenario("staged", "", harmless=(lambda plan: plan.flags.update(flags),)))
    result, found = run_playbook(tmp_path, "high_latency", "--lab", lab.folder, *more)
    return result, found, lab.snapshot().argv


def test_a_cache_that_is_off_is_turned_on_with_one_restart(tmp_path, make_lab):
    result, _, argv = investigate(tmp_path, make_lab, {"--disable-radix-cache": True})
    assert (result["outcome"], causes(result), result["restarts"]) == ("fixed", {"prefix-cache-off"}, 1)
    assert "--disable-radix-cache" not in argv


def test_a_queue_under_the_given_clients_gets_its_slots(tmp_path, make_lab):
    result, _, argv = investigate(tmp_path, make_lab, {"--max-running-requests": 1}, "--var", "concurrency=4")
    assert (result["outcome"], causes(result)) == ("fixed", {"requests-queue"})
    assert argv[argv.index("--max-running-requests") + 1] == "4"


@pytest.mark.engine
def test_four_clients_of_llama_server_are_counted_as_four_and_four_slots_mend_it(tmp_path):
    with llama_server(tmp_path, *model_flags()) as server:
        asked = ["--local", "--port", server.port, "--yes", "--var", "concurrency=4"]
        result, found = run_playbook(tmp_path, "high_latency", *asked)
    assert (result["outcome"], causes(result), result["restarts"]) == ("fixed", {"requests-queue"}, 1)
    assert re.findall(r'"clients": ?(\d+)', Path(result["transcript"]).read_text()) == ["4", "4"]
    assert found["kv-cache-full"]["status"] == "skipped"  # llama-server does not show its cache's use


def test_a_clock_at_the_start_of_the_prompts_is_shown_and_nothing_is_restarted(tmp_path, make_lab):
    rules = "Answer politely, and never give advice on matters of law or medicine. " * 6
    (tmp_path / "prompts").write_text("".join(f"It is 09:1{n}. {rules} Say {n}.\n" for n in range(4)))
    result, _, _ = investigate(tmp_path, make_lab, {}, "--var", f"prompts={tmp_path / 'prompts'}")
    assert (result["outcome"], causes(result), result["restarts"]) == ("diagnosed", {"changing-prefix"}, 0)
    assert "character 11" in result["report"]
