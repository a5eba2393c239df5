"""Bisection over eight suspects, each of which a flag of its own name takes out."""

import json

import pytest

from tests.support.paper import PaperWorld, run

SUSPECTS = "abcdefgh"
ITEMS = [
    {"label": n, "diff": f"-{n}", "so_far": dict.fromkeys(SUSPECTS[: at + 1], 1)}
    for at, n in enumerate(SUSPECTS)
]
HYPOTHESIS = f"""
  - id: one-of-them
    claim: c
    experiment:
      bisect:
        over: {json.dumps(ITEMS)}
        changes: [{{tool: server_restart, set: "{{{{ item.so_far }}}}"}}]
        fix: [{{tool: server_restart, set: {{"{{{{ item.label }}}}": 1}}}}]
"""


def bisected(measure):
    world = PaperWorld(measure)
    summary, _ = run(world, HYPOTHESIS, max_restarts=30)
    return summary.hypotheses[0], summary, "".join(world.flags)


@pytest.mark.parametrize("guilty", SUSPECTS)
def test_the_guilty_one_is_found_and_alone_stays_out(guilty):
    found, summary, out = bisected(lambda out, _: 3 if guilty in out else 1)
    assert (found.status, found.culprit, found.diff, out) == ("confirmed", guilty, f"-{guilty}", guilty)
    assert summary.restarts <= 7


def test_one_trial_clears_the_innocent():
    found, summary, out = bisected(lambda out, _: 1)
    assert (found.status, "".join(found.cleared), summary.restarts, out) == ("ruled_out", SUSPECTS, 2, "")


def test_what_a_restart_alone_cures_is_blamed_on_nobody():
    found, summary, _ = bisected(lambda _, starts: 3 if starts else 1)
    assert (found.status, found.culprit, summary.outcome) == ("ruled_out", None, "cleared_by_restart")


def test_an_unclear_trial_is_taken_again():
    found, _, _ = bisected(lambda out, starts: 1.9 if starts == 2 else 3 if "b" in out else 1)
    assert (found.status, found.culprit) == ("confirmed", "b")


def test_a_point_that_does_not_start_is_skipped():
    found, _, _ = bisected(lambda out, _: None if len(out) == 4 else 3 if "g" in out else 1)
    assert (found.status, found.culprit) == ("confirmed", "g")


def test_a_revert_that_does_not_start_clears_nothing():
    found, _, out = bisected(lambda out, _: None if "c" in out else 1)
    assert (found.status, "".join(found.cleared), out) == ("inconclusive", "abdefgh", "")
    assert found.reason.endswith("not cleared: c.")


def test_a_culprit_behind_a_suspect_that_the_server_needs_is_still_found():
    found, _, out = bisected(lambda out, _: None if "c" in out else 3 if "e" in out else 1)
    assert (found.status, found.culprit, out) == ("confirmed", "e", "e")


@pytest.mark.parametrize("pair", ["ab", "be", "ah", "gh"])
def test_two_that_must_both_go_are_both_named_and_the_rest_are_put_back(pair):
    found, summary, out = bisected(lambda out, _: 3 if set(pair) <= set(out) else 1)
    assert (found.status, found.culprit, out) == ("confirmed", " and ".join(pair), pair)
    assert summary.restarts <= 13
    (table,) = summary.trials
    deciding = next(row for row in table.rows if row.mark)
    assert deciding.out == table.culprits == [SUSPECTS.index(each) for each in pair]


def test_a_suspect_that_cannot_go_alone_takes_those_before_it_along():
    world = PaperWorld(lambda out, _: 3 if "e" in out else 1)
    summary, _ = run(world, HYPOTHESIS.partition("        fix:")[0])
    (found,) = summary.hypotheses
    assert (found.status, found.culprit, "".join(world.flags)) == ("confirmed", "e", "abcde")
    assert "those before it are out too" in found.reason


def test_two_that_no_trial_can_part_are_named_together():
    found, _, _ = bisected(lambda out, _: None if ("d" in out) != ("e" in out) else 3 if "e" in out else 1)
    assert (found.culprit, "one of them may be enough" in found.reason) == ("d and e", True)


def test_a_gain_too_small_to_follow_clears_nobody():
    found, _, _ = bisected(lambda out, _: 1.08 if "e" in out else 1)
    assert (found.status, found.cleared) == ("inconclusive", [])


def test_half_a_cure_is_not_kept_in_place_of_the_whole():
    _, summary, out = bisected(lambda out, _: 2.6 if {"b", "e"} <= set(out) else 1.9 if "e" in out else 1)
    assert (summary.outcome, out) == ("fixed", "be")


@pytest.mark.parametrize("slow_start", [2, 3, 4])
def test_one_slow_start_blames_nobody(slow_start):
    found, summary, _ = bisected(lambda _, starts: 1 if starts in (0, slow_start) else 3)
    assert (found.status, summary.outcome) == ("ruled_out", "cleared_by_restart")


@pytest.mark.parametrize("guilty", SUSPECTS)
@pytest.mark.parametrize("slow_start", range(2, 7))
def test_one_slow_start_never_confirms_an_innocent_suspect(guilty, slow_start):
    found, _, _ = bisected(lambda out, starts: 3 if guilty in out and starts != slow_start else 1)
    assert found.status != "confirmed" or found.culprit == guilty
