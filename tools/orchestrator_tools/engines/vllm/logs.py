"""The lines of vLLM's log that we read. No route gives its settings, so most come from here."""

import re
from typing import Any

from orchestrator_tools.engines.common import known
from orchestrator_tools.engines.logs import Line

VERSION = Line("Initializing a V1 LLM engine (v{word}) with config: ")
CONFIG = Line("Initializing a V1 LLM engine {}with config: {rest}")
ARCHITECTURE = Line("Resolved architecture: {word}")
AUX_LAYERS = Line("Using Eagle3 auxiliary layers from {}: {rest}")
ARGUMENTS = Line("non-default args: {rest}")
ATTENTION = Line("Using {word} attention backend out of potential backends")
PREFILL_BATCH = Line("Chunked prefill is enabled with max_num_batched_tokens={n}")
CACHE_TOKENS = Line("KV cache size: {rest}")
ACCEPT_LENGTH = Line("Mean acceptance length: {n}")

# Names in the printed configuration, where they differ from their flag's.
PRINTED = {"max_model_len": "max_seq_len", "device": "device_config"} | {
    name: name
    for name in (
        "model",
        "served_model_name",
        "dtype",
        "quantization",
        "kv_cache_dtype",
        "tensor_parallel_size",
        "pipeline_parallel_size",
        "enforce_eager",
        "enable_prefix_caching",
        "enable_chunked_prefill",
        "max_cudagraph_capture_size",
        "max_decode_cudagraph_capture_requests",
    )
}
PRINTED_SPECULATION = {"method": "method", "model": "model", "num_speculative_tokens": "num_spec_tokens"}


def argument_names(log: str) -> list[str]:
    return re.findall(r"'(\w+)': ", ARGUMENTS.first(log) or "")


def printed_settings(printed: str) -> dict[str, Any]:
    settings = known({flag: _printed_value(printed, name) for flag, name in PRINTED.items()})
    if draft := re.search(r"SpeculativeConfig\((.*?num_spec_tokens=\w+)", printed):
        values = {key: _printed_value(draft[1], name) for key, name in PRINTED_SPECULATION.items()}
        settings["speculative_config"] = known(values)
    return settings


def cache_tokens(log: str) -> int | None:
    count = re.match(r"(\d[\d,]*) tokens", CACHE_TOKENS.first(log) or "")
    return int(count[1].replace(",", "")) if count else None


def graphs_on(printed: str, effective: dict[str, Any]) -> bool | None:
    if "enforce_eager" not in effective:
        return None
    return not effective["enforce_eager"] and not re.search(r"'cudagraph_mode': <CUDAGraphMode.NONE", printed)


def _printed_value(text: str, name: str) -> Any:
    match = re.search(rf"(?<![\w.]){name}(?:=|': )(?:'([^']*)'|([^,)}}]*))", text)
    if match is None or match[1] is not None:
        return match and match[1]
    word = match[2].removeprefix("torch.")
    return int(word) if word.isdigit() else {"True": True, "False": False, "None": None}.get(word, word)
