"""What SGLang 1.0.1 needs of the compiled packages that are too large to carry.

sgl_kernel: RMSNorm in PyTorch.
flashinfer: absent. SGLang's tree sampler needs its headers, so SGLang's own Triton port is used.
cutlass: absent, so the fused gate/up GEMM says that it does not apply.

What the rig cannot start without is made the default, so that a trial which takes it away still starts.
"""

import os
import sys

from absent_kernels import stand_in

if "sglang.launch_server" in sys.orig_argv:
    sys.argv[1:1] = os.environ.get("RIG_DEFAULTS", "").split()
os.environ.setdefault("SGLANG_SKIP_SGL_KERNEL_VERSION_CHECK", "1")
os.environ.setdefault("SGLANG_UNIFIED_RADIX_TREE_CORE_BACKEND", "python")  # Rust's needs a newer PyTorch

# SGLang's own modules that need a missing package. The backends are imported only for isinstance().
BACKENDS = ("dsa", "deepseek_v4", "flashattention", "flashmla")
REPLACED = [
    "sglang.kernels.ops.speculative.sampling",
    "sglang.kernels.ops.gemm.cutedsl_dual_gemm",
    *(f"sglang.srt.layers.attention.{name}_backend" for name in BACKENDS),
]


def rmsnorm(x, weight, eps=1e-6, out=None, enable_pdl=None):
    from torch.nn.functional import rms_norm

    result = rms_norm(x, weight.shape, weight, eps)
    return result if out is None else out.copy_(result)


def fused_add_rmsnorm(x, residual, weight, eps=1e-6, enable_pdl=None):
    rmsnorm(residual.add_(x), weight, eps, out=x)


def fast_topk(values, topk, dim):
    return values.max(dim=dim, keepdim=True) if topk == 1 else values.topk(topk, dim=dim)


def tree_sampling(*args, **kwargs):
    from sglang.kernels.ops.speculative import target_only_sampling as port

    return port.tree_speculative_sampling_target_only_triton(*args, **kwargs)


WRITTEN = {
    "rmsnorm": rmsnorm,
    "fused_add_rmsnorm": fused_add_rmsnorm,
    "fast_topk": fast_topk,
    "tree_speculative_sampling_target_only": tree_sampling,
    "weak_ref_tensor": lambda tensor: tensor,  # a strong reference only costs memory
    "is_arch_support_pdl": lambda: True,
    "can_use_dual_gemm": lambda *_: False,
    "DualGemmQuantMode": type("DualGemmQuantMode", (), {"UNQUANT": 0}),
}


def is_absent(name):
    has_own_fallback = name == "sgl_kernel.scalar_type"  # SGLang takes it on an ImportError
    return name in REPLACED or (name.partition(".")[0] == "sgl_kernel" and not has_own_fallback)


stand_in(is_absent, lambda module: vars(module).update(WRITTEN))
