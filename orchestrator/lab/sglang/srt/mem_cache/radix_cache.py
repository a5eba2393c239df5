"""Remembers recent prompts, so that a shared prefix is not paid for twice."""

from collections import deque

from ..tokenizer import shared_prefix

CAPACITY = 64


class RadixCache:
    def __init__(self, disabled: bool) -> None:
        self.prompts: deque[tuple[str | None, bytes]] = deque(maxlen=0 if disabled else CAPACITY)

    def match_and_insert(self, prompt: bytes, salt: str | None) -> int:
        """How many leading tokens were cached. The last token is always computed."""
        shared = [shared_prefix(prompt[:-1], seen) for key, seen in self.prompts if key == salt]
        self.prompts.append((salt, prompt))
        return max(shared, default=0)

    def reset(self) -> None:
        self.prompts.clear()
