"""What a search never takes away, not even for one trial, and what it never adds.

It goes by the words in a name, so that it also holds for flags and variables that we have never seen.
"""

import re
from typing import Any

from orchestrator_tools.engines.intent import owners_intent
from orchestrator_tools.engines.names import words_of
from orchestrator_tools.shell.secrecy import secrets_among

_ADDRESSES = "(?<!no-)host|hostname|ports?|uds|sockets?|addr|address|ip|ifname|url|endpoint|rpc"
_KEYS = "keys?(?!-value)|token$|secret|password|ssl|tls|certs?|auth|credentials?|jwt"
_WORDS = [
    _ADDRESSES,
    "api-prefix|headless|disaggregation",
    _KEYS,
    # Who may do what
    "(?<!dry-)allowed|cors|origins?|middleware|webui|ui|^(no-)?(slots|props)|docs|trust|sandbox|admin|dev-mode",
    "insecure|usage|track|telemetry|limit-mm|disable-api|allow(?!-auto-truncate)|h11|headers?|plugins?",
    "weights-only|checksum|tools-runtime",
    # What is logged
    "logs?|logging|metrics|traces?|otlp|verbosity|stats",
    # Served names, revisions, paths, proxies and offline switches
    "alias|served|tags|revision|version|paths?|dir|(?<!template-)file|folder|home|root|proxy|offline",
    "^config$|files|filesize|modelscope",
    # Which model it serves, and as what
    "^model$|model$|models|^model-(impl|draft|vocoder)|hf-repo|-hf$|docker-repo|(?<!^spec)-default$|^fim",
    "^tokenizer|mmproj|loras?|control-vector",
    "load-format|quantization|embeddings?|rerank|reranking|^task|^runner|^convert|multimodal|model-only",
    # Its devices
    "devices?|gpus?|ngl|split-mode|tensor-split|[tpde]p|parallel-size|expert-parallel|nnodes|node-rank",
    "driver-capabilities|require-cuda|product-name",  # NVIDIA's images set these for the container runtime
    "dist|distributed|world-size|ranks?|data-parallel",
    # The memory that it needs
    "ctx-size|context-length|max-model-len|longer-context|long-max-model|max-total-tokens|mem-fraction",
    "memory|kvcache-space|swap-space|cpu-moe|ncmoe|cpu-offload|override-tensor|fit",
]
_NEVER = re.compile(rf"\b({'|'.join(_WORDS)})\b")
# The keys of a JSON flag are mostly the model's own, such as `rope_theta`, so fewer words protect them.
_NEVER_AS_KEY = re.compile(rf"\b({_ADDRESSES}|{_KEYS}|trust|revision|^model$|kv-(role|rank|connector))\b")
_GRANTS = re.compile(r"\b(allow|tools|agent|mcp|custom-logit|embeds|media|return|expose)\b")
_PATH_OR_ADDRESS = re.compile(r"(~|\.\.?)?/[\w.~@+-]|\w+://")

# A flag that is to be added is also known by the words of its help.
_ACCESS_LOGS_OR_ROUTES = re.compile(
    r"\b(endpoints?|routes?|router|apis?|https?|rest|grpc|cors|ui|serve[sd]?|expos\w*|listen\w*|urls?|auth\w*"
    r"|\w*trust\w*|secur\w*|download\w*|remote|log(s|ged|ging)?|metrics?|timings|progress|dump\w*|trac(e|es|ing)"
    r"|profil\w*|debug\w*|exit)\b|\s/\w",
    re.IGNORECASE,
)
_WHAT_IT_SERVES = re.compile(  # or where its weights and cache lie
    r"template|assistant|escape|sampl|penal|normaliz|multimodal|sliding.window|offload|memory-map|warmup"
    r"|deprecated",
    re.IGNORECASE,
)
_LINK = re.compile(r"\(https?://\S+\)")

_HOLDS_DRAFTS_BACK = re.compile(r"^spec.*\b(min|disable|max-model-len)\b")
_SPECULATES = re.compile(
    r"^spec.*(algorithm|method|type$|config|num-steps|num-draft|topk|n-max|n-min|p-min|num-speculative)"
)
_TURNS_SPECULATION_ON = re.compile(r"^spec.*(algorithm|method|-type$)")


def is_off_limits(name: str, value: Any) -> bool:
    """`name` is a flag, perhaps with the dotted key of a JSON flag, or a variable."""
    words = words_of(name)
    if isinstance(value, dict) and any(is_off_limits(f"{name}.{key}", each) for key, each in value.items()):
        return True
    flag, _, key = words.partition(".")
    protected = _NEVER.search(flag) or _NEVER_AS_KEY.search(key) or _TURNS_SPECULATION_ON.search(words)
    names_a_place = isinstance(value, str) and _PATH_OR_ADDRESS.match(value) and "template" not in words
    return bool(protected or names_a_place or secrets_among({name: value}))


def grants_access(name: str) -> bool:
    """Such a flag may be taken away, but never brought back: someone may have dropped it on purpose."""
    return _GRANTS.search(words_of(name)) is not None


def may_add(flag: str, description: str) -> bool:
    """An error can quote a client's words, so that it names a flag is no reason to trust that flag."""
    is_guarded = is_off_limits(flag, None) or grants_access(flag) or owners_intent({flag: None})
    return not (is_guarded or _ACCESS_LOGS_OR_ROUTES.search(f"{flag} {_LINK.sub('', description)}"))


def may_switch_off(flag: str, description: str) -> bool:
    """With no error to ask for it, only how the server computes may change, and not what it serves."""
    return may_add(flag, description) and not _WHAT_IT_SERVES.search(f"{flag} {description}")


def shapes_speculation(name: str) -> bool:
    """A deeper draft raises accept length under any fault, so its shape is seldom the cause of a low one."""
    return _SPECULATES.search(words_of(name)) is not None


def holds_drafts_back(name: str, value: Any) -> bool:
    """A least length, a threshold or a cut-off, or a length of none."""
    if _HOLDS_DRAFTS_BACK.search(words_of(name)):
        return bool(value)
    return shapes_speculation(name) and value == 0
