"""The least time that a model takes on its cards, and the most that a sound server takes."""

from dataclasses import dataclass

from orchestrator_tools.speed.card import Card
from orchestrator_tools.speed.shape import Shape

SMALL_STEP_S = 0.0025  # under this, launching the kernels takes longer than reading the weights
MOST_DEMANDED_SHARE = 0.5  # sound servers on slower cards are reported at 0.61
REQUEST_S = 0.0005  # what each further request may add to a step, in the scheduler and in streaming
EAGER_LAYER_S = 0.002  # to launch a layer's kernels without a graph, as prefill may


@dataclass(frozen=True)
class Allowance:
    """How far a sound server may stay behind its ceiling."""

    bandwidth_share: float
    flops_share: float
    layer_s: float
    step_s: float
    prompt_s: float


# Sound, SGLang takes an 8B's step in 5.05 ms on an H200 and 6.67 on an H100. Both are 0.8 of the bandwidth,
# with 35 microseconds a layer. It reads 2,000 tokens at a third of the FLOPS.
MEASURED = Allowance(bandwidth_share=0.7, flops_share=0.15, layer_s=60e-6, step_s=0, prompt_s=0.1)
# For all that was not measured: small, quantized, sharded, expert or speculating models, and llama-server.
WIDE = Allowance(bandwidth_share=0.25, flops_share=0.04, layer_s=200e-6, step_s=0.01, prompt_s=0.3)


@dataclass(frozen=True)
class Limits:
    shape: Shape
    card: Card
    ranks: int = 1  # that share each layer
    stages: int = 1  # cards that take the layers in turn, which adds no bandwidth for one request
    cache_value_bytes: float = 2
    verified_tokens: int = 1  # of a request in each step; more under speculation
    has_usual_kernels: bool = True  # those of SGLang or vLLM, with no adapter

    def step_bytes(self, batch: int, context: int) -> float:
        """On each rank. A draft's own reads are left out."""
        weights = self.shape.weight_bytes_read(batch * self.verified_tokens) / self.ranks
        return weights + batch * self.shape.cache_bytes(context, self.cache_value_bytes, self.ranks)

    def least_step_s(self, batch: int, context: int) -> float:
        return self.step_bytes(batch, context) / self.card.bytes_s

    def least_prefill_s(self, tokens: int) -> float | None:
        if self.card.flops is None or self.shape.weights.bits is None:
            return None
        computing = self.shape.prefill_flops(tokens) / (self._flops(self.card.flops) * self.stages)
        return max(computing, self.shape.weight_bytes_read(tokens) / self.card.bytes_s) / self.ranks

    @property
    def is_like_the_measured(self) -> bool:
        is_alone = self.ranks == self.stages == self.verified_tokens == 1
        is_large = self.least_step_s(1, 0) >= SMALL_STEP_S
        return self.shape.is_plain and self.has_usual_kernels and is_alone and is_large

    def sound_tok_s(self, batch: int, context: int) -> float:
        """Of all requests together. A draft must not leave a server under what it would do without one."""
        least, allowed = self.least_step_s(batch, context), self._allowance
        step = least / allowed.bandwidth_share + self.shape.layers * allowed.layer_s + allowed.step_s
        step = max(step, least / MOST_DEMANDED_SHARE)
        # A large batch is bound by arithmetic, and each of its requests has a prompt to read too.
        further = max(REQUEST_S, 2 * (self._sound_token_s() or least / 16))
        return batch / (step + (batch - 1) * further)

    def sound_prefill_s(self, tokens: int) -> float | None:
        if (least := self.least_prefill_s(tokens)) is None:
            return None
        allowed = self._allowance
        return least / allowed.flops_share + self.shape.layers * EAGER_LAYER_S + allowed.prompt_s

    @property
    def _allowance(self) -> Allowance:
        return MEASURED if self.is_like_the_measured else WIDE

    def _sound_token_s(self) -> float | None:
        if self.card.flops is None or self.shape.weights.bits is None:
            return None
        return 2 * self.shape.active_parameters / (self.card.flops * self.ranks * self._allowance.flops_share)

    def _flops(self, at_16_bits: float) -> float:
        """Weights of 8 bits are mostly computed in 8, and smaller ones are unpacked to 16."""
        return 2 * at_16_bits if self.shape.weights.bits == 8 else at_16_bits
