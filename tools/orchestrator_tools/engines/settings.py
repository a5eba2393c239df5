"""Settings in words common to all engines: what a playbook asks for, and what a server reports."""

import re
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt

OFF = "off"
KnownMethod = Literal[
    "off", "eagle", "eagle3", "draft", "mtp", "ngram", "suffix", "dflash", "dspark", "dfly", "uno"
]
METHODS: tuple[str, ...] = get_args(KnownMethod)
Method = KnownMethod | str
"""A kind of speculation. An engine may report one that we do not know, under its own name."""

UNQUANTIZED = "f16"
"""As a cache type, this asks any engine for 16 bits, in whichever format suits the model."""


def _method(value: Any) -> Any:
    return OFF if value is False else value.lower() if isinstance(value, str) else value  # YAML 1.1's `off`


class Settings(BaseModel):
    """In a report, null is unknown. In a change, it leaves that setting alone."""

    model_config = ConfigDict(extra="forbid")

    speculation: Annotated[Method | None, BeforeValidator(_method)] = None
    draft_path: str | None = None
    draft_depth: PositiveInt | None = None
    captured_layers: list[int] | None = None  # the target layers, from 0, whose inputs feed the draft
    context_length: PositiveInt | None = Field(None, description="per request")
    max_running: PositiveInt | None = None  # over all data-parallel workers, as is graph_max_batch
    cuda_graphs: bool | None = None
    graph_max_batch: PositiveInt | None = None
    prefix_cache: bool | None = None
    prefill_batch: PositiveInt | None = None  # the most prompt tokens that one step computes
    threads: PositiveInt | None = None
    memory_share: float | None = Field(None, gt=0, le=1)
    cache_type: str | None = Field(None, description="f16 is unquantized")
    attention_backend: str | None = None
    ranks: PositiveInt | None = None
    profiler: Literal[True] | None = None
    layer_dump: Literal[True] | None = None

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)

    @classmethod
    def found(cls, **values: Any) -> "Settings":
        """From a server or its launch. A value that makes no sense there, such as -1 threads, is unknown."""
        usable: dict[str, Any] = {}
        for name, value in values.items():
            try:
                usable |= cls(**{name: value}).given()
            except ValueError:
                continue
        return cls(**usable)


def cache_bits(cache_type: str | None) -> int | None:
    """Of the coarser of the K and V caches: `q8_0`, `fp8_e4m3` and `f16/q8_0` all have 8."""
    if cache_type is None:
        return None
    return min(int(bits[0]) if (bits := re.search(r"\d+", part)) else 16 for part in cache_type.split("/"))


def losses(old: Settings, new: Settings) -> list[str]:
    """What users of the server give up when it goes from `old` to `new`, in words."""

    def falls(before: int | None, after: int | None) -> bool:
        return before is not None and after is not None and after < before

    lost = []
    if falls(old.context_length, new.context_length):
        lost.append(f"each request's context falls from {old.context_length} to {new.context_length} tokens")
    if falls(old.max_running, new.max_running):
        lost.append(f"the requests that run at once fall from {old.max_running} to {new.max_running}")
    if falls(min(cache_bits(old.cache_type) or 16, 16), cache_bits(new.cache_type)):
        lost.append(f"the KV cache's precision falls from {old.cache_type or '16 bits'} to {new.cache_type}")
    if old.speculation not in (None, OFF) and new.speculation == OFF:
        lost.append("speculative decoding is turned off")
    if old.cuda_graphs and new.cuda_graphs is False:
        lost.append("CUDA graphs are turned off")
    if old.prefix_cache and new.prefix_cache is False:
        lost.append("the prefix cache is turned off")
    return lost
