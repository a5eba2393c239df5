"""A draft against its target, as each engine runs the two."""

import re
from pathlib import Path
from unittest.mock import MagicMock, Mock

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


def test_weights_and_a_log_that_cannot_be_read_are_unknown_and_not_sound():
    report = check("sglang", DRAFT.model_copy(update={"tensor_names": None}), log=None)
    assert (report.broken_weights, report.loader_warnings) == (None, None)


def test_the_targets_loader_warnings_are_not_the_drafts():
    warning, loaded = "Parameter {} not found in params_dict\n", "Load weight end. type=X\n"
    log = warning.format("a") + loaded + warning.format("a") + loaded + warning.format("b") + loaded
    assert check("sglang", DRAFT, log=log, ranks=2).loader_warnings == [warning.format("b").strip()]


def test_nor_are_those_of_a_replica_that_loads_later():
    def loading(replica, weight):
        lines = (f"Parameter {weight} not found in params_dict", "Load weight end. type=X")
        return "".join(f"[2026-12-01 10:45:36 DP{replica} TP0] {line}\n" for line in lines)

    log = loading(0, "target") + loading(0, "draft") + loading(1, "target")
    (warning,) = check("sglang", DRAFT, log=log, ranks=1).loader_warnings
    assert "DP0 TP0] Parameter draft" in warning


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


def test_a_gguf_draft_is_compared_field_by_field_and_edited_under_its_own_keys():
    scaled = {"rope_scaling": {"rope_type": "linear"}, "llama.rope.scaling.type": "linear"}
    draft = like(GGUF, config=GGUF.config | scaled, rms_norm_eps=0.1)
    report = check("llamacpp", draft, like(TARGET, rms_norm_eps=1e-5, architecture="llama"))
    assert report.differences[0] == "rms_norm_eps is 0.1 in the draft and 1e-05 in the target"
    assert (report.config_file, report.same_rope) == ("/draft.gguf", {"llama.rope.freq_base": 5e5})
    assert report.same_others == {
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "llama.rope.scaling.type": None,
    }


def test_a_rope_base_that_the_draft_leaves_out_is_a_difference():
    draft = like(GGUF, config={name: value for name, value in GGUF.config.items() if name != "rope_theta"})
    assert check("llamacpp", draft).differences == [
        "rope_theta is not set in the draft and 500000.0 in the target"
    ]


def test_an_mtp_layer_that_the_weights_lack_is_a_broken_weight():
    target = like(TARGET, mtp_missing="The weights hold no MTP layer.")
    assert check("vllm", target, target).broken_weights == ["The weights hold no MTP layer."]


def test_vllm_logs_the_drafts_warnings_after_the_targets_weights():
    warning = "Following weights were not initialized from checkpoint: {}"
    log = f"{warning.format('a')}\nLoading weights took 2 seconds\n{warning.format('b')}\n"
    assert check("vllm", DRAFT, log=log).loader_warnings == [warning.format("b")]


def test_a_head_is_not_made_like_its_target():
    report = check("sglang", like(DRAFT, rms_norm_eps=1e-6), like(TARGET, rms_norm_eps=1e-5))
    assert (len(report.differences), report.same_others) == (1, None)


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


def captured_by(method, ids):
    """Runs one of SGLang's own methods, on a model of 32 layers that notes what it is told to capture."""
    told = []

    class Model(MagicMock):
        def __setattr__(self, name, value):
            if name == "layers_to_capture":
                told.append(value)
            super().__setattr__(name, value)

        def __getattr__(self, name):
            if name == "set_eagle3_layers_to_capture":
                return told.append
            return {"num_hidden_layers": 32, "layers": [Mock()] * 32}.get(name) or super().__getattr__(name)

    code = f"from __future__ import annotations\nif True:\n{method}"
    exec(code, scope := {"get_parallel": MagicMock(), "get_pp_group": MagicMock()})
    scope["set_eagle3_layers_to_capture"](Model(), ids)
    return told[-1]


@pytest.mark.parametrize("version", ["0.5.9", "1.0.1"])
def test_our_numbering_is_that_of_every_class_of_sglangs(version):
    checked = []
    for path in (parts.wheel_source("sglang", version) / "sglang" / SGLANG.model_code).glob("*.py"):
        text = path.read_text()
        for method in re.finditer(
            r"(?s)\n(    def set_eagle3_layers_to_capture.*?)\n(\n    [d@]|\n\n|\Z)", text
        ):
            if "val + 1" not in method[1]:
                continue  # it only hands the ids on
            target = Target(re.findall(r"\nclass (\w+)", text[: method.start()])[-1], 32, None, version)
            assert SGLANG.default_layers(target) == captured_by(method[1], None), path.name
            for ids in ([1, 15, 28], [2, 16, 29], [2, 16, 32]):
                assert SGLANG.layers(ids, target) == captured_by(method[1], ids), path.name
            checked.append(target.model_class)
    assert {"LlamaForCausalLM", "DeepseekV2ForCausalLM", "GptOssForCausalLM"} < set(checked)


@pytest.mark.parametrize(
    ("model_class", "model_type"),
    [
        ("DeepseekV32ForCausalLM", None),
        ("GlmMoeDsaForCausalLM", None),
        ("MistralLarge3ForCausalLM", None),
        ("KimiK25ForConditionalGeneration", None),
        ("PixtralForConditionalGeneration", "deepseek_v3"),
    ],
)
def test_deepseeks_heirs_and_wrappers_number_as_it_does(model_class, model_type):
    draft, target = like(DRAFT, eagle_config={IDS: [2, 16, 29]}), like(TARGET, model_type=model_type)
    assert check("sglang", draft, target, model_class=model_class).layers.in_use == [2, 16, 29]


def test_a_longer_context_is_not_tried_where_the_engine_has_stretched_it_already():
    assert check("vllm", DRAFT).same_context == {"max_position_embeddings": 131072}
    assert check("sglang", DRAFT).same_context is None


@pytest.mark.parametrize(
    ("file", "function"),
    [("llama_eagle3.py", "LlamaModel.forward"), ("kimi_k25_eagle3.py", "Eagle3MLAModel.forward")],
)
def test_the_print_goes_where_the_drafts_own_code_takes_the_hidden_states(file, function):
    assert find_reader(model_code("1.0.1", file).encode(), SGLANG.draft_input) == (function, "hidden_states")
