"""Against the source of SGLang as published, with the method under test renamed away."""

from pathlib import Path

import pytest

from orchestrator_tools.errors import ToolError
from orchestrator_tools.pysource.add_method import add_method, method_problem
from orchestrator_tools.pysource.supply import GET_EMBED, SET_LAYERS, Anatomy, captures, write_method
from tests.support.parts import wheel_source


def read(path):
    return Path(path).read_bytes() if Path(path).is_file() else None


def anatomy(file, class_name, without="nothing"):
    path = str(wheel_source("sglang", "1.0.1") / f"sglang/srt/models/{file}.py")
    return Anatomy.of(path, read(path).replace(f"def {without}(".encode(), b"def unused("), class_name, read)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "class_name", "name", "line"),
    [
        ("kimi_k25", "KimiK25ForConditionalGeneration", SET_LAYERS, f"self.language_model.{SET_LAYERS}("),
        ("kimi_k25", "KimiK25ForConditionalGeneration", GET_EMBED, f"self.language_model.{GET_EMBED}("),
        ("nvila", "NVILAForConditionalGeneration", SET_LAYERS, f"self.llm.{SET_LAYERS}("),
        ("llama", "LlamaForCausalLM", SET_LAYERS, "self.model.layers_to_capture = layers"),
        ("llama", "LlamaForCausalLM", GET_EMBED, "self.model.embed_tokens.weight, self.lm_head.weight"),
        ("qwen3_moe", "Qwen3MoeForCausalLM", SET_LAYERS, f"self.model.{SET_LAYERS}(layers)"),
    ],
)
def test_the_method_written_fits_what_the_class_is_made_of(file, class_name, name, line):
    model = anatomy(file, class_name, without=name)
    assert captures(model)
    assert line in write_method(model, name)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "class_name"), [("mixtral", "MixtralForCausalLM"), ("gemma2", "Gemma2ForCausalLM")]
)
def test_no_method_is_written_for_a_forward_pass_that_captures_nothing(file, class_name):
    model = anatomy(file, class_name)
    assert captures(model) is False
    with pytest.raises(ToolError, match="does not show how to write one"):
        write_method(model, SET_LAYERS)


@pytest.mark.parametrize("indent", ["", "    "])
def test_methods_under_a_condition_that_is_never_true_are_moved_in(indent):
    dead = ["if False:", "    def m(self): return 1", "    def n(self): return 2"]
    before = ("class A:\n    x = 0\n" + "".join(f"{indent}{line}\n" for line in dead)).encode()
    after = add_method(add_method(before, "A", "m", None), "A", "n", None)
    assert method_problem(before, after, "A", "m", "n") is None
    assert "changed" in method_problem(before, after.replace(b"x = 0", b"x = 1"), "A", "m", "n")
    module = {}
    exec(after, module)
    assert (module["A"]().m(), module["A"]().n()) == (1, 2)
