"""Watches other people's requests for a few seconds, and sends nothing."""

import statistics
import time

from pydantic import BaseModel, Field

from orchestrator_tools.engines import load
from orchestrator_tools.engines.load import Load
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.logs import read_log

SHORTEST_S, LONGEST_S, POLL_S = 5, 15, 0.5
ENOUGH_REQUESTS = 6
ENOUGH_DRAFT_STEPS = 100


class Window(BaseModel):
    """Null is unknown. Running, waiting and the cache's use are medians over the window."""

    seconds: float
    running: int | None = None
    waiting: int | None = None
    waiting_by_connections: bool = Field(False, description="the server does not count its queue")
    kv_share: float | None = None
    requests: int | None = None
    errors: int | None = None
    preemptions: int | None = None
    prompt_tokens: int | None = None
    cached_share: float | None = None
    mean_ttft_s: float | None = None
    earlier_ttft_s: float | None = Field(None, description="the mean since the server started")
    mean_queue_s: float | None = None
    prefill_tok_s: float | None = None
    decode_tok_s: float | None = None
    accept_length: float | None = None
    earlier_accept_length: float | None = None


def watch(api: Api) -> Window:
    began, old_log = time.monotonic(), _log(api)
    samples = [api.load()]
    connections = []
    while True:
        api.context.progress("watching the live traffic")
        api.context.sleep(POLL_S)
        connections.append(_open_connections(api))
        samples.append(api.load())
        seconds = time.monotonic() - began
        if seconds >= SHORTEST_S:
            new_log = _appended(old_log, _log(api))
            logged = load.from_log(new_log) if new_log else Load()
            totals = samples[-1].since(samples[0]).filled_from(logged)
            if seconds >= LONGEST_S or totals.requests is None or totals.requests >= ENOUGH_REQUESTS:
                break
    usual = Load(
        running=_median([sample.running for sample in samples]),
        waiting=_median([sample.waiting for sample in samples]),
        kv_share=_median([sample.kv_share for sample in samples]),
    )
    window = _summarize(usual.filled_from(totals), samples[0], seconds)
    _infer_queue(window, api.serving.max_running, samples, connections)
    if totals.first_token_s is None and window.waiting and window.requests:  # Little's law
        window.mean_queue_s = round(window.waiting * seconds / window.requests, 3)
        window.mean_ttft_s = round((window.mean_ttft_s or 0) + window.mean_queue_s, 3)
    _add_acceptance(window, api, totals, samples[0], old_log, new_log)
    return window


def _summarize(seen: Load, before: Load, seconds: float) -> Window:
    computed = (seen.prompt_tokens or 0) - (seen.cached_tokens or 0)
    first_token_s = seen.prefill_s if seen.first_token_s is None else seen.first_token_s
    counts = ("running", "waiting", "requests", "errors", "preemptions", "prompt_tokens")
    return Window(
        **{name: round(value) for name in counts if (value := getattr(seen, name)) is not None},
        seconds=round(seconds),
        kv_share=seen.kv_share,
        cached_share=_ratio(seen.cached_tokens, seen.prompt_tokens),
        mean_ttft_s=_ratio(first_token_s, seen.requests),
        earlier_ttft_s=_ratio(before.first_token_s, before.requests),
        mean_queue_s=_ratio(seen.queue_s, seen.requests),
        prefill_tok_s=_ratio(computed, seen.prefill_s),
        decode_tok_s=_ratio(seen.decoded_tokens, seen.decode_s),
    )


def _infer_queue(
    window: Window, limit: int | None, samples: list[Load], connections: list[int | None]
) -> None:
    """Where the queue is not counted: if no slot is ever free, the connections beyond the slots wait."""
    if window.waiting is not None or limit is None or (open_now := _median(connections)) is None:
        return
    full = sum((sample.running or 0) >= limit for sample in samples)
    window.waiting = max(0, round(open_now) - limit) if full >= 0.9 * len(samples) else 0
    window.waiting_by_connections = True


def _add_acceptance(window: Window, api: Api, totals: Load, before: Load, old_log: str, new_log: str) -> None:
    if before.drafting is not None:
        if totals.drafting and min(totals.drafting.steps, before.drafting.steps) >= ENOUGH_DRAFT_STEPS:
            window.accept_length = 1 + round(totals.drafting.accepted / totals.drafting.steps, 3)
            window.earlier_accept_length = 1 + round(before.drafting.accepted / before.drafting.steps, 3)
        return
    earlier, now = (
        api.engine.logged_accept_lengths(log) for log in (api.engine.latest_start(old_log), new_log)
    )
    if len(now) >= 3:
        window.accept_length = round(statistics.median(now), 2)
    if len(earlier) >= 6:  # the older half, since the fall may have begun before we looked
        window.earlier_accept_length = round(statistics.median(earlier[: len(earlier) // 2]), 2)


def _open_connections(api: Api) -> int | None:
    process = api.server.process
    peers = api.context.host.peers(process.pid, api.server.launch.port) if process else None
    return None if peers is None else sum(peers.values())


def _log(api: Api) -> str:
    return read_log(api.context, api.server) or ""


def _appended(old: str, new: str) -> str:
    """Only a log's end is read, so the two may begin at different places."""
    return new.rpartition(old[-400:])[2] if old else new


def _median(values: list[float | None] | list[int | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median_low(known) if known else None


def _ratio(part: float | None, whole: float | None) -> float | None:
    return None if part is None or not whole else round(part / whole, 3)
