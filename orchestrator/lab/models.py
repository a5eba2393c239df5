"""Write the target's and the draft's folders, as Hugging Face lays them out."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.lab.plan import Plan
from orchestrator.lab.training import ALPHABET, LENGTH, STREAMS, VOCABULARY, Weights, fit_draft, make_target

CONTEXT = 16384
DTYPE_NAMES = {"float32": "F32", "int64": "I64", "bool": "BOOL"}
OTHER_TOKENIZER_SHIFT = 3  # as if it had put three special tokens first


def safetensors(weights: Weights) -> bytes:
    header, data = {}, b""
    for name, values in sorted(weights.items(), key=lambda item: -item[1].itemsize):
        raw = values.astype(values.dtype.newbyteorder("<")).tobytes()
        offsets = [len(data), len(data) + len(raw)]
        header[name] = {
            "dtype": DTYPE_NAMES[values.dtype.name],
            "shape": values.shape,
            "data_offsets": offsets,
        }
        data += raw
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + data


def tokenizer(shift: int = 0) -> dict[str, Any]:
    """A tokenizer with one token for each byte."""
    vocab = {f"<0x{byte:02X}>": (byte + shift) % VOCABULARY for byte in range(VOCABULARY)}
    return {
        "version": "1.0",
        "added_tokens": [],
        "decoder": {"type": "ByteFallback"},
        "model": {"type": "BPE", "byte_fallback": True, "vocab": vocab, "merges": []},
    }


def model_files(config: dict[str, Any], weights: Weights, shift: int = 0) -> dict[str, bytes]:
    return {
        "config.json": json.dumps(config, indent=2).encode() + b"\n",
        "tokenizer.json": json.dumps(tokenizer(shift), indent=2).encode() + b"\n",
        "model.safetensors": safetensors(weights),
    }


def write_folder(folder: Path, files: dict[str, bytes]) -> Path:
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def write_hub_cache(folder: Path, files: dict[str, bytes]) -> Path:
    """A snapshot whose files are links into the cache's blobs."""
    repository = folder.parent / "hub" / f"models--acme--{folder.name.replace(' ', '-')}"
    blobs = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    revision = hashlib.sha256("".join(blobs.values()).encode()).hexdigest()[:40]
    write_folder(repository / "blobs", {blobs[name]: content for name, content in files.items()})
    write_folder(repository / "refs", {"main": revision.encode()})
    snapshot = write_folder(repository / "snapshots" / revision, {})
    for name, blob in blobs.items():
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    return snapshot


def write_models(plan: Plan, root: Path) -> tuple[Path, Path]:
    """Returns the folders of the target and the draft."""
    shared = {
        "model_type": "llama",
        "hidden_size": plan.hidden_size,
        "intermediate_size": 2 * plan.hidden_size,
        "vocab_size": VOCABULARY,
        "max_position_embeddings": CONTEXT,
        "rope_theta": 500000.0,
        "torch_dtype": "float32",
    }
    config = {"architectures": [plan.architecture], **shared}
    config |= {"num_hidden_layers": plan.num_layers, "index_topk": CONTEXT}
    draft_config = {"architectures": ["LlamaForCausalLMEagle3"], **shared}
    draft_config |= {"num_hidden_layers": 1, "draft_vocab_size": len(ALPHABET), **plan.draft.config}

    rng = np.random.default_rng(plan.seed)
    target = make_target(config, rng)
    tokens = plan.hidden_size if plan.draft.undertrained else STREAMS * LENGTH
    draft = fit_draft(config, target, plan.draft.layers or plan.default_layers, tokens, rng)
    shift = OTHER_TOKENIZER_SHIFT if plan.draft.other_tokenizer else 0
    draft |= {"d2t": draft["d2t"] + shift, "t2d": np.roll(draft["t2d"], shift)}
    for name in plan.draft.lost_tensors:
        del draft[name]

    write_draft = write_hub_cache if plan.draft.in_hub_cache else write_folder
    return (
        write_folder(root / plan.target_folder, model_files(config, target)),
        write_draft(root / plan.draft.folder, model_files(draft_config, draft, shift)),
    )
