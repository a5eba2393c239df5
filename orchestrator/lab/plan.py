"""What a lab is to contain. It starts out healthy, and faults and oddities change it."""

from dataclasses import dataclass, field
from typing import Any, Literal

Flags = dict[str, str | int | float | bool]


@dataclass(frozen=True)
class Edit:
    """Replace the one occurrence of `old` in a source file, or with no `old` append to the file."""

    path: str  # under sglang/srt
    old: str
    new: str

    def reversed(self) -> "Edit":
        return Edit(self.path, self.new, self.old)


@dataclass(frozen=True)
class Patch:
    subject: str
    edit: Edit


@dataclass(frozen=True)
class Suspect:
    """An entry in the user's list of suspects."""

    patch: Patch
    named_by: Literal["commit", "file", "hunk"]
    tier: int
    required: bool = False


@dataclass
class DraftPlan:
    folder: str = "models/tiny-llama-draft"
    in_hub_cache: bool = False
    config: dict[str, Any] = field(default_factory=dict)  # laid over the usual config.json
    layers: list[int] | None = None  # fitted to the inputs of these, and not the default ones
    undertrained: bool = False
    other_tokenizer: bool = False
    lost_tensors: list[str] = field(default_factory=list)


def healthy_flags() -> Flags:
    return {
        "--tp-size": 2,
        "--speculative-algorithm": "EAGLE3",
        "--speculative-num-steps": 4,
        "--speculative-eagle-topk": 1,
        "--speculative-num-draft-tokens": 5,
    }


@dataclass
class Plan:
    seed: int = 0
    hidden_size: int = 64
    num_layers: int = 12
    noise: float = 0.025  # spread of speed between starts
    target_folder: str = "models/tiny-llama"
    architecture: str = "LlamaForCausalLM"
    draft: DraftPlan = field(default_factory=DraftPlan)

    checkout: str = "engine"
    upstream: list[Edit] = field(default_factory=list)  # part of the first commit
    pulled: list[Patch] = field(default_factory=list)
    committed: list[Patch] = field(default_factory=list)
    uncommitted: list[Edit] = field(default_factory=list)

    log: str = "logs/server.log"
    flags: Flags = field(default_factory=healthy_flags)
    spellings: dict[str, str] = field(default_factory=dict)
    style: Literal["spaces", "equals", "config"] = "spaces"
    env: dict[str, str] = field(default_factory=dict)

    starts: bool = True
    port_taken: bool = False
    bad_weight_update: bool = False  # sent to the first process once it is up
    update_hangs_a_rank: bool = False  # likewise, as the last thing that it is sent

    guilty_commit: str | None = None  # its subject
    culprits: list[str] = field(default_factory=list)  # flags and variables that no hypothesis lists
    harm_only_together: bool = False  # so that taking away any one culprit cures
    innocents: list[str] = field(default_factory=list)  # flags and variables that must outlast the run
    first_commit_var: Literal["good", "base"] | None = None
    remembered_speed: float | None = None  # as a multiple of the healthy speed
    failing_request: dict[str, Any] | None = None
    suspects: list[Suspect] = field(default_factory=list)

    @property
    def default_layers(self) -> list[int]:
        return [2, self.num_layers // 2, self.num_layers - 3]

    @property
    def other_layers(self) -> list[int]:
        return [4, self.num_layers // 2 + 1, self.num_layers - 2]
