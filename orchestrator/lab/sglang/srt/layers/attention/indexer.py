"""Sparse attention: choose the positions that the long-range head may read."""

import numpy as np

from ..linear import Tensor

BLOCK = 32
SPREAD = 256  # how far, in tokens, a block's score strays from its recency


def select_positions(length: int, index_topk: int) -> Tensor:
    """A mask of the `index_topk` best-scoring positions."""
    positions = np.arange(length)
    stray = np.random.default_rng(length).normal(0, SPREAD, length // BLOCK + 1)
    scores = positions + stray[positions // BLOCK]
    selected = np.zeros(length, dtype=bool)
    selected[np.argsort(-scores)[:index_topk]] = True
    return selected
