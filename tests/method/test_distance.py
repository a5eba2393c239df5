import itertools

import pytest

from tests.support.simulated import FLAGS, Simulated, culprits, investigate

DISTANCE = (
    "name: s\nsearch: true\n"
    "symptom: {measure: {tool: divergence}, metric: divergence, healthy_if: divergence < 0.01}\n"
)


def world_with(costs, **more):
    """Other kernels add a little, whichever they are."""

    def measure(on, start):
        rounding = 0.003 if "--l" in on and "--l" not in costs else 0
        return {"divergence": rounding + sum(cost for flag, cost in costs.items() if flag in on), **more}

    return Simulated(measure)


@pytest.mark.parametrize("flag", FLAGS)
def test_one_flag_of_twelve_takes_six_restarts_at_most(flag):
    world = world_with({flag: 0.027})
    summary = investigate(world, DISTANCE)
    assert (summary.outcome, culprits(summary), world.gone) == ("fixed", [flag], {flag})
    assert summary.restarts <= 6


@pytest.mark.parametrize(("large", "small"), list(itertools.permutations(FLAGS[:11:3], 2)))
def test_two_flags_are_both_found_each_with_its_share(large, small):
    world = world_with({large: 0.09, small: 0.03})
    summary = investigate(world, DISTANCE)
    assert (summary.outcome, world.gone) == ("fixed", {large, small})
    (reason,) = [each.reason for each in summary.hypotheses if each.status == "confirmed"]
    assert f"Their shares: {large}, 7" in reason and f"; {small}, 2" in reason


def test_a_gain_within_the_floor_is_no_cause_though_it_crosses_the_line():
    world = Simulated(lambda on, start: {"divergence": 0.011 if "--a" in on else 0.009})
    summary = investigate(world, DISTANCE)
    assert (summary.outcome, culprits(summary), world.gone) == ("unexplained", [], set())


def test_a_process_that_had_gone_bad_blames_no_flag():
    world = Simulated(lambda on, start: {"divergence": 0 if start else 0.2})
    summary = investigate(world, DISTANCE)
    assert (summary.outcome, culprits(summary), world.gone) == ("cleared_by_restart", [], set())


def test_nothing_is_restarted_where_the_measure_forbids_it():
    summary = investigate(world_with({"--a": 0.1}, obstacle="The reference is the worse."), DISTANCE)
    assert (summary.outcome, summary.restarts) == ("unexplained", 0)
