"""The probe that times a few batch sizes and prompt lengths."""

import time
from statistics import median

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.engines.base import Serving
from orchestrator_tools.errors import ToolError
from orchestrator_tools.measures.latency.workloads import (
    NoAnswerError,
    Sender,
    Timed,
    long_prompt_tokens,
)
from orchestrator_tools.server import traffic
from orchestrator_tools.server.api import Api
from orchestrator_tools.speed.cliffs import Batch, Cliff, Prefill, cliff_in, prompt_cliff
from orchestrator_tools.speed.placement import placement_of
from orchestrator_tools.speed.unknown import NoCeilingError

LARGEST_BATCH = 32
PROMPT_TOKENS, REPLY_TOKENS = 128, 32  # of each request in a batch
FEWEST_PIECES = 4  # of a stream that can be timed
BUDGET_S = 15  # after which no larger batch is begun


class CurveArgs(Args):
    concurrency: int = Field(LARGEST_BATCH, ge=1, le=256, description="the largest batch to time")


class Curve(BaseModel):
    prompts: list[Prefill]
    prefill_tok_s: float = Field(description="of the longest prompt, from its sending to its first token")
    prompt_cliff: str | None = Field(description="the evidence, if that is far behind a known ceiling")
    batches: list[Batch]
    cliff: Cliff | None = Field(description="seen twice, and with no other request about")
    disturbed: bool = Field(description="other people's requests ran meanwhile")


@probe(loads=True)
def speed_curve(context: Context, args: CurveArgs) -> Curve:
    """Time a few prompt lengths and batch sizes, and find where a larger batch stops paying."""
    api = Api.of_running_server(context)
    others = traffic.look(api)
    traffic.require_allowed(api, others)
    try:
        sender = Sender(api)
        sender.short()
        prompts = _time_prompts(api, sender)
        batches, met_others = _time_batches(api, sender, args.concurrency)
    except NoAnswerError as error:
        raise ToolError(f"The server did not answer: {error}.") from None
    disturbed = met_others or others.state == "live" or traffic.look(api, watch=False).requests > 0
    return Curve(
        prompts=prompts,
        prefill_tok_s=round(prompts[-1].tokens / prompts[-1].first_token_s, 1),
        prompt_cliff=None if disturbed else _prompt_cliff(api, prompts[-1]),
        batches=batches,
        cliff=None if disturbed else cliff_in(batches, api.serving.cache_tokens),
        disturbed=disturbed,
    )


def batch_sizes(serving: Serving, largest: int) -> list[int]:
    """Doubling, up to what the server admits. llama-server fails requests that outgrow a shared cache."""
    largest = min(largest, serving.max_running or largest)
    if serving.total_context:
        largest = min(largest, max(1, serving.total_context // (2 * (PROMPT_TOKENS + REPLY_TOKENS))))
    return [*(2**power for power in range(largest.bit_length()) if 2**power < largest), largest]


def _time_prompts(api: Api, sender: Sender) -> list[Prefill]:
    api.context.progress("long prompts")
    longest = long_prompt_tokens(api.serving)
    timed = [sender.best_of_length(tokens) for tokens in (longest // 16, longest // 4, longest)]
    if not all(each.reply.prompt_tokens for each in timed):
        raise ToolError("The server does not count a prompt's tokens, so its prefill cannot be timed.")
    return [Prefill(tokens=each.computed_tokens, first_token_s=round(each.ttft_s, 5)) for each in timed]


def _prompt_cliff(api: Api, longest: Prefill) -> str | None:
    try:
        return prompt_cliff(longest, placement_of(api).limits)
    except NoCeilingError:
        return None


def _time_batches(api: Api, sender: Sender, largest: int) -> tuple[list[Batch], bool]:
    """Also whether other people's requests came, which ends it."""
    began, cache_tokens = time.monotonic(), api.serving.cache_tokens
    prompt_tokens = min(PROMPT_TOKENS, long_prompt_tokens(api.serving) // 2)
    batches: list[Batch] = []
    for size in batch_sizes(api.serving, largest):
        if api.others_in_flight() and not api.context.site.allow_live:
            return batches, True
        api.context.progress(f"a batch of {size}")
        batch = summed_up(sender.at_once(size, prompt_tokens, REPLY_TOKENS))
        if batch and _is_a_new_cliff(batches, batch, cache_tokens):
            again = summed_up(sender.at_once(size, prompt_tokens, REPLY_TOKENS))  # the first may compile
            batch = again and max(batch, again, key=lambda each: each.tok_s)
        if batch is None:
            break
        batches.append(batch)
        if time.monotonic() - began > BUDGET_S:
            break
    return batches, False


def _is_a_new_cliff(smaller: list[Batch], batch: Batch, cache_tokens: int | None) -> bool:
    return cliff_in(smaller, cache_tokens) is None and cliff_in([*smaller, batch], cache_tokens) is not None


def summed_up(sent: list[Timed]) -> Batch | None:
    """None if the replies are too short to time, or arrive in one piece."""
    steps = [step for each in sent if (step := _token_s(each))]
    if 2 * len(steps) <= len(sent):
        return None
    first_end = min(each.ended_at for each in sent)
    held_back = sum(each.sent_at < first_end < each.sent_at + each.ttft_s for each in sent)
    token_s = median(steps)
    return Batch(
        size=len(sent),
        token_s=round(token_s, 6),
        tok_s=round((len(sent) - held_back) / token_s, 1),
        tokens=sum((each.reply.prompt_tokens or 0) + (each.reply.generated_tokens or 0) for each in sent),
        held_back=held_back,
    )


def _token_s(timed: Timed) -> float | None:
    """Over the reply's second half, since the first shares its steps with the other requests' prompts."""
    arrivals, tokens = timed.reply.arrivals, timed.reply.generated_tokens
    if len(arrivals) < FEWEST_PIECES or not tokens:
        return None
    late = arrivals[len(arrivals) // 2 - 1 :]
    return (late[-1] - late[0]) / (len(late) - 1) * len(arrivals) / tokens
