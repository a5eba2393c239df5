"""What a forward pass is given, and what it returns."""

from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from ..layers.attention.copy_head import CopyHead
from ..layers.linear import Tensor


class ForwardMode(Enum):
    EXTEND = auto()
    DECODE = auto()
    TARGET_VERIFY = auto()
    DRAFT_EXTEND_V2 = auto()

    def is_extend(self) -> bool:
        return self is ForwardMode.EXTEND


@dataclass
class EagleDraftInput:
    hidden_states: Tensor = field(default_factory=lambda: np.empty((0, 0)))


@dataclass
class ForwardBatch:
    forward_mode: ForwardMode
    suffixes: list[bytes] = field(default_factory=list)  # for each row, the tokens that end in it
    copy_head: CopyHead | None = None
    spec_info: EagleDraftInput = field(default_factory=EagleDraftInput)


@dataclass
class LogitsProcessorOutput:
    next_token_logits: Tensor
    hidden_states: Tensor
