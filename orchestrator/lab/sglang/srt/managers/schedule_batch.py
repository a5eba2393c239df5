"""A request, as a rank holds it."""

import numpy as np

from ..layers.attention.copy_head import CopyHead
from ..layers.linear import Tensor
from ..layers.sampler import log_softmax
from .io_struct import GenerateReq, TokenOutput


class Req:
    def __init__(self, asked: GenerateReq, index_topk: int) -> None:
        self.asked = asked
        self.tokens = asked.prompt
        self.copy_head = CopyHead(asked.prompt, index_topk)
        self.hidden_states: Tensor = np.empty((0, 0))  # the target's, for tokens new to the draft
        self.logits: Tensor = np.empty((0, 0))  # of the target's last pass
        self.top_logprobs: list[list[tuple[float, int]]] = []
        self.histogram: list[int] = []
        self.cached_tokens = 0
        self.sent = len(asked.prompt)
        self.limit = len(asked.prompt) + asked.max_new_tokens

    @property
    def finished(self) -> bool:
        return len(self.tokens) >= self.limit

    def count_accepted(self, drafts: int) -> None:
        self.histogram += [0] * (drafts + 1 - len(self.histogram))
        self.histogram[drafts] += 1

    def note_logprobs(self, rows: list[int]) -> None:
        """Of the rows that gave its new tokens."""
        for scores in log_softmax(self.logits[rows]) if self.asked.top_logprobs_num else []:
            likeliest = np.argsort(-scores, kind="stable")[: self.asked.top_logprobs_num]
            self.top_logprobs.append([(float(scores[token]), int(token)) for token in likeliest])

    def take_output(self) -> TokenOutput:
        fresh, self.sent = self.tokens[self.sent : self.limit], len(self.tokens)
        return TokenOutput(
            self.asked.rid, fresh, self.finished, self.cached_tokens, self.histogram, self.top_logprobs
        )
