"""Measures speed and accept length on one fixed workload."""

import math
import statistics
from dataclasses import replace
from itertools import zip_longest

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, Block, Metric, probe
from orchestrator_tools.engines.base import Generation, Prompt
from orchestrator_tools.engines.drafts import Drafting
from orchestrator_tools.errors import ToolError
from orchestrator_tools.measures import steadiness, workload
from orchestrator_tools.measures.identity import Identity, identify
from orchestrator_tools.measures.own_prompts import DRAWN, OwnPrompt, drawn
from orchestrator_tools.server import traffic
from orchestrator_tools.server.api import Api
from orchestrator_tools.server.logs import RECENT_INTERVALS
from orchestrator_tools.supervisors.custody import remember_launch

BUDGET_S = 45
WARM_UP_TOKENS = 16
SIZES = [(8, 128), (8, 96), (6, 96), (6, 64), (4, 64), (4, 48), (4, 32), (3, 24)]  # requests, tokens


class BenchmarkArgs(Args):
    prompts: list[OwnPrompt] | None = Field(None, min_length=1, description="texts, or chats")
    concurrency: int = Field(1, ge=1, le=256)
    temperature: float = Field(0, ge=0, le=2)
    prompt_tokens: int | None = Field(None, ge=1, le=1_000_000, description="pad each prompt to about this")
    requests: int | None = Field(None, ge=1, le=1000, description="by default, what fits in a minute")
    max_tokens: int | None = Field(None, ge=2, le=8192)
    steady: bool = Field(True, description="measure on while the speed is noisy")


class Benchmark(Block):
    tok_s: float | None = Field(
        None, description="decoding speed; at concurrency over 1, of all requests together"
    )
    ttft_s: float | None = Field(None, description="median time to the first token")
    accept_length: float | None = Field(None, description="1 + accepted draft tokens per verification step")
    accept_rate: float | None = Field(None, description="accepted of proposed draft tokens")
    drafted_per_step: float | None = None
    by_position: list[float] | None = Field(None, description="share of steps that accepted each position")
    spread: dict[str, float] = Field({}, description="standard deviation across requests")
    prompt_tokens: int | None = None
    passes: int = Field(1, description="times that the workload ran, until its speed was steady")
    cache_hits: int = 0
    counts_cached: bool = Field(False, description="if false, no reply told, and cache_hits says nothing")
    texts: list[str] = []
    identity: SkipJsonSchema[Identity | None] = None  # whose speed it is, should it become a baseline


METRICS = {
    "accept_length": Metric(blind_to=["prefix_cache"], needs_speculation=True),
    "tok_s": Metric(is_speed=True, unit="tok/s", blind_to=["prefix_cache"]),
    "ttft_s": Metric(higher_is_better=False, is_speed=True, unit="s", blind_to=["prefix_cache"]),
}


@probe(loads=True, metrics=METRICS)
def benchmark(context: Context, args: BenchmarkArgs) -> Benchmark:
    """Measure tok/s, time to first token and accept length on natural prompts, with no cache hits."""
    api = Api.of_running_server(context)
    others = traffic.look(api)
    if not others.idle and not context.site.allow_live:
        return _from_the_log(api, others)
    context.progress("warming up")
    characters = _characters_for(api, args.prompt_tokens)
    warm_up = Prompt(workload.lengthened(workload.WARM_UP, characters, 0), WARM_UP_TOKENS, args.temperature)
    warm_up, warmed = _warm_up(api, warm_up, args.concurrency)
    count, tokens = _size(args, warmed)
    chosen = drawn(args.prompts, count) if args.prompts else workload.PROMPTS
    like = replace(warm_up, max_tokens=tokens)
    prompts = [workload.request(chosen[n % len(chosen)], like, characters, n + 1) for n in range(count)]
    run = _run_until_steady if args.steady else _run
    generations, seconds, disturbed = run(api, prompts, args.concurrency)
    result = _summarize(api, generations, seconds if args.concurrency > 1 else None)
    if "accept_length" in result.samples:  # the same prompt again is no new evidence of acceptance
        del result.samples["accept_length"][count:]
    result.passes = len(generations) // count
    result.disturbed = disturbed or others.state == "live" or traffic.look(api, watch=False).requests > 0
    result.repeat_with = {"requests": count, "max_tokens": tokens}
    result.identity = identify(api)
    result.workload = (
        f"{count} {'of your' if args.prompts else 'built-in'} {'chat' if warm_up.chat else 'raw'} prompts"
        f"{f' of about {result.prompt_tokens} tokens' if characters else ''}, {tokens} tokens each, "
        f"temperature {args.temperature:g}, concurrency {args.concurrency}"
    )
    if context.memory.is_claimed:
        remember_launch(context, api.server)
    return result


def _from_the_log(api: Api, others: traffic.Traffic) -> Benchmark:
    logged = api.engine.logged_accept_lengths(api.log or "")[-RECENT_INTERVALS:]
    if not logged:
        raise traffic.LiveTrafficError(f"No load was sent, and the log holds no figures. {others.refusal}")
    return Benchmark(
        workload="live traffic, from the server's log; no load was sent without --allow-live",
        accept_length=statistics.median(logged),
        samples={"accept_length": logged},
        disturbed=True,
        from_log=True,
    )


def _characters_for(api: Api, tokens: int | None) -> int:
    """Tokenizers differ fourfold in how much text makes a token, so ask this one."""
    if tokens is None:
        return 0
    sample = " ".join(workload.filler(400, 0))
    counted = api.generate([Prompt(sample, 1, chat=False)])[0].prompt_tokens
    return int(tokens * (len(sample) / counted if counted else workload.CHARACTERS_PER_TOKEN))


def _warm_up(api: Api, prompt: Prompt, concurrency: int) -> tuple[Prompt, Generation]:
    try:
        return prompt, api.generate([prompt] * concurrency, concurrency)[0]
    except ToolError as error:
        if "template" not in str(error).lower():
            raise
        return _warm_up(api, replace(prompt, chat=False), concurrency)  # a base model


def _size(args: BenchmarkArgs, warm_up: Generation) -> tuple[int, int]:
    per_token = (warm_up.last_token_s - warm_up.first_token_s) / max(warm_up.tokens - 1, 1)
    # A run stores the prompts that it drew from a file, so a slow server gets them all, with shorter answers.
    own = min(len(args.prompts or []), DRAWN)
    fewest_rounds = math.ceil(own / args.concurrency)
    sizes = [(max(n, fewest_rounds), tokens) for n, tokens in SIZES]
    fitting = [
        (n, tokens) for n, tokens in sizes if n * (warm_up.first_token_s + tokens * per_token) <= BUDGET_S
    ]
    rounds, tokens = fitting[0] if fitting else sizes[-1]
    rounds = rounds if args.concurrency == 1 else max(rounds // 2, fewest_rounds)
    return args.requests or rounds * args.concurrency, args.max_tokens or tokens


def _run_until_steady(
    api: Api, prompts: list[Prompt], concurrency: int
) -> tuple[list[Generation], float, bool]:
    """Whole passes, so that samples still pair up by prompt."""
    age = api.context.host.now() - api.server.process.started if api.server.process else math.inf
    allowed = steadiness.seconds_allowed(BUDGET_S, age)
    generations, seconds, disturbed = _run(api, prompts, concurrency)
    one_pass = seconds
    while not disturbed and seconds + one_pass <= allowed and steadiness.is_noisy(generations, concurrency):
        more, more_seconds, disturbed = _run(api, prompts, concurrency)
        generations, seconds = generations + more, seconds + more_seconds
    return generations, seconds, disturbed


def _run(api: Api, prompts: list[Prompt], concurrency: int) -> tuple[list[Generation], float, bool]:
    """Round by round, looking between rounds for requests that are not ours."""
    generations: list[Generation] = []
    first = before = api.load()
    seconds, disturbed = 0.0, False
    for at in range(0, len(prompts), concurrency):
        api.context.progress(f"request {at + 1} of {len(prompts)}")
        replies = api.send(prompts[at : at + concurrency], concurrency)
        seconds += max(reply.began + reply.seconds for reply in replies)
        batch = [api.engine.generation(reply) for reply in replies]
        after = api.load()
        if batch[0].drafting is None:
            batch[0] = replace(batch[0], drafting=after.since(before).drafting)
        disturbed |= bool(after.in_flight and api.others_in_flight())
        generations, before = generations + batch, after
    if first.generated_tokens is not None and before.generated_tokens is not None:
        ours = sum(generation.tokens for generation in generations) + WARM_UP_TOKENS * concurrency
        disturbed |= before.generated_tokens - first.generated_tokens > 1.1 * ours
    return generations, seconds, disturbed


def _summarize(api: Api, generations: list[Generation], wall_s: float | None) -> Benchmark:
    decoding = [(g.tokens - 1, g.last_token_s - g.first_token_s) for g in generations]
    drafts = [g.drafting for g in generations if g.drafting and g.drafting.steps]
    samples = {
        "tok_s": [tokens / seconds if seconds > 0 else 0 for tokens, seconds in decoding],
        "ttft_s": [g.first_token_s for g in generations],
        "accept_length": [1 + d.accepted / d.steps for d in drafts],
    }
    result = Benchmark(
        workload="",
        samples={name: [round(value, 4) for value in values] for name, values in samples.items() if values},
        spread={
            name: round(statistics.stdev(values), 4) for name, values in samples.items() if len(values) > 1
        },
        ttft_s=round(statistics.median(samples["ttft_s"]), 4),
        prompt_tokens=generations[0].prompt_tokens,
        cache_hits=sum(bool(g.cached_tokens) for g in generations),
        counts_cached=any(g.cached_tokens is not None for g in generations),
        texts=[g.text[:400] for g in generations[:8]],
        variety=round(statistics.mean(_variety(g.text) for g in generations), 3),
    )
    if seconds := wall_s or sum(seconds for _, seconds in decoding):
        result.tok_s = round(
            (sum(tokens for tokens, _ in decoding) + (len(decoding) if wall_s else 0)) / seconds, 2
        )
    if fakes := api.engine.fakes(api.requested, api.server.launch.env or {}):
        result.spoiled = f"{', '.join(fakes)} fakes acceptance, or buys it with worse output"
    if drafts:
        _add_acceptance(result, drafts, api.serving.speculation.depth)
    elif api.serving.speculation.active is False:
        result.accept_length, result.drafted_per_step = 1.0, 0
        result.samples["accept_length"] = [1.0] * len(generations)
    return result


def _add_acceptance(result: Benchmark, drafts: list[Drafting], depth: int | None) -> None:
    """Counts are summed before they are divided."""
    accepted, steps, proposed = (
        sum(getattr(d, name) for d in drafts) for name in ("accepted", "steps", "proposed")
    )
    result.accept_length = round(1 + accepted / steps, 3)
    result.accept_rate = round(accepted / proposed, 3) if proposed else None
    result.drafted_per_step = round(proposed / steps, 3)
    if not proposed:
        return  # no position was tried, so none was refused
    if all(d.by_position is not None for d in drafts):
        columns = zip_longest(*(d.by_position or [] for d in drafts), [0] * min(depth or 0, 64), fillvalue=0)
        result.by_position = [round(sum(column) / steps, 3) for column in columns][: depth or None]
    elif depth == 1:
        result.by_position = [round(accepted / steps, 3)]


def _variety(text: str) -> float:
    trigrams = [text[at : at + 3] for at in range(len(text) - 2)]
    return len(set(trigrams)) / len(trigrams) if trigrams else 0
