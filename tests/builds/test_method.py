"""The search among builds, over a server that is only a function: no real builds break on demand."""

import pytest

from orchestrator.playbook import loader
from orchestrator.transcript import events as e
from orchestrator_tools.search.suspects import ADDED, LAUNCH
from tests.support.simulated import (
    COMMAND,
    REQUEST,
    SPEED,
    START,
    Simulated,
    investigate,
    noisy_speed,
    outcome_of,
)

OLDER = [f"b{number:02}" for number in range(1, 14)]
RUNNING = "b14"
CHANGES = {"--old-a": ADDED, "--old-b": ADDED, "--old-c": ADDED, "left==1": LAUNCH, "right==1": LAUNCH}


def build_of(on):
    return next((each for each in OLDER if each in on), RUNNING)


class WithBuilds(Simulated):
    """A build, a pin or an old default that is in force counts as on."""

    def __init__(self, measure, *, keeps=False, **more):
        super().__init__(measure, **more)
        self.keeps, self.compared = keeps, None

    def _result(self, call):
        if call.tool == "server_builds":
            found = {"newer": [], "running": RUNNING, "warnings": [], "takes_overlays": True}
            return found | {"older": call.args["builds"]}
        if call.tool != "build_changes":
            return super()._result(call)
        self.compared = (call.args["good"], call.args["bad"])
        items = [
            {"label": name, "kind": "new-default", "stage": stage, "claim": "c", "remedy": f"Use {name}."}
            | {"args": {"set": {name: True}} if stage == ADDED else {"packages": [name]}}
            for name, stage in CHANGES.items()
        ]
        return {"good_version": None, "bad_version": None, "version": None, "items": items, "left": []}

    def apply(self, lane, change):
        args = change.call.args
        base = self.before.get(args.get("base"), self.on) - {
            *args.get("unset", []),
            *args.get("settings", {}),
        }
        self._start(base | {*args.get("set", {}), *args.get("packages", []), args.get("build")} - {None})
        return e.Applied(change=change.id)

    def permit(self, lane, question):
        answer = super().permit(lane, question)
        return (
            answer.model_copy(update={"granted": self.keeps})
            if question.about.tool == "keep_build"
            else answer
        )

    @property
    def added(self):
        return self.on & {*OLDER, *CHANGES}


def broken_since(first_bad, cure=None):
    return lambda on: build_of(on) >= first_bad and cure not in on


def checked(is_bad, **more):
    return WithBuilds(lambda on, start: outcome_of(not is_bad(on)), **more)


def run(world, playbook=REQUEST, **rules):
    summary = investigate(world, playbook, {"builds": OLDER}, **rules)
    return summary, next(each for each in summary.hypotheses if each.id == "build-regression")


@pytest.mark.parametrize("playbook", [REQUEST, COMMAND], ids=["request", "command"])
@pytest.mark.parametrize("at", range(1, 14))
def test_any_first_bad_build_is_named_and_the_upgrade_kept_within_the_default_restarts(playbook, at):
    first_bad = [*OLDER, RUNNING][at]
    world = checked(broken_since(first_bad, "--old-b"))
    summary, found = run(world, playbook)
    assert (summary.builds.last_good, summary.builds.first_bad) == (OLDER[at - 1], first_bad)
    assert world.compared == (OLDER[at - 1], None if first_bad == RUNNING else first_bad)
    assert (summary.outcome, world.added, found.remedy) == ("fixed", {"--old-b"}, "Use --old-b.")
    assert [each.summary[:14] for each in world.questions if "check" not in each.summary] == [
        "Find the build"
    ]


def test_a_lost_speed_and_a_failed_start_are_traced_too():
    is_bad = broken_since("b06", "--old-c")
    slow = WithBuilds(noisy_speed(1, 0.02, lambda on: 100 if is_bad(on) else 200))
    down = WithBuilds(None, error=lambda on: "boom" if is_bad(on) else None)
    for world, playbook in ((slow, SPEED % 150), (down, START)):
        summary, _ = run(world, playbook)
        assert (summary.outcome, summary.builds.first_bad, world.added) == ("fixed", "b06", {"--old-c"})


def test_builds_that_do_not_start_or_fail_in_another_way_are_skipped_and_named():
    def measure(on, start):
        if build_of(on) == "b07":
            return outcome_of(False) | {"failure": "http 500"}
        return outcome_of(not broken_since("b07", "--old-a")(on))

    world = WithBuilds(measure, error=lambda on: "no such flag" if on & {"b01", "b06"} else None)
    summary, found = run(world)
    assert (summary.builds.last_good, summary.builds.first_bad) == ("b05", "b08")
    assert (summary.outcome, summary.builds.skipped) == ("fixed", ["b06", "b07"])
    assert "b01 was skipped. no such flag" in found.reason and "another way (http 500)" in found.reason


@pytest.mark.parametrize(
    ("worded", "first_bad"),
    [
        ("http 400: the request exceeds the available context size. try increasing the context size", "b07"),
        ("http 400: unknown field n_keep in the request", "b08"),
        ("http 400: request exceeds the available memory", "b08"),
        ("http 400: request 'n' exceeds the available context size, try increasing", "b08"),
        ("http 500: request exceeds the available context size", "b08"),
    ],
)
def test_an_error_that_a_build_only_words_otherwise_is_the_same_error(worded, first_bad):
    def measure(on, start):
        outcome = outcome_of(not broken_since("b07", "--old-a")(on))
        usual = "http 400: request (N tokens) exceeds the available context size (N tokens), try increasing"
        return (
            outcome
            if outcome["passed"]
            else outcome | {"failure": worded if build_of(on) == "b07" else usual}
        )

    assert run(WithBuilds(measure))[0].builds.first_bad == first_bad


def test_a_good_build_is_found_although_the_oldest_is_bad_too():
    world = checked(lambda on: not ("b04" <= build_of(on) <= "b09" or "--old-a" in on))
    summary, _ = run(world)
    assert (summary.builds.last_good, summary.builds.first_bad) == ("b09", "b10")


def test_with_no_good_build_the_launch_is_searched_and_no_build_is_blamed():
    world = checked(lambda on: "--h" in on)
    summary, found = run(world)
    assert (summary.outcome, world.gone, summary.builds) == ("fixed", {"--h"}, None)
    assert found.status == "inconclusive" and "not tried" in found.reason


@pytest.mark.parametrize(("cure", "left_on"), [("right==1", "right==1"), (None, "b05")])
def test_a_pin_or_the_way_back_stays_only_with_its_own_approval(cure, left_on):
    for keeps, outcome, added in ((False, "diagnosed", set()), (True, "fixed", {left_on})):
        world = checked(broken_since("b06", cure), keeps=keeps)
        summary, found = run(world)
        assert (summary.outcome, world.added, found.status) == (outcome, added, "confirmed")
        assert left_on in found.remedy and summary.builds.first_bad == "b06"
        assert world.questions[-1].summary == f"Leave the server running on {left_on}"


def test_a_cure_in_the_launch_comes_before_the_way_back_and_the_builds_are_still_named():
    world = checked(lambda on: build_of(on) >= "b06" and "--h" in on, keeps=True)
    summary, found = run(world)
    assert (summary.outcome, world.gone, world.added) == ("fixed", {"--h"}, set())
    assert (found.status, summary.builds.last_good) == ("confirmed", "b05")
    assert not any(fix.other_code for fix in summary.fixes)


def test_what_a_restart_alone_cures_is_blamed_on_no_build():
    world = WithBuilds(lambda on, start: outcome_of(start > 0), keeps=True)
    summary, found = run(world)
    assert (summary.outcome, summary.builds, found.cause, world.added) == (
        "cleared_by_restart",
        None,
        False,
        set(),
    )


def test_out_of_restarts_the_builds_are_still_named_and_the_server_is_put_back():
    world = checked(broken_since("b06", "--old-b"), keeps=True)
    summary, found = run(world, max_restarts=5)
    assert (found.status, summary.builds.first_bad, world.added) == ("inconclusive", "b06", set())


def test_a_playbooks_own_experiment_on_another_build_needs_that_approval_too():
    own = "hypotheses: [{id: older, claim: c, experiment: [{tool: server_restart, build: b02}]}]"
    world = checked(broken_since("b06"))
    summary = investigate(world, REQUEST.replace("search: true", own))
    assert (summary.outcome, world.added) == ("diagnosed", set())


def test_only_a_playbook_that_searches_takes_builds():
    given = {"builds": " /a/llama-server, sglang[srt,all]==0.5.9,,/a/llama-server"}
    assert loader.bind(loader.parse(REQUEST), given) == {
        "builds": ["/a/llama-server", "sglang[srt,all]==0.5.9"]
    }
    assert "builds" not in loader.parse(REQUEST.replace("search: true", "")).vars


class OnCopies(WithBuilds):
    def _launch(self, args):
        return super()._launch(args) | {*args.get("packages", []), args.get("build")} - {None}


@pytest.mark.parametrize("first_bad", [*OLDER[1:], RUNNING])
def test_on_copies_the_builds_are_tried_side_by_side_and_the_server_never_runs_another(first_bad):
    is_bad = broken_since(first_bad, "--old-b")
    world = OnCopies(lambda on, start: outcome_of(not is_bad(on)))
    summary, _ = run(world, copies=4)
    assert (summary.outcome, summary.builds.first_bad, world.added) == ("fixed", first_bad, {"--old-b"})
    assert (world.starts, summary.rounds <= 5) == (1, True)


@pytest.mark.parametrize(("copies", "last_good"), [(0, None), (2, "b03")])
def test_an_earlier_runs_build_is_tried_unasked_only_on_copies(copies, last_good):
    is_bad = broken_since(RUNNING, "--old-b")
    world = OnCopies(lambda on, start: outcome_of(not is_bad(on)))
    summary = investigate(
        world, f"{REQUEST}vars: {{earlier: {{}}}}", {"earlier": {"build": "b03"}}, copies=copies
    )
    assert (summary.builds and summary.builds.last_good) == last_good
    assert not any("b03" in launch for launch in world.launches)
