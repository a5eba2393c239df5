"""What two fingerprints say of each other. It asks no server, so stored ones will do."""

import math
from difflib import SequenceMatcher
from typing import Literal

from pydantic import BaseModel, Field

from orchestrator_tools.comparing import quantization
from orchestrator_tools.comparing.description import Description
from orchestrator_tools.comparing.differences import (
    Side,
    departs,
    has_coarse_cache,
    has_coarse_weights,
    is_another_model,
)
from orchestrator_tools.comparing.divergence import REAL, SAME, Apart, apart, like, own_noise
from orchestrator_tools.comparing.fingerprint import Fingerprint
from orchestrator_tools.values.difference import Difference

HIGHEST_LINE = 0.1
NOISE_MARGIN = 1.25  # the passage that is scored twice is the noisiest
SLIGHT, CLEAR = 0.5, 2  # standard errors
SHOWN_CHARACTERS = 40


class Portrait(BaseModel):
    description: Description
    fingerprint: Fingerprint


class Judgement(BaseModel):
    divergence: float | None = Field(None, description="mean KL in nats, over the places where it shows")
    line: float = Field(REAL, description="it is real from here; higher where the reference is unsteady")
    weight_bits: int | None = Field(None, description="of a quantized server that is held against its model")
    allowed_for: float | None = Field(None, description="their known cost, by which the line is higher")
    like: str | None = None
    where: str | None = None
    likelier: Side | Literal["neither"] | None = Field(None, description="who finds the fixed texts likelier")
    is_clearly_likelier: bool = False
    worse: Side | None = Field(None, description="null if they agree, or if it cannot be told")
    is_guess: bool = Field(False, description="it is called worse only since it departs from the model")
    cuts_otherwise: bool = Field(False, description="the same model's tokenizers cut one text differently")
    another_model: bool = False
    not_compared: str | None = Field(None, description="why there is no divergence")

    @property
    def is_real(self) -> bool:
        return self.cuts_otherwise or (self.divergence or 0) >= self.line


def judge(reference: Portrait, server: Portrait) -> tuple[Judgement, Apart | None]:
    theirs, ours = reference.fingerprint, server.fingerprint
    if theirs.edition != ours.edition:
        return Judgement(not_compared="another release took its fingerprint, on other texts"), None
    is_another = is_another_model(reference.description, server.description)
    shares_vocabulary = SequenceMatcher(None, theirs.cut, ours.cut, autojunk=False).ratio() > 0.3
    result = Judgement(another_model=not shares_vocabulary if is_another is None else is_another)
    result.cuts_otherwise = not result.another_model and theirs.cut != ours.cut
    found = apart(theirs, ours) if shares_vocabulary else None
    if found:
        result.divergence, result.like, result.where = round(found.figure, 4), like(found.figure), found.where
        result.line = round(min(max(REAL, NOISE_MARGIN * own_noise(theirs)), HIGHEST_LINE), 4)
        if allowed := quantization.allowed_for(reference.description, server.description):
            result.weight_bits, result.allowed_for = allowed
            result.line = round(result.line + result.allowed_for, 4)
        if found.figure >= SAME:
            result.likelier = (
                "neither" if abs(found.lead) < SLIGHT else "server" if found.lead > 0 else "reference"
            )
            result.is_clearly_likelier = _clearly_worse(found) is not None
    else:
        result.not_compared = (
            "the two have different vocabularies" if not shares_vocabulary else "they share too few places"
        )
    if result.is_real and reference.description.is_the_model:
        result.worse = "server"
    elif result.is_real:
        sides = reference.description, server.description
        result.worse = _clearly_worse(found) or _coarser(*sides, found)
        if result.worse is None and _seems_worse(*sides, found):
            result.worse, result.is_guess = "server", True
    return result, found


def _coarser(reference: Description, server: Description, found: Apart | None) -> Side | None:
    """The side with so few bits that they explain it. That clears the other only if it departs in nothing."""
    under_bits = 16 if found and found.where == "behind the cache" else 8
    theirs, ours = (
        has_coarse_weights(*pair) or has_coarse_cache(*pair, under_bits)
        for pair in ((reference, server), (server, reference))
    )
    if ours and not theirs:
        return "server"
    return "reference" if found and theirs and not (ours or departs(server, reference)) else None


def _seems_worse(reference: Description, server: Description, found: Apart | None) -> bool:
    """A few hundred tokens seldom prove a small loss. No such guess is ever made in the server's favour."""
    leans_to_the_reference = found is not None and found.lead <= -SLIGHT
    return departs(server, reference) and (leans_to_the_reference or not departs(reference, server))


def _clearly_worse(found: Apart | None) -> Side | None:
    if (
        found is None
        or abs(found.lead) < CLEAR
        or found.sharpened_lead * math.copysign(1, found.lead) < CLEAR / 2
    ):
        return None
    return "reference" if found.lead > 0 else "server"


def in_the_chat(reference: Fingerprint, server: Fingerprint) -> list[Difference]:
    """From where the two prompts part."""
    if reference.chat is None or server.chat is None or reference.chat == server.chat:
        return []
    start = max(0, parting(list(reference.chat), list(server.chat)) - 10)
    theirs, ours = (repr(side[start : start + SHOWN_CHARACTERS]) for side in (reference.chat, server.chat))
    return [
        Difference(what="the prompt of one chat", reference=theirs, server=ours, kind="tokens", matters="yes")
    ]


def parting(one: list[int] | list[str], other: list[int] | list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
