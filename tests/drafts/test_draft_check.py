"""A draft against its target, as each engine runs the two."""

import ast
import re
from pathlib import Path
from unittest.mock import Mock

import pytest

from orchestrator_tools.drafts.check import DraftArgs, examine
from orchestrator_tools.drafts.cost import estimate_cost
from orchestrator_tools.drafts.hidden_states import find_reader
from orchestrator_tools.engines import ENGINES
from orchestrator_tools.engines.base import Serving
from orchestrator_tools.engines.drafts import Target
from tests.support import parts
from tests.support.checkpoints import DRAFT, GGUF, TARGET, like

IDS = "eagle_aux_hidden_state_layer_ids"
SGLANG = ENGINES["sglang"].drafts


def check(engine, draft, target=TARGET, log="", trained=None, **serving):
    return examine(ENGINES[engine], Serving(**serving), log, target, draft, DraftArgs(trained_layers=trained))


@pytest.mark.parametrize(
    ("engine", "draft", "missing"),
    [
        ("sglang", like(DRAFT, tensor_names=["lm_head.weight"]), ["fc"]),
        (
            "sglang",
            like(DRAFT, tensor_names=["lm_head.weight"], eagle_config={"use_aux_hidden_state": False}),
            [],
        ),
        ("sglang", like(DRAFT, tensor_names=["fc.qweight", "lm_head.weight"]), []),
        ("vllm", like(DRAFT, tensor_names=["model.fc.weight_packed", "lm_head.weight"]), []),
        ("vllm", like(DRAFT, tensor_names=["fc.weight"]), ["lm_head"]),
        ("vllm", like(DRAFT, tensor_names=["fc.weight"], draft_vocab_size=128256), []),
        ("sglang", like(DRAFT, tensor_names=["fc.weight"], draft_vocab_size=128256), ["lm_head"]),
        ("sglang", like(DRAFT, tensor_names=["fc.weight"], draft_vocab_size=None), []),
    ],
)
def test_only_a_weight_that_the_engine_needs_is_missing(engine, draft, missing):
    assert [words.split(".")[0] for words in check(engine, draft).broken_weights] == missing


def test_the_targets_loader_warnings_are_not_the_drafts():
    warning, loaded = "Parameter {} not found in params_dict\n", "Load weight end. type=X\n"
    log = warning.format("a") + loaded + warning.format("a") + loaded + warning.format("b") + loaded
    assert check("sglang", DRAFT, log=log, ranks=2).loader_warnings == [warning.format("b").strip()]


@pytest.mark.parametrize(
    ("engine", "config", "in_use", "one_off", "first_try"),
    [
        ("sglang", {"eagle_config": {IDS: [2, 16, 29]}}, [3, 17, 30], True, [1, 15, 28]),
        ("sglang", {"eagle_config": {IDS: [0, 1, 2]}}, [1, 2, 3], False, [1, 15, 28]),
        ("sglang", {"eagle_config": {IDS: [1, 15, 28]}}, [2, 16, 29], False, [0, 14, 27]),
        ("sglang", {"eagle_config": {IDS: [1, 9, 19, 28]}}, [2, 10, 20, 29], False, [0, 8, 18, 27]),
        ("sglang", {"eagle_config": {IDS: [0, 14, 27]}}, [1, 15, 28], True, [1, 15, 28]),
        ("vllm", {IDS: [3, 17, 30]}, [3, 17, 30], True, [2, 16, 29]),
        ("vllm", {IDS: [1, 15, 28]}, [1, 15, 28], True, [2, 16, 29]),
        ("vllm", {"target_layer_ids": [1, 15, 28]}, [2, 16, 29], False, [1, 15, 28]),
    ],
)
def test_layers_are_read_and_written_in_the_engines_numbering(engine, config, in_use, one_off, first_try):
    layers = check(engine, like(DRAFT, **config)).layers
    assert (layers.in_use, layers.one_off, layers.to_try[0].ids) == (in_use, one_off, first_try)
    assert layers.trained is None
    assert re.match(rf"Set \S+ to {re.escape(str(first_try))} in /draft/config.json. .*--var", layers.remedy)


@pytest.mark.parametrize(
    ("engine", "model_class", "config", "trained"),
    [
        ("sglang", "LlamaForCausalLM", {IDS: [4, 12, 24]}, [4, 12, 24]),
        ("vllm", "LlamaForCausalLM", {"eagle_config": {IDS: [4, 12, 24]}}, [5, 13, 25]),
        ("vllm", "GptOssForCausalLM", {"eagle_config": {IDS: [2, 16, 32]}}, [2, 16, 32]),
        ("vllm", "LlamaForCausalLM", {"eagle_config": {IDS: [2, 16, 29]}}, None),  # in either numbering
        ("sglang", "LlamaForCausalLM", {IDS: [1, 15, 28]}, None),
    ],
)
def test_ids_under_a_key_that_the_engine_ignores_tell_the_trained_layers(
    engine, model_class, config, trained
):
    assert check(engine, like(DRAFT, **config), model_class=model_class).layers.trained == trained


def test_a_speculators_draft_is_edited_where_it_keeps_its_settings():
    nested = {"transformer_layer_config": {"rope_parameters": {"rope_theta": 1e4}}}
    assert check("vllm", like(DRAFT, config=nested)).same_rope == {
        "transformer_layer_config.rope_theta": 5e5,
        "transformer_layer_config.rope_parameters.rope_theta": 5e5,
    }


def test_a_gguf_draft_is_compared_field_by_field_and_has_no_config_to_edit():
    report = check("llamacpp", like(GGUF, rms_norm_eps=0.1), like(TARGET, rms_norm_eps=1e-5))
    assert report.differences == ["rms_norm_eps is 0.1 in the draft and 1e-05 in the target"]
    assert (report.config_file, report.same_rope, report.right_method) == (None, None, "draft")


def test_llama_servers_log_tells_the_share_of_time_spent_drafting():
    log = (Path(__file__).parents[1] / "engines/captures/llamacpp-b9222/draft.log").read_text()
    assert 0.15 < ENGINES["llamacpp"].drafts.drafting_share(log) < 0.35


@pytest.mark.parametrize(
    ("drafted", "size_ratio", "drafting_share", "best"),
    [(16, 0.4, None, 0.41), (3, 0.1, None, 2.31), (3, 0.1, 0.9, 0.3)],
)
def test_a_draft_costs_by_its_size_or_by_its_logged_time(drafted, size_ratio, drafting_share, best):
    assert estimate_cost(3, drafted, size_ratio, drafting_share).best_speedup == best


def test_only_an_unquantized_draft_can_be_forced_into_the_targets_quantization():
    effective = {"speculative_draft_model_quantization": "fp8"}
    assert check("sglang", DRAFT, effective=effective).forced_quantization == "fp8"
    assert check("sglang", like(DRAFT, quantization="fp8"), effective=effective).forced_quantization == ""


def model_code(version, file):
    return (parts.wheel_source("sglang", version) / "sglang" / SGLANG.model_code / file).read_text()


@pytest.mark.parametrize(
    ("version", "file", "model_class", "heirs"),
    [
        ("1.0.1", "llama.py", "LlamaForCausalLM", []),
        ("1.0.1", "gpt_oss.py", "GptOssForCausalLM", []),
        ("1.0.1", "glm4_moe.py", "Glm4MoeForCausalLM", []),
        ("1.0.1", "glm4_moe_lite.py", "Glm4MoeLiteForCausalLM", []),
        (
            "1.0.1",
            "deepseek_v2.py",
            "DeepseekV2ForCausalLM",
            [
                "DeepseekV32ForCausalLM",
                "GlmMoeDsaForCausalLM",
                "MistralLarge3ForCausalLM",
                "KimiK25ForConditionalGeneration",
            ],
        ),
        ("0.5.9", "deepseek_v2.py", "DeepseekV2ForCausalLM", []),
        ("0.5.9", "gpt_oss.py", "GptOssForCausalLM", []),
    ],
)
def test_our_numbering_is_what_sglangs_own_method_does(version, file, model_class, heirs):
    text = model_code(version, file)
    method = re.search(r"(?s)\n(    def set_eagle3_layers_to_capture.*?)\n(\n    def |\n\n|\Z)", text)[1]
    function = ast.parse(f"from __future__ import annotations\nif True:\n{method}")
    exec(compile(function, file, "exec"), scope := {})
    for ids in ([1, 15, 28], [2, 16, 29], [2, 16, 32]):
        model = Mock(**{"config.num_hidden_layers": 32})
        scope["set_eagle3_layers_to_capture"](model, ids)
        for name in (model_class, *heirs):
            assert (
                SGLANG.layers(ids, Target(name, 32, engine_version=version)) == model.model.layers_to_capture
            )


@pytest.mark.parametrize(
    ("file", "function"),
    [("llama_eagle3.py", "LlamaModel.forward"), ("kimi_k25_eagle3.py", "Eagle3MLAModel.forward")],
)
def test_the_print_goes_where_the_drafts_own_code_takes_the_hidden_states(file, function):
    assert find_reader(model_code("1.0.1", file).encode(), SGLANG.draft_input) == (function, "hidden_states")
