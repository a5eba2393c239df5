"""How an engine treats a draft's files, and how a draft's work is counted.

Layers are always named here by whose input is captured, counting from 0. An engine's own numbers are "ids".
"""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, ClassVar

Config = dict[str, Any]


@dataclass(frozen=True)
class Drafting:
    """Counts behind the one definition: accept length = 1 + accepted / steps."""

    accepted: int  # draft tokens kept, without the bonus token
    steps: int  # verification steps, those that drafted nothing included
    proposed: int
    by_position: list[int] | None = None  # steps that accepted at least 1, 2, ...; may omit final zeros

    def since(self, earlier: "Drafting | None") -> "Drafting | None":
        """Between two readings of a server's totals. None if it took no step."""
        earlier = earlier or Drafting(0, 0, 0)
        if self.steps <= earlier.steps:
            return None
        pairs = zip_longest(self.by_position or [], earlier.by_position or [], fillvalue=0)
        return Drafting(
            accepted=self.accepted - earlier.accepted,
            steps=self.steps - earlier.steps,
            proposed=self.proposed - earlier.proposed,
            by_position=[now - before for now, before in pairs] or None,
        )


@dataclass(frozen=True)
class Target:
    model_class: str
    layers: int
    vocab_size: int | None = None
    engine_version: str | None = None  # None: the latest that we know
    model_type: str | None = None  # of the language model, which a wrapper class may hold


class DraftRules:
    """As they stand, the rules of an engine that reads nothing of EAGLE3 from a draft's config."""

    layers_key: ClassVar[str | None] = None  # where in the draft's config.json it looks for the ids
    model_code: ClassVar[str | None] = None  # the folder in its package whose classes need EAGLE3's methods
    draft_input: ClassVar[str | None] = None  # how a draft's code there names the target's hidden states
    checks_vocabulary: ClassVar[bool] = False  # it never drafts with tokens that are not the target's
    stretches_context: ClassVar[bool] = False  # it runs no draft with less context than the target has

    def default_layers(self, target: Target) -> list[int]:
        """What it captures when the draft does not say, and so what most drafts are trained on."""
        return [2, target.layers // 2, target.layers - 3]

    def stated_ids(self, draft: Config) -> list[int] | None:
        """The ids in a draft's config that this engine reads."""
        return None

    def layers(self, ids: list[int], target: Target) -> list[int]:
        """The layers that it captures when it is given these ids."""
        return ids

    def ids(self, layers: list[int], target: Target) -> list[int] | None:
        """The ids that make it capture these layers. None if no ids do."""
        candidates = (layers, [layer - 1 for layer in layers])
        return next((ids for ids in candidates if self.layers(ids, target) == layers), None)

    def needs_own_head(self, draft: Config, target: Target) -> bool:
        """Whether an EAGLE3 draft must bring an `lm_head`, or is given the target's."""
        own = draft.get("draft_vocab_size")
        return bool(own and target.vocab_size and own < target.vocab_size)

    def loads_as(self, effective: dict[str, Any]) -> str:
        """The quantization that it applies to the draft, whatever the draft's files say. Empty if none."""
        return ""

    def loading_log(self, start_log: str, ranks: int) -> str:
        """The part of a start's log that follows the loading of the target, and so is about the draft."""
        return ""

    def refused(self, start_log: str) -> bool:
        """Whether it loaded the draft, found it unfit, and serves on without it."""
        return False

    def drafting_share(self, log: str) -> float | None:
        """The share of the time spent decoding that went into drafting, where the log tells."""
        return None


def whole_numbers(value: Any) -> list[int] | None:
    is_list = isinstance(value, list) and value and all(isinstance(each, int) for each in value)
    return value if is_list else None
