"""What vLLM 0.35.0 needs of its compiled extensions, which are too large to carry.

The launch asks for Triton attention, and for vLLM's own PyTorch forms of the norms and RoPE.
"""

from absent_kernels import stand_in

EXTENSION = "vllm._C_stable_libtorch"
FLASH_ATTENTION = "vllm.vllm_flash_attn"
COMPILER_PASSES = "vllm.compilation.passes.pass_manager"  # imported even with compilation off
CUTLASS_QUERIES = (
    "cutlass_scaled_mm_supports_fp8",
    "cutlass_scaled_mm_supports_block_fp8",
    "cutlass_scaled_mm_supports_fp4",
    "cutlass_group_gemm_supported",
)


def silu_and_mul(out, x):
    from torch.nn.functional import silu

    gate, up = x.chunk(2, dim=-1)
    out.copy_(silu(gate) * up)


def get_cuda_view_from_cpu_tensor(pinned):
    """Pinned memory has the same address on the GPU."""
    import torch

    device, memory = torch.device("cuda", torch.cuda.current_device()), pinned.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(memory.data_ptr(), device, memory.nbytes())
    view = torch.empty(0, dtype=pinned.dtype, device=device)
    view.set_(storage, pinned.storage_offset(), pinned.shape, pinned.stride())
    view.keeps_alive = pinned
    return view


def fill(module):
    import torch

    if module.__name__ == EXTENSION:
        operations = torch.ops._C
        operations.silu_and_mul = silu_and_mul
        operations.get_cuda_view_from_cpu_tensor = get_cuda_view_from_cpu_tensor
        operations.weak_ref_tensor = lambda tensor: tensor  # a strong reference only costs memory
        for query in CUTLASS_QUERIES:
            setattr(operations, query, lambda *_: False)
        torch.accelerator.empty_host_cache = lambda: None  # PyTorch 2.11 lacks it
    elif module.__name__.startswith(FLASH_ATTENTION):
        module.FA2_AVAILABLE = module.FA3_AVAILABLE = False
        module.is_fa_version_supported = lambda *_: False
        module.fa_version_unsupported_reason = lambda *_: "it is not installed"


stand_in(lambda name: name in (EXTENSION, COMPILER_PASSES) or name.startswith(FLASH_ATTENTION), fill)
