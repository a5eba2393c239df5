"""The CPU kernels that SGLang 1.0.1 calls for a Llama model, in plain PyTorch. Others raise."""

from types import SimpleNamespace

import torch
from absent_packages import Absent

from .attention import decode_attention_cpu, extend_attention_cpu
from .speculation import *  # noqa: F403

__getattr__ = Absent(__name__).__getattr__
torch.ops.sgl_kernel.decode_attention_cpu = decode_attention_cpu
torch.ops.sgl_kernel.extend_attention_cpu = extend_attention_cpu


def _hash_of_each_column(seeds, positions, columns):
    """Seeded sampling needs only that equal inputs give equal noise."""
    generators = (
        torch.Generator().manual_seed(hash(pair) % 2**63)
        for pair in zip(seeds.tolist(), positions.tolist(), strict=True)
    )
    return torch.stack([torch.randint(2**32, columns.shape, generator=each) for each in generators]).to(
        torch.uint32
    )


torch.ops.sgl_kernel.murmur_hash32_cpu = SimpleNamespace(default=_hash_of_each_column)
