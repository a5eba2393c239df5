"""Whether a benchmark's speed is steady enough to report, and how long it may measure on if not."""

import math
import statistics

from orchestrator_tools.engines.base import Generation

STEADY = 0.01  # the standard error of the pace, as a share of it
FEWEST_REQUESTS = 8  # whoever asks for fewer wants a quick look
SHARE_OF_AGE = 1 / 3


def is_noisy(generations: list[Generation], concurrency: int) -> bool:
    """By the time a step takes. Tokens a second also vary with the prompt, which is no noise."""
    by_step = concurrency == 1 and all(each.drafting and each.drafting.steps for each in generations)
    paces = [
        (each.last_token_s - each.first_token_s)
        / (each.drafting.steps if by_step and each.drafting else each.tokens - 1)
        for each in generations
        if each.tokens > 1
    ]
    if len(paces) < FEWEST_REQUESTS:
        return False
    return statistics.stdev(paces) / math.sqrt(len(paces)) > STEADY * statistics.mean(paces)


def seconds_allowed(budget_s: float, server_age_s: float) -> float:
    """A server's age includes its start. Where starts take a second, so should measuring between them."""
    return min(budget_s, SHARE_OF_AGE * server_age_s)
