"""A command may hide a threshold on speed, and so pass or fail by the luck of a start."""

import pytest

from tests.support.simulated import (
    COMMAND,
    FLAGS,
    REQUEST,
    Simulated,
    culprits,
    every_fall_of_the_coin,
    in_order,
    investigate,
    outcome_of,
    worst_share_of_false_causes,
)

ONE_GUESS = COMMAND.replace("search: true", "hypotheses: [{id: g, claim: c, experiment: [%s]}]")
ONE_GUESS %= "{tool: server_restart, unset: [--a]}"


def failing_with(*flags, **more):
    return Simulated(lambda on, start: outcome_of(not on & set(flags)) | more)


@pytest.mark.parametrize(
    "playbook", [COMMAND, ONE_GUESS, in_order(COMMAND, FLAGS[:2])], ids=["search", "one guess", "in order"]
)
def test_luck_confirms_a_cause_in_under_one_run_of_a_hundred_whatever_the_coin(playbook):
    """`python -m benchmarks.search` does this with all twelve flags."""
    runs = list(every_fall_of_the_coin(playbook, FLAGS[:2]))
    assert 0 < worst_share_of_false_causes(runs) < 0.01


@pytest.mark.parametrize("guilty", FLAGS[::3])
def test_a_true_culprit_among_twelve_takes_ten_restarts_as_the_question_says(guilty):
    world = failing_with(guilty)
    summary = investigate(world, COMMAND)
    assert (summary.outcome, culprits(summary), world.gone, summary.restarts) == (
        "fixed",
        [guilty],
        {guilty},
        10,
    )
    assert any(f"about {about} restarts" in world.questions[-1].warnings[0] for about in (10, 11))


def test_two_true_culprits_are_proved_within_the_usual_limit():
    world = failing_with("--c", "--j")
    assert (investigate(world, COMMAND).outcome, world.gone) == ("fixed", {"--c", "--j"})


@pytest.mark.parametrize(("failure", "restarts"), [("no match", 5), ("hang", 10)])
def test_a_request_hides_no_threshold_but_its_timeout(failure, restarts):
    assert investigate(failing_with("--g", failure=failure), REQUEST).restarts == restarts


def test_a_figure_that_is_rounded_to_the_same_on_each_start_proves_no_more_than_a_pass():
    world = Simulated(lambda on, start: {"passed": "--g" not in on, "figure": 9.0 if "--g" in on else 10.0})
    summary = investigate(world, COMMAND)
    assert (culprits(summary), summary.restarts) == (["--g"], 10)


@pytest.mark.parametrize("eases_at", range(2, 9))
def test_a_host_whose_load_eases_for_good_is_blamed_on_no_flag(eases_at):
    world = Simulated(lambda on, start: outcome_of(start >= eases_at))
    assert (culprits(investigate(world, COMMAND)), world.gone) == ([], set())


def test_a_launch_that_has_both_passed_and_failed_is_not_called_well():
    world = Simulated(lambda on, start: outcome_of(start not in (0, 2)))
    summary = investigate(world, ONE_GUESS)
    assert (summary.outcome, world.gone) == ("unexplained", set())
    assert "passes on one start and fails on another" in summary.hypotheses[0].reason


def test_a_proof_that_the_limit_cannot_pay_for_is_not_begun():
    world = failing_with("--g")
    summary = investigate(world, COMMAND, max_restarts=9)
    (search,) = summary.hypotheses
    assert (search.status, world.gone, summary.restarts) == ("inconclusive", set(), 6)
    assert "without --g" in search.reason and "takes 10 restarts in all" in search.reason
