"""Real SGLang and vLLM on the CPU, against the Transformers that each has."""

import glob

import pytest

from orchestrator_tools.engines.dumping import OUR_FOLDERS
from tests.playbooks.test_real_python_engines import target
from tests.support.cpu_engines.checkout import LLAMA, Checkout
from tests.support.cpu_engines.servers import SGLANG, VLLM, serve
from tests.support.running import as_json, causes, orchestrator, run_playbook

pytestmark = [pytest.mark.engine, pytest.mark.heavy, pytest.mark.timeout(3000)]


def test_a_commit_that_breaks_one_layer_of_sglang_is_found_by_that_layer_and_reverted(tmp_path):
    checkout, folders = Checkout.create(tmp_path / "engine"), glob.glob(f"{OUR_FOLDERS}*")
    rotate = "q, k = self.rotary_emb(positions, q, k)"
    checkout.commit("Guilty", LLAMA, rotate, f"{rotate} if self.attn.layer_id != 12 else (q, k)")
    checkout.commit("Innocent", "sglang/srt/layers/layernorm.py", "x_var.pow(2)", "(x_var * x_var)")
    with serve(SGLANG, tmp_path, env=checkout.env) as server:
        words = [*target(server), "--against", "model", "--var", "layers=true"]
        result, hypotheses = run_playbook(tmp_path, "quality_loss", *words, timeout=2900)
    assert (result["outcome"], causes(result)) == ("fixed", {"patch-to-that-module"}), result["stderr"]
    assert hypotheses["patch-to-that-module"]["culprit"].endswith("Guilty") and result["after"] < 0.001
    assert f"layer 12's attention (self_attn, in {LLAMA})" in result["report"]
    assert result["command"] is None and glob.glob(f"{OUR_FOLDERS}*") == folders


def test_sound_vllm_agrees_with_its_model_in_every_layer_and_the_dump_goes_with_the_undo(tmp_path):
    folders = set(glob.glob(f"{OUR_FOLDERS}*"))
    with serve(VLLM, tmp_path) as server:
        words = [*target(server), "--against", "model"]
        result, _ = run_playbook(tmp_path, "quality_loss", *words, timeout=900)
        assert (result["outcome"], result["before"] < 0.001) == ("healthy", True), result["stderr"]

        restart = as_json(tmp_path, "tool", "server_restart", "settings.layer_dump=true", *words, timeout=900)
        assert restart["ok"], restart
        found = as_json(tmp_path, "tool", "layer_compare", "memory_gib=4", "minutes=9", *words, timeout=900)
        assert found["ok"] and "all 30 layers agree" in found["result"]["summary"], found
        (ours,) = set(glob.glob(f"{OUR_FOLDERS}*")) - folders
        assert glob.glob(f"{ours}/**/*.pt", recursive=True) == []
        assert orchestrator(tmp_path, "undo", restart["run"], "--yes", timeout=900).returncode == 0
    assert set(glob.glob(f"{OUR_FOLDERS}*")) == folders
