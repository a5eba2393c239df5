"""Whether a separate draft model can save more time than it takes."""

from pydantic import BaseModel, Field


class Cost(BaseModel):
    best_speedup: float = Field(description="over no speculation; under 1, the server is faster without")
    evidence: str


def estimate_cost(
    accept_length: float, drafted_per_step: float, size_ratio: float, drafting_share: float | None
) -> Cost:
    """Both estimates take verifying to be free, so the truth is lower still."""
    by_size = accept_length / (1 + drafted_per_step * size_ratio)
    by_time = accept_length * (1 - (drafting_share or 0))
    best = round(min(by_size, by_time), 2)
    timed = f" Drafting takes {drafting_share:.0%} of the time." if drafting_share else ""
    return Cost(
        best_speedup=best,
        evidence=f"Each step drafts {drafted_per_step:.1f} tokens, with a draft {size_ratio:.0%} of the "
        f"target's size, to yield {accept_length:.1f}.{timed} That is at best {best} times the speed "
        "without it.",
    )
