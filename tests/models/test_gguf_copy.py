"""Copies are read back with llama.cpp's own reader."""

import gguf
import numpy as np
import pytest

from orchestrator_tools.errors import ToolError

WEIGHTS = np.arange(64, dtype=np.float32).reshape(8, 8)


@pytest.fixture
def original(tmp_path):
    writer = gguf.GGUFWriter(path := tmp_path / "a $model's.gguf", "llama")
    writer.add_rope_freq_base(100)
    writer.add_context_length(64)
    writer.add_chat_template("old")
    writer.add_tensor("token_embd.weight", WEIGHTS)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_keys_are_changed_added_and_removed_and_the_weights_stay(change, context, original, tmp_path):
    before, to = original.read_bytes(), tmp_path / "new/copy.gguf"
    template = "{% a 'longer' %s \\n template, é %}"
    config = {
        "rope_theta": 100000,
        "tokenizer.chat_template": template,
        "tokenizer.ggml.eos_token_id": 2,
        "llama.context_length": None,
    }
    made = change("model_copy", path=str(original), to=str(to), config=config)
    copy = gguf.GGUFReader(to)
    assert copy.get_field("llama.rope.freq_base").contents() == 100000
    assert copy.get_field("llama.rope.freq_base").types == [gguf.GGUFValueType.FLOAT32]
    assert copy.get_field("tokenizer.chat_template").contents() == template
    assert copy.get_field("tokenizer.ggml.eos_token_id").contents() == 2
    assert copy.get_field("llama.context_length") is None
    assert (copy.tensors[0].data == WEIGHTS).all() and original.read_bytes() == before
    made.undo(context)
    assert made.verify_undo(context).ok and not to.exists()


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"rope.freq_bass": 1}, "Did you mean 'llama.rope.freq_base'"),
        ({"context_length": "long"}, "cannot take 'long'"),
        ({"context_length": -1}, "cannot take -1"),
        ({"general.alignment": 64}, "cannot be changed"),
    ],
)
def test_a_key_or_value_that_the_file_cannot_hold_is_refused(change, original, tmp_path, config, words):
    with pytest.raises(ToolError, match=words):
        change("model_copy", path=str(original), to=str(tmp_path / "copy.gguf"), config=config)
