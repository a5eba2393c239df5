"""How busy a server is, and its totals so far, as each engine reads them from its routes, or from a log."""

import re
from dataclasses import dataclass, fields, replace
from typing import Any

from orchestrator_tools.engines.drafts import Drafting

_GAUGES = ("running", "waiting", "kv_share")
_FAILED_REQUEST = re.compile(r'"POST \S+ HTTP/[\d.]+" 5\d\d|done request: POST \S+ \S+ 5\d\d')


@dataclass(frozen=True)
class Load:
    """Of the whole server. None is unknown."""

    running: float | None = None
    waiting: float | None = None
    kv_share: float | None = None  # of the fullest cache
    # The rest are totals.
    requests: float | None = None  # that got a first token
    served: int | None = None  # requests for work, by the server's count of POSTs
    errors: float | None = None
    preemptions: float | None = None
    prompt_tokens: float | None = None
    cached_tokens: float | None = None
    generated_tokens: int | None = None
    first_token_s: float | None = None
    queue_s: float | None = None
    prefill_s: float | None = None
    decode_s: float | None = None
    decoded_tokens: float | None = None  # in `decode_s`
    drafting: Drafting | None = None

    @property
    def in_flight(self) -> int | None:
        if self.running is None:
            return None
        return round(self.running + (self.waiting or 0))

    def since(self, earlier: "Load") -> "Load":
        """The totals between two readings."""
        totals: dict[str, Any] = {}
        for field in fields(self):
            now, before = getattr(self, field.name), getattr(earlier, field.name)
            if isinstance(now, Drafting):
                totals[field.name] = now.since(before)
            elif now is not None and field.name not in _GAUGES:
                totals[field.name] = max(0, now - (before or 0))
        return Load(**totals)

    def filled_from(self, other: "Load") -> "Load":
        return replace(other, **{name: value for name, value in vars(self).items() if value is not None})


def from_log(lines: str) -> Load:
    """The totals of these lines alone, and the gauges of the last that has any."""

    def figures(pattern: str) -> list[float]:
        return [float(figure) for figure in re.findall(pattern, lines)]

    percent = figures(r"KV cache usage: ([\d.]+)%")
    common = Load(
        running=_last(figures(r"(?:#running-req|Running): (\d+)")),
        waiting=_last(figures(r"(?:#queue-req|Waiting): (\d+)")),
        kv_share=percent[-1] / 100 if percent else _last(figures(r"token usage: ([\d.]+)")),
        errors=len(_FAILED_REQUEST.findall(lines)),
        preemptions=sum(figures(r"#retracted_reqs: (\d+)")) + lines.count("is preempted by"),
    )
    if new := figures(r"#new-token: (\d+)"):
        cached = sum(figures(r"#cached-token: (\d+)"))
        requests = sum(figures(r"#new-seq: (\d+)"))
        return replace(common, requests=requests, prompt_tokens=sum(new) + cached, cached_tokens=cached)
    return _from_llama_timings(lines).filled_from(common)


_TIMINGS = re.compile(
    r"prompt eval time = +([\d.]+) ms / +(\d+) tokens.*\n.* eval time = +([\d.]+) ms / +(\d+) tokens"
    r"(?:.*\n){1,6}?.*stop processing: n_(?:tokens|past) = (\d+)"
)


def _from_llama_timings(lines: str) -> Load:
    """What a slot holds at the end, less what was computed for this request, came from the cache."""
    requests = [[float(figure) for figure in found] for found in _TIMINGS.findall(lines)]
    if not requests:
        return Load()
    prefill_ms, computed, decode_ms, decoded, held = map(sum, zip(*requests, strict=True))
    prompt_tokens = max(computed, held + len(requests) - decoded)  # the last token is never fed back
    return Load(
        requests=len(requests),
        prompt_tokens=prompt_tokens,
        cached_tokens=prompt_tokens - computed,
        prefill_s=prefill_ms / 1000,
        decode_s=decode_ms / 1000,
        decoded_tokens=decoded,
    )


def _last(figures: list[float]) -> float | None:
    return figures[-1] if figures else None
