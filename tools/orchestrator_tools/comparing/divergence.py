"""How far apart two fingerprints are, where that shows, and which side finds the fixed texts likelier."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from statistics import fmean
from typing import Literal

from orchestrator_tools.comparing import texts
from orchestrator_tools.comparing.fingerprint import TWICE, Fingerprint, Passage, unpacked
from orchestrator_tools.engines.scoring import Top

# In nats. docs/results.md has the measurements that these lie between.
SAME = 0.0002
REAL = 0.01
LIKE = (
    (SAME, "the same"),
    (REAL, "as far apart as other kernels or an 8-bit cache"),
    (0.1, "as far apart as 4-bit weights"),
    (0.6, "as far apart as 2-bit weights"),
    (math.inf, "as far apart as two different models"),
)
ALONE = 2 * REAL  # one text has few places, so by itself it must show more
FEWEST_PLACES = 8
SHARPNESSES = [1.05**step for step in range(-48, 15)]  # one over the temperature, from 0.1 to 2
LEAST_SPREAD = 0.5  # in nats, so that a handful of roundings is no lead
LEAST_REST = 0.002  # of the probability: the rounding of the listed tokens' own

Way = Literal["cold", "cached", "written"]


@dataclass(frozen=True)
class Place:
    """One position, as both sides scored it."""

    passage: str
    way: Way
    position: int  # in the whole text
    before: list[int]  # the server's last tokens up to here
    reference: Top
    server: Top
    actual: int | None  # the token that the fixed text has here

    @property
    def divergence(self) -> float:
        return divergence(self.reference, self.server)


@dataclass(frozen=True)
class Apart:
    places: list[Place]
    figure: float  # the mean over the places where it shows
    where: str
    lead: float  # how much likelier the server finds the fixed texts there, in standard errors
    sharpened_lead: float  # the same, with each side at the temperature that suits it best
    worst: Place


def apart(reference: Fingerprint, server: Fingerprint) -> Apart | None:
    """None if they share too few places."""
    found = list(places(reference, server))
    if len(found) < FEWEST_PLACES:
        return None
    where, showing = _where_it_shows(found)
    # A place that was scored in two ways is no second witness.
    once = {(each.passage, each.position): each for each in showing}
    worst = max(showing, key=lambda each: each.divergence)
    return Apart(found, mean(showing), where, *_leads(list(once.values())), worst)


def _leads(some: list[Place]) -> tuple[float, float]:
    """A chat model is too sure of itself on plain text, so a fault that only blurs it looks like a gain."""
    tops = ((each.actual, filled(each.reference, each.server)) for each in some)
    listed = [(actual, pair) for actual, pair in tops if actual is not None and actual in pair[0]]

    def at(sharpness: float, top: Top, actual: int) -> float:
        return sharpness * top[actual] - math.log(sum(math.exp(sharpness * each) for each in top.values()))

    def sharpened(side: int) -> list[float]:
        return max(
            ([at(each, pair[side], actual) for actual, pair in listed] for each in SHARPNESSES), key=sum
        )

    def lead(theirs: list[float], ours: list[float]) -> float:
        gains = [one - other for one, other in zip(ours, theirs, strict=True)]
        return sum(gains) / math.hypot(*gains, LEAST_SPREAD)

    as_given = ([pair[side][actual] for actual, pair in listed] for side in (0, 1))
    return lead(*as_given), lead(sharpened(0), sharpened(1))


def own_noise(fingerprint: Fingerprint) -> float:
    """How far a server is from itself when it sums in another order. A coarse cache magnifies that."""
    first = fingerprint.passages[TWICE].cached if fingerprint.again else {}
    pairs = [(unpacked(first[at]), unpacked(again)) for at, again in fingerprint.again.items() if at in first]
    return fmean([divergence(*pair) for pair in pairs] or [0])


def like(figure: float) -> str:
    return next(words for limit, words in LIKE if figure < limit)


def mean(some: list[Place]) -> float:
    return fmean(each.divergence for each in some) if some else 0


def _where_it_shows(found: list[Place]) -> tuple[str, list[Place]]:
    """Places at which a fault cannot show would dilute it, so they are left out."""
    where, cold = "everywhere", [each for each in found if each.way == "cold"]
    warm = [each for each in found if each.way != "cold"]
    of_any_text = [each for each in warm if each.way == "cached" and each.passage in texts.SHORT]
    if len(cold) >= FEWEST_PLACES and mean(of_any_text) >= max(SAME, 20 * mean(cold)):
        where, found = "behind the cache", warm

    rest = [each for each in found if each.passage in texts.SHORT and each.way != "written"]
    parts = {
        "in chats": [each for each in found if each.passage == texts.CHAT],
        "in long prompts": [each for each in found if each.passage == texts.LONG],
        "while decoding": [each for each in found if each.passage in texts.SHORT and each.way == "written"],
    }
    alone = [name for name, part in parts.items() if mean(part) >= max(ALONE, 5 * mean(rest))]
    if not (rest and alone) or mean(rest) >= REAL:
        return where, found
    if "while decoding" in alone:  # which every text ends with
        return "while decoding", [each for each in found if each.way == "written"]
    return " and ".join(alone), [each for name in alone for each in parts[name]]


def places(reference: Fingerprint, server: Fingerprint) -> Iterator[Place]:
    if reference.edition != server.edition:
        return
    for name, ours in server.passages.items():
        is_another_text = name == texts.LONG and reference.size.long_entries != server.size.long_entries
        if name in reference.passages and not is_another_text:
            yield from _in_passage(name, reference.passages[name], ours)


def _in_passage(name: str, theirs: Passage, ours: Passage) -> Iterator[Place]:
    """Where the two cut the text alike. A template or a tokenizer may put other tokens before that."""
    blocks = SequenceMatcher(None, theirs.tokens, ours.tokens, autojunk=False).get_matching_blocks()
    pairs = [(block.a + at, block.b + at) for block in blocks for at in range(1, block.size)]
    ways: dict[Way, tuple[dict[int, list[int]], ...]] = {
        "cold": (theirs.cold, ours.cold),
        "cached": (theirs.cached, ours.cached),
    }
    for way, (one, other) in ways.items():
        for there, here in pairs:
            if there in one and here in other:
                tops = unpacked(one[there]), unpacked(other[here])
                yield Place(
                    name,
                    way,
                    ours.length - len(ours.tokens) + here,
                    ours.tokens[:here],
                    *tops,
                    ours.tokens[here],
                )
    if theirs.tokens[-2:] != ours.tokens[-2:]:
        return
    for at, packed in enumerate(zip(theirs.writing, ours.writing, strict=False)):
        if theirs.written[:at] != ours.written[:at]:
            return  # greedy texts fork even on sound servers
        if all(packed):
            tops = unpacked(packed[0]), unpacked(packed[1])
            yield Place(name, "written", ours.length + at, ours.tokens + ours.written[:at], *tops, None)


def divergence(one: Top, other: Top) -> float:
    """The mean of the KL divergences both ways. The tokens that neither lists count as one."""
    sides = [[math.exp(value) for value in top.values()] for top in filled(one, other)]
    first, second = ([*side, max(0, 1 - sum(side)) + LEAST_REST] for side in sides)
    return sum((p - q) * math.log(p / q) for p, q in zip(first, second, strict=True)) / 2


def filled(one: Top, other: Top) -> tuple[Top, Top]:
    """With the same tokens in the same order. One that a side does not list is as likely as it could be."""
    tokens = [*{**one, **other}]

    def fill(own: Top, others: Top) -> Top:
        least = min(own.values())
        return {token: own[token] if token in own else min(others[token], least) for token in tokens}

    return fill(one, other), fill(other, one)
