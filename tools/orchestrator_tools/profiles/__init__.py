"""Reads a trace of PyTorch's profiler, which SGLang and vLLM write, and says where a step's time went."""

import re


def is_trace(beginning: bytes) -> bool:
    return (
        beginning.lstrip().startswith(b"{") and re.search(rb'(?<!\\)"traceEvents"\s*:', beginning) is not None
    )
