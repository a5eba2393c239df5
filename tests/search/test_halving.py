from itertools import combinations

import pytest

from orchestrator_tools.search.halving import smallest

TWELVE = list(range(12))


def searched(works):
    trials = []
    return smallest(TWELVE, lambda some: trials.append(some) or works(set(some))), trials


@pytest.mark.parametrize("guilty", TWELVE)
def test_one_item_among_twelve_takes_five_trials_and_ends_on_that_item_alone(guilty):
    found, trials = searched(lambda some: guilty in some)
    assert found == trials[-1] == [guilty]
    assert len(trials) <= 5


@pytest.mark.parametrize("guilty", "abc")
def test_one_item_among_three_is_tried_alone_at_once(guilty):
    trials = []
    assert smallest("abc", lambda some: trials.append(some) or guilty in some) == [guilty]
    assert all(len(trial) == 1 for trial in trials)


def test_two_items_that_are_both_needed_are_both_found():
    for pair in combinations(TWELVE, 2):
        found, trials = searched(set(pair).issubset)
        assert (found, len(trials) <= 10) == (list(pair), True)


def test_of_two_items_that_each_work_the_likelier_is_chosen():
    for pair in combinations(TWELVE, 2):
        assert searched(lambda some, pair=pair: bool(some & set(pair)))[0] == [pair[0]]


def test_an_item_that_only_mends_a_broken_trial_is_left_out():
    # 4 cannot go without 7, as a flag that another one depends on.
    assert searched(lambda some: None if 4 in some and 7 not in some else 2 in some)[0] == [2]
    assert searched(lambda some: None if 4 in some and 7 not in some else 5 in some)[0] == [5]
