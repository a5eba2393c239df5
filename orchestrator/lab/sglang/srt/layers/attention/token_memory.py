"""Short-range attention: a fading sum of the latest tokens, each turned by its distance."""

import numpy as np

from ..linear import Tensor

WINDOW = 32
DECAY = 0.86


class TokenMemory:
    def __init__(self, embeddings: Tensor) -> None:
        self.distances = np.arange(WINDOW)[::-1]
        self.table = np.stack([DECAY**far * np.roll(embeddings, far, axis=-1) for far in range(WINDOW)])

    def __call__(self, suffixes: list[bytes]) -> Tensor:
        padded = b"".join(suffix[-WINDOW:].rjust(WINDOW, b"\0") for suffix in suffixes)
        windows = np.frombuffer(padded, np.uint8).reshape(-1, WINDOW)
        memory: Tensor = self.table[self.distances, windows].sum(axis=1)
        return memory
