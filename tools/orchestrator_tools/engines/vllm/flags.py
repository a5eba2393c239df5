"""How vLLM spells the flags that we read or set. Its own --help supplies all the others."""

import re
from typing import Any

from orchestrator_tools.engines.options import Option, Syntax, switch, valued

OPTIONS = (
    valued("--speculative-config", "-sc"),
    valued("--compilation-config", "-cc"),
    valued("--tensor-parallel-size", "-tp"),
    valued("--pipeline-parallel-size", "-pp"),
    valued("--data-parallel-size", "-dp"),
    valued("--quantization", "-q"),
    *map(valued, ["--max-num-batched-tokens", "--profiler-config", "--worker-extension-cls"]),
    valued("--attention-config", "-ac"),
    valued("--gpu-memory-utilization", "--device-memory-utilization"),
    *map(
        valued, ["--model", "--host", "--port", "--config", "--dtype", "--kv-cache-dtype", "--hf-overrides"]
    ),
    *map(
        valued, ["--max-model-len", "--max-num-seqs", "--max-cudagraph-capture-size", "--attention-backend"]
    ),
    *map(switch, ["--enforce-eager", "--enable-prefix-caching", "--trust-remote-code"]),
    Option(("--api-key",)),
    Option(("--served-model-name",)),
)
SHORTCUTS = {
    "--spec-method": "--speculative-config.method",
    "--spec-model": "--speculative-config.model",
    "--spec-tokens": "--speculative-config.num_speculative_tokens",
}

SYNTAX = Syntax(OPTIONS, positional="--model", shortcuts=SHORTCUTS, negatable=True)
SIZE_SUFFIXES = {"k": 10**3, "K": 2**10, "m": 10**6, "M": 2**20}


def size(value: Any) -> Any:
    """`32k` or `32K` as the number that it stands for. Any other value stays as it is."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([kKmM])", str(value))
    return int(float(match[1]) * SIZE_SUFFIXES[match[2]]) if match else value
