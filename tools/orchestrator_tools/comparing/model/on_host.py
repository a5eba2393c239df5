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
        tokens = tokenizer.encode(re.sub(asked["today"], asked["any_day"], chat), add_special_tokens=False)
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


def layers(model: Any, _tokenizer: Any, asked: dict[str, Any]) -> dict[str, Any]:
    """Both engines' norms give their output and their input, which is the sum of all that came before."""
    import torch

    config = model.config.get_text_config()
    dumped = _dumped(asked["files"], (len(asked["tokens"]), config.hidden_size))
    tensors = [tensor for each in dumped.values() for tensor in each]
    if len({tensor.data_ptr() for tensor in tensors}) < len(tensors):
        return {"unreadable": "this engine's kernels write over what its dump holds, as they may on a CPU"}
    decoder, following = model.get_decoder(), Following(dumped)
    for number, layer in enumerate(getattr(decoder, "layers", [])):
        for name, module in layer.named_children():
            following.watch(module, number, name, f"layers.{number}.{name}")
    if hasattr(decoder, "norm"):
        following.watch(decoder.norm, config.num_hidden_layers, "norm", "norm")
    model(torch.tensor([asked["tokens"]]), use_cache=False, logits_to_keep=1)
    if not following.points:
        return {"unreadable": "the dump holds no norm of the whole prompt under a name that Transformers has"}
    return {
        "points": following.points,
        "layers": config.num_hidden_layers,
        "architecture": (config.architectures or [type(model).__name__])[0],
        "dumped_as": sorted({str(tensor.dtype).partition(".")[2] for tensor in tensors}),
    }


def _dumped(files: list[str], shape: tuple[int, int]) -> dict[str, list[Any]]:
    """The first rank's that has each. A norm that also quantizes is left out."""
    import torch

    found: dict[str, list[Any]] = {}
    for file in files:
        for name, value in torch.load(file, map_location="cpu", weights_only=True).items():
            tensors = value if isinstance(value, list) else [value]
            short = re.search(r"layers\.\d+\.\w*norm\w*$|(?<=model\.)norm$", name)
            if short and tensors and all(each.shape == shape and each.element_size() > 1 for each in tensors):
                found.setdefault(short[0], tensors)
    return found


class Following:
    """Notes how far each hidden state is from the server's, and then goes on from the server's."""

    def __init__(self, dumped: dict[str, list[Any]]) -> None:
        self.points: list[dict[str, Any]] = []
        self._dumped = dumped
        self._ran: list[tuple[int, dict[str, str]]] = []  # since the last point

    def watch(self, module: Any, layer: int, name: str, full_name: str) -> None:
        theirs = self._dumped.get(full_name, [])

        def before(_module: Any, inputs: Any) -> None:
            self._meet(inputs[0], theirs[1])

        def after(_module: Any, _inputs: Any, output: Any) -> None:
            self._ran.append((layer, {"name": name, "type": type(module).__name__}))
            if theirs:
                self._meet(output, theirs[0])

        if len(theirs) == 2:
            module.register_forward_pre_hook(before)
        module.register_forward_hook(after)

    def _meet(self, ours: Any, theirs: Any) -> None:
        """In place, since the layer keeps the same tensor for its residual."""
        own = ours.float().reshape(theirs.shape)
        shares = (theirs.float() - own).norm(dim=-1) / own.norm(dim=-1).clamp(min=1e-12)
        error = float(f"{shares.nan_to_num(1).clamp(max=1).mean().item():.3g}")
        if self._ran:
            modules = [module for _, module in self._ran]
            self.points.append({"layer": self._ran[0][0], "modules": modules, "error": error})
        self._ran = []
        ours.copy_(theirs.reshape(ours.shape))


def main() -> None:
    request = json.loads(sys.argv[1])
    if request["job"] == "room":
        answer = room()
    else:
        _give_way(request["limit_s"])
        try:
            job = {"score": score, "layers": layers}[request["job"]]
            answer = job(*load(**request["model"]), request["asked"])
        except Exception as error:  # whatever the model's code raises
            answer = {"error": f"{type(error).__name__}: {error}"}
    print("\n" + json.dumps(answer))


if __name__ == "__main__":
    main()
