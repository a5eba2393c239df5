"""The method on copies, over a launch that is only a set of flags."""

import itertools

import pytest

from orchestrator.transcript import events as e
from tests.support.simulated import (
    COMMAND,
    FLAGS,
    REQUEST,
    SPEED,
    Simulated,
    culprits,
    every_fall_of_the_coin,
    flaky_check,
    in_order,
    investigate,
    noisy_speed,
    outcome_of,
    worst_share_of_false_causes,
)


def fails_with(*guilty):
    return lambda on, start: outcome_of(not on & set(guilty))


@pytest.mark.parametrize("guilty", FLAGS)
def test_four_copies_confirm_one_of_twelve_in_three_rounds_and_the_server_restarts_once(guilty):
    world = Simulated(fails_with(guilty))
    summary = investigate(world, REQUEST, copies=4)
    assert (summary.outcome, culprits(summary), summary.rounds, summary.restarts) == ("fixed", [guilty], 3, 1)
    assert (world.gone, world.starts, world.copies) == ({guilty}, 1, {})


@pytest.mark.parametrize("copies", [1, 2, 3, 4, 8])
def test_any_two_culprits_go_in_the_one_restart(copies):
    for pair in itertools.combinations(FLAGS[::2], 2):
        world = Simulated(fails_with(*pair))
        summary = investigate(world, REQUEST, copies=copies)
        assert (summary.outcome, world.gone, world.starts) == ("fixed", set(pair), 1)


@pytest.mark.parametrize("guilty", FLAGS)
def test_suspects_in_order_take_fewer_rounds_than_restarts(guilty):
    alone, beside = (investigate(Simulated(fails_with(guilty)), in_order(REQUEST), copies=n) for n in (0, 4))
    assert culprits(alone) == culprits(beside) == [guilty]
    assert beside.rounds <= min(4, alone.restarts) and beside.restarts == 1


def test_a_flag_that_the_start_needs_is_not_cleared_and_hides_no_culprit():
    world = Simulated(fails_with("--k"), error=lambda on: None if "--b" in on else "out of memory")
    summary = investigate(world, REQUEST, copies=4)
    assert (culprits(summary), world.gone, summary.rounds) == (["--k"], {"--k"}, 3)


@pytest.mark.parametrize("seed", range(8))
def test_a_check_that_fails_only_sometimes(seed):
    world = Simulated(flaky_check(seed, lambda on: 0.5 * ("--g" in on)))
    assert culprits(investigate(world, REQUEST, copies=4)) == ["--g"]


@pytest.mark.parametrize("seed", range(8))
def test_two_slowdowns_are_proved_one_upon_the_other(seed):
    speed = noisy_speed(seed, 0.02, lambda on: 100 * 0.5 ** len(on & {"--c", "--j"}))
    world = Simulated(speed)
    summary = investigate(world, SPEED % 80, copies=4)
    assert (summary.outcome, world.gone, world.starts) == ("fixed", {"--c", "--j"}, 1)


def test_a_command_is_not_believed_on_fewer_starts_than_on_one_server():
    assert investigate(Simulated(fails_with("--e")), COMMAND, copies=4).rounds == 4


@pytest.mark.heavy
def test_luck_confirms_a_cause_in_under_one_run_of_a_hundred_on_copies_too():
    assert 0 < worst_share_of_false_causes(list(every_fall_of_the_coin(COMMAND, FLAGS[:2], copies=2))) < 0.01


def test_without_consent_to_a_restart_the_fix_is_only_named():
    world = Simulated(fails_with("--e"))
    world.approve = lambda lane, change: e.Approval(change=change.id, granted=False, reason="Not now.")
    summary = investigate(world, REQUEST, copies=4)
    assert (summary.outcome, culprits(summary), world.starts, summary.after) == ("diagnosed", ["--e"], 0, 0)
    assert "The server itself did not get the fix. Not now." in summary.notes


@pytest.mark.parametrize("rules", [{"restore": True}, {"max_restarts": 0}], ids=str)
def test_a_run_that_may_leave_nothing_or_restart_nothing_still_finds_the_cause(rules):
    world = Simulated(fails_with("--e"))
    summary = investigate(world, REQUEST, copies=4, **rules)
    assert (summary.outcome, culprits(summary), world.starts) == ("diagnosed", ["--e"], 0)


def test_a_fault_that_only_the_running_process_has_is_said_to_be_so():
    world = Simulated(lambda on, start: outcome_of(start != 0))
    summary = investigate(world, REQUEST, copies=4)
    assert (summary.outcome, summary.before, summary.copies, world.starts) == ("unexplained", 0, 1, 0)
    assert any("running process" in note for note in summary.notes)


def test_healthy_is_said_only_of_the_server_itself():
    asked = []
    summary = investigate(
        Simulated(lambda on, start: asked.append(start) or outcome_of(True)), REQUEST, copies=4
    )
    assert summary.outcome == "healthy" and asked[-1] == 0


@pytest.mark.parametrize(
    ("world", "words"),
    [({"room": 0}, "no room for a copy. Too little"), ({"approves": False}, "No copy was")],
)
def test_with_no_copy_nothing_is_tried_on_the_server_instead(world, words):
    world = Simulated(lambda on, start: pytest.fail("it was measured"), **world)
    summary = investigate(world, REQUEST, copies=4)
    assert (summary.outcome, world.starts, world.copy_starts) == ("stopped", 0, 0) and words in summary.words


def test_no_more_run_at_once_than_fit():
    world, most = Simulated(fails_with("--e"), room=2), []
    world.measure = lambda on, start: most.append(len(world.copies)) or outcome_of("--e" not in on)
    assert investigate(world, REQUEST, copies=4).outcome == "fixed" and max(most) == 2
