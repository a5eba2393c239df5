"""The user's own prompts: what one is, and which of many are sent."""

import random
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator

T = TypeVar("T")

DRAWN = 8  # prompts taken from a file: as many as one measurement sends


def _ends_with_the_user(chat: list[dict[str, Any]]) -> list[dict[str, Any]]:
    complete = all("role" in message and isinstance(message.get("content"), str) for message in chat)
    if not chat or not complete or chat[-1]["role"] != "user":
        raise ValueError("a chat is a list of {role, content} whose last role is `user`")
    return chat


OwnPrompt = Annotated[list[dict[str, Any]], AfterValidator(_ends_with_the_user)] | str


def drawn(items: Sequence[T], count: int) -> list[T]:
    """One from each of `count` equal parts, always the same. A fixed stride could meet one kind only."""
    if len(items) <= count:
        return list(items)
    chance = random.Random(0)
    edges = [len(items) * part // count for part in range(count + 1)]
    return [items[chance.randrange(start, end)] for start, end in pairwise(edges)]
