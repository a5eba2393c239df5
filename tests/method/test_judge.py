import random

import pytest

from orchestrator.method.judge import Judge, Reading, sign_test
from orchestrator.transcript.events import Rules
from orchestrator_tools.contract import Metric

RATIO = Judge(Metric(), Rules())
COUNT = Judge(Metric(kind="count"), Rules())


def block(chance, level, start_spread):
    start = level * chance.lognormvariate(0, start_spread)
    samples = [start * chance.lognormvariate(0, 0.05) for _ in range(8)]
    return Reading(sum(samples) / len(samples), samples)


def share_confirmed(effect, start_spread, runs=4000):
    chance = random.Random(7)
    confirmed = 0
    for _ in range(runs):
        a1, b1, a2, b2 = (block(chance, level, start_spread) for level in (1, 1 + effect) * 2)
        confirmed += RATIO.effect(a1, b1) == "gain" and RATIO.beats([a1, a2], [b1, b2])
    return confirmed / runs


@pytest.mark.parametrize("start_spread", [0.03, 0.06])
def test_no_real_effect_is_confirmed_under_one_percent_of_the_time(start_spread):
    assert share_confirmed(0, start_spread) < 0.01


def test_a_real_effect_of_a_fifth_is_mostly_confirmed():
    assert share_confirmed(0.2, 0.03) > 0.8


def test_lower_is_better_turns_the_gain_around():
    judge = Judge(Metric(higher_is_better=False), Rules())
    assert judge.gain(Reading(2, []), Reading(1, [])) == 1
    assert judge.effect(Reading(1, []), Reading(2, [])) == "none"


def test_a_gain_between_noise_and_a_tenth_is_unclear():
    assert [RATIO.effect(Reading(1, []), Reading(b, [])) for b in (1.04, 1.08, 1.12)] == [
        "none",
        "unclear",
        "gain",
    ]


def test_counts_need_enough_pairs_for_the_exact_test():
    lost, found = Reading(0, [0, 0, 0]), Reading(1, [1, 1, 1])
    assert sign_test(6, 0) == 1 / 64
    assert not COUNT.beats([lost, lost], [found, found])
    lost, found = Reading(0, [0] * 4), Reading(1, [1] * 4)
    assert COUNT.beats([lost, lost], [found, found])


def test_a_small_gain_in_speed_is_never_plain_since_one_start_moves_every_request():
    a, b = Reading(100, [100] * 8), Reading(120, [120] * 8)
    assert [Judge(Metric(is_speed=speed), Rules()).is_plain(a, b) for speed in (True, False)] == [False, True]
