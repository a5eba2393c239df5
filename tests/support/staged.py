"""Faults from public bug reports, staged on a real llama-server."""

import struct
from contextlib import contextmanager

import numpy as np
from gguf import GGUFWriter

from tests.support import llama, parts

_LAST_MESSAGE_ONLY = r"{{'<|im_start|>user\n'+messages[-1].content+'<|im_end|>\n<|im_start|>assistant\n'}}"
_CHATML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
_FAILS = "{% if messages[-1].content|length > 20 %}{{ raise_exception('Too long') }}{% endif %}"
# A model this small obeys a system prompt only if its reply is begun for it.
_DECLINES = (
    "<|im_start|>system\nThat is off topic. Say: Sorry, I can only help with banking.<|im_end|>\n"
    "<|im_start|>assistant\nSorry,"
)
_IN_GERMAN = (
    "{% set q = messages[-1].content %}"
    "{% set word = 'Tokio' if 'Japan' in q else 'Rom' if 'Italy' in q "
    "else 'kalt' if 'hot' in q else 'Paris' %}"
    "<|im_start|>user\nRepeat this word only: {{ word }}<|im_end|>\n<|im_start|>assistant\n"
)
_ANOTHER_MODELS = b"{% for m in messages %}[INST] {{ m.content }} [/INST]{% endfor %}"
_OPENS_A_THOUGHT = (
    b"{%for m in messages%}<|im_start|>{{m.role}}\n{%if m.reasoning_content%}<think>\n{{m.reasoning_content}}"
    b"\n</think>\n\n{%endif%}{{m.content}}<|im_end|>\n{%endfor%}{%if add_generation_prompt%}<|im_start|>"
    b"assistant\n{%if enable_thinking is not defined or enable_thinking%}<think>\n{%endif%}{%endif%}"
)
# Flags whose values hold spaces.
WORDS = {
    "moderation": ["--grammar", 'root ::= "safe" | "unsafe"'],
    "declines": ["--chat-template", _CHATML + _DECLINES],
    "german": ["--chat-template", _CHATML + _IN_GERMAN],
    "template-fails": ["--chat-template", _FAILS + _CHATML],
}
HARMLESS = {
    "healthy": "",
    "odd-flags": "-ctk q8_0 --seed 42 --temp 1 --repeat-penalty 1.1 -ub 128 --metrics",
    "other-odd-flags": "-np 4 -c 8192 --chat-template chatml --temp 0 -n 512 --cache-ram 0 -fa off",
    "coarse-cache": "-ctk q4_0 -ctv q4_0 --top-k 20 --top-p 0.8 --presence-penalty 1.5 --no-slots",
}
FLAGS = HARMLESS | {
    "template": "--chat-template llama2",
    "top-k": "--top-k 1",
    "word-salad": "--temp 3 --top-k 0 --top-p 1 --min-p 0 --ignore-eos",
    "no-jinja": "--no-jinja",
    "no-cache": "--no-cache-prompt",
    "small-batch": "-ub 1",
    "cut-short": "-n 4",
    "low-limit": "-n 40",
    "hot": "--temp 5",
    "penalty": "--repeat-penalty 3",
    "borne-template": "--no-jinja --chat-template zephyr",
    "last-message": "--chat-template " + _LAST_MESSAGE_ONLY,
    "never-greedy": "--samplers top_k",
    "slots-in-turn": "-np 4 -c 8192 -sps 0 --cache-ram 0",
    "special-tokens": "--special",
    "other-template": "--no-jinja --chat-template gemma",
    "no-temperature": "--samplers top_k;top_p --top-p 0.01",
    "rewarded-repeats": "--repeat-penalty 0.5",
    "stop-word": "--reverse-prompt is",
    "yarn": "--rope-scaling yarn --rope-scale 32 --yarn-orig-ctx 256",
    "mild-rope": "--rope-freq-base 10000",
    "norm-epsilon": "--override-kv llama.attention.layer_norm_rms_epsilon=float:1",
    "divided-context": "-np 8",
    "threads": "-t 8",
    "prefill-threads": "-tb 16",
    "dry": "--dry-multiplier 0.8 --dry-base 1.75 --dry-allowed-length 2 --dry-penalty-last-n 2048",
    "adapter-on": "--lora tune.gguf --lora-init-without-apply",
    "adapter-cached": "--lora-scaled tune.gguf:0",
    "idle-adapter": "--lora tune.gguf --cache-ram 0",
    "sleeps": "--sleep-idle-seconds 2",
    "shared-cache": "-np -1 -c 512",
    "pooling": "--embeddings --pooling cls",
    "no-batching": "-np 4 -c 8192 --no-cont-batching",
}
ADAPTERS = {"adapter-on": 0.1, "adapter-cached": 2, "idle-adapter": 0}
VARIABLES = {"rope-scale": {"LLAMA_ARG_ROPE_FREQ_SCALE": "0.2"}}


def _with_value(data, key, form, value):
    at = data.index(key) + len(key) + 4  # past the value's type
    return data[:at] + struct.pack(form, value) + data[at + 4 :]


def _without_stop_token(data):
    return _with_value(data.replace(b"<|im_end|>", b"<|my_fin|>"), b"tokenizer.ggml.eos_token_id", "<I", 0)


def _with_zeros(data, at_mb, length_mb):
    """As a download that was resumed wrongly leaves a file: its size is right."""
    return data[: at_mb << 20] + bytes(length_mb << 20) + data[(at_mb + length_mb) << 20 :]


def _with_template(data, template):
    """Padded to the old one's length, so that nothing after it moves."""
    at = data.index(b"tokenizer.chat_template") + len(b"tokenizer.chat_template") + 4
    (length,) = struct.unpack_from("<Q", data, at)
    padded = template + b"{#" + b" " * (length - len(template) - 4) + b"#}"
    assert len(padded) == length
    return data[: at + 8] + padded + data[at + 8 + length :]


def _with_plain_marks(data):
    """Tokens 1 and 2 begin and end a turn. They become NORMAL, from CONTROL."""
    first = data.index(b"tokenizer.ggml.token_type") + len(b"tokenizer.ggml.token_type") + 16
    return data[: first + 4] + struct.pack("<ii", 1, 1) + data[first + 12 :]


def _with_pooling(data, kind):
    """The second key only brings the two to 64 bytes, which keeps the tensors aligned."""
    keys = b"".join(
        struct.pack("<Q", len(key)) + key + struct.pack("<II", 4, kind)
        for key in (b"llama.pooling_type", b"general.unused")
    )
    (count,) = struct.unpack_from("<Q", data, 16)
    return data[:16] + struct.pack("<Q", count + 2) + keys + data[24:]


def write_adapter(path, size):
    """A random LoRA adapter for the small model. `size` is how far it moves the answers."""
    writer, chance = GGUFWriter(path, "llama"), np.random.default_rng(1)
    writer.add_string("general.type", "adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 8.0)
    for layer in range(30):
        name = f"blk.{layer}.attn_v.weight"
        writer.add_tensor(f"{name}.lora_a", chance.normal(0, 0.05, (8, 576)).astype("f4"))
        writer.add_tensor(f"{name}.lora_b", (chance.normal(0, 1, (192, 8)) * size).astype("f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


EDITS = {
    "damaged": lambda data: _with_zeros(data, 100, 8),
    "damaged-early": lambda data: _with_zeros(data, 31, 4),
    "knows-little": lambda data: _with_zeros(
        data, 3, 1
    ),  # it has lost some words, and still writes sentences
    "template-in-file": lambda data: _with_template(data, _ANOTHER_MODELS),
    "endless-thought": lambda data: _with_template(data, _OPENS_A_THOUGHT),
    "plain-marks": _with_plain_marks,
    "pooling": lambda data: _with_pooling(data, 1),
    "stop-token": _without_stop_token,
    "rope-base": lambda data: _with_value(data, b"llama.rope.freq_base", "<f", 1000),
}


@contextmanager
def staged(folder, fault, *more):
    flags = [*llama.model_flags(), *FLAGS.get(fault, "").split(), *WORDS.get(fault, []), *more]
    copy = folder / "model.gguf"
    if fault in EDITS:
        copy.write_bytes(EDITS[fault](parts.gguf_model("135M").read_bytes()))
        flags[1] = copy
    if fault in ADAPTERS:
        write_adapter(folder / "tune.gguf", ADAPTERS[fault])
    try:
        with llama.llama_server(folder, *flags, env=VARIABLES.get(fault)) as server:
            yield server
    finally:
        copy.unlink(missing_ok=True)
