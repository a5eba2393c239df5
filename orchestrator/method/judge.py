"""The statistics: is one set of trials better than another?

Requests on one start are not independent, since each start has a speed of its own. So a ratio is
confirmed only across starts, and the spread between starts counts as noise.
"""

import math
import statistics
from dataclasses import dataclass
from typing import Literal

from orchestrator.transcript.events import Rules
from orchestrator_tools.contract import Metric

Suggestion = Literal["gain", "none", "unclear"]
WORTH_REPEATING_P = 0.15  # a first pair of counts this unlikely earns the second pair
SPREADS = 1.6  # a gap must be this many times the spread between starts
TINY = 1e-9

WIDEST_START_SPREAD = 0.10  # the most that one launch's speed is taken to vary from start to start
ONE_IN_A_THOUSAND = 3.1  # standard deviations
# Student's t by degrees of freedom: one-sided at 0.001, and two-sided at 0.05.
T_CERTAIN = {1: 318.3, 2: 22.33, 3: 10.21, 4: 7.17, 5: 5.89, 6: 5.21}
T_MARGIN = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 7: 2.36}
MOST_PASSES = 200


@dataclass(frozen=True)
class Reading:
    """One trial: the metric's value, and its samples in the workload's fixed order."""

    value: float
    samples: list[float]


@dataclass(frozen=True)
class Judge:
    metric: Metric
    rules: Rules

    def gain(self, a: Reading, b: Reading) -> float:
        """How much better b is than a: 0.3 is 30%."""
        better, worse = (b, a) if self.metric.higher_is_better else (a, b)
        return max(better.value, TINY) / max(worse.value, TINY) - 1

    def effect(self, a: Reading, b: Reading) -> Suggestion:
        """What one trial on each side suggests. Only `beats` confirms."""
        gain = self.gain(a, b)
        if self.metric.kind == "count":
            won, lost = self._discordant([a], [b])
            if sign_test(won, lost) <= WORTH_REPEATING_P:
                return "gain"
            return "none" if won - lost <= 1 else "unclear"
        if gain >= self.rules.min_gain:
            return "gain"
        return "none" if gain <= max(2 * self.rules.start_noise, self.request_noise(a, b)) else "unclear"

    def beats(self, a: list[Reading], b: list[Reading]) -> bool:
        """Whether every b trial beats every a trial, by the least gain and by more than their noise."""
        gap = min(self.gain(worse, better) for worse in a for better in b)
        if self.metric.kind == "count":
            return gap > 0 and sign_test(*self._discordant(a, b)) <= self.rules.max_p
        within = statistics.mean(self.request_noise(*pair) for pair in zip(a, b, strict=False))
        return gap >= self.rules.min_gain and gap > max(SPREADS * math.hypot(_spread(a), _spread(b)), within)

    def gains_on_average(self, a: list[Reading], b: list[Reading]) -> bool:
        """Over many starts, one slow B or one fast A is to be expected, unless there is no noise."""
        if self.metric.kind == "count":
            return False
        if all(self.reproduces(side[0], reading) for side in (a, b) for reading in side):
            return False
        means = [Reading(statistics.mean(reading.value for reading in side), []) for side in (a, b)]
        return self.gain(*means) >= self.rules.min_gain

    def is_certain(self, a: list[Reading], b: list[Reading]) -> bool:
        """Whether chance alone parts these starts less than once in a thousand times.

        A run makes many comparisons, so each must be this strict. Two starts a side say little about
        their own spread, so a gap counts either against the widest spread, or by Student's test.
        """
        if self.metric.kind == "count":
            return True
        sides = [[math.log(max(reading.value, TINY)) for reading in side] for side in (a, b)]
        gap = abs(statistics.mean(sides[0]) - statistics.mean(sides[1]))
        scale = math.sqrt(1 / len(a) + 1 / len(b))
        if gap > ONE_IN_A_THOUSAND * WIDEST_START_SPREAD * scale:
            return True
        if (freedom := len(a) + len(b) - 2) == 0:
            return False
        squares = sum((value - statistics.mean(side)) ** 2 for side in sides for value in side)
        return gap > T_CERTAIN[min(freedom, max(T_CERTAIN))] * math.sqrt(squares / freedom) * scale

    def reproduces(self, a: Reading, b: Reading) -> bool:
        """Whether two starts gave the same, request by request. Such a measure has no noise to rule out."""
        if self.metric.is_speed or len(a.samples) < 2 or len(a.samples) != len(b.samples):
            return False
        if self.metric.kind == "count":
            return self.effect(a, b) == self.effect(b, a) == "none"
        return all(math.isclose(x, y, rel_tol=1e-3) for x, y in zip(a.samples, b.samples, strict=True))

    def is_plain(self, a: Reading, b: Reading) -> bool:
        """Whether one trial on each side is enough, once a probe has proved the cause.

        Only speed varies from start to start, so for the rest a gain on nearly every request will do.
        """
        large = self.gain(a, b) >= self.rules.proved_gain
        steady = sign_test(*self._discordant([a], [b])) <= self.rules.max_p
        if self.metric.kind == "count":
            return large and steady
        return large or (steady and not self.metric.is_speed and self.gain(a, b) >= self.rules.min_gain)

    def request_noise(self, a: Reading, b: Reading) -> float:
        """Two standard errors of the gain, from requests paired by prompt."""
        ratios = [math.log(y / x) for x, y in zip(a.samples, b.samples, strict=False) if x > 0 and y > 0]
        return 2 * statistics.stdev(ratios) / math.sqrt(len(ratios)) if len(ratios) > 1 else 0

    def position(self, bad: Reading, good: Reading, readings: list[Reading]) -> float:
        """Where readings lie between a bad trial (0) and a good one (1)."""
        return (statistics.mean(reading.value for reading in readings) - bad.value) / (good.value - bad.value)

    def share_of_gain(self, bad: Reading, good: Reading, readings: list[Reading]) -> float:
        """As `position`. A speed's noise grows with the speed, so its middle is the geometric one."""
        if not self.metric.is_speed:
            return self.position(bad, good, readings)
        logs = [Reading(math.log(max(each.value, TINY)), []) for each in (bad, good, *readings)]
        return self.position(logs[0], logs[1], logs[2:])

    def _discordant(self, a: list[Reading], b: list[Reading]) -> tuple[int, int]:
        pairs = [
            y - x if self.metric.higher_is_better else x - y
            for before, after in zip(a, b, strict=False)
            for x, y in zip(before.samples, after.samples, strict=False)
        ]
        return sum(change > 0 for change in pairs), sum(change < 0 for change in pairs)


def sign_test(won: int, lost: int) -> float:
    """The exact one-sided chance of winning this often if each differing pair were a coin toss."""
    tosses = won + lost
    return float(sum(math.comb(tosses, wins) for wins in range(won, tosses + 1)) / 2**tosses)


def stand_far_apart(a: list[Reading], b: list[Reading]) -> bool:
    """Whether even the closest two are further apart than the widest spread explains.

    A search sorts its trials by how they came out, which parts them a little even with no cause at all.
    """
    gaps = (abs(math.log(max(x.value, TINY) / max(y.value, TINY))) for x in a for y in b)
    return min(gaps) > ONE_IN_A_THOUSAND * WIDEST_START_SPREAD


def passes_needed(failures: int, runs: int, chance: float) -> int | None:
    """How many passes in a row show that a check which failed this often has stopped failing.

    By Fisher's exact test: the chance that all the failures fell among the earlier runs by luck.
    None if it fails too seldom for that.
    """
    ways = math.comb(runs, failures)
    enough = (n for n in range(1, MOST_PASSES + 1) if ways / math.comb(runs + n, failures) <= chance)
    return next(enough, None)


def margin(values: list[float]) -> float:
    """Half the width of the 95% interval of their mean, as a share of it."""
    logs = [math.log(value) for value in values if value > 0]
    if len(logs) < 2:
        return 0
    return T_MARGIN[min(len(logs) - 1, max(T_MARGIN))] * statistics.stdev(logs) / math.sqrt(len(logs))


def _spread(trials: list[Reading]) -> float:
    """The relative standard deviation between starts."""
    return statistics.stdev(math.log(max(trial.value, TINY)) for trial in trials) if len(trials) > 1 else 0
