import json
from collections import Counter
from itertools import combinations

import pytest

from tests.support.simulated import (
    BY_FIGURE,
    CHECK,
    FLAGS,
    REQUEST,
    SPEED,
    START,
    TIMED,
    Simulated,
    culprits,
    flaky_check,
    in_order,
    investigate,
    noisy_speed,
    outcome_of,
)


def failing_if(condition, **more):
    return Simulated(lambda on, start: outcome_of(not condition(on)), **more)


@pytest.mark.parametrize("guilty", FLAGS)
def test_one_flag_among_twelve_is_found_in_seven_restarts_and_the_rest_are_put_back(guilty):
    for world, playbook in (
        (failing_if(lambda on: guilty in on), REQUEST),
        (Simulated(None, error=lambda on: "boom" if guilty in on else None), START),
    ):
        summary = investigate(world, playbook)
        assert (summary.outcome, culprits(summary), world.gone) == ("fixed", [guilty], {guilty})
        assert summary.restarts <= 7 and len(world.questions) == 1


def test_with_none_guilty_one_trial_clears_the_flags_and_one_the_default_features():
    world = failing_if(lambda on: True)
    summary = investigate(world, CHECK)
    assert (summary.outcome, summary.restarts, world.gone) == ("unexplained", 3, set())
    assert [len(launch) for launch in world.launches] == [2, 0, 14]
    assert set(FLAGS) < set(summary.hypotheses[0].cleared)


@pytest.mark.parametrize("pair", list(combinations(FLAGS, 2))[::5])
def test_two_flags_that_each_do_harm_both_go_and_of_two_that_harm_together_one(pair):
    either = failing_if(lambda on: bool(on & set(pair)))
    assert (investigate(either, REQUEST).outcome, either.gone) == ("fixed", set(pair))
    together = failing_if(lambda on: on >= set(pair))
    assert (investigate(together, CHECK).outcome, together.gone) == ("fixed", {pair[0]})


@pytest.mark.parametrize("guilty", [["--a"], ["--h"], ["--c", "--j"]])
def test_the_search_in_order_finds_what_fails_a_check_or_a_start(guilty):
    for world, playbook in (
        (failing_if(lambda on: bool(on & set(guilty))), REQUEST),
        (Simulated(None, error=lambda on: "boom" if on & set(guilty) else None), START),
    ):
        summary = investigate(world, in_order(playbook))
        assert (culprits(summary), world.gone) == ([" and ".join(guilty)], set(guilty))


def test_two_flags_that_each_stop_the_start_with_an_error_of_their_own_both_go():
    world = Simulated(None, error=lambda on: next((flag for flag in ("--c", "--j") if flag in on), None))
    assert (investigate(world, START).outcome, world.gone) == ("fixed", {"--c", "--j"})


def test_a_default_feature_is_tried_once_the_flags_are_cleared():
    world = failing_if(lambda on: "prefix_cache" in on)
    summary = investigate(world, CHECK)
    assert (summary.outcome, world.gone) == ("fixed", {"prefix_cache"})
    assert [each.id for each in summary.hypotheses if each.cause] == ["feature-bug"]


def test_a_flag_that_the_server_cannot_start_without_hides_no_culprit():
    world = failing_if(lambda on: "--k" in on, error=lambda on: None if "--b" in on else "needs --b")
    assert (investigate(world, CHECK, max_restarts=20).outcome, world.gone) == ("fixed", {"--k"})


def test_another_failure_clears_nothing():
    def measure(on, start):
        return {"running": False, "failure": "http 500" if "--a" in on else "http 404"}

    (search,) = investigate(Simulated(measure), CHECK).hypotheses
    assert (search.status, set(FLAGS) - set(search.cleared)) == ("inconclusive", {"--a"})


@pytest.mark.parametrize("playbook", [CHECK, SPEED % 150])
def test_what_a_restart_alone_cures_is_blamed_on_no_flag(playbook):
    world = Simulated(lambda on, start: {"running": start > 0, "tok_s": 200 if start else 100})
    summary = investigate(world, playbook)
    assert (summary.outcome, culprits(summary), world.gone) == ("cleared_by_restart", [], set())


@pytest.mark.parametrize("seed", range(8))
def test_a_check_that_fails_one_time_in_three_is_repeated_until_the_culprit_is_sure(seed):
    world = Simulated(flaky_check(seed, lambda on: 1 / 3 if "--h" in on else 0))
    assert (investigate(world, CHECK).outcome, world.gone) == ("fixed", {"--h"})


@pytest.mark.parametrize(("survived", "fewest", "most"), [(0, 19, 60), (6, 45, 400)])
def test_one_crash_needs_few_passes_unless_the_later_ones_are_slow_to_come(survived, fewest, most):
    runs, passes = Counter(), []

    def crashes(on, start):
        runs[start] += 1
        is_up = "--h" not in on or (start > 0 and runs[start] <= survived)
        passes.append("--h" not in on)
        return {"running": is_up, "server_down": not is_up}

    world = Simulated(crashes)
    assert (investigate(world, CHECK).outcome, world.gone) == ("fixed", {"--h"})
    assert fewest <= sum(passes) <= most


def test_a_slow_flag_is_found_through_the_noise():
    world = Simulated(noisy_speed(1, 0.03, lambda on: 60 if "--e" in on else 100))
    summary = investigate(world, SPEED % 90)
    assert (summary.outcome, world.gone, summary.restarts <= 7) == ("fixed", {"--e"}, True)


def test_a_flag_that_only_does_good_is_cleared():
    world = Simulated(noisy_speed(1, 0, lambda on: 100 if "--e" in on else 50))
    (search,) = investigate(world, SPEED % 200).hypotheses
    assert "--e" in search.cleared and not search.cause
    assert search.status == "inconclusive" and "cannot see the prefix cache" in search.reason


def test_a_small_gain_is_measured_on_more_starts_until_it_is_certain():
    def slower_with_e(seed):
        return Simulated(noisy_speed(seed, 0.02, lambda on: 100 if "--e" in on else 125))

    found = [culprits(investigate(slower_with_e(seed), SPEED % 115)) for seed in range(10)]
    assert found.count(["--e"]) >= 8 and found.count([]) + found.count(["--e"]) == 10


@pytest.mark.parametrize("playbook", [BY_FIGURE, TIMED])
def test_a_figure_that_a_check_prints_or_reads_is_compared_across_starts(playbook):
    def found(seed, level):
        speed = noisy_speed(seed, 0.1, level)

        def measure(on, start):
            tok_s = speed(on, start)["tok_s"]
            return {"passed": tok_s > 105, "figure": tok_s, "seconds": 105 / tok_s}

        return culprits(investigate(Simulated(measure), playbook))

    assert found(1, lambda on: 70 if "--e" in on else 150) == ["--e"]
    assert not any(found(seed, lambda on: 100) for seed in range(25))


def test_a_time_that_is_not_why_the_check_fails_need_not_change():
    world = Simulated(lambda on, start: {"passed": "--d" not in on, "seconds": 0.5 + start / 100})
    summary = investigate(world, REQUEST.replace("passed", "passed and seconds < 5"))
    assert (summary.outcome, world.gone, summary.restarts <= 7) == ("fixed", {"--d"}, True)


def test_a_flag_and_a_default_feature_that_each_fail_the_check_both_go():
    world = failing_if(lambda on: bool(on & {"--d", "prefix_cache"}))
    assert (investigate(world, CHECK, max_restarts=20).outcome, world.gone) == (
        "fixed",
        {"--d", "prefix_cache"},
    )


def guessing(playbook, **changes):
    guesses = [
        {"id": id, "claim": "c", "experiment": [{"tool": "server_restart", **args}]}
        for id, args in changes.items()
    ]
    return f"{playbook}hypotheses: {json.dumps(guesses)}\n"


def test_a_trial_that_failed_by_its_own_change_is_no_control():
    world = Simulated(lambda on, start: {"running": start > 0 and "--a" in on})
    playbook = guessing(CHECK, harmful={"unset": ["--a"]}, idle={"unset": ["--b"]})
    summary = investigate(world, playbook.replace("search: true\n", ""))
    assert (summary.outcome, culprits(summary), world.gone) == ("cleared_by_restart", [], set())


def test_only_guesses_that_tune_the_launch_share_the_search_and_its_approval():
    world = failing_if(lambda on: True)
    playbook = guessing(
        CHECK,
        tunes={"set": {"--z": 4}},
        overlaps={"set": {"--a": 2}},
        unlocks={"unset": ["--api-key"]},
        shrinks={"settings": {"context_length": 512}},
    )
    summary = investigate(world, playbook)
    (question,) = world.questions
    assert [line for line in question.diff.splitlines() if "(" in line] == ["- tunes (--z = 4)"]
    assert "cuda graphs, prefix cache" in question.warnings[-1]
    assert {each.status for each in summary.hypotheses} == {"ruled_out"} and summary.restarts == 6


def test_after_another_trial_a_mere_restart_waits_for_the_search_and_is_its_way_back():
    world = failing_if(lambda on: True)
    playbook = guessing(CHECK, suspect={"unset": ["--a"]}, stale={})
    summary = investigate(world, playbook.replace('"id": "suspect"', '"id": "suspect", "suspect_if": "true"'))
    assert [len(launch) for launch in world.launches] == [13, 2, 0, 14]
    assert {each.status for each in summary.hypotheses} == {"ruled_out"}


def test_a_guess_about_the_cache_is_not_ruled_out_by_a_benchmark_that_avoids_it():
    playbook = guessing(SPEED % 200, cache={"settings": {"prefix_cache": True}})
    summary = investigate(Simulated(noisy_speed(1, 0)), playbook)
    assert [each.status for each in summary.hypotheses if each.id == "cache"] == ["inconclusive"]


def test_whole_searches_confirm_noise_under_one_time_in_a_hundred():
    """`python -m benchmarks.search` makes more runs."""
    worlds = [(Simulated(noisy_speed(seed, 0.1)), SPEED % 200) for seed in range(150)]
    worlds += [(Simulated(flaky_check(seed, lambda on: 0.4)), CHECK) for seed in range(60)]
    assert sum(bool(culprits(investigate(*each))) for each in worlds) <= 2


def test_the_question_names_the_suspects_and_the_cost_and_a_no_changes_nothing():
    world = failing_if(lambda on: "--a" in on, approves=False)
    summary = investigate(world, REQUEST, max_restarts=9)
    (question,) = world.questions
    assert all(f"- {flag}" in question.diff for flag in FLAGS)
    assert "about 6 restarts" in question.warnings[0] and "9 restarts at most" in question.warnings[0]
    assert (summary.outcome, summary.restarts) == ("unexplained", 0)


def test_at_the_limit_of_restarts_it_says_how_far_it_got_and_goes_back():
    world = failing_if(lambda on: "--e" in on)
    summary = investigate(world, CHECK, max_restarts=2)
    assert (summary.outcome, summary.restarts, world.gone) == ("unexplained", 3, set())
    assert "--a; --b; --c; --d; --e; --f." in summary.hypotheses[0].reason


def test_quick_keeps_the_cure_without_a_control_and_says_that_it_is_not_proved():
    world = failing_if(lambda on: "--a" in on)
    summary = investigate(world, CHECK, quick=True)
    (found,) = summary.hypotheses
    assert (summary.outcome, summary.restarts, world.gone) == ("fixed", 4, {"--a"})
    assert (found.status, found.unproved, "not proved" in found.reason) == ("inconclusive", True, True)


def test_quick_keeps_a_plain_gain_that_falls_short_of_the_threshold():
    world = Simulated(noisy_speed(1, 0, lambda on: 50 if "--a" in on else 100))
    playbook = guessing(SPEED % 200, half={"unset": ["--a"]}).replace("search: true\n", "")
    summary = investigate(world, playbook, quick=True)
    assert (summary.outcome, summary.restarts, world.gone) == ("improved", 1, {"--a"})
    assert summary.hypotheses[0].unproved


def test_a_benchmark_that_avoids_the_cache_does_not_clear_the_cache():
    (search,) = investigate(Simulated(noisy_speed(1, 0)), SPEED % 200).hypotheses
    assert "cuda_graphs" in search.cleared and "prefix_cache" not in search.cleared
    assert "cannot see the prefix cache" in search.reason and search.status == "inconclusive"


ADDITIONS = [f"--no-{letter}" for letter in "stuvwxyz"]


def test_added_flags_are_tried_as_one_group_after_all_else_and_only_the_cure_stays():
    world = failing_if(lambda on: "--no-x" not in on, additions=ADDITIONS)
    summary = investigate(world, REQUEST)
    assert (summary.outcome, world.gone, world.on & set(ADDITIONS)) == ("fixed", set(), {"--no-x"})
    assert [len(launch & set(ADDITIONS)) for launch in world.launches[:3]] == [0, 0, len(ADDITIONS)]


@pytest.mark.parametrize(("error", "most_failed_starts"), [("argument --no-t: not allowed", 1), ("boom", 4)])
def test_an_added_flag_that_stops_the_start_is_skipped_and_the_search_goes_on(error, most_failed_starts):
    world = failing_if(
        lambda on: "--no-x" not in on, error=lambda on: error if "--no-t" in on else None, additions=ADDITIONS
    )
    summary = investigate(world, REQUEST)
    assert (summary.outcome, world.on & set(ADDITIONS)) == ("fixed", {"--no-x"})
    assert 0 < sum("--no-t" in launch for launch in world.launches) <= most_failed_starts
