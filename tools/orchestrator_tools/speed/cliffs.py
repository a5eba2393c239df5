"""Finds where a curve falls away: at a batch that writes less than a smaller one, or at a long prompt."""

from typing import Literal

from pydantic import BaseModel, Field

from orchestrator_tools.speed.limits import Limits

FALL = 0.75  # of the best that a smaller batch did. Hardware alone never makes a larger one write less.
HELD_BACK = 0.25  # of the requests


class Batch(BaseModel):
    size: int
    token_s: float = Field(description="between two tokens of one request")
    tok_s: float = Field(description="of all that ran at once")
    tokens: int = Field(description="of all prompts and replies")
    held_back: int = Field(0, description="requests that began only once another had ended")


class Prefill(BaseModel):
    tokens: int
    first_token_s: float


class Cliff(BaseModel):
    kind: Literal["steps", "cache"] = Field(description="the steps get far slower, or the cache is full")
    batch: int
    last_good: int
    evidence: str


def prompt_cliff(prompt: Prefill, limits: Limits) -> str | None:
    """The evidence, if it took longer than on any sound server."""
    least, sound = limits.least_prefill_s(prompt.tokens), limits.sound_prefill_s(prompt.tokens)
    if least is None or sound is None or prompt.first_token_s <= sound:
        return None
    return (
        f"A prompt of {prompt.tokens} tokens takes {1000 * prompt.first_token_s:.0f} ms. The "
        f"{limits.card.name} could do it in {1000 * least:.0f}, and a sound server takes under "
        f"{1000 * sound:.0f}."
    )


def cliff_in(batches: list[Batch], cache_tokens: int | None) -> Cliff | None:
    """The first, in batches of rising size."""
    for at, batch in enumerate(batches[1:], 1):
        last_good, best = batches[at - 1], max(batches[:at], key=lambda each: each.tok_s)
        if batch.held_back >= HELD_BACK * batch.size:
            if cache_tokens is None or batch.tokens <= cache_tokens:
                continue  # a fast server ends some replies before the last request has reached it
            evidence = (
                f"Of {batch.size} requests with {batch.tokens} tokens in all, {batch.held_back} began only "
                "once another had ended."
            )
            return Cliff(kind="cache", batch=batch.size, last_good=last_good.size, evidence=evidence)
        if batch.tok_s < FALL * best.tok_s:
            evidence = (
                f"At a batch of {best.size} it writes {best.tok_s:.0f} tok/s, and at {batch.size} only "
                f"{batch.tok_s:.0f}: a token takes {1000 * batch.token_s:.1f} ms against "
                f"{1000 * best.token_s:.1f}."
            )
            return Cliff(kind="steps", batch=batch.size, last_good=last_good.size, evidence=evidence)
    return None
