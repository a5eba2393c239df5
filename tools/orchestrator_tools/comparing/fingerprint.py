"""A fingerprint: the likeliest tokens at fixed places in fixed texts, with their log-probabilities.

Each place is scored in up to three ways. A cold prompt never reads the KV cache, a prompt behind a cached
prefix does, and only tokens that the server writes go through its decoding kernels and graphs.
"""

import math
from contextlib import suppress

from pydantic import BaseModel

from orchestrator_tools.comparing import texts
from orchestrator_tools.comparing.asking import Asker, NotGivenError
from orchestrator_tools.diagnostics import gpu
from orchestrator_tools.engines.scoring import TOP, Top
from orchestrator_tools.server.api import Api

KEPT_TOKENS = 80  # of a text's end
MOST_STEPS, WRITTEN = 48, 8
STEPS = (MOST_STEPS, 24, 12)
TWICE, STEPS_AGAIN = "figures", 20
LONG_ENTRIES = (512, 128, 32)
TOKENS_AN_ENTRY = 16
STEPS_S, LONG_S = 12, 4  # what each may take
LONGEST_AT_ONCE = 256  # tokens
ROOM_MIB = 2048  # those tokens' logits over the largest vocabulary, several times over
UNLIKELIEST = -60.0

Packed = list[int]
"""A `Top` as it is stored: each token, and then its log-probability in thousandths, without the sign."""


class Size(BaseModel):
    """How much is asked. A slow server gets less, and one that is compared gets what its reference got."""

    steps: int
    long_entries: int


class Passage(BaseModel):
    """The keys count in `tokens`, and name the token that was to come."""

    tokens: list[int]
    length: int  # of the whole text
    cold: dict[int, Packed] = {}
    cached: dict[int, Packed] = {}
    written: list[int] = []
    writing: list[Packed] = []


class Fingerprint(BaseModel):
    edition: int = texts.EDITION
    size: Size
    cut: list[int]  # the tokens of one awkward text
    chat: str | None = None  # the prompt that one chat becomes
    passages: dict[str, Passage] = {}
    again: dict[int, Packed] = {}  # the end of one passage, behind a longer cold prefix


def take(api: Api, size: Size | None = None) -> Fingerprint:
    """Raises NotGivenError for a server that gives no log-probabilities."""
    ask, has_room = Asker(api), _has_room(api)
    prompts = {name: ask.tokens(text) for name, text in texts.SHORT.items()}
    found = Fingerprint(
        size=size or _affordable(ask, prompts["story"], has_room), cut=ask.tokens(texts.TO_CUT)
    )
    with suppress(NotGivenError):  # a base model has no template
        found.chat, chat = ask.chat(texts.MESSAGES)
        prompts[texts.CHAT] = chat + ask.tokens(texts.REPLY, is_whole_prompt=False)
    if found.size.long_entries:
        prompts[texts.LONG] = ask.tokens(texts.long_text(found.size.long_entries))
    for name, tokens in prompts.items():
        if _fits(api, len(tokens)):
            api.context.progress(f"scoring the fixed texts: {name}")
            found.passages[name] = _score(ask, tokens, found.size.steps, has_room)
    if not any(passage.cached for passage in found.passages.values()):
        raise NotGivenError("it gives no log-probabilities" if found.passages else "its context is too short")
    if TWICE in found.passages:
        tokens = prompts[TWICE]
        first = len(tokens) - min(STEPS_AGAIN, found.size.steps - 4) - 1
        found.again = at_kept_places(
            _behind_the_cache(ask, tokens, first, ask.cold(tokens[:first])[1]), tokens
        )
    return found


def _score(ask: Asker, tokens: list[int], steps: int, has_room: bool) -> Passage:
    end, is_short = len(tokens), len(tokens) <= LONGEST_AT_ONCE
    first = max(1, end - steps - 1)
    at_once = ask.at_once(tokens, min(MOST_STEPS, end - 1)) if has_room and is_short else []
    cold = dict(enumerate(at_once, end - len(at_once)))
    if is_short and not at_once:
        cold[end - 6] = ask.cold(tokens[: end - 6])[0]
    top, cache = ask.cold(tokens[:first])
    cold.setdefault(first, top)
    cached = _behind_the_cache(ask, tokens, first, cache)
    written = ask.write(tokens, WRITTEN, cache)
    return Passage(
        tokens=tokens[-KEPT_TOKENS:],
        length=end,
        cold=at_kept_places(cold, tokens),
        cached=at_kept_places(cached, tokens),
        written=written.tokens,
        writing=[pack(top) for top in written.tops],
    )


def _behind_the_cache(ask: Asker, tokens: list[int], cached: int, cache: str) -> dict[int, Top]:
    places = range(cached + 1, len(tokens))
    return dict(zip(places, ask.step_by_step([tokens[:at] for at in places], cache), strict=True))


def at_kept_places(tops: dict[int, Top], tokens: list[int]) -> dict[int, Packed]:
    dropped = max(0, len(tokens) - KEPT_TOKENS)
    return {at - dropped: packed for at, top in tops.items() if (packed := pack(top))}


def affordable(api: Api, ledgers: tuple[int, ...]) -> Size:
    ask = Asker(api)
    return _affordable(ask, ask.tokens(texts.SHORT["story"]), _has_room(api), ledgers)


def _affordable(
    ask: Asker, tokens: list[int], has_room: bool, ledgers: tuple[int, ...] = LONG_ENTRIES
) -> Size:
    ask.cold(tokens[:-4])  # the first request of a size may compile kernels
    _, cache = ask.cold(tokens[:-4])
    cold_s = ask.seconds
    ask.step_by_step([tokens[:at] for at in range(len(tokens) - 3, len(tokens))], cache)
    step_s, passages = ask.seconds, len(texts.SHORT) + 2
    steps = next((count for count in STEPS if passages * count * step_s <= STEPS_S), STEPS[-1])
    # A GPU reads a short prompt as fast as one token, so only the rest of the time is the prompt's.
    entry_s = TOKENS_AN_ENTRY * max(cold_s - step_s, step_s / 20) / len(tokens)
    for entries in ledgers:
        if entries * entry_s <= LONG_S and _fits(ask.api, len(ask.tokens(texts.long_text(entries)))):
            return Size(steps=STEPS[-1] if has_room else steps, long_entries=entries)
    return Size(steps=steps, long_entries=0)


def _fits(api: Api, tokens: int) -> bool:
    return tokens + WRITTEN < (api.serving.context_length or 2048)


def _has_room(api: Api) -> bool:
    """Whether a whole prompt can be scored in one request, with no risk to the server."""
    site = api.context.site
    if site.url or site.kube or api.engine.scoring.score_prompt([0, 0], 1, "") is None:
        return False
    return (gpu.least_free_mib(api.context, api.server) or 0) >= ROOM_MIB


def pack(top: Top) -> Packed:
    """JSON has no infinity, so a token that cannot come may have null."""
    known = {token: value for token, value in top.items() if value is not None and not math.isnan(value)}
    likeliest = sorted(known, key=known.__getitem__, reverse=True)[:TOP]
    return [
        number for token in likeliest for number in (token, round(-1000 * max(known[token], UNLIKELIEST)))
    ]


def unpacked(packed: Packed) -> Top:
    return {token: -value / 1000 for token, value in zip(packed[::2], packed[1::2], strict=True)}
