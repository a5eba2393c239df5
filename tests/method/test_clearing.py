"""Cleared means that a trial really took it away."""

import pytest

from orchestrator.transcript import events as e
from orchestrator.views.sections import GONE_ALONG, group_of
from tests.support import paper
from tests.support.simulated import COMMAND, FLAGS, REQUEST, Simulated, culprits, investigate, outcome_of


class Refusing(Simulated):
    """No restart may take `fixed` away. `names` is what the refusal says of the flags that it is about."""

    def __init__(self, guilty, fixed, names):
        super().__init__(lambda on, start: outcome_of(guilty not in on))
        self.fixed, self.names, self.refusals = set(fixed), names, 0

    def prepare(self, lane, change, call):
        if not (touched := sorted(self.fixed & set(call.args.get("unset", [])))):
            return super().prepare(lane, change, call)
        self.refusals += 1
        error = e.Failure(message="It is in the script.", unchangeable=self.names(touched))
        return e.Prepared(change=change, call=call, error=error)


SAYS = {"all": lambda flags: flags, "the first": lambda flags: flags[:1], "none": lambda flags: []}


@pytest.mark.parametrize("says", SAYS)
def test_flags_that_cannot_be_removed_are_skipped_and_the_search_goes_on(says):
    world = Refusing("--h", ["--a", "--b", "--k"], SAYS[says])
    summary = investigate(world, REQUEST)
    assert (culprits(summary), world.gone, summary.restarts <= 6) == (["--h"], {"--h"}, True)
    assert "were skipped: --a; --b" in summary.hypotheses[0].reason


@pytest.mark.parametrize("says", SAYS)
def test_a_skipped_flag_is_not_cleared(says):
    (search,) = investigate(Refusing("--b", ["--b"], SAYS[says]), REQUEST).hypotheses
    assert (search.status, set(FLAGS) - set(search.cleared)) == ("inconclusive", {"--b"})
    assert search.reason.endswith("were skipped: --b. It is in the script.")


def test_a_refusal_of_every_restart_ends_the_search_with_its_reason():
    world = Refusing("--h", FLAGS, lambda flags: None)
    summary = investigate(world, REQUEST)
    (search,) = summary.hypotheses
    assert (search.status, search.reason) == ("skipped", "It is in the script.")
    assert (summary.restarts, world.refusals, search.cleared) == (0, 2, [])


def test_with_every_suspect_skipped_no_restart_is_spent():
    class AllInAScript(Simulated):
        def prepare(self, lane, change, call):
            if not any(call.args.get(part) for part in ("unset", "settings")):
                return super().prepare(lane, change, call)
            error = e.Failure(message="It is in the script.", unchangeable=call.args.get("unset", []))
            return e.Prepared(change=change, call=call, error=error)

    summary = investigate(AllInAScript(lambda on, start: outcome_of(False)), REQUEST)
    (search,) = summary.hypotheses
    assert (summary.restarts, search.status, search.reason.count("in the script")) == (0, "skipped", 1)


def never_passing():
    return Simulated(lambda on, start: outcome_of(False))


def sending(fields):
    return REQUEST.replace("prompt: a", f"prompt: a, {fields}")


@pytest.mark.parametrize(
    ("playbook", "is_cleared"),
    [
        (REQUEST, True),
        (sending("cache_prompt: false"), True),
        (sending("cache_prompt: true"), False),
        (COMMAND, False),
    ],
)
def test_the_cache_is_not_cleared_if_the_request_switches_it_back_on_or_may(playbook, is_cleared):
    (search,) = investigate(never_passing(), playbook).hypotheses
    assert ("prefix_cache" in search.cleared, search.status == "ruled_out") == (is_cleared, is_cleared)
    assert set(FLAGS) < set(search.cleared)


@pytest.mark.parametrize(
    ("playbook", "change", "status"),
    [
        (sending("top_k: 1"), "unset: [--top-k]", "inconclusive"),
        (sending("top_p: 1"), "unset: [--top-k]", "ruled_out"),
        (sending("brand_new: 1"), "env: {LLAMA_ARG_BRAND_NEW: null}", "inconclusive"),
        (sending("cache_prompt: true"), "set: {--no-cache-prompt: true}", "inconclusive"),
        (sending("cache_prompt: false"), "set: {--no-cache-prompt: true}", "ruled_out"),
        (sending("max_tokens: 4"), "set: {--predict: 99}", "inconclusive"),
        (
            sending("sampling_params: {top_k: 1}"),
            "unset: [--preferred-sampling-params.top_k]",
            "inconclusive",
        ),
        (COMMAND, "unset: [--temp]", "inconclusive"),
        (COMMAND, "unset: [--threads]", "ruled_out"),
    ],
)
def test_an_experiment_that_the_request_undoes_rules_nothing_out(playbook, change, status):
    guess = f"hypotheses: [{{id: g, claim: c, experiment: [{{tool: server_restart, {change}}}]}}]"
    (found,) = investigate(never_passing(), playbook.replace("search: true", guess)).hypotheses
    assert found.status == status


def test_a_fault_that_another_fix_also_mended_is_not_ruled_out():
    world = paper.PaperWorld(lambda flags, starts: 3 if "cure" in flags else 1)
    others = [
        "  - {id: proved, claim: c, proves_if: accept_length < 1.5}\n",
        "  - {id: in-the-launch, claim: c, ruled_out_if: \"'cure' in server.requested\"}\n",
        "  - {id: by-the-figure, claim: c, ruled_out_if: accept_length > 2}\n",
        "  - {id: never-there, claim: c, ruled_out_if: \"'bad' not in server.requested\"}\n",
    ]
    summary, _ = paper.run(world, paper.proved("cure"), *others)
    groups = {each.id: group_of(each) for each in summary.hypotheses if not each.cause}
    assert groups == {
        "proved": GONE_ALONG,
        "in-the-launch": GONE_ALONG,
        "by-the-figure": "Ruled out",
        "never-there": "Ruled out",
    }
    assert "only after the fix for cure" in summary.hypotheses[1].reason
