import torch
from vllm.platforms.cpu import CpuPlatform
from vllm.platforms.interface import CpuArchEnum

from . import kernels


class PlainCpuPlatform(CpuPlatform):
    @classmethod
    def get_cpu_architecture(cls):
        # On x86, vLLM 0.35.0 needs triton-cpu. On any other CPU it has a model runner that does not.
        return CpuArchEnum.OTHER

    @classmethod
    def import_kernels(cls):
        for name, kernel in vars(kernels).items():
            if getattr(kernel, "__module__", None) == kernels.__name__:
                setattr(torch.ops._C, name, kernel)
