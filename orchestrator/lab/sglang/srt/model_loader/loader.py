"""Read a safetensors checkpoint."""

import json
from pathlib import Path

import numpy as np

from ..layers.linear import Tensor

DTYPES = {"F32": "<f4", "I64": "<i8", "BOOL": "?"}


def read_safetensors(folder: str) -> dict[str, Tensor]:
    path = Path(folder, "model.safetensors")
    if not path.is_file():
        raise RuntimeError(f"Cannot find any model weights with `{folder}`")
    raw = path.read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    header = json.loads(raw[8:start])
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        if entry["dtype"] not in DTYPES:
            raise ValueError(f"Unsupported dtype {entry['dtype']} for tensor {name}")
        begin, end = entry["data_offsets"]
        values = np.frombuffer(raw[start + begin : start + end], DTYPES[entry["dtype"]])
        tensors[name] = values.reshape(entry["shape"]).copy()
    return tensors


class Checkpoint:
    """Hands a model its weights. One that the file lacks silently keeps a random initial value."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self.tensors = tensors

    def take(self, name: str, *shape: int) -> Tensor:
        if name not in self.tensors:
            initial = np.random.default_rng(0).normal(0, shape[-1] ** -0.5, shape)
            self.tensors[name] = initial.astype(np.float32)
        found = self.tensors[name]
        assert found.shape == shape, f"Attempted to load weight {name} {found.shape} into parameter {shape}"
        return found
