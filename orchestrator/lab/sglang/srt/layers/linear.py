"""The few layers that the models are made of."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensor = NDArray[Any]


class Linear:
    def __init__(self, weight: Tensor) -> None:
        self.weight = weight

    def __call__(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = inputs @ self.weight.T
        return outputs


class Embedding:
    def __init__(self, weight: Tensor) -> None:
        self.weight = weight

    def __call__(self, input_ids: Tensor) -> Tensor:
        rows: Tensor = self.weight[input_ids]
        return rows


class RotaryEmbedding:
    def __init__(self, inv_freq: Tensor) -> None:
        self.inv_freq = inv_freq

    def __call__(self, positions: Tensor) -> Tensor:
        angles = positions[:, None] * self.inv_freq
        return np.concatenate([np.sin(angles), np.cos(angles)], axis=-1, dtype=np.float32)
