"""The measure of high latency. What is wrong is decided by counts wherever the engine gives them."""

import math
from statistics import mean, median

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, Block, Metric, probe
from orchestrator_tools.measures import failures
from orchestrator_tools.measures.gently import look_before_sending
from orchestrator_tools.measures.latency.prefixes import changing_prefix
from orchestrator_tools.measures.latency.window import Window, watch
from orchestrator_tools.measures.latency.workloads import (
    COLD_CHARACTERS,
    LOADED_REPLY_TOKENS,
    NoAnswerError,
    Sender,
    Timed,
    TooLongError,
    long_prompt_tokens,
)
from orchestrator_tools.measures.own_prompts import OwnPrompt
from orchestrator_tools.server.api import Api

REUSED = 0.25  # of a conversation's prompt
SLOW_PREFILL = 2  # times the speed of decoding
LONG_CHARACTERS, LONG_PROMPT_S = 12_000, 4
MOSTLY_OVERHEAD_S = 0.15  # a cold prompt that takes less is too short to show the speed of prefill
QUEUED = 0.25  # of the requests
FULL = 0.9  # of the limit, since a place is empty for a moment between two requests
NOTICEABLE_S = 0.2
FEWEST_PROMPT_TOKENS = 48
SMALL_CHUNK = 128  # prompt tokens that an engine computes between two steps of decoding


class LatencyArgs(Args):
    prompts: list[OwnPrompt] | None = Field(None, min_length=1, description="your own, in order")
    rate: float | None = Field(None, ge=0.05, le=1000, description="arrivals a second")
    concurrency: int | None = Field(None, ge=1, le=256)
    target_s: float | None = Field(None, gt=0, description="give it if the times will be held against one")
    sound_prefill_tok_s: float | None = Field(None, gt=0, description="hold a long prompt against this")


class Waits(BaseModel):
    """The times of one group of requests, in milliseconds."""

    name: str
    first: int  # to the first token
    p95: int
    queue: int
    prefill: int
    gap: int
    gap_p95: int
    cached: str  # the prompt tokens that came from the cache, in words


class Latency(Block):
    mean_ttft_s: float | None = Field(None, description="time to the first token, over all requests")
    ttft_s: float | None = Field(None, description="its median")
    ttft_p95_s: float | None = None
    gap_s: float | None = Field(None, description="median time between tokens")
    gap_p95_s: float | None = None
    prefill_tok_s: float | None = Field(None, description="a prompt's tokens over all its time")
    long_prompt_is_late: bool | None = Field(None, description="by sound_prefill_tok_s")
    decode_tok_s: float | None = None
    slow_prefill: bool | None = Field(None, description="under twice as fast as decoding, at every try")
    prompt_tokens: int | None = Field(None, description="of the conversation's last turn")
    cached_tokens: int | None = None
    prefix_reused: bool | None = None
    changing_prefix: str | None = None
    prompts_fit: bool | None = Field(None, description="null if none of yours was sent")
    prompt_refused: str | None = Field(None, description="the error, if one of yours does not fit")
    clients: int | None = Field(None, description="the most requests that were open at once")
    at_once: int | None = Field(None, description="the most that ran")
    queued: bool | None = Field(None, description="requests waited at the limit of those that run at once")
    waited: bool | None = Field(None, description="requests waited, and no such limit was seen to be why")
    only_scores: bool = Field(False, description="it embeds or reranks, and so has no conversations")
    passed_over: int | None = Field(
        None, description="requests that waited while a slot was free and others decoded"
    )
    settled: bool = Field(False, description="the verdict rests on counts, so one measurement is enough")
    table: str = ""
    waits: SkipJsonSchema[list[Waits]] = []  # the rows of the table, to plot
    traffic: str = Field(description="what is known of other people's requests")
    sent_gently: bool = False
    no_answer: str | None = Field(None, description="if it crashed or hung")
    live: Window | None = Field(None, description="other people's requests, watched")


@probe(loads=True, metrics={"mean_ttft_s": Metric(higher_is_better=False, is_speed=True, unit="s")})
def latency(context: Context, args: LatencyArgs) -> Latency:
    """Time cold prompts, a conversation and your load. Under live traffic, only watch it."""
    api = Api.of_running_server(context)
    others, gently = look_before_sending(api)
    result = Latency(workload="", traffic=others.evidence, sent_gently=gently)
    result.changing_prefix = changing_prefix(args.prompts or [])
    result.only_scores = api.engine.only_scores(api.get, api.log or "", api.requested)
    must_only_watch = not (others.idle or gently or context.site.allow_live)
    if others.state == "live" or must_only_watch:
        live = watch(api)
        _add_window(result, live, api.serving.max_running)
        result.only_scores |= bool(live.requests) and api.load().generated_tokens == 0
    if must_only_watch:
        result.workload, result.from_log = "live traffic, watched; nothing was sent", True
        result.settled = args.target_s is None
        return result
    try:
        _measure(result, api, args)
    except NoAnswerError as error:
        result.no_answer = (
            f"The server {'crashed' if failures.went_down(api) else 'did not answer'}: {error}."
        )
    return result


def _measure(result: Latency, api: Api, args: LatencyArgs) -> None:
    is_crowded = result.queued or result.waited
    concurrency = args.concurrency or (result.clients if is_crowded and not args.rate else None)
    result.repeat_with = {"concurrency": min(concurrency, 256)} if concurrency else {}
    sender, groups = Sender(api), {}
    groups["cold prompts"] = _prefill(result, sender, api)
    groups["a conversation"] = _conversation(result, sender, groups["cold prompts"][-1], api)
    if long := _long_prompt(result, sender, groups["cold prompts"], api, args.sound_prefill_tok_s):
        groups["a long prompt"] = [long]
    if args.prompts:
        try:
            groups["your prompts"] = sender.own(args.prompts)
        except TooLongError as error:
            result.prompt_refused = str(error)
        result.prompts_fit = result.prompt_refused is None
    alone = [] if result.disturbed else list(groups)
    if (args.rate or concurrency) and not (result.sent_gently or result.prompt_refused):
        api.context.progress("your load")
        name = f"{args.rate:g} a second" if args.rate else f"{concurrency} clients"
        groups[name] = sender.under_load(args.prompts, args.rate, result.repeat_with.get("concurrency"))
        _add_queue(result, groups[name], api.serving.max_running)
    _summarize(result, groups, alone)
    result.settled = args.target_s is None and not _prefill_is_borderline(result, args)


def _prefill_is_borderline(result: Latency, args: LatencyArgs) -> bool:
    lines = (SLOW_PREFILL * (result.decode_tok_s or 0), args.sound_prefill_tok_s)
    return any(0.8 < (result.prefill_tok_s or 0) / line < 1.25 for line in lines if line)


def _add_window(result: Latency, live: Window, limit: int | None) -> None:
    result.live, result.disturbed, result.mean_ttft_s = live, True, live.mean_ttft_s
    result.at_once = live.running
    result.clients = (live.running or 0) + (live.waiting or 0) or None
    result.prefill_tok_s, result.decode_tok_s = live.prefill_tok_s, live.decode_tok_s
    if live.waiting is None or result.clients is None:
        return
    # A step's token budget, the cache or an adapter can hold requests back too.
    is_full = limit is not None and (live.running or 0) >= FULL * limit
    may_be_a_monitor = live.waiting_by_connections and live.waiting == 1
    result.queued = live.waiting > 0 and is_full and not may_be_a_monitor
    result.waited = live.waiting > 0 and not result.queued


def _prefill(result: Latency, sender: Sender, api: Api) -> list[Timed]:
    """Other work on the host only ever slows a try, so the best of each speed counts."""
    api.context.progress("cold prompts")
    sender.short()
    short = sender.short()
    cold = [sender.cold(1), sender.cold(2)]
    if max(each.reply.prompt_tokens or 0 for each in cold) < FEWEST_PROMPT_TOKENS:
        return cold  # a broken template has lost the text, so these times are a request's overhead
    result.prefill_tok_s = round(max(map(_prefill_speed, cold)), 1)
    decoding = [speed for each in (short, *cold) if (speed := _decode_speed(each))]
    if decoding:
        result.decode_tok_s = round(median(decoding), 1)
        # A draft speeds decoding up, by as much as its depth.
        steps_per_s = min(decoding) / (1 + (api.serving.speculation.depth or 0))
        at_best = max(_speed_without_overhead(each, short) for each in cold)
        result.slow_prefill = at_best < SLOW_PREFILL * steps_per_s
    return cold


def _prefill_speed(timed: Timed) -> float:
    return timed.computed_tokens / (timed.reply.prefill_s or timed.ttft_s)


def _speed_without_overhead(cold: Timed, short: Timed) -> float:
    """By what a prompt takes beyond a short one. That flatters a GPU, which works during the overhead."""
    if cold.reply.prefill_s:
        return _prefill_speed(cold)
    more_tokens = max(cold.computed_tokens - short.computed_tokens, 1)
    return more_tokens / max(cold.ttft_s - short.ttft_s, 0.1 * cold.ttft_s)


def _long_prompt(
    result: Latency, sender: Sender, cold: list[Timed], api: Api, sound_tok_s: float | None
) -> Timed | None:
    """It is part of the workload only if it is judged, so that no trial's speed changes the workload."""
    is_quick = min(each.ttft_s for each in cold) < MOSTLY_OVERHEAD_S and not cold[0].reply.prefill_s
    can_be_sent = result.prefill_tok_s and api.serving.context_length and not result.sent_gently
    if not (can_be_sent and (sound_tok_s or is_quick)):
        return None
    api.context.progress("a long prompt")
    try:
        long = sender.best_of_length(long_prompt_tokens(api.serving))
    except TooLongError:  # a template can take up much of a small context
        return None
    result.prefill_tok_s = round(_prefill_speed(long), 1)
    if sound_tok_s is None:
        return None
    result.long_prompt_is_late = None if result.disturbed else result.prefill_tok_s < sound_tok_s
    return long


def _decode_speed(timed: Timed) -> float | None:
    tokens, seconds = timed.reply.generated_tokens or 0, timed.reply.decode_s or sum(timed.gaps)
    return (tokens - 1) / seconds if tokens >= 6 and seconds else None


def _conversation(result: Latency, sender: Sender, opening: Timed, api: Api) -> list[Timed]:
    api.context.progress("a conversation")
    turns = judged = sender.conversation(opening)
    missed = _is_reused(turns, opening) is False and api.serving.prefix_cache is not False
    long_prompt_s = opening.ttft_s * LONG_CHARACTERS / COLD_CHARACTERS
    if missed and api.engine.traits.caches_in_blocks:
        opening = sender.cold(
            3, int(LONG_CHARACTERS * min(1, LONG_PROMPT_S / long_prompt_s)) + COLD_CHARACTERS
        )
        judged = sender.conversation(opening, turns=2)
    result.prefix_reused = _is_reused(judged, opening)
    result.prompt_tokens, result.cached_tokens = (
        judged[-1].reply.prompt_tokens,
        judged[-1].reply.cached_tokens,
    )
    return turns


def _is_reused(turns: list[Timed], opening: Timed) -> bool | None:
    """Times can show a hit, but only counts can show a miss."""
    if (turns[-1].reply.prompt_tokens or FEWEST_PROMPT_TOKENS) < FEWEST_PROMPT_TOKENS:
        return None  # the earlier turns never reached the model
    if shares := [share for turn in turns if (share := turn.cached_share) is not None]:
        return median(shares) >= REUSED
    return True if median(turn.ttft_s for turn in turns) < 0.5 * opening.ttft_s else None


def _add_queue(result: Latency, sent: list[Timed], limit: int | None) -> None:
    open_spans = [(each.sent_at, each.ended_at) for each in sent]
    running_spans = [(each.sent_at + each.ttft_s, each.ended_at) for each in sent]
    open_at_arrival = _overlaps(open_spans)
    result.clients, result.at_once = max(open_at_arrival), max(_overlaps(running_spans))
    # Without a known limit, staggered starts must not pass for one.
    admitted = limit or 2 * result.at_once
    result.at_once = min(result.at_once, admitted)
    many_waited = sum(count > admitted for count in open_at_arrival) >= QUEUED * len(sent)
    result.queued, result.waited = many_waited and bool(limit), many_waited and not limit
    if limit is None or min(limit, result.clients) < 2:
        return  # no request was seen to come while another ran and a slot was free
    with_room = [each for each, count in zip(sent, open_at_arrival, strict=True) if count <= limit]
    passed_over = sum(_was_passed_over(each, sent) for each in with_room)
    result.passed_over = passed_over if passed_over >= QUEUED * len(sent) else 0


def _was_passed_over(waiter: Timed, sent: list[Timed]) -> bool:
    """Counted in another request's tokens, so a slow or busy host does not look like a queue."""
    since, until = waiter.sent_at, waiter.sent_at + waiter.ttft_s
    steps = max(sum(since < other.sent_at + at < until for at in other.reply.arrivals) for other in sent)
    steps_of_prefill = (
        sum(each.reply.prompt_tokens or 0 for each in sent if _is_waiting(each, since, until)) / SMALL_CHUNK
    )
    return waiter.ttft_s > NOTICEABLE_S and steps > LOADED_REPLY_TOKENS / 2 + steps_of_prefill


def _is_waiting(timed: Timed, since: float, until: float) -> bool:
    return timed.sent_at < until and timed.sent_at + timed.ttft_s > since


def _overlaps(spans: list[tuple[float, float]]) -> list[int]:
    """For each span, how many are under way as it begins, itself included."""
    return [max(1, sum(start <= begins < end for start, end in spans)) for begins, _ in spans]


def _summarize(result: Latency, groups: dict[str, list[Timed]], alone: list[str]) -> None:
    """The requests of the groups in `alone` had the server to themselves."""
    everything = [timed for group in groups.values() for timed in group]
    waits, gaps = [each.ttft_s for each in everything], [gap for each in everything for gap in each.gaps]
    result.workload = ", ".join(groups)
    result.samples = {"mean_ttft_s": waits}
    result.mean_ttft_s, result.ttft_s, result.ttft_p95_s = round(mean(waits), 4), median(waits), _p95(waits)
    if gaps:
        result.only_scores = False  # llama-server may chat though it was launched with --embeddings
        result.gap_s, result.gap_p95_s = round(median(gaps), 4), _p95(gaps)
    heading = (
        f"{'milliseconds':<16}{'first token':>12}{'p95':>7}{'queue':>7}{'prefill':>9}{'gap':>6}{'p95':>6}"
    )
    overhead_s = min(waits)
    result.waits = []
    for name, group in groups.items():
        queues = [0 if name in alone else _queue_s(each, result.prefill_tok_s, overhead_s) for each in group]
        result.waits.append(_waits(name, group, queues))
    result.table = "\n".join([f"{heading}  prompt tokens cached", *map(_row, result.waits)])


def _row(each: Waits) -> str:
    first_token = f"{each.first:>12}{each.p95:>7}{each.queue:>7}{each.prefill:>9}"
    return f"{each.name:<16}{first_token}{each.gap:>6}{each.gap_p95:>6}  {each.cached}"


def _waits(name: str, group: list[Timed], queues: list[float]) -> Waits:
    waits, gaps = [each.ttft_s for each in group], [gap for each in group for gap in each.gaps] or [0]
    prefills = [wait - queue for wait, queue in zip(waits, queues, strict=True)]
    counts = [each.reply.cached_tokens for each in group if each.reply.cached_tokens is not None]
    cached = (
        f"{sum(counts)} of {sum(each.reply.prompt_tokens or 0 for each in group)}" if counts else "not told"
    )
    return Waits(
        name=name,
        first=round(1000 * median(waits)),
        p95=round(1000 * _p95(waits)),
        queue=round(1000 * median(queues)),
        prefill=round(1000 * median(prefills)),
        gap=round(1000 * median(gaps)),
        gap_p95=round(1000 * _p95(gaps)),
        cached=cached,
    )


def _queue_s(timed: Timed, prefill_tok_s: float | None, overhead_s: float) -> float:
    """What its first token took beyond its own prefill: by the server's clock, or else by its tokens."""
    estimate = max(overhead_s, timed.computed_tokens / (prefill_tok_s or math.inf))
    return max(0, timed.ttft_s - (timed.reply.prefill_s or estimate))


def _p95(values: list[float]) -> float:
    return round(sorted(values)[math.ceil(0.95 * len(values)) - 1], 4)
