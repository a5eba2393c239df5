"""Faults from public bug reports, staged on a real llama-server."""

import struct
from contextlib import contextmanager

from tests.support import llama, parts

_LAST_MESSAGE_ONLY = r"{{'<|im_start|>user\n'+messages[-1].content+'<|im_end|>\n<|im_start|>assistant\n'}}"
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
    "grammar": "--grammar root::=[0-9]+",
    "yarn": "--rope-scaling yarn --rope-scale 32 --yarn-orig-ctx 256",
    "mild-rope": "--rope-freq-base 10000",
    "norm-epsilon": "--override-kv llama.attention.layer_norm_rms_epsilon=float:1",
    "divided-context": "-np 8",
    "threads": "-t 8",
    "prefill-threads": "-tb 16",
    "no-batching": "-np 4 -c 8192 --no-cont-batching",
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
def staged(folder, fault, *more):
    flags = [*llama.model_flags(), *FLAGS.get(fault, "").split(), *more]
    copy = folder / "model.gguf"
    if fault in EDITS:
        copy.write_bytes(EDITS[fault](parts.gguf_model("135M").read_bytes()))
        flags[1] = copy
    try:
        with llama.llama_server(folder, *flags, env=VARIABLES.get(fault)) as server:
            yield server
    finally:
        copy.unlink(missing_ok=True)
