"""Faults from public bug reports, staged on a real llama-server."""

import struct
from contextlib import contextmanager

from tests.support import llama, parts

FLAGS = {
    "healthy": [],
    "odd-flags": [
        "-ctk",
        "q8_0",
        "--seed",
        "42",
        "--temp",
        "1",
        "--repeat-penalty",
        "1.1",
        "-ub",
        "128",
        "--metrics",
    ],
    "template": ["--chat-template", "llama2"],
    "top-k": ["--top-k", "1"],
    "word-salad": ["--temp", "3", "--top-k", "0", "--top-p", "1", "--min-p", "0", "--ignore-eos"],
    "no-jinja": ["--no-jinja"],
    "no-cache": ["--no-cache-prompt"],
    "small-batch": ["-ub", "1"],
    "cut-short": ["-n", "4"],
    "special-tokens": ["--special"],
}
VARIABLES = {"rope-scale": {"LLAMA_ARG_ROPE_FREQ_SCALE": "0.2"}}


def _with_value(data, key, form, value):
    at = data.index(key) + len(key) + 4  # past the value's type
    return data[:at] + struct.pack(form, value) + data[at + 4 :]


def _without_stop_token(data):
    return _with_value(data.replace(b"<|im_end|>", b"<|my_fin|>"), b"tokenizer.ggml.eos_token_id", "<I", 0)


EDITS = {
    "stop-token": _without_stop_token,
    "rope-base": lambda data: _with_value(data, b"llama.rope.freq_base", "<f", 1000),
}


@contextmanager
def staged(folder, fault):
    flags = [*llama.model_flags(), *FLAGS.get(fault, [])]
    copy = folder / "model.gguf"
    if fault in EDITS:
        copy.write_bytes(EDITS[fault](parts.gguf_model("135M").read_bytes()))
        flags[1] = copy
    try:
        with llama.llama_server(folder, *flags, env=VARIABLES.get(fault)) as server:
            yield server
    finally:
        copy.unlink(missing_ok=True)
