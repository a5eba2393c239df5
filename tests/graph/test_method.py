import pytest

from orchestrator.graph.wiring import compiled
from tests.support.paper import PaperWorld, hypothesis, proved, run


def cured_by(flag):
    return PaperWorld(lambda flags, starts: 3 if flag in flags else 1.2)


def test_no_edge_leads_from_apply_to_anything_but_verify():
    edges = compiled().get_graph().edges
    assert [edge.target for edge in edges if edge.source == "apply"] == ["verify"]
    assert [edge.source for edge in edges if edge.target == "apply"] == ["approve"]


def test_a_gain_is_confirmed_only_after_going_back_and_forth():
    world = cured_by("a")
    summary, statuses = run(world, hypothesis("a"))
    assert (summary.outcome, statuses, world.launches) == ("fixed", {"a": "confirmed"}, ["a", "", "a"])


def test_a_proved_limit_that_is_gone_takes_one_restart():
    summary, statuses = run(cured_by("a"), proved("a"))
    assert (statuses["a"], summary.restarts) == ("confirmed", 1)
    assert "not put back to check" in summary.hypotheses[0].reason


@pytest.mark.parametrize(("samples", "restarts"), [([2.1] * 8, 1), ([2.2] * 7 + [1.4], 3), ([2.1] * 4, 3)])
def test_a_small_proved_gain_takes_one_restart_only_if_enough_requests_all_show_it(samples, restarts):
    def measure(flags, starts):
        now = samples if flags else [1.7] * len(samples)
        return {"accept_length": sum(now) / len(now), "samples": {"accept_length": now}}

    summary, statuses = run(PaperWorld(measure), proved("a"))
    assert (statuses["a"], summary.restarts) == ("confirmed", restarts)


def test_strict_reverts_even_a_proved_fix():
    assert run(cured_by("a"), proved("a"), strict=True)[0].restarts == 3


def test_a_proof_that_still_holds_after_the_change_earns_no_shortcut():
    world = PaperWorld(lambda flags, starts: 3 if starts else 1.2)
    summary, statuses = run(world, hypothesis("a", proves_if="server.engine == 'sglang'"))
    assert (summary.outcome, statuses["a"]) == ("cleared_by_restart", "ruled_out")


def test_nothing_is_confirmed_if_the_original_launch_is_healthy_once_restarted():
    world = PaperWorld(lambda flags, starts: 3 if flags else 2.1 if starts else 1.2)
    summary, statuses = run(world, hypothesis("a"))
    assert (summary.outcome, statuses["a"], world.flags) == ("cleared_by_restart", "ruled_out", {})


def test_each_trial_drops_the_last_one_in_the_same_restart_and_the_end_puts_it_back():
    world = cured_by("nothing tried")
    summary, _ = run(world, hypothesis("a"), hypothesis("b"))
    assert (summary.outcome, world.launches, summary.left_changed) == ("unexplained", ["a", "b", ""], [])


def test_suspects_go_before_the_rest_and_then_by_tier():
    world = cured_by("nothing tried")
    run(world, hypothesis("a", tier=2), hypothesis("b", tier=1), hypothesis("c", tier=3, suspect_if="true"))
    assert world.launches[:3] == ["c", "b", "a"]


def test_what_was_ruled_out_under_one_fault_is_tried_again_once_that_is_fixed():
    world = PaperWorld(lambda flags, starts: 1 if "b" not in flags else 3 if "a" in flags else 1.5)
    summary, statuses = run(world, hypothesis("a", tier=1), hypothesis("b"))
    assert (summary.outcome, statuses) == ("fixed", {"a": "confirmed", "b": "confirmed"})


def test_a_proved_defect_with_no_gain_stays_while_the_fault_that_masks_it_is_found():
    world = PaperWorld(lambda flags, starts: 3 if len(flags) == 2 else 1)
    summary, statuses = run(world, proved("a"), hypothesis("b"))
    assert (summary.outcome, statuses) == ("fixed", {"a": "inconclusive", "b": "confirmed"})
    assert len(summary.left_changed) == 2


def test_a_proved_defect_that_explains_nothing_is_put_back_and_not_blamed():
    world = cured_by("nothing tried")
    summary, statuses = run(world, proved("a"))
    assert (summary.outcome, statuses["a"], world.flags) == ("unexplained", "ruled_out", {})


def test_an_experiment_that_leaves_the_proved_limit_in_place_rules_nothing_out():
    world = cured_by("nothing tried")
    summary, statuses = run(world, hypothesis("a", proves_if="server.engine == 'sglang'"))
    assert (summary.outcome, statuses["a"], world.flags) == ("diagnosed", "inconclusive", {})
    assert "did not lift" in summary.hypotheses[0].reason


def test_a_cure_that_costs_too_much_speed_is_confirmed_and_put_back():
    world = PaperWorld(lambda flags, starts: {"accept_length": 3, "tok_s": 80} if flags else 1.2)
    summary, statuses = run(world, proved("a"), hypothesis("b"))
    assert (summary.outcome, statuses, world.launches) == (
        "diagnosed",
        {"a": "confirmed", "b": "skipped"},
        ["a", ""],
    )


def test_half_a_cure_that_is_slower_alone_is_kept_if_the_whole_is_faster():
    figures = {(): (1, 100), ("a",): (1.5, 70), ("a", "b"): (3, 150)}
    world = PaperWorld(
        lambda flags, _: dict(zip(("accept_length", "tok_s"), figures[tuple(flags)], strict=True))
    )
    summary, _ = run(world, proved("a"), hypothesis("b"))
    assert (summary.outcome, list(world.flags)) == ("fixed", ["a", "b"])


def test_a_change_that_fakes_the_metric_or_spoils_the_output_is_never_a_fix():
    results = {"a": {"accept_length": 4, "spoiled": "it fakes"}, "b": {"accept_length": 4, "variety": 0.1}}
    world = PaperWorld(
        lambda flags, _: results[next(iter(flags))] if flags else {"accept_length": 1, "variety": 0.8}
    )
    summary, statuses = run(world, proved("a"), hypothesis("b"))
    assert (summary.outcome, set(statuses.values())) == ("unexplained", {"ruled_out"})


def test_a_failed_start_goes_back_to_the_last_good_launch_and_clears_nothing():
    world = PaperWorld(lambda flags, starts: None if "a" in flags else 3 if "b" in flags else 1)
    _, statuses = run(
        world, hypothesis("a", tier=1), proved("b").replace("proves_if", "ruled_out_if: false\n    when")
    )
    assert world.launches[:3] == ["a", "", "b"]
    assert statuses == {"a": "inconclusive", "b": "confirmed"}


def test_a_declined_change_is_never_applied_and_a_proof_is_still_reported():
    world = PaperWorld(lambda flags, starts: 1, approves=False)
    summary, statuses = run(world, proved("a"), hypothesis("b"))
    assert (summary.outcome, statuses, world.starts) == ("diagnosed", {"a": "suspected", "b": "skipped"}, 0)


def test_the_restart_limit_ends_the_search_but_not_the_way_back():
    world = cured_by("b")
    _, statuses = run(world, hypothesis("a", tier=1), hypothesis("b"), max_restarts=1)
    assert (world.launches, statuses["b"]) == (["a", ""], "skipped")


def test_restore_puts_back_even_a_confirmed_fix():
    world = cured_by("a")
    summary, statuses = run(world, proved("a"), restore=True)
    assert (statuses["a"], world.flags, summary.left_changed) == ("confirmed", {}, [])


def test_an_unknown_rules_nothing_out():
    _, statuses = run(cured_by("a"), hypothesis("a", ruled_out_if="server.version != '1'"))
    assert statuses["a"] == "confirmed"


def test_figures_from_the_log_are_never_judged_against_our_own_blocks():
    busy = {"accept_length": 1.3, "from_log": True}
    world = PaperWorld(lambda flags, starts: 2.6 if starts else busy)
    assert (run(world, hypothesis("a"))[1], world.starts) == ({"a": "skipped"}, 0)
    world = PaperWorld(lambda flags, starts: 1.3 if not starts else 2.6 if flags else busy)
    assert run(world, hypothesis("a"))[1] == {"a": "inconclusive"}


def test_a_sweep_does_not_clear_a_setting_that_never_started():
    sweep = "{sweep: {over: [x, y], changes: [{tool: server_restart, set: {'{{ item }}': 1}}]}}"
    world = PaperWorld(lambda flags, starts: None if "x" in flags else 1)
    assert run(world, f"  - {{id: a, claim: c, experiment: {sweep}}}\n")[1] == {"a": "inconclusive"}
