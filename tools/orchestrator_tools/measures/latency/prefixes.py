"""Finds the words that keep a set of prompts from sharing their beginning."""

import re
from difflib import SequenceMatcher
from itertools import pairwise

from orchestrator_tools.measures.own_prompts import OwnPrompt

MOST_PAIRS, MOST_WORDS = 8, 1500
WORTH_CACHING = 200  # characters


def changing_prefix(prompts: list[OwnPrompt]) -> str | None:
    """A sentence, if most prompts differ from the next one early and then go on alike for longer."""
    texts = [
        each if isinstance(each, str) else "\n".join(said["content"] for said in each) for each in prompts
    ]
    pairs = list(pairwise(texts[: MOST_PAIRS + 1]))
    found = [words for one, other in pairs if (words := _parting(one, other))]
    return found[0] if 2 * len(found) > len(pairs) else None


def _parting(one: str, other: str) -> str | None:
    differences = (at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    at = next(differences, min(len(one), len(other)))
    rest, other_rest = (re.findall(r"\S{1,40}\s*", text[at:])[:MOST_WORDS] for text in (one, other))
    match = SequenceMatcher(None, rest, other_rest, autojunk=False).find_longest_match()
    shared = len("".join(rest[match.a : match.a + match.size]))
    if shared < max(WORTH_CACHING, at, len(one) // 4):
        return None
    start = max(0, at - 30)
    return (
        f"Two of your prompts part at character {at + 1}, {one[start : at + 12]!r} against "
        f"{other[start : at + 12]!r}, and the {shared} characters that they share after it cannot be reused."
    )
