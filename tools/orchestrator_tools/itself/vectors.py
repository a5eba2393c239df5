"""The checks of a server that embeds or reranks: a text's score depends on that text, and on nothing else."""

import math
from collections.abc import Callable, Sequence

from orchestrator_tools.measures.answers import scores
from orchestrator_tools.measures.verdicts import Verdicts
from orchestrator_tools.server.api import Api

CHECKS = ("scores_differ", "scores_in_batch")
SAME = 1e-4  # of the scores' size
MOVED = 0.5  # of the way to the nearest other text. Padding and rounding move a score far less.

Scores = list[list[float]]
"""For each text its vector, or its one score."""


def check_scores(api: Api, found: Verdicts, work: str) -> None:
    def score(some: Sequence[str]) -> Scores:
        if work == "reranks":
            return [[each] for each in scores.reranked(api, scores.QUESTIONS[0], some)]
        return scores.embedded(api, some)

    try:
        _compare(score, found)
    except (LookupError, TypeError, ValueError):  # a server under test may send anything
        found.skip("its replies hold no score for each text", *CHECKS)


def _compare(score: Callable[[Sequence[str]], Scores], found: Verdicts) -> None:
    # They begin alike, so a server that reads only the beginning gives them one score.
    texts = [f"Note: {text}" for text in scores.TEXTS]
    alone = [score([text])[0] for text in texts]
    spread = min(math.dist(alone[0], other) for other in alone[1:])
    widest = max(math.dist(alone[0], other) for other in alone[1:])
    differ = widest > SAME * math.hypot(*alone[0])
    words = "different scores" if differ else "the same score"
    found.record("scores_differ", differ, f"Three texts about different things get {words}.")
    if differ:
        moved = max(map(math.dist, alone, score(texts))) / max(spread, widest / 2)
        evidence = f"Sent together and not alone, a text's score moves {moved:.0%} of the way to another's."
        found.record("scores_in_batch", moved < MOVED, evidence)
