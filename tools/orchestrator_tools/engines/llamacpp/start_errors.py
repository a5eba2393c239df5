"""What llama-server prints when it cannot start."""

from orchestrator_tools.engines.logs import fatal

SIGNATURES = [
    *fatal(
        "removed-flag",
        "Use the flag that the message names instead.",
        'error while handling {} "{flag}": the argument has been removed. {use}',
    ),
    *fatal(
        "unknown-flag",
        "Remove the flag, or write it as --help does, with a space before its value.",
        "error: invalid argument: {flag}",
    ),
    *fatal("bad-value", "Give the flag a value that --help lists.", 'error while handling {} "{flag}"'),
    *fatal(
        "port-taken",
        "Find what listens on the port, and stop it if it is a stale copy of this server.",
        "couldn't bind HTTP server socket",
    ),
    *fatal("model-missing", "Correct the model's path.", "failed to open GGUF file"),
    *fatal(
        "model-damaged",
        "Download the GGUF file again and check its hash.",
        "data is not within the file bounds",
        "invalid magic characters",
    ),
    *fatal("unknown-architecture", "Install a newer build of llama.cpp.", "unknown model architecture"),
    *fatal(
        "needs-flash-attention",
        "Launch with --flash-attn on, or without a quantized --cache-type-v.",
        "V cache quantization requires flash_attn",
    ),
    *fatal("no-kv-room", "Lower --ctx-size.", "failed to allocate buffer for kv cache"),
    *fatal(
        "out-of-memory",
        "Lower --gpu-layers or --ctx-size, or free the device.",
        "unable to allocate {}buffer",
        "failed to allocate {}buffer",
        vague=True,
    ),
]
