"""The figures on the right are those that each model's makers publish, or that were measured on a GPU."""

from functools import cache

import gguf
import numpy as np
import pytest
from pytest import approx

from orchestrator_tools.models import headers
from orchestrator_tools.speed.card import known_card
from orchestrator_tools.speed.limits import Limits
from orchestrator_tools.speed.shape import shape_of
from orchestrator_tools.speed.unknown import NoCeilingError
from tests.support import published
from tests.support.published import LLAMA_8B, contents_of, tensors_of

H200, H100 = known_card("NVIDIA H200"), known_card("NVIDIA H100 80GB HBM3")


@cache
def shape(name):
    return shape_of(contents_of(getattr(published, name)))


def input_embedding(name):
    """Published counts include it, and a step reads one row of it."""
    settings = getattr(published, name)
    return 0 if settings.get("tie_word_embeddings") else settings["vocab_size"] * settings["hidden_size"]


@pytest.mark.parametrize(
    ("name", "billions", "active"),
    [
        ("LLAMA_8B", 8.03, 8.03),
        ("LLAMA_70B", 70.6, 70.6),
        ("LLAMA_1B", 1.236, 1.236),
        ("GEMMA3_27B", 27.0, 27.0),
        ("MIXTRAL", 46.7, 12.9),
        ("QWEN3_30B", 30.5, 3.3),
        ("DEEPSEEK_V3", 671, 37),
        ("LLAMA_8B_AWQ", 8.03, 8.03),
    ],
)
def test_parameters_are_as_published(name, billions, active):
    weights = shape(name).weights
    counted = sum(part.parameters for part in (weights.always, weights.head, weights.experts))
    assert counted + input_embedding(name) == approx(billions * 1e9, rel=0.002)
    assert shape(name).active_parameters + input_embedding(name) == approx(active * 1e9, rel=0.02)


@pytest.mark.parametrize(
    ("name", "size"), [("LLAMA_8B", 16.06e9), ("LLAMA_8B_AWQ", 5.73e9), ("GPT_OSS_20B", 12.8 * 2**30)]
)
def test_the_weights_have_the_size_of_the_published_files(name, size):
    assert shape(name).weight_bytes + 2 * input_embedding(name) == approx(size, rel=0.003)


def test_experts_packed_in_four_bits_are_counted():
    assert shape("GPT_OSS_20B").active_parameters == approx(3.61e9, rel=0.005)


@pytest.mark.parametrize(
    ("name", "ranks", "size"),
    [
        ("LLAMA_8B", 1, 1.5 * 2**30 / 12288),  # as SGLang logs its pool
        ("LLAMA_70B", 4, 327_680 / 4),
        ("QWEN3_30B", 8, 98_304 / 4),  # it has four KV heads
        ("DEEPSEEK_V3", 8, 70_272),  # every rank keeps all of it
    ],
)
def test_a_tokens_cache_on_each_rank(name, ranks, size):
    assert shape(name).cache_bytes(1, ranks=ranks) == size


def test_windowed_layers_stop_growing():
    a_layer = 2 * 16 * 128 * 2
    assert shape("GEMMA3_27B").cache_bytes(32768) == a_layer * (10 * 32768 + 52 * 1024)
    assert shape("GPT_OSS_20B").attention.attended(1000) == 12 * 1000 + 12 * 128
    unused = shape_of(contents_of(LLAMA_8B | {"sliding_window": 16, "use_sliding_window": False}))
    assert unused.cache_bytes(1000) == shape("LLAMA_8B").cache_bytes(1000)


def test_recurrent_layers_keep_no_cache():
    tensors = {
        name if ".3." in name else name.replace("self_attn", "linear_attn"): each
        for name, each in tensors_of(LLAMA_8B).items()
    }
    hybrid = shape_of(contents_of(LLAMA_8B, tensors))
    assert (hybrid.cache_bytes(1), hybrid.is_plain) == (4096, False)


def test_a_larger_batch_or_a_draft_reads_more_of_the_experts():
    mixtral = shape("MIXTRAL")
    assert mixtral.weight_bytes_read(1) == approx(2 * mixtral.active_parameters)
    assert mixtral.weight_bytes - mixtral.weight_bytes_read(2) == 9 / 16 * mixtral.weights.experts.bytes
    assert Limits(mixtral, H200, verified_tokens=4).step_bytes(1, 0) == Limits(mixtral, H200).step_bytes(4, 0)


def test_towers_a_second_copy_and_a_stored_tied_head_are_not_read():
    tensors = tensors_of(published.LLAMA_1B)
    tower = {"vision_tower.encoder.layers.0.mlp.fc1.weight": ([4304, 1152], "BF16")}
    copy = {
        "tok_embeddings.weight": ([128256, 2048], "BF16"),
        "layers.0.attention.wq.weight": ([8, 8], "BF16"),
    }
    head = {"lm_head.weight": tensors["model.embed_tokens.weight"]}
    files = dict.fromkeys(copy, "/m/consolidated.safetensors")
    wrapped = contents_of({"text_config": published.LLAMA_1B}, tensors | tower | copy | head, files)
    assert shape_of(wrapped).weight_bytes == shape("LLAMA_1B").weight_bytes == 2 * 1_235_814_400


def test_files_in_32_bits_are_served_in_16():
    wide = contents_of(LLAMA_8B, tensors_of(LLAMA_8B, "F32"))
    assert shape_of(wide).weight_bytes == shape("LLAMA_8B").weight_bytes


@pytest.mark.parametrize(
    ("changed", "renamed", "words"),
    [
        ({"num_attention_heads": None}, "", "attention heads"),
        ({"num_hidden_layers": [16, 16]}, "", "its layers"),
        ({"num_local_experts": 8, "num_experts_per_tok": 2}, "", "experts"),  # and no tensor is named as one
        ({}, "embed_tokens", "one language model"),
    ],
)
def test_a_shape_that_is_not_understood_has_no_ceiling(changed, renamed, words):
    tensors = {name.replace(renamed or "?", "x"): each for name, each in tensors_of(LLAMA_8B).items()}
    with pytest.raises(NoCeilingError, match=words):
        shape_of(contents_of(LLAMA_8B | changed, tensors))


def test_an_unknown_packing_has_a_step_and_no_prefill():
    packed = contents_of(LLAMA_8B | {"quantization_config": {}}, tensors_of(published.LLAMA_8B_AWQ))
    limits = Limits(shape_of(packed), H200)
    assert limits.least_step_s(1, 0) == Limits(shape("LLAMA_8B_AWQ"), H200).least_step_s(1, 0)
    assert (limits.least_prefill_s(2000), limits.is_like_the_measured) == (None, False)


def test_ranks_share_a_step_and_stages_do_not():
    alone = Limits(shape("LLAMA_70B"), H200).least_step_s(1, 4096)
    assert Limits(shape("LLAMA_70B"), H200, ranks=4).least_step_s(1, 4096) == approx(alone / 4)
    assert Limits(shape("LLAMA_70B"), H200, stages=4).least_step_s(1, 4096) == alone


@pytest.mark.parametrize(("card", "tok_s", "share"), [(H200, 198, 0.62), (H100, 150, 0.67)])
def test_the_sound_8b_is_well_over_its_line(card, tok_s, share):
    limits = Limits(shape("LLAMA_8B"), card)
    assert tok_s * limits.least_step_s(1, 100) == approx(share, abs=0.005)
    assert limits.is_like_the_measured and 1.2 < tok_s / limits.sound_tok_s(1, 100) < 1.4


def test_the_8bs_prefill_and_load_are_parted_as_they_were_measured():
    limits = Limits(shape("LLAMA_8B"), H200)
    assert limits.least_prefill_s(2000) == approx(
        (2 * 6.98e9 * 2000 + 2 * 32 * 4096 * 2000**2) / 989e12, 0.01
    )
    assert 2 * 0.090 < limits.sound_prefill_s(2000) < 0.638
    assert 984 < limits.sound_tok_s(24, 100) < 1450


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("LLAMA_1B", {}),
        ("LLAMA_8B_AWQ", {}),
        ("QWEN3_30B", {}),
        ("DEEPSEEK_V3", {"ranks": 8}),
        ("LLAMA_70B", {"ranks": 8}),
        ("LLAMA_8B", {"verified_tokens": 5}),
        ("LLAMA_8B", {"has_usual_kernels": False}),
    ],
)
def test_what_was_never_measured_is_asked_for_under_a_quarter(name, how):
    limits = Limits(shape(name), H100, **how)
    assert not limits.is_like_the_measured
    assert limits.sound_tok_s(1, 100) * limits.least_step_s(1, 100) < 0.25


def test_the_driver_comes_before_the_table():
    assert known_card("NVIDIA H200", 3201, 6016).bytes_s == approx(4.81e12, rel=0.001)
    unlisted = known_card("NVIDIA H100 NVL", 2619, 6016)
    assert (unlisted.bytes_s, unlisted.flops) == (approx(3.94e12, rel=0.001), None)
    assert (known_card("NVIDIA GB10", 0, 256).bytes_s, H200.is_from_the_driver) == (approx(0.273e12), False)
    with pytest.raises(NoCeilingError, match="bandwidth of the NVIDIA H100 NVL"):
        known_card("NVIDIA H100 NVL")


class Files:
    def read(self, path, offset, length):
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(length)


def test_every_gguf_type_has_the_size_that_ggufs_own_writer_gives_it(tmp_path):
    writer, sizes = gguf.GGUFWriter(tmp_path / "m.gguf", "llama"), {}
    for kind, (_, block_bytes) in gguf.GGML_QUANT_SIZES.items():
        if kind.value in headers._GGML:
            writer.add_tensor(kind.name, np.zeros((2, 8 * block_bytes), np.uint8), raw_dtype=kind)
            sizes[kind.name] = 16 * block_bytes
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    header = headers.read_header(Files(), str(tmp_path / "m.gguf"))
    assert {tensor.dtype: header.extents[name].size for name, tensor in header.tensors.items()} == sizes
    assert {"IQ4_XS", "TQ1_0", "MXFP4"} <= set(sizes)
