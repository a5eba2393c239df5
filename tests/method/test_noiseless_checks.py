"""A check that reads a figure which is the same in every run."""

import itertools

import pytest

from orchestrator.method.symptoms.movement import _stands_apart
from tests.support.simulated import COMMAND, Simulated, culprits, investigate, outcome_of


@pytest.mark.parametrize(("noise", "passes"), [(0, 3), (0.0001, 9)])
def test_it_is_repeated_only_as_its_noise_asks(noise, passes):
    runs, tick = [], itertools.count()

    def measure(on, start):
        runs.append((start, "--h" not in on))
        figure = (0.5315 if "--h" in on else 0.9871) + noise * next(tick)
        return outcome_of("--h" not in on) | {"figure": figure}

    assert culprits(investigate(Simulated(measure), COMMAND)) == ["--h"]
    assert max(runs.count(run) for run in runs if run[1]) == passes


@pytest.mark.parametrize(
    ("before", "after", "has_moved"),
    [(0.5315, 0.5303, False), (0.5315, 0.75, True), (24, 25, True), (0.875, 0.9, True), (0.333, 0.35, True)],
)
def test_a_slight_shift_of_a_fraction_is_no_half_cure(before, after, has_moved):
    assert _stands_apart(after, [before] * 3, 0.1) == has_moved
