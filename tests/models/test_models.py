import json
from dataclasses import replace

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

from orchestrator_tools import toolbox
from orchestrator_tools.context import Site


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


def write_gguf(path, rope_theta=1e5, width=8, factor=1.0, tensors=3, dtype=np.float32, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_rope_scaling_factor(factor)
    writer.add_embedding_length(width)
    writer.add_rope_freq_base(rope_theta)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_token_list(["a", "<end>"])
    writer.add_eos_token_id(1)
    writer.add_chat_template("{{ messages }}")
    for number in range(tensors):
        writer.add_tensor(f"blk.{number}.attn_q.weight", np.zeros((2, width), dtype))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return str(path)


def model(folder, config, tensors=("lm_head.weight",)):
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file({name: np.zeros((2, 2), np.float16) for name in tensors}, folder / "model.safetensors")
    return str(folder)


YARN = {"rope_type": "yarn", "factor": 4.0}
TEXT = {"hidden_size": 8, "num_hidden_layers": 2, "rope_parameters": YARN | {"rope_theta": 1e6}}


@pytest.mark.parametrize(
    "config",
    [
        TEXT
        | {"text_config": None, "quantization_config": None, "rope_scaling": None, "architectures": None},
        {"hidden_size": 99, "text_config": TEXT},
        {"llm_config": TEXT},
        {"thinker_config": {"text_config": TEXT}},
        {"transformer_layer_config": TEXT},
    ],
)
def test_the_language_models_settings_are_found_wherever_they_are_nested(probe, tmp_path, config):
    report = probe("model_inspect", path=model(tmp_path / "m", config))
    assert (report["hidden_size"], report["layers"]) == (8, 2)
    assert (report["rope_theta"], report["rope_scaling"]) == (1e6, YARN)


def test_a_lost_gguf_shard_is_damage(probe, tmp_path):
    write_gguf(tmp_path / "m.gguf", split_max_tensors=1)
    first = str(tmp_path / "m-00001-of-00003.gguf")
    whole = probe("model_inspect", path=first)
    assert (whole["damage"], whole["tensor_count"]) == ([], 3)
    (tmp_path / "m-00002-of-00003.gguf").unlink()
    assert probe("model_inspect", path=first)["damage"] == ["m-00002-of-00003.gguf is missing"]


@pytest.mark.parametrize(
    ("tensor", "is_missing"),
    [("model.layers.1.mlp.weight", True), ("model.layers.2.mlp.weight", False), ("mtp.fc.weight", False)],
)
def test_an_mtp_layer_that_is_declared_must_be_in_the_weights(probe, tmp_path, tensor, is_missing):
    path = model(tmp_path / "m", {"text_config": TEXT | {"num_nextn_predict_layers": 1}}, [tensor])
    assert bool(probe("model_inspect", path=path)["mtp_missing"]) == is_missing


def test_two_models_are_compared_in_their_settings_and_across_formats(probe, tmp_path):
    target = write_gguf(tmp_path / "target.gguf")
    wrong = probe("model_inspect", path=write_gguf(tmp_path / "a.gguf", rope_theta=1e3), compare_to=target)
    assert wrong["differences"] == {"rope_theta": [1e3, 1e5]}
    scaled = probe("model_inspect", path=write_gguf(tmp_path / "s.gguf", factor=4.0), compare_to=target)
    assert scaled["differences"] == {"rope_scaling": [{"rope_type": "linear", "factor": 4.0}, None]}
    folder = model(tmp_path / "b", {"hidden_size": 8, "rope_theta": 1e5, "rms_norm_eps": 1e-5})
    across = probe("model_inspect", path=folder, compare_to=target)
    assert not {"hidden_size", "rope_theta", "rms_norm_eps"} & set(across["differences"])
    assert any("name them differently" in words for words in across["not_compared"])


def test_tensors_of_another_type_or_shape_are_differences(probe, tmp_path):
    usual = write_gguf(tmp_path / "usual.gguf", tensors=61)
    coarse = write_gguf(tmp_path / "coarse.gguf", tensors=60, dtype=np.float16)
    assert probe("model_inspect", path=coarse, compare_to=usual)["differences"] == {
        "tensor_types": [{"F16": 60}, {"F32": 60}],
        "tensor_count": [60, 61],
        "tensor_names": [[], ["blk.60.attn_q.weight"]],
    }
    wide = write_gguf(tmp_path / "wide.gguf", tensors=61, width=16)
    differences = probe("model_inspect", path=wide, compare_to=usual)["differences"]
    assert differences["hidden_size"] == [16, 8]
    assert [shapes["blk.0.attn_q.weight"] for shapes in differences["tensor_shapes"]] == [[2, 16], [2, 8]]


def test_another_template_and_a_setting_that_one_model_lacks_are_differences(probe, tmp_path):
    one, other = draft(tmp_path / "one", 3), draft(tmp_path / "other", 3)
    (one / "chat_template.jinja").write_text("{{ messages }}")
    config = json.loads((one / "config.json").read_text())
    (one / "config.json").write_text(json.dumps(config | {"sliding_window": 64}))
    assert probe("model_inspect", path=str(one), compare_to=str(other))["differences"] == {
        "chat_template": ["{{ messages }}", None],
        "sliding_window": [64, None],
    }


def test_a_comparison_says_what_it_could_not_see(probe, tmp_path):
    one, other = draft(tmp_path / "one", 3), draft(tmp_path / "other", 3)
    alike = probe("model_inspect", path=str(one), compare_to=str(other))
    assert alike["differences"] == {}
    assert alike["not_compared"] == ["the values of the weights, which are never read"]
    (other / "model.safetensors").rename(other / "pytorch_model.bin")
    unread = probe("model_inspect", path=str(one), compare_to=str(other))
    assert "the tensors, since a header could not be read" in unread["not_compared"]


def test_the_template_stop_tokens_and_sampling_defaults_are_read_from_both_formats(probe, tmp_path):
    folder = tmp_path / "m"
    model(folder, {"eos_token_id": 1})
    (folder / "tokenizer.json").write_text('{"added_tokens": [{"id": 1, "content": "<end>"}], "model": null}')
    (folder / "tokenizer_config.json").write_text('{"chat_template": "old", "eos_token": "<end>"}')
    (folder / "chat_template.jinja").write_text("{{ messages }}")
    (folder / "generation_config.json").write_text('{"temperature": 0.6}')
    for path in (write_gguf(tmp_path / "m.gguf"), str(folder)):
        report = probe("model_inspect", path=path)
        assert report["chat_template"] == "{{ messages }}"
        assert (report["stop_token_ids"], report["stop_tokens"]) == ([1], ["<end>"])
    assert report["generation_config"] == {"temperature": 0.6}


def test_a_packed_eagle3_draft_is_not_taken_for_eagle(probe, tmp_path):
    folder = tmp_path / "m"
    model(folder, {"architectures": ["LlamaForCausalLM"], "draft_vocab_size": 4})
    save_file({"fc.weight": np.zeros((8, 12), np.uint8)}, folder / "model.safetensors")
    assert probe("model_inspect", path=str(folder))["is_eagle3"]


def test_a_hub_name_follows_the_launchs_revision_and_download_folder(context, tmp_path):
    usual, downloads = (tmp_path / cache / "models--acme--m" for cache in (".cache/huggingface/hub", "big"))
    for repository in (usual, downloads):
        for ref, commit, layers in (("main", "aaa", 1), ("v2", "bbb", 2)):
            model(repository / "snapshots" / commit, {"num_hidden_layers": layers})
            (repository / "refs").mkdir(exist_ok=True)
            (repository / "refs" / ref).write_text(commit)
    (usual / "snapshots/bbb/model.safetensors").unlink()
    (downloads / "snapshots/bbb/config.json").unlink()
    launch = f"vllm serve acme/m --port 1 --revision v2 --download-dir {tmp_path}/big"
    context = replace(context, site=Site(port=1, launch=launch))
    report = toolbox.run_probe(context, "model_inspect", {"path": "acme/m"})
    assert (report["path"], report["layers"], report["tensor_count"]) == (f"{downloads}/snapshots/bbb", 2, 1)
