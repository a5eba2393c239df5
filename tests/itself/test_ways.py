"""A cache and a batch that compute wrongly, which no real engine can be made to have."""

import math
from types import SimpleNamespace

import pytest

from orchestrator_tools.comparing.asking import FailedError
from orchestrator_tools.engines.scoring import Scoring, Written
from orchestrator_tools.itself import later
from orchestrator_tools.itself.ways import Ways
from orchestrator_tools.measures.verdicts import Verdicts


class Engine:
    """Its likeliest token has 60%, less what the way of asking takes off."""

    scoring, api = Scoring(), SimpleNamespace(serving=SimpleNamespace(prefix_cache=True))

    def __init__(self, cached=0.0, put_away=0.0, batched=0.0):
        self.cached, self.put_away, self.batched, self.seen = cached, put_away, batched, []

    def tokens(self, text):
        return list(text.encode())

    def written(self, requests, concurrency=1):
        return [self.answer(body, concurrency) for _, body in requests]

    def answer(self, body, concurrency):
        key = body["cache_salt"], body["prompt"][:6]
        off = self.batched if concurrency > 1 else 0
        if key in self.seen:
            off += self.cached + (self.put_away if key != self.seen[-1] else 0)
        self.seen.append(key)
        return Written([1], [{1: math.log(0.6 - off), 2: math.log(0.4 + off)}], None)


class Failing(Engine):
    """Where the other is off, this answers HTTP 500, so many times."""

    def __init__(self, times, **ways):
        super().__init__(**ways)
        self.times = times

    def answer(self, body, concurrency):
        written = super().answer(body, concurrency)
        if written.tops[0][1] != math.log(0.6) and (times := self.times):
            self.times = times - 1
            raise FailedError("HTTP 500")
        return written


@pytest.mark.parametrize(
    ("engine", "failed"),
    [
        (Engine(), []),
        (Engine(cached=0.02, batched=0.03), []),
        (Engine(cached=0.15, batched=0.2), []),  # as noisy in every way as behind its own prefix
        (Engine(cached=0.5), ["cache"]),
        (Engine(put_away=0.2), ["cache"]),
        (Engine(batched=0.2), ["batch"]),
        (Failing(2, batched=0.01), ["batch"]),
        (Failing(2, cached=0.01), ["cache"]),
        (Failing(1, batched=0.01), []),
    ],
)
def test_a_way_of_asking_is_held_against_the_servers_own_floor(engine, failed):
    found = Verdicts()
    ways = Ways(engine, found, [])
    some = [ways.scored(text * 4) for text in ("one ", "two ", "three ")]
    ways.check_cache(some)
    ways.check_together(some)
    assert (found.failed, len(found.verdicts)) == (failed, 2)


@pytest.mark.parametrize(
    ("readings", "growth"),
    [([100, 102, 104.5], 2), ([100, 140, 140], None), ([100, 100.1, 100.2], None), ([None] * 3, None)],
)
def test_only_memory_that_grows_with_every_request_counts(readings, growth):
    assert later.growth_mib(readings) == growth
