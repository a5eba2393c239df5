"""What a search never takes away, not even for one trial.

It goes by the words in a name, so that it also holds for flags and variables that we have never seen.
"""

import re
from typing import Any

from orchestrator_tools.secrecy import secrets_among

_WORDS = [
    # Where it listens
    "(?<!no-)host|hostname|ports?|uds|sockets?|addr|address|ip|ifname|url|endpoint|rpc|api-prefix|headless",
    # Keys and TLS
    "keys?|token$|secret|password|ssl|tls|certs?|auth|credentials?|jwt",
    # Who may do what
    "(?<!dry-)allowed|cors|origins?|middleware|webui|ui|^(no-)?(slots|props)|docs|trust|sandbox|admin|dev-mode",
    "insecure|usage|track|telemetry|limit-mm|disable-api",
    # What is logged
    "logs?|logging|metrics|traces?|otlp|verbosity|stats",
    # Served names, revisions, paths, proxies and offline switches
    "alias|served|tags|revision|version|paths?|dir|(?<!template-)file|folder|home|root|proxy|offline",
    "^config$",
    # Which model it serves, and as what
    "^model$|model$|models|^model-(impl|draft|vocoder)|hf-repo|-hf$|docker-repo|(?<!^spec)-default$|^fim",
    "^tokenizer|mmproj|loras?|control-vector",
    "load-format|quantization|embeddings?|rerank|reranking|^task|^runner|^convert",
    # Its devices
    "devices?|gpus?|ngl|split-mode|tensor-split|[tpde]p|parallel-size|expert-parallel|nnodes|node-rank",
    "driver-capabilities|require-cuda|product-name",  # NVIDIA's images set these for the container runtime
    "dist|distributed|world-size|local-rank",
    # The memory that it needs
    "ctx-size|context-length|max-model-len|longer-context|long-max-model|max-total-tokens|mem-fraction",
    "memory|kvcache-space|swap-space|cpu-moe|ncmoe|cpu-offload|override-tensor|fit",
]
_NEVER = re.compile(rf"\b({'|'.join(_WORDS)})\b")
_PATH_OR_ADDRESS = re.compile(r"(~|\.\.?)?/[\w.~@+-]|\w+://")
_OWN_PREFIX = re.compile(r"^(llama-arg|[a-z]+)-")

_SPECULATES = re.compile(
    r"^spec.*(algorithm|method|type$|config|num-steps|num-draft|topk|n-max|n-min|p-min|num-speculative)"
)
_TURNS_SPECULATION_ON = re.compile(r"^spec.*(algorithm|method|-type$)")


def is_off_limits(name: str, value: Any) -> bool:
    """`name` is a flag, perhaps with the dotted key of a JSON flag, or a variable."""
    words = _words(name)
    # The keys of a JSON flag are mostly the model's own, and are fair game.
    flag, _, key = words.partition(".")
    protected = _NEVER.search(flag) or key in ("model", "revision") or _TURNS_SPECULATION_ON.search(words)
    names_a_place = isinstance(value, str) and _PATH_OR_ADDRESS.match(value) and "template" not in words
    return bool(protected or names_a_place or secrets_among({name: value}))


def shapes_speculation(name: str) -> bool:
    return _SPECULATES.search(_words(name)) is not None


def _words(name: str) -> str:
    words = name.lower().replace("_", "-")
    return words.lstrip("-") if name.startswith("-") else _OWN_PREFIX.sub("", words)
