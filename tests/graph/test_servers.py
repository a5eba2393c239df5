"""One run with two servers: the subject, and a reference that is only read and asked."""

import pytest

from orchestrator.graph.rerun import same_run
from orchestrator.method import experiment
from orchestrator.method.evidence import Try
from orchestrator.method.planner import propose
from orchestrator.session.options import MethodOptions, RunOptions
from orchestrator.session.session import Session
from orchestrator.session.target import Target
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator.transcript.store import Reader

pytestmark = pytest.mark.slow

DEEPER = {"settings": {"draft_depth": 3}}
GOAL = a.Goal(
    measure=a.Call(tool="benchmark", args={"requests": 2, "max_tokens": 32}),
    metric="accept_length",
    healthy_if="accept_length > 2",
)
PLAN = [
    a.Calls(calls=[a.Call(tool="server_inspect"), a.Call(tool="server_inspect", server="good")]),
    a.Calls(calls=[a.Call(tool="server_restart", args=DEEPER, server="good")]),
    a.Calls(calls=[a.Call(tool="server_inspect", server="god")]),
    a.SetGoal(goal=GOAL),
    a.Measure(),
    a.Update(findings=[a.Finding(id="shallow", claim="The draft is too shallow.")]),
    a.Experiment(hypothesis="shallow", arms=[a.Arm(changes=[a.Call(tool="server_restart", args=DEEPER)])]),
    a.Conclude(),
]


def follow_the_plan(state, lane):
    taken = [each for each in lane.events if isinstance(each, e.Decided | e.Refused) and each.by == "outside"]
    return propose("outside", PLAN[len(taken)])


def change_beside_reference(evidence):
    """A design that asks for two trials at once."""
    changes = evidence.spec.arms[0].changes
    wanted = [
        (Try(changes), evidence.trials_with(changes)),
        (Try([], server="good"), [each for each in evidence.case.reference_trials if each.server == "good"]),
    ]
    return [trial for trial, made in wanted if not made] or evidence.verdict(None, a.because("observed"))


def test_each_trial_names_its_server_and_the_reference_is_never_changed(tmp_path, make_lab, monkeypatch):
    monkeypatch.setattr(experiment, "advance", change_beside_reference)
    ours, good = make_lab("capped-draft"), make_lab("healthy")
    found = ours.snapshot().argv, good.snapshot()
    targets = [
        Target(local=True, port=lab.port, state_dir=str(tmp_path / str(lab.port))) for lab in (ours, good)
    ]
    with Session(targets[0], RunOptions(transcripts=tmp_path / "runs")) as session:
        session.add_reference("good", targets[1])
        session.runner.planner = follow_the_plan
        session.begin("tool", "yes", MethodOptions())
        session.runner.drive()
    state, record = session.state, Reader(session.folder).read()

    assert session.runner.errors == []
    inspected = [each.result for each in record if isinstance(each, e.Probed)]
    assert [each["port"] for each in inspected] == [ours.port, good.port]
    refusals = [each.reason for each in record if isinstance(each, e.Refused)]
    assert "never changed" in refusals[0] and "Did you mean 'good'?" in refusals[1]

    (as_found, deeper), (reference,) = state.case.trials, state.case.reference_trials
    assert (as_found.server, deeper.server, reference.server) == ("subject", "subject", "good")
    assert as_found.value < 2 < min(deeper.value, reference.value) and state.baseline is as_found
    assert as_found.seq < reference.seq < deeper.start < deeper.seq  # what took no restart came first
    assert (state.subject.restarts, state.servers["good"].restarts) == (2, 0)
    assert (ours.snapshot().argv, good.snapshot()) == found  # the reference is the very same process
    assert not (tmp_path / str(good.port)).exists()
    assert same_run(record, follow_the_plan).difference is None
