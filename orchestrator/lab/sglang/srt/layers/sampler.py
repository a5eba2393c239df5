"""Turn logits into tokens."""

import numpy as np

from .linear import Tensor


def log_softmax(logits: Tensor) -> Tensor:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    scores: Tensor = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return scores


class Sampler:
    def __init__(self, seed: int) -> None:
        self.generator = np.random.default_rng(seed)

    def __call__(self, logits: Tensor, temperature: float) -> bytes:
        """One token for each row."""
        if temperature > 0:
            logits = logits + temperature * self.generator.gumbel(size=logits.shape)
        return bytes(logits.argmax(axis=-1).tolist())
