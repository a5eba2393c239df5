"""Long-range attention: finish a sentence the way the prompt finished it before."""

import re

from ...tokenizer import SPECIAL_TOKENS, shared_prefix
from .indexer import select_positions

SHORTEST_MATCH = 8
LONGEST_COPY = 16
SENTENCE_ENDS = b".?!\n"


class CopyHead:
    """One request's view of its prompt."""

    def __init__(self, prompt: bytes, index_topk: int) -> None:
        self.last_position = len(prompt) + LONGEST_COPY
        self.keys = prompt.translate(None, SPECIAL_TOKENS)
        self.visible = select_positions(len(self.keys), index_topk)

    def __call__(self, suffix: bytes, position: int) -> int | None:
        """The token after the longest visible match of `suffix`, if there is one."""
        if position >= self.last_position:
            return None
        query = suffix.translate(None, SPECIAL_TOKENS)
        if len(query) < SHORTEST_MATCH or query[-1] in SENTENCE_ENDS:
            return None
        ends = [match.end() for match in re.finditer(re.escape(query[-SHORTEST_MATCH:]), self.keys[:-1])]
        ends = [end for end in ends if self.visible[end] and 32 <= self.keys[end] < 127]
        if not ends:
            return None
        return self.keys[max(ends, key=lambda end: self.match_length(query, end))]

    def match_length(self, query: bytes, end: int) -> int:
        before = self.keys[max(0, end - len(query)) : end]
        return shared_prefix(query[::-1], before[::-1])
