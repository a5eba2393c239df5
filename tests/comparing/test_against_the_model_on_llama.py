"""Real llama-server against real Transformers. The tests share one kept fingerprint."""

import json
import shutil

import pytest

from tests.comparing.test_against_on_llama import requantized
from tests.support import transformers
from tests.support.llama import llama_server, model_flags
from tests.support.running import as_json, causes, events_of, run_playbook

pytestmark = [pytest.mark.engine, pytest.mark.heavy, pytest.mark.timeout(1500)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("model")


def words_for(server, model=None):
    return ["--local", "--port", server.port, *transformers.against_model(model)]


def mend(folder, *flags):
    with llama_server(folder, *model_flags(), *flags) as server:
        return run_playbook(folder, "quality_loss", *words_for(server), "--yes", timeout=1400)[0]


def test_a_sound_file_agrees_and_the_model_is_approved_and_run_once(folder):
    shutil.rmtree(folder / "state", ignore_errors=True)
    with llama_server(folder, *model_flags()) as server:
        first = as_json(folder, "doctor", *words_for(server), "--yes", timeout=900)
        again, _ = run_playbook(folder, "quality_loss", *words_for(server), "--read-only", timeout=900)
    (approval,) = [each for each in events_of(first) if each.type == "permission"]
    assert "GiB of memory, for about" in approval.preview.summary
    assert first["figures"]["divergence"] < 0.01 and first["against"]["weight_bits"] == 8
    assert not {each["id"] for each in first["findings"]} & {
        "quality-loss",
        "template-differs",
        "wrong-metadata",
    }
    assert again["outcome"] == "healthy"


@pytest.mark.parametrize(
    "field", ["rope.freq_base=float:10000", "attention.layer_norm_rms_epsilon=float:0.01"]
)
def test_a_wrong_number_in_a_gguf_is_found_and_its_field_named(folder, field):
    result = mend(folder, "-m", requantized(folder, "COPY", "--override-kv", f"llama.{field}"))
    assert (result["outcome"], causes(result), result["restarts"]) == ("diagnosed", {"wrong-metadata"}, 0)
    assert field.replace("=float:", " is ") in result["report"]


def test_four_bit_weights_are_allowed_for_and_that_is_said(folder):
    result = mend(folder, "-m", requantized(folder, "Q4_K_M"))
    assert (result["outcome"], result["before"] > 0.01) == ("healthy", True)
    assert "4-bit weights are known to cost" in result["report"]


def test_a_flag_that_departs_from_the_model_is_taken_away(folder):
    result = mend(folder, "--rope-freq-scale", "0.8", "--no-warmup")
    assert (result["outcome"], result["command"].count("rope")) == ("fixed", 0)
    assert "--no-warmup" in result["command"]


def test_another_template_and_another_tokenizer_are_found(folder):
    flags = ["--chat-template", "zephyr", "--override-kv", "tokenizer.ggml.pre=str:llama-bpe"]
    with llama_server(folder, *model_flags(), *flags) as server:
        checkup = as_json(folder, "doctor", *words_for(server), "--yes", timeout=900)
    assert {"template-differs", "tokenizer-differs"} <= {each["id"] for each in checkup["findings"]}


def test_a_models_own_code_is_not_run_unless_the_launch_trusts_it(folder, tmp_path):
    for each in transformers.model_folder().iterdir():
        if each.name != "config.json":
            (tmp_path / each.name).symlink_to(each)
    config = json.loads((transformers.model_folder() / "config.json").read_text())
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    with llama_server(folder, *model_flags()) as server:
        allowed = ["memory_gib=4", "minutes=9", "--yes"]
        done = as_json(folder, "tool", "model_score", *allowed, *words_for(server, tmp_path))
    assert "does not trust" in done["error"] and not (folder / "ran").exists()
