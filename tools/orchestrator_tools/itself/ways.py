"""Scores the same texts cold and behind the cache, alone and together, and around each adapter."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

from orchestrator_tools.comparing import texts
from orchestrator_tools.comparing.asking import Asker, FailedError, NotGivenError
from orchestrator_tools.comparing.divergence import divergence, like
from orchestrator_tools.engines.adapters import Adapter
from orchestrator_tools.engines.scoring import Request, Written
from orchestrator_tools.measures.verdicts import Verdicts

WRITTEN, NOT_CACHED = 4, 6  # tokens
# In nats. Another order of summing stays far under the first, and an 8-bit cache under the second.
APART, BROKEN = 0.03, 0.3
TIMES_THE_FLOOR = 5
FAINTEST = 0.006
MOST_ADAPTERS = 4


@dataclass(frozen=True)
class Scored:
    """A text that no cache has seen, and what follows it when it is computed anew and alone."""

    tokens: list[int]
    cold: Written


class Ways:
    def __init__(self, ask: Asker, found: Verdicts, adapters: list[Adapter]) -> None:
        self._ask, self._found, self._adapters = ask, found, adapters
        self._cache = secrets.token_hex(8)
        self._floor = 0.0

    def scored(self, text: str, fields: dict[str, Any] | None = None) -> Scored:
        tokens = self._ask.tokens(f"{secrets.token_hex(3)}. {text}")
        cold = self._ask.written([self._cold(tokens, fields)])[0]
        if not any(cold.tops):
            raise NotGivenError("it gives no log-probabilities")
        return Scored(tokens, cold)

    def check_cache(self, some: list[Scored]) -> None:
        self._unless_it_fails("cache", "read from the cache", lambda: self._check_cache(some))

    def _unless_it_fails(self, check: str, how: str, compare: Callable[[], None]) -> None:
        """An error is a disagreement too, if it comes again, and a text that is cold and alone gets none."""
        with suppress(FailedError):
            return compare()
        try:
            compare()
        except FailedError as error:
            self.scored(texts.SHORT["story"])
            self._found.record(
                check, False, f"A text that is {how} fails, twice, and not cold and alone: {error}"
            )

    def _check_cache(self, some: list[Scored]) -> None:
        """Straight after its prefix, a text shows the server's floor. After others, it has been put away."""
        self._floor = min(self._twice(lambda: self._behind_the_cache(some[:1]), APART))
        if self._floor >= BROKEN:
            self._record("cache", self._floor, BROKEN, "read from the cache")
            self._floor = 0
        else:
            self._judge("cache", lambda: self._behind_the_cache(some), "cached among others")

    def check_together(self, some: list[Scored]) -> None:
        def together() -> float:
            return _apart(some, self._ask.written([self._cold(each.tokens) for each in some], len(some)))

        how = f"sent among {len(some)} at once"
        self._unless_it_fails("batch", how, lambda: self._judge("batch", together, how))

    def check_adapters(self) -> None:
        """Each must change the answers, and leave nothing behind for the base model to read."""
        for adapter in self._adapters[:MOST_ADAPTERS]:
            base = self.scored(texts.SHORT["story"], adapter.off)
            effect = _apart([base], self._ask.written([self._cold(base.tokens, adapter.on)]))
            does = "changes the answers" if effect else "changes no log-probability at all"
            self._found.record("adapter_works", effect > 0, f"The adapter {adapter.name} {does}.")
            # All that a faint adapter can leave behind is less than other faults give.
            line = max(FAINTEST, min(APART, effect / 4))
            if effect > max(line, TIMES_THE_FLOOR * self._floor):
                how = f"cached under {adapter.name} and then asked of the base model"
                self._judge("adapter_cache", partial(self._after_an_adapter, adapter), how, line)
            if {"adapter_works", "adapter_cache"} & set(self._found.failed):
                return

    def _behind_the_cache(self, some: list[Scored]) -> float:
        self._cache = secrets.token_hex(8)
        self._ask.written([self._first(each.tokens[:-NOT_CACHED]) for each in some])
        return _apart(some, self._ask.written([self._warm(each.tokens) for each in some]))

    def _after_an_adapter(self, adapter: Adapter) -> float:
        """Cold comes last, since the cache must hold nothing of this text but the adapter's."""
        tokens, other = (self._ask.tokens(f"{secrets.token_hex(3)}. {text}") for text in _TWO_TEXTS)
        before = [self._first(tokens[:-NOT_CACHED], adapter.on), self._warm(other, adapter.off)]
        *_, warm, cold = self._ask.written(
            [*before, self._warm(tokens, adapter.off), self._cold(tokens, adapter.off)]
        )
        return _apart([Scored(tokens, cold)], [warm])

    def _judge(self, check: str, measure: Callable[[], float], how: str, least: float = APART) -> None:
        line = max(least, TIMES_THE_FLOOR * self._floor)
        self._record(check, min(self._twice(measure, line)), line, how)

    def _record(self, check: str, figure: float, line: float, how: str) -> None:
        evidence = (
            f"A text that is {how} diverges by {figure:.2g} from itself cold and alone: {like(figure)}."
        )
        self._found.record(check, figure < line, evidence)

    @staticmethod
    def _twice(measure: Callable[[], float], line: float) -> list[float]:
        """A figure over the line must come again."""
        first = measure()
        return [first] if first < line else [first, measure()]

    def _cold(self, tokens: list[int], fields: dict[str, Any] | None = None) -> Request:
        route, body = self._ask.scoring.write(tokens, WRITTEN, secrets.token_hex(8), is_cold=True)
        return route, body | (fields or {})

    def _first(self, tokens: list[int], fields: dict[str, Any] | None = None) -> Request:
        """Fills the cache anew."""
        route, body = self._ask.scoring.write(tokens, 1, self._cache, is_cold=True)
        return route, body | (fields or {})

    def _warm(self, tokens: list[int], fields: dict[str, Any] | None = None) -> Request:
        """As a client's request is, which does not switch on a cache that the launch has off."""
        is_off = self._ask.api.serving.prefix_cache is False
        route, body = self._ask.scoring.write(tokens, WRITTEN, self._cache, is_cold=is_off)
        return route, body | (fields or {})


_TWO_TEXTS = (texts.SHORT["story"], texts.SHORT["science"])


def _apart(some: list[Scored], others: list[Written]) -> float:
    """Up to where each pair forks, as greedy texts do even on sound servers."""
    figures = [
        divergence(ours, theirs)
        for each, other in zip(some, others, strict=True)
        for at, (ours, theirs) in enumerate(zip(each.cold.tops, other.tops, strict=False))
        if ours and theirs and each.cold.tokens[:at] == other.tokens[:at]
    ]
    if not figures:
        raise NotGivenError("it gives no log-probabilities")
    return fmean(figures)
