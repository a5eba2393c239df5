import json

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file


def draft(folder, fused):
    folder.mkdir(parents=True)
    config = {"architectures": ["LlamaForCausalLM"], "hidden_size": 8, "rope_parameters": {"rope_theta": 5e5}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": {"b": 1, "a": 0}}}))
    save_file({"fc.weight": np.zeros((8, 8 * fused), np.float16)}, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize(("fused", "is_eagle3"), [(3, True), (2, False)])
def test_an_eagle3_draft_is_known_by_its_shapes_whatever_it_calls_itself(probe, tmp_path, fused, is_eagle3):
    report = probe("model_inspect", path=str(draft(tmp_path / "draft", fused)))
    assert report["tensors"] == {"fc.weight": {"shape": [8, 8 * fused], "dtype": "F16"}}
    assert (report["is_eagle3"], report["rope_theta"], report["damage"]) == (is_eagle3, 5e5, [])


def test_a_hub_name_is_found_in_the_hosts_cache(probe, tmp_path):
    repository = tmp_path / ".cache/huggingface/hub/models--acme--draft"
    draft(repository / "snapshots/abc", 3)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("abc")
    assert probe("model_inspect", path="acme/draft")["path"].endswith("snapshots/abc")


def test_a_short_file_and_a_missing_shard_are_damage(probe, tmp_path):
    folder = draft(tmp_path / "draft", 3)
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-10])
    (folder / "model.safetensors.index.json").write_text('{"weight_map": {"w": "part-2.safetensors"}}')
    short, missing = probe("model_inspect", path=str(folder))["damage"]
    assert "cut short" in short
    assert missing == "part-2.safetensors is missing"


def test_a_gguf_header_reads_like_the_same_model_in_a_folder(probe, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "llama")
    writer.add_embedding_length(8)
    writer.add_token_list(["a", "b"])
    writer.add_tensor("token_embd.weight", np.zeros((2, 8), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    report = probe("model_inspect", path="~/m.gguf")
    assert report["tensors"] == {"token_embd.weight": {"shape": [2, 8], "dtype": "F32"}}
    assert (report["architecture"], report["hidden_size"], report["damage"]) == ("llama", 8, [])
    assert report["vocabulary"] == probe("model_inspect", path=str(draft(tmp_path / "d", 3)))["vocabulary"]
