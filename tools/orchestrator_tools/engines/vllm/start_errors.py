"""What vLLM prints when it cannot start."""

from orchestrator_tools.engines.logs import fatal

SIGNATURES = [
    *fatal(
        "gpu-occupied",
        "Free the GPU, or lower --gpu-memory-utilization.",
        "Free memory on device {}is less than",
    ),
    *fatal(
        "gpu-occupied",
        "Another process changed its GPU memory during the start. Start again.",
        "Error in memory profiling",
    ),
    *fatal(
        "no-kv-room",
        "Raise --gpu-memory-utilization, or spread the model over more GPUs.",
        "No available memory for the cache blocks",
    ),
    *fatal(
        "context-too-long",
        "Lower --max-model-len to a length that the model and the KV cache can hold.",
        "To serve at least one request{}the estimated maximum model length is {limit}",
        "To serve at least one request with the model's max seq len",
        "User-specified max_model_len {}is greater than the derived max_model_len ({}={limit}",
    ),
    *fatal(
        "bad-tensor-parallel",
        "Choose a --tensor-parallel-size that divides the attention heads and fits the visible GPUs.",
        "must be divisible by tensor parallel size",
        "World size ({}is larger than the number of available GPUs ({limit}",
    ),
    *fatal(
        "wrong-speculative-method",
        "The draft is not of the kind that --speculative-config names. Correct its method.",
        "Model architectures {}Eagle{} are not supported for now",
    ),
    *fatal(
        "unknown-architecture",
        "Upgrade vLLM to a version that knows this model.",
        "are not supported for now",
    ),
    *fatal(
        "missing-eagle3-methods",
        "This target's model code cannot feed an EAGLE3 draft. Use another method, or upgrade vLLM.",
        "Model does not support EAGLE3 interface",
    ),
    *fatal(
        "vocabulary-mismatch",
        "Use a draft with the target's tokenizer.",
        "Target and draft model should have the same vocabulary size",
    ),
    *fatal(
        "model-missing",
        "Correct the model's path, or log in to the hub that holds it.",
        "Invalid repository ID or local directory specified",
        "Cannot find any model weights",
    ),
    *fatal(
        "quantization-mismatch",
        "Remove --quantization: the checkpoint names its own.",
        "does not match the quantization",
    ),
    *fatal(
        "no-gpu", "Check the driver, and that the container can see a GPU.", "Failed to infer device type"
    ),
    *fatal("unsupported-dtype", "Launch with --dtype half.", "Bfloat16 is only supported on GPUs"),
]
