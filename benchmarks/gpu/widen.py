"""Writes SmolLM2-135M inside Llama-3.1-8B's shape: `python -m benchmarks.gpu.widen UNPACKED FOLDER`.

It also writes the small model's own weights into UNPACKED, so that an engine can load that.

Random weights cost what an 8B costs, but answer nonsense. Here the small model fills a corner of each matrix,
and whatever else is computed meets zeros, so the server has an 8B's size and speed and still talks sense.
"""

import json
import shutil
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor

WIDTH, INNER, HEADS, KV_HEADS, HEAD, LAYERS, VOCAB = 4096, 14336, 32, 8, 128, 32, 128256
SMALL = 576
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
source, folder = map(Path, sys.argv[1:])
config = json.loads((source / "config.json").read_text())
wide_config = config | {
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": HEAD,
    "num_hidden_layers": LAYERS,
    "vocab_size": VOCAB,
    "tie_word_embeddings": False,
    "rms_norm_eps": config["rms_norm_eps"] * SMALL / WIDTH,
}
folder.mkdir(parents=True)
(folder / "config.json").write_text(json.dumps(wide_config, indent=1))
for file in source.glob("tokenizer*"):
    shutil.copy(file, folder)

packed = dict(np.load(source / "int8.npz"))
small = {
    name: torch.from_numpy(each * packed.get(f"{name}.scale", 1)).float().to(DEVICE)
    for name, each in packed.items()
    if not name.endswith(".scale")
}


def save(path: Path, tensors: dict[str, Tensor]) -> dict[str, str]:
    save_file({name: each.bfloat16().cpu() for name, each in tensors.items()}, path, {"format": "pt"})
    return dict.fromkeys(tensors, path.name)


def places(heads: Iterable[int], within: Tensor) -> Tensor:
    return torch.cat([HEAD * head + within for head in heads]).to(DEVICE)


def noise(*shape: int) -> Tensor:
    return 0.02 * torch.randn(shape, device=DEVICE)


def zeros(*shape: int) -> Tensor:
    return torch.zeros(shape, device=DEVICE)


def norm(weight: Tensor) -> Tensor:
    """The mean square is now taken over more channels, which are empty."""
    return torch.cat([weight * (SMALL / WIDTH) ** 0.5, zeros(WIDTH - SMALL)])


def layer(number: int) -> dict[str, Tensor]:
    prefix = f"model.layers.{number}."
    # The two layers beyond the small model's write nothing back.
    share = float(number < config["num_hidden_layers"])

    def old(name: str) -> Tensor:
        return small[f"model.layers.{number * int(share)}.{name}.weight"]

    q_heads = [4 * (head // 3) + head % 3 for head in range(9)]
    # Every other RoPE frequency is the old one.
    turned, plain = torch.arange(0, HEAD, 2), torch.arange(HEAD // 2)
    q, k, v = noise(WIDTH, WIDTH), noise(KV_HEADS * HEAD, WIDTH), noise(KV_HEADS * HEAD, WIDTH)
    gate, up, o, down = noise(INNER, WIDTH), noise(INNER, WIDTH), zeros(WIDTH, WIDTH), zeros(WIDTH, INNER)
    k[: 3 * HEAD] = 0
    q[places(q_heads, turned), :SMALL] = old("self_attn.q_proj") * 2**0.5  # scores are divided by √HEAD
    k[places(range(3), turned), :SMALL] = old("self_attn.k_proj")
    v[places(range(3), plain), :SMALL] = old("self_attn.v_proj")
    o[:SMALL, places(q_heads, plain)] = share * old("self_attn.o_proj")
    inner = config["intermediate_size"]
    gate[:inner, :SMALL], up[:inner, :SMALL] = old("mlp.gate_proj"), old("mlp.up_proj")
    down[:SMALL, :inner] = share * old("mlp.down_proj")
    tensors = {f"self_attn.{name}_proj": each for name, each in zip("qkvo", (q, k, v, o), strict=True)}
    tensors |= {"mlp.gate_proj": gate, "mlp.up_proj": up, "mlp.down_proj": down}
    tensors |= {name: norm(old(name)) for name in ("input_layernorm", "post_attention_layernorm")}
    return {f"{prefix}{name}.weight": each for name, each in tensors.items()}


def ends() -> dict[str, Tensor]:
    embedding, head, final = zeros(VOCAB, WIDTH), zeros(VOCAB, WIDTH), norm(small["model.norm.weight"])
    known = config["vocab_size"]
    embedding[:known, :SMALL] = head[:known, :SMALL] = small["model.embed_tokens.weight"]
    # One faint, constant channel keeps the tokens that the tokenizer lacks from ever being drawn.
    embedding[:, SMALL], final[SMALL], head[known:, SMALL] = 0.01, 1000, -1000
    return {"model.embed_tokens.weight": embedding, "lm_head.weight": head, "model.norm.weight": final}


def shard(number: int) -> dict[str, str]:
    path = folder / f"model-{number + 1:05}-of-{LAYERS + 1:05}.safetensors"
    return save(path, layer(number) if number < LAYERS else ends())


with ThreadPoolExecutor(8) as pool:
    files = {name: file for each in pool.map(shard, range(LAYERS, -1, -1)) for name, file in each.items()}
size = sum(path.stat().st_size for path in folder.glob("*.safetensors"))
index = {"metadata": {"total_size": size}, "weight_map": files}
(folder / "model.safetensors.index.json").write_text(json.dumps(index))
save(source / "model.safetensors", small)
(source / "int8.npz").unlink()
