"""`--against model` on real engines on the CPU, marked against a key.

Usage: python -m benchmarks.model layers [float32 | bfloat16] | quantized [TYPE...] | recall
"""

import json
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tests.comparing.test_against_on_llama import requantized
from tests.support import transformers
from tests.support.cpu_engines.checkout import LLAMA, Checkout
from tests.support.cpu_engines.servers import SGLANG, serve
from tests.support.llama import llama_server, model_flags
from tests.support.running import as_json

LAYERS = "sglang/srt/layers"
ALLOWED = ["memory_gib=4", "minutes=9"]


class Fault(NamedTuple):
    name: str
    only_in: int | None  # None: in every layer, so the first is layer 0
    module: str
    file: str
    right: str
    wrong: str


ATTEND, ROTATE = "self.attn(q, k, v, forward_batch)", "self.rotary_emb(positions, q, k)"
MLP, SILU = "self.mlp(hidden_states, forward_batch=forward_batch)", "F.silu(x[..., :d])"
FAULTS = [
    Fault("scores scaled by 0.8", 7, "attention", LLAMA, ATTEND, ATTEND.replace("(q,", "(0.8 * q,")),
    Fault("no RoPE", 12, "attention", LLAMA, ROTATE, "(q, k)"),
    Fault("positions doubled", None, "attention", f"{LAYERS}/rotary_embedding/base.py",
          "self.cos_sin_cache.index_select(0, positions)", "self.cos_sin_cache[2 * positions]"),
    Fault("value heads out of order", 21, "attention", LLAMA,
          ATTEND, ATTEND.replace("v,", "v.roll(64, -1),")),
    Fault("output halved", 26, "attention", LLAMA,
          "self.o_proj(attn_output)", "self.o_proj(attn_output / 2)"),
    Fault("GELU for SiLU", None, "MLP", f"{LAYERS}/activation.py", SILU, "F.gelu(x[..., :d])"),
    Fault("output scaled by 1.1", 4, "MLP", LLAMA, MLP, f"1.1 * {MLP}"),
    Fault("gate and up swapped", 17, "MLP", LLAMA, "self.act_fn(gate_up)",
          "self.act_fn(gate_up.roll(gate_up.shape[-1] // 2, -1))"),
    Fault("epsilon of 0.001", None, "norm", f"{LAYERS}/layernorm.py",
          "torch.rsqrt(variance + self.variance_epsilon)", "torch.rsqrt(variance + 1e-3)"),
    Fault("one added to the weight", 15, "norm", f"{LAYERS}/layernorm.py",
          "(x * self.weight).to(orig_dtype)", "(x * (1 + self.weight)).to(orig_dtype)"),
]  # fmt: skip
# A start takes minutes, so all are planted at once, and a file says which one is in force.
SWITCH = """
import builtins, os

def planted(number, layer):
    with open(os.environ["PLANTED"]) as file:
        return layer in (None, getattr(planted, "layer", None)) and file.read() == str(number)

builtins.planted = planted
"""
EACH_LAYER = "            hidden_states = self.layers[i](\n"


def plant(checkout: Checkout) -> list[str]:
    """The commit of each fault."""
    checkout.commit("Add a switch", "sglang/__init__.py", "\n", f"\n{SWITCH}")
    checkout.commit("Count along", LLAMA, EACH_LAYER, f"            planted.layer = i\n{EACH_LAYER}")
    lines = (
        f"({each.wrong} if planted({at}, {each.only_in}) else {each.right})" for at, each in enumerate(FAULTS)
    )
    return [
        checkout.commit("A change", each.file, each.right, line)
        for each, line in zip(FAULTS, lines, strict=True)
    ]


def reach(server: Any) -> list[Any]:
    return ["--local", "--exec-prefix", shlex.join(server.exec_prefix), "--port", server.port, "--yes"]


def mark(is_right: bool, *words: Any) -> bool:
    print("ok  " if is_right else "FAIL", *words, flush=True)
    return is_right


def layers(folder: Path, dtype: str = "float32") -> Iterator[bool]:
    checkout, switch = Checkout.create(folder / "engine"), folder / "planted"
    commits = plant(checkout)
    switch.write_text("")
    flags = ["--dtype", dtype, "--debug-tensor-dump-output-folder", folder / "dumps"]
    with serve(SGLANG, folder, *flags, env=checkout.env | {"PLANTED": str(switch)}) as server:

        def compare() -> Any:
            words = ["layer_compare", *ALLOWED, *reach(server), "--against", "model"]
            done = as_json(folder, "tool", *words, timeout=1800)
            assert done["ok"], done
            return done["result"]

        sound = compare()
        yield mark(
            sound["first"] is None, "sound:", {e["module"]: max(e["values"]) for e in sound["by_layer"]}
        )
        for at, (fault, commit) in enumerate(zip(FAULTS, commits, strict=True)):
            switch.write_text(str(at))
            found = compare()
            first, leads = found["first"] or {}, [each["commit"] for each in found["leads"]]
            is_right = (first.get("layer"), first.get("module")) == (fault.only_in or 0, fault.module)
            place = f"lead {leads.index(commit) + 1} of {len(leads)}" if commit in leads else "no lead"
            yield mark(is_right, f"{fault.module}, {fault.name}: {json.dumps(first)}, {place}")


def quantized(folder: Path, *kinds: str) -> Iterator[bool]:
    """Each is sound, so each must agree."""
    for kind in kinds or ("Q6_K", "Q5_0", "Q4_K_M", "Q4_0", "Q2_K"):
        with llama_server(folder, *model_flags(), "-m", requantized(folder, kind)) as server:
            words = ["--local", "--port", server.port, "--yes", *transformers.against_model()]
            as_json(folder, "tool", "model_score", *ALLOWED, *words, timeout=1800)
            found = as_json(folder, "tool", "divergence", *words, timeout=900)["result"]
        yield mark(
            found["agrees"], kind, {name: found[name] for name in ("divergence", "weight_bits", "line")}
        )


# Each with the tier that the user gives it. The sixth forgets all but the first 4 and the last 300 tokens.
FORGETFUL = "v = v * ((positions < 4) | (positions > positions[-1] - 300))[:, None]"
PATCHES = [
    ("high", "Rotate in two steps", LLAMA, f"q, k = {ROTATE}", f"rotated = {ROTATE}\n        q, k = rotated"),
    ("high", "Reshape the positions", f"{LAYERS}/rotary_embedding/base.py",
     "= positions.flatten()", "= positions.reshape(-1)"),
    ("high", "Take the scale by a root", LLAMA, "self.head_dim**-0.5", "1 / self.head_dim**0.5"),
    ("medium", "Square by a product", f"{LAYERS}/layernorm.py", "x_var.pow(2)", "(x_var * x_var)"),
    ("medium", "Spell SiLU out", f"{LAYERS}/activation.py", SILU, "x[..., :d] * x[..., :d].sigmoid()"),
    ("low", "Skip idle values", LLAMA,
     f"attn_output = {ATTEND}", f"{FORGETFUL}\n        attn_output = {ATTEND}"),
    ("medium", "Zero the attention's output", f"{LAYERS}/attention/intel_amx_backend.py",
     "torch.empty_like(q)", "torch.zeros_like(q)"),
    ("low", "Name the MLP's output", LLAMA,
     "x, _ = self.down_proj(x)\n        return x", "down, _ = self.down_proj(x)\n        return down"),
]  # fmt: skip


def recall(folder: Path) -> Iterator[bool]:
    checkout = Checkout.create(folder / "engine")
    listed = [{"commit": checkout.commit(*patch), "tier": tier} for tier, *patch in PATCHES]
    (folder / "suspects.yaml").write_text(json.dumps(listed))
    with serve(SGLANG, folder, env=checkout.env) as server:
        given = ["--var", f"suspects={folder / 'suspects.yaml'}", "--var", "length=800"]
        result = as_json(folder, "run", "long_context_recall", *given, *reach(server), timeout=3600)
    blamed = [each["culprit"] for each in result["hypotheses"] if each["cause"]]
    is_right = result["outcome"] == "fixed" and blamed == [f"{listed[5]['commit'][:8]} {PATCHES[5][1]}"]
    yield mark(is_right, blamed, {name: result[name] for name in ("outcome", "before", "after", "restarts")})


if __name__ == "__main__":
    rigs: dict[str, Any] = {each.__name__: each for each in (layers, quantized, recall)}
    if not sys.argv[1:] or sys.argv[1] not in rigs:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        marks = list(rigs[sys.argv[1]](Path(scratch), *sys.argv[2:]))
    print(f"{sum(marks)} of {len(marks)} ended rightly.")
    sys.exit(not all(marks))
