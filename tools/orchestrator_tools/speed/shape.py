"""What a model must read for a step of decoding, and compute for a prompt. This is pure arithmetic."""

import re
from dataclasses import dataclass

from orchestrator_tools.models.comparison import Contents
from orchestrator_tools.models.config import MTP_COUNTS, Config
from orchestrator_tools.speed.unknown import NoCeilingError
from orchestrator_tools.speed.weights import LAYER, Weights, weights_of

EXPERTS = ("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts", "expert_count")
CHOSEN = ("num_experts_per_tok", "experts_per_token", "top_k_experts", "moe_k", "expert_used_count")
_RECURRENT = re.compile(r"ssm|mamba|linear_attn|conv1d|A_log|time_mix|shortconv|\.conv\.")
_KEYS = re.compile(r"k_proj|kv_a_proj|attn_k\.|attn_kv_a")


@dataclass(frozen=True)
class Attention:
    layers: int  # that keep a cache; a recurrent layer's state does not grow
    windowed_layers: int
    window: int
    heads: int
    head_size: int
    kv_heads: int  # 1 under MLA, where every rank keeps the whole cache
    values: int  # that one layer caches for a token

    def attended(self, context: int) -> int:
        """The cached tokens that a new one reads, summed over the layers."""
        full_layers = self.layers - self.windowed_layers
        return full_layers * context + self.windowed_layers * min(context, self.window)

    def pairs(self, tokens: int) -> float:
        """Of a token in a prompt and an earlier one that it attends to, summed over the layers."""
        beyond_the_window = max(0, tokens - self.window)
        return (self.layers * tokens**2 - self.windowed_layers * beyond_the_window**2) / 2


@dataclass(frozen=True)
class Shape:
    weights: Weights
    attention: Attention
    layers: int
    chosen_share: float  # of the routed experts, by one token

    @property
    def is_plain(self) -> bool:
        """Dense, unquantized, and with attention in every layer."""
        weights = self.weights
        return not weights.experts.bytes and weights.bits == 16 and self.attention.layers == self.layers

    @property
    def active_parameters(self) -> float:
        weights = self.weights
        chosen = self.chosen_share * weights.experts.parameters
        return weights.always.parameters + weights.head.parameters + chosen

    @property
    def weight_bytes(self) -> int:
        return self.weights.always.bytes + self.weights.head.bytes + self.weights.experts.bytes

    def cache_bytes(self, context: int, value_bytes: float = 2, ranks: int = 1) -> float:
        """Of one request, on each rank. Ranks beyond the KV heads hold copies."""
        attention = self.attention
        return attention.attended(context) * attention.values * value_bytes / min(ranks, attention.kv_heads)

    def weight_bytes_read(self, tokens: int) -> float:
        """By one pass over so many tokens, each of which chooses its own experts."""
        unread = (1 - self.chosen_share) ** tokens * self.weights.experts.bytes
        return self.weight_bytes - unread

    def prefill_flops(self, tokens: int) -> float:
        """Only the last token goes through the head."""
        attention, head = self.attention, self.weights.head.parameters
        products = 2 * (self.active_parameters - head) * tokens + 2 * head
        return products + 4 * attention.heads * attention.head_size * attention.pairs(tokens)


def shape_of(contents: Contents) -> Shape:
    settings = contents.settings
    layers = _stated(settings, "num_hidden_layers", "n_layer", "num_layers")
    if layers is None:
        raise NoCeilingError("the model's config does not give its layers")
    if contents.is_gguf:  # which counts MTP layers among the others
        layers -= _stated(settings, *MTP_COUNTS) or 0
    weights = weights_of(contents, layers)
    return Shape(weights, _attention(settings, weights, layers), layers, _chosen_share(settings, weights))


def _chosen_share(settings: Config, weights: Weights) -> float:
    experts, chosen = _stated(settings, *EXPERTS), _stated(settings, *CHOSEN)
    if not weights.experts.bytes and (experts or 1) == 1 and (chosen or 1) == 1:
        return 1
    if not (weights.experts.bytes and experts and chosen and chosen <= experts):
        raise NoCeilingError("it is not known which of the model's experts a token reads")
    return chosen / experts


def _attention(settings: Config, weights: Weights, layers: int) -> Attention:
    heads, width = _stated(settings, "num_attention_heads", "n_head"), _stated(settings, "hidden_size")
    if heads is None or width is None:
        raise NoCeilingError("the model's config does not give its attention heads")
    head_size = _stated(settings, "head_dim", "attention.key_length") or width // heads
    kv_heads = _stated(settings, "num_key_value_heads", "num_kv_heads") or heads
    values = 2 * kv_heads * head_size
    if latent := _stated(settings, "kv_lora_rank", "attention.kv_lora_rank"):
        kv_heads, values = 1, latent + (_stated(settings, "qk_rope_head_dim", "rope.dimension_count") or 0)
        head_size = _stated(settings, "v_head_dim", "attention.value_length_mla") or head_size
    if recurrent := _layers_with(_RECURRENT, weights):
        layers = len(_layers_with(_KEYS, weights) - recurrent)
    window = None if settings.get("use_sliding_window") is False else _stated(settings, "sliding_window")
    windowed = min(layers, _windowed_layers(settings, layers)) if window else 0
    return Attention(layers, windowed, window or 0, heads, head_size, kv_heads, values)


def _windowed_layers(settings: Config, layers: int) -> int:
    """Where the config does not say which, all of them, since that is the least that a step may read."""
    if isinstance(kinds := settings.get("layer_types"), list):
        return kinds.count("sliding_attention")
    if period := _stated(settings, "sliding_window_pattern", "attention.sliding_window_pattern"):
        return layers - layers // period
    return layers


def _layers_with(pattern: re.Pattern[str], weights: Weights) -> set[str]:
    return {layer[1] for name in weights.names if pattern.search(name) and (layer := LAYER.search(name))}


def _stated(settings: Config, *spellings: str) -> int | None:
    values = (settings.get(name) for name in spellings)
    return next((value for value in values if type(value) is int and value > 0), None)
