"""Runs a model in Transformers. It is a process of its own on the host, and imports nothing of ours.

Its argument is a JSON request, and the last line that it prints is the answer.
"""

from __future__ import annotations

import importlib.util
import json
import os
import re
import signal
import sys
from contextlib import suppress
from typing import Any

OFFLINE = {"HF_HUB_OFFLINE": "1", "TRANSFORMERS_OFFLINE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
NO_CARD = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}
# For each version of cgroups: where it is mounted, its limit, its use, and the part of that which can go.
CGROUPS = {
    "": ("/sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    "memory": (
        "/sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_inactive_file",
    ),
}


def room() -> dict[str, Any]:
    """Mapped files count as available, but a server's weights may be among them."""
    memory = _figures("/proc/meminfo")
    free = 1024 * (memory["MemAvailable"] - memory["Mapped"])
    lacking = [name for name in ("torch", "transformers") if importlib.util.find_spec(name) is None]
    return {"free_bytes": max(0, min([free, *_left_in_cgroups()])), "threads": _threads(), "lacking": lacking}


def _left_in_cgroups() -> list[int]:
    left = []
    for line in _text("/proc/self/cgroup").splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in CGROUPS:
            continue
        mount, limit, used, idle = CGROUPS[controller]
        parts = path.rstrip("/").split("/")
        for folder in (mount + "/".join(parts[: depth + 1]) for depth in range(len(parts))):
            with suppress(OSError, ValueError):  # it has no limit
                taken = int(_text(f"{folder}/{used}")) - _figures(f"{folder}/memory.stat").get(idle, 0)
                left.append(int(_text(f"{folder}/{limit}")) - taken)
    return left


def _text(path: str) -> str:
    with open(path) as file:
        return file.read()


def _figures(path: str) -> dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"(?m)^(\w+):? +(\d+)", _text(path))}


def _threads() -> int:
    return max(1, len(os.sched_getaffinity(0)) // 2)


def _give_way(limit_s: int) -> None:
    """The server gets the cores first, and if memory runs out, the kernel ends this process first."""
    signal.alarm(limit_s)  # in a container, nobody else can end it
    os.nice(19)
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")
    os.environ.update(OFFLINE, **NO_CARD, OMP_NUM_THREADS=str(_threads()))


def load(folder: str, dtype: str, is_trusted: bool) -> tuple[Any, Any]:
    import torch
    import transformers

    torch.set_grad_enabled(False)
    options = {"trust_remote_code": is_trusted, "local_files_only": True}
    config = transformers.AutoConfig.from_pretrained(folder, **options)
    kind = transformers.AutoModelForCausalLM
    if hasattr(config, "vision_config") and not hasattr(config, "auto_map"):
        kind = transformers.AutoModelForImageTextToText
    version = tuple(map(int, transformers.__version__.split(".")[:2]))
    precision = {"dtype" if version >= (4, 56) else "torch_dtype": getattr(torch, dtype)}
    model, loading = kind.from_pretrained(
        folder,
        attn_implementation="eager",
        use_safetensors=True,
        output_loading_info=True,
        **precision,
        **options,
    )
    if missing := sorted(loading["missing_keys"]):  # Transformers fills them with noise, and only warns
        raise ValueError(f"{len(missing)} of the model's tensors are not in its files, such as {missing[0]}")
    return model.eval(), transformers.AutoTokenizer.from_pretrained(folder, **options)


def score(model: Any, tokenizer: Any, asked: dict[str, Any]) -> dict[str, Any]:
    import transformers

    prompts = {name: tokenizer.encode(text) for name, text in asked["texts"].items()}
    chat = None
    if tokenizer.chat_template:
        chat = tokenizer.apply_chat_template(asked["messages"], add_generation_prompt=True, tokenize=False)
        tokens = tokenizer.encode(re.sub(*asked["undate"], chat), add_special_tokens=False)
        chat = tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
        prompts[asked["chat"]] = tokens + tokenizer.encode(asked["reply"], add_special_tokens=False)
    longest = getattr(model.config.get_text_config(), "max_position_embeddings", None) or sys.maxsize
    fitting = {name: tokens for name, tokens in prompts.items() if len(tokens) + asked["written"] < longest}
    return {
        "version": transformers.__version__,
        "cut": tokenizer.encode(asked["to_cut"]),
        "chat": chat,
        "passages": {name: _passage(model, tokens, asked) for name, tokens in fitting.items()},
    }


def _passage(model: Any, tokens: list[int], asked: dict[str, Any]) -> dict[str, Any]:
    """The likeliest tokens at its last places, and at each step of a greedy continuation."""
    import torch

    def tops(logits: Any) -> list[dict[int, float]]:
        values, ids = logits.float().log_softmax(-1).topk(asked["top"])
        return [dict(zip(*row)) for row in zip(ids.tolist(), values.tolist())]

    kept = asked["places"] + 1
    output = model(torch.tensor([tokens]), use_cache=True, logits_to_keep=kept)
    *reading, following = tops(output.logits[0, -kept:])
    writing = [following]
    while len(writing) < asked["written"]:
        likeliest = next(iter(writing[-1]))
        output = model(torch.tensor([[likeliest]]), past_key_values=output.past_key_values, use_cache=True)
        writing += tops(output.logits[0])
    return {"tokens": tokens, "reading": reading, "writing": writing}


def main() -> None:
    request = json.loads(sys.argv[1])
    if request["job"] == "room":
        answer = room()
    else:
        _give_way(request["limit_s"])
        try:
            answer = score(*load(**request["model"]), request["asked"])
        except Exception as error:  # whatever the model's code raises
            answer = {"error": f"{type(error).__name__}: {error}"}
    print("\n" + json.dumps(answer))


if __name__ == "__main__":
    main()
