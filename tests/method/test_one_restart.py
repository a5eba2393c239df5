"""Several proved faults, over a launch that is only a set of flags."""

import json

import pytest

from tests.support.simulated import Simulated, investigate, noisy_speed, outcome_of

FAULTS = ["--a", "--b"]


def playbook(symptom):
    hypotheses = [
        {
            "id": f"has{flag[1:]}",
            "claim": "c",
            "proves_if": f"'{flag}' in flags",
            "experiment": [{"tool": "server_restart", "unset": [flag]}],
        }
        for flag in FAULTS
    ]
    return json.dumps({"name": "two", "symptom": symptom, "hypotheses": hypotheses})


CHECK = playbook({"measure": {"tool": "server_inspect"}, "healthy_if": "running"})
SPEED = playbook({"measure": {"tool": "benchmark"}, "metric": "tok_s", "healthy_if": "tok_s > 80"})


def showing_flags(measure, **more):
    return Simulated(lambda on, start: measure(on, start) | {"flags": sorted(on)}, **more)


def passes_without_both(on, start):
    return outcome_of(not on & set(FAULTS))


def confirmed(summary):
    return [each.id for each in summary.hypotheses if each.status == "confirmed"]


def test_a_check_gets_both_fixes_in_one_restart():
    summary = investigate(showing_flags(passes_without_both), CHECK)
    assert (summary.outcome, summary.restarts, confirmed(summary)) == ("fixed", 1, ["has-a", "has-b"])


def test_a_fix_that_stops_the_start_does_not_take_the_other_down_with_it():
    world = showing_flags(
        lambda on, start: outcome_of("--a" not in on), error=lambda on: None if "--b" in on else "no memory"
    )
    summary = investigate(world, CHECK)
    assert (summary.outcome, confirmed(summary), world.gone) == ("fixed", ["has-a"], {"--a"})


@pytest.mark.parametrize(("allowed", "restarts"), [(20, 2), (1, 1)])
def test_gains_in_a_figure_are_told_apart_while_there_are_restarts_for_it(allowed, restarts):
    world = showing_flags(noisy_speed(1, 0.01, lambda on: 100 * 0.5 ** len(on & set(FAULTS))))
    summary = investigate(world, SPEED, max_restarts=allowed)
    assert (summary.outcome, summary.restarts, world.gone) == ("fixed", restarts, set(FAULTS))
