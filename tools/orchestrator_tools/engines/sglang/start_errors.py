"""What SGLang prints when it cannot start."""

from orchestrator_tools.engines.logs import Line, fatal
from orchestrator_tools.engines.sglang.flags import NEW, OLD

SIGNATURES = [
    *fatal(
        "removed-flag",
        "Use what the message names instead.",
        Line("{flag} was removed in SGLang 1.0; {use}", NEW),
    ),
    *fatal(
        "no-kv-room",
        "Raise --mem-fraction-static, or spread the model over more GPUs.",
        "Not enough memory. Please try to increase --mem-fraction-static",
        Line("Loaded weights leave no GPU memory for the KV cache", NEW),
    ),
    *fatal(
        "graph-capture",
        "Lower --mem-fraction-static, or the largest batch that CUDA graphs capture.",
        "Capture cuda graph failed",
        Line("Capture prefill CUDA graph failed", NEW),
    ),
    *fatal(
        "gpu-occupied",
        "Find the process that holds memory on one of the GPUs.",
        "The memory capacity is unbalanced",
        raised=True,
    ),
    *fatal(
        "context-too-long",
        'Lower --context-length to the derived length. If it says "Target model\'s", the draft is shorter.',
        "is greater than the derived context_length ({limit})",
        raised=True,
    ),
    *fatal(
        "missing-eagle3-methods",
        "This target's model code cannot feed an EAGLE3 draft. Upgrade SGLang, or add the methods.",
        "set_eagle3_layers_to_capture",
        raised=True,
    ),
    *fatal(
        "tree-unsupported",
        "Set --speculative-eagle-topk 1, or choose another attention backend.",
        "trtllm_mha backend only supports topk = 1",
        "speculative_eagle_topk > 1 with page_size > 1",
    ),
    *fatal(
        "unknown-architecture",
        "Upgrade SGLang to a version that knows this model.",
        "has no SGlang implementation",
        "are not supported for now",
        raised=True,
    ),
    *fatal(
        "quantization-mismatch",
        "Remove --quantization: the checkpoint names its own.",
        "does not match the quantization",
    ),
    *fatal(
        "bad-tensor-parallel",
        "Choose a --tp-size that divides the model's attention heads.",
        " is not divisible by ",
        raised=True,
    ),
    *fatal("model-missing", "Correct the path, or finish the download.", "Cannot find any model weights"),
    *fatal(
        "port-taken",
        "Find what listens on the port, and stop it if it is a stale copy of this server.",
        "is used by a process already",
    ),
    *fatal(
        "killed",
        "The scheduler was killed, most often for want of host memory. Look for the OOM killer in dmesg.",
        Line("scheduler died during initialization (exit code: {}-9", NEW),
        Line("Exit code: {}-9", OLD),
        vague=True,
    ),
]
