"""The CPU kernels that SGLang 1.0.1 calls for a Llama model, in plain PyTorch. Others raise."""

import torch
from absent_packages import Absent

from .attention import decode_attention_cpu, extend_attention_cpu
from .speculation import *  # noqa: F403

__getattr__ = Absent(__name__).__getattr__
torch.ops.sgl_kernel.decode_attention_cpu = decode_attention_cpu
torch.ops.sgl_kernel.extend_attention_cpu = extend_attention_cpu
