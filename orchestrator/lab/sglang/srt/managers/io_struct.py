"""Messages between the HTTP process and the ranks."""

from dataclasses import dataclass, field


@dataclass
class GenerateReq:
    rid: str
    prompt: bytes
    max_new_tokens: int
    temperature: float = 0
    cache_salt: str | None = None
    top_logprobs_num: int = 0


@dataclass
class AbortReq:
    rid: str


@dataclass
class FlushCacheReq:
    pass


@dataclass
class UpdateWeightsReq:
    tensors: dict[str, list[list[float]]]


@dataclass
class SchedulerInfo:
    """Sent once, when a rank has loaded."""

    context_len: int
    max_total_num_tokens: int
    max_running_requests: int


@dataclass
class TokenOutput:
    rid: str
    tokens: bytes
    finished: bool
    cached_tokens: int
    histogram: list[int] = field(default_factory=list)  # entry j: steps that accepted j drafts
    top_logprobs: list[list[tuple[float, int]]] = field(default_factory=list)  # of all tokens so far


@dataclass
class DecodeStats:
    """Of the last log interval, but for the average."""

    gen_throughput: float = 0
    spec_accept_length: float = 0
    spec_accept_rate: float = 0
    avg_spec_accept_length: float | None = None
