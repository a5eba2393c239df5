"""Whether a flag, a variable or a setting can bear on what a model computes.

It goes by the words in a name. One that we have never seen may matter, and a search tries it.
"""

import re
from typing import Any

from orchestrator_tools.engines.intent import owners_intent
from orchestrator_tools.engines.names import words_of
from orchestrator_tools.values.difference import Bearing

MOST_FIRST: tuple[Bearing, ...] = ("yes", "maybe", "sampling", "no")

# Any two servers differ in these, so they are no differences.
_WHERE_AND_WHO = (
    r"(?<!no-)host|hostname|ports?|uds|sockets?|addr|address|ip|ifname|url|endpoint|api-prefix|proxy"
    r"|keys?(?!-value)|token$|secret|password|ssl|tls|certs?|credentials?"
    r"|logs?|logging|verbose|verbosity|alias|served|tags|^model$|^model-path$"
    r"|^tokenizer(-path)?$|hf-(repo|file)"
    r"|^config$|dir|folder|home|root|^(python|library-|slot-save-|media-)?path$"
    r"|visible-devices|base-gpu-id|^hub|offline|draft-(model-)?path|draft-model|model-draft"
)
_WORDS: dict[Bearing, str] = {
    "yes": r"rope|yarn|dtype|cache-type|quantization|overrides?|template|(?<!no-)jinja|sliding-window"
    r"|tokenizer-mode|quant|torchao|fp[48]|int[48]|accept-threshold|rejection-sample",
    "sampling": r"^temp|temperature|top-[kpn]|min-p|typical|penalty|repeat|dry|xtc|mirostat|dynatemp"
    r"|samplers?|sampling-(params|defaults|seq)|generation-config|seed|ignore-eos|predict|reasoning|parser",
    "no": r"threads?|batch|ubatch|batching|parallel|mmap|mlock|numa|repack|warmup|poll|prio|flash-attn"
    r"|cpu-(mask|range|strict)|timeout|metrics|slots?|props|webui|ui|perf|ram|checkpoints?|max-running"
    r"|max-num|mem-fraction|memory|total-tokens|ctx-size|context-length|max-model-len|graphs?|eager|sleep"
    r"|keep|interval|ranks|prefix-cache|prefix-caching|radix-cache|cache-prompt|kv-unified|chunked-prefill"
    r"|spec|speculation|speculative|draft|gpu-layers|fit|trust|cors|origins?",
}
_A_PLACE = re.compile(r"(~|\.\.?)?/[\w.~@+-]")
_A_FILE = re.compile(r"[\w.~@+/-]+\.[a-z]\w*")


def of(name: str) -> Bearing | None:
    """None for an address, a name, a path, a log or a key."""
    words = words_of(name) if name.startswith("-") or name.isupper() else words_of(f"--{name}")
    if owners_intent({name: True}):
        return "yes"
    if "template" not in words and re.search(rf"\b({_WHERE_AND_WHO})\b", words):
        return None
    return next((kind for kind, known in _WORDS.items() if re.search(rf"\b({known})\b", words)), "maybe")


def names_a_place(name: str, value: Any) -> bool:
    is_named_so = words_of(name).endswith(("file", "path", "lora"))
    return isinstance(value, str) and (is_named_so or _A_PLACE.match(value) is not None)


def may_name_a_file(name: str, value: Any) -> bool:
    return names_a_place(name, value) or (isinstance(value, str) and _A_FILE.fullmatch(value) is not None)
