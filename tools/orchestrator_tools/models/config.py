"""One spelling for a model's settings, whatever its format and however they are nested."""

import math
import re
from typing import Any

from orchestrator_tools.models.headers import Header

Config = dict[str, Any]

# Where a wrapper, or a draft in the speculators format, keeps the language model's settings.
NESTS = ("thinker_config", "llm_config", "language_config", "text_config", "transformer_layer_config")
GGUF_NAMES = {
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "rope.freq_base": "rope_theta",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "attention.sliding_window": "sliding_window",
    "nextn_predict_layers": "num_nextn_predict_layers",
}
GGUF_SCALING = {
    "rope.scaling.type": "rope_type",
    "rope.scale_linear": "factor",  # the older key
    "rope.scaling.factor": "factor",
    "rope.scaling.original_context_length": "original_max_position_embeddings",
}
MTP_COUNTS = ("num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_layers", "num_mtp_modules")
ALWAYS_STATED = ("rope_theta", "rope_scaling")  # to leave out a part of RoPE is a statement too
# A smaller model of the same family differs in these, and is none the worse a draft for it.
_SIZE_OR_BOOKKEEPING = re.compile(
    r"^_|^(num|n)_|_(size|dim|count|length|rank|version|layers|types|config|map)$"
    r"|dtype|dropout|initializer|^(architectures|model_type|use_cache|tie_word_embeddings|pad.*token_id)$"
    r"|^(pretraining_tp|rope_parameters|chat_template)$"
)


def section(config: Config, key: str) -> Config:
    """A nested part of a config. It is often there, and null."""
    found = config.get(key)
    return found if isinstance(found, dict) else {}


def text_config(config: Config) -> Config:
    """The language model's settings, with the innermost winning."""
    flat = {key: value for key, value in config.items() if key not in NESTS and value is not None}
    for key in NESTS:
        flat |= text_config(section(config, key)) if section(config, key) else {}
    rope = section(flat, "rope_parameters")
    rope = section(rope, "full_attention") or rope
    if "rope_theta" in rope:
        flat["rope_theta"] = rope["rope_theta"]
    scaling = section(flat, "rope_scaling") or rope
    flat.pop("rope_scaling", None)
    kind = scaling.get("rope_type") or scaling.get("type")
    if kind not in (None, "default", "none"):
        details = {key: value for key, value in scaling.items() if key not in ("type", "rope_theta")}
        flat["rope_scaling"] = details | {"rope_type": kind}
    return flat


def gguf_config(header: Header) -> Config:
    """The file's own keys, and the commonest under Hugging Face's names too."""
    settings = gguf_text_config(header)
    common = ("hidden_size", "num_hidden_layers", "max_position_embeddings", "rope_theta", "vocab_size")
    own = {k: v for k, v in header.metadata.items() if not k.startswith("tokenizer.chat_template")}
    architecture = header.metadata.get("general.architecture")
    return {"architectures": [architecture], **{name: settings.get(name) for name in common}, **own}


def gguf_text_config(header: Header) -> Config:
    prefixes = (f"{header.metadata.get('general.architecture')}.", "tokenizer.ggml.")
    own = {
        key.removeprefix(prefix): value
        for key, value in header.metadata.items()
        for prefix in prefixes
        if key.startswith(prefix)
    }
    scaling = {name: own.pop(key) for key, name in GGUF_SCALING.items() if key in own}
    if scaling.get("factor") not in (None, 0, 1):
        scaling.setdefault("rope_type", "linear")  # as llama.cpp reads a factor with no type
    named = {GGUF_NAMES.get(key, key): value for key, value in own.items()}
    if header.vocabulary:
        named["vocab_size"] = len(header.vocabulary)
    return text_config(named | {"rope_scaling": scaling})


def differences(ours: Config, theirs: Config) -> dict[str, list[Any]]:
    """Between a draft and its target: the settings that both state, and state differently, sizes aside."""
    names = [name for name in ours if name in theirs and not _SIZE_OR_BOOKKEEPING.search(name)]
    pairs = {name: [ours.get(name), theirs.get(name)] for name in [*names, *ALWAYS_STATED]}
    return {name: pair for name, pair in pairs.items() if not same(*pair)}


def same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, int | float) and isinstance(theirs, int | float):
        return math.isclose(ours, theirs, rel_tol=1e-6)  # GGUF keeps 32 bits
    return bool(ours == theirs)


def missing_mtp(settings: Config, tensor_names: list[str], is_gguf: bool) -> str | None:
    """Quantizers and fine-tuners often drop the MTP layers, and leave the config as it was."""
    key = next((key for key in MTP_COUNTS if settings.get(key)), None)
    if key is None or not tensor_names:
        return None
    # They have a name of their own, or else follow the last ordinary layer.
    after_the_last = "" if is_gguf else rf"|layers\.{settings.get('num_hidden_layers')}\."
    if any(re.search(rf"mtp|nextn|eh_proj{after_the_last}", name) for name in tensor_names):
        return None
    return f"The config declares {key} = {settings[key]}, and the weights hold no MTP layer."
