"""How busy a server is, and its totals so far, from its routes or from lines of its log."""

import re
from dataclasses import dataclass, fields, replace
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from orchestrator_tools.engines.http import Get, json_body
from orchestrator_tools.engines.replies import dig


@dataclass(frozen=True)
class Load:
    """None is unknown."""

    running: float | None = None
    waiting: float | None = None
    kv_share: float | None = None
    # The rest are totals.
    requests: float | None = None
    errors: float | None = None
    preemptions: float | None = None
    prompt_tokens: float | None = None
    cached_tokens: float | None = None
    first_token_s: float | None = None
    queue_s: float | None = None
    prefill_s: float | None = None
    decode_s: float | None = None
    decoded_tokens: float | None = None
    draft_steps: float | None = None
    draft_accepted: float | None = None

    def since(self, earlier: "Load") -> "Load":
        """The totals between two readings."""
        totals = [field.name for field in fields(self) if field.name not in GAUGES]
        now = {name: value for name in totals if (value := getattr(self, name)) is not None}
        return Load(**{name: max(0, value - (getattr(earlier, name) or 0)) for name, value in now.items()})

    def filled_from(self, other: "Load") -> "Load":
        return replace(other, **{name: value for name, value in vars(self).items() if value is not None})


GAUGES = ("running", "waiting", "kv_share")
_SERIES = {
    "running": "vllm:num_requests_running sglang:num_running_reqs llamacpp:requests_processing",
    "waiting": "vllm:num_requests_waiting sglang:num_queue_reqs llamacpp:requests_deferred",
    "kv_share": "vllm:kv_cache_usage_perc vllm:gpu_cache_usage_perc sglang:token_usage",
    "requests": "vllm:time_to_first_token_seconds_count sglang:time_to_first_token_seconds_count",
    "preemptions": "vllm:num_preemptions_total sglang:num_retracted_requests_total",
    "prompt_tokens": "vllm:prefix_cache_queries_total sglang:prompt_tokens_total",
    "cached_tokens": "vllm:prefix_cache_hits_total sglang:cached_tokens_total",
    "first_token_s": "vllm:time_to_first_token_seconds_sum sglang:time_to_first_token_seconds_sum",
    "queue_s": "vllm:request_queue_time_seconds_sum sglang:queue_time_seconds_sum",
    "draft_steps": "vllm:spec_decode_num_drafts_total llamacpp:spec_decode_num_drafts_total",
    "draft_accepted": "vllm:spec_decode_num_accepted_tokens_total "
    "llamacpp:spec_decode_num_accepted_tokens_total",
}
_FAILED_REQUEST = re.compile(r'"POST \S+ HTTP/[\d.]+" 5\d\d|done request: POST \S+ \S+ 5\d\d')


def from_routes(get: Get) -> Load:
    """SGLang's gauges are as old as its last log line, so its own route comes first."""
    metrics = get("/metrics")
    return _from_loads(json_body(get("/v1/loads"))).filled_from(
        _from_metrics(metrics.text if metrics.status == 200 else "").filled_from(_from_slots(get))
    )


def _from_metrics(page: str) -> Load:
    try:
        samples = [sample for family in text_string_to_metric_families(page) for sample in family.samples]
    except ValueError:
        return Load()
    # Each tensor-parallel rank may repeat the figures of the first.
    samples = [sample for sample in samples if sample.labels.get("tp_rank", "0") == "0"]
    found = {}
    for name, series in _SERIES.items():
        if values := [sample.value for sample in samples if sample.name in series.split()]:
            found[name] = max(values) if name == "kv_share" else sum(values)
    if "prompt_tokens" in found:
        found.setdefault("cached_tokens", 0)  # SGLang makes the series at the first hit
    answered = [
        (sample.labels.get("status") or sample.labels.get("status_code"), sample.value)
        for sample in samples
        if sample.name in ("http_requests_total", "sglang:http_responses_total")
        and sample.labels.get("method") == "POST"
    ]
    if answered:
        found["errors"] = sum(count for status, count in answered if str(status).startswith("5"))
    return Load(**found)


def _from_loads(body: Any) -> Load:
    ranks = dig(body, "loads")
    if not isinstance(ranks, list) or not ranks:
        return Load()
    return Load(
        running=sum(rank.get("num_running_reqs", 0) for rank in ranks),
        waiting=sum(rank.get("num_waiting_reqs", 0) for rank in ranks),
        kv_share=max((rank["token_usage"] for rank in ranks if "token_usage" in rank), default=None),
    )


def _from_slots(get: Get) -> Load:
    slots = json_body(get("/slots"))
    if not isinstance(slots, list):
        return Load()
    return Load(running=sum(bool(dig(slot, "is_processing")) for slot in slots))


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
