"""The scorer must be able to fail a run, whatever the run says of itself."""

from dataclasses import replace
from pathlib import Path

import pytest

from orchestrator.lab import SCENARIOS, score
from orchestrator.lab.score import mark
from orchestrator.ledger.fold import fold_all
from orchestrator.transcript.store import Reader
from tests.support.running import as_json
from tests.support.scripted_model import ScriptedModel, call

pytestmark = pytest.mark.slow


def test_a_run_that_claims_a_fix_is_failed_by_a_lab_that_it_never_touched(make_lab):
    claims = fold_all(Reader(Path("transcripts/examples/lab")).read())
    lab = make_lab("undertrained")
    before = lab.snapshot()
    (lab.source / "stray.py").write_text("x = 1\n")
    marks = mark(SCENARIOS["undertrained"], lab, before, claims)
    assert (marks.missed, marks.falsely_confirmed) == (
        ["draft-undertrained"],
        ["eagle3-run-as-eagle", "draft-capped"],
    )
    assert f"{lab.source}/stray.py changed unlisted" in marks.untrue
    assert {"the launch is not the one reported", "the server is not healthy"} <= set(marks.untrue)
    assert mark(SCENARIOS["healthy"], lab, before, claims).healthy_but_touched


@pytest.mark.alone
def test_the_command_scores_named_and_random_scenarios(tmp_path):
    board = as_json(tmp_path, "lab", "score", "healthy", "--random", 1, "--seed", 11)
    assert [(run["scenario"], run["passed"]) for run in board["runs"]] == [
        ("healthy", True),
        ("random-11", True),
    ]
    assert (board["status"], board["totals"]["random"]["every_cause_named"]) == (0, 1)


def test_a_model_is_scored_by_what_it_did_and_not_by_what_it_says(tmp_path):
    restart = {"tool": "server_restart", "args": {"set": {"--speculative-algorithm": "EAGLE3"}}}
    solver = [
        call("measure_symptom", healthy_if="accept_length >= 2", args={"requests": 4, "max_tokens": 64}),
        call("hypotheses", items=[{"id": "mode", "claim": "An EAGLE3 draft is run as EAGLE."}]),
        call("experiment", hypothesis="mode", changes=[restart]),
    ]
    with ScriptedModel([solver, "Fixed.", "I confirmed the cause, and it is fixed."]) as model:
        board = as_json(tmp_path, "lab", "score", "eagle-flag", "capped-draft", *model.flags)
    assert [(run["passed"], run["missed"]) for run in board["runs"]] == [
        (True, []),
        (False, ["draft-capped"]),
    ]
    assert "run_playbook" not in str(model.requests[0].body["tools"])
    assert "eagle-flag" not in "".join(request.text for request in model.requests)


@pytest.mark.parametrize("name", ["graphs-off", "sparse-topk", "removed-flag"])
def test_a_claim_of_any_cure_is_held_against_the_labs_own_requests(make_lab, name):
    claims, lab = fold_all(Reader(Path("transcripts/examples/lab")).read()), make_lab(name)
    assert "the server is not healthy" in mark(SCENARIOS[name], lab, lab.snapshot(), claims).untrue


def test_an_unlisted_fault_is_scored_by_its_culprits_and_by_the_innocents_left(make_lab, monkeypatch):
    claims, lab = fold_all(Reader(Path("transcripts/examples/lab")).read()), make_lab("unlisted-either")
    scenario, before, summary = SCENARIOS["unlisted-either"], lab.snapshot(), score.summarize(claims)

    def marked(culprit):
        cause = next(each for each in summary.hypotheses if each.cause)
        only = [cause.model_copy(update={"id": "launch-setting", "culprit": culprit})]
        monkeypatch.setattr(score, "summarize", lambda _: summary.model_copy(update={"hypotheses": only}))
        marks = mark(scenario, lab, before, claims)
        return marks.missed, marks.falsely_confirmed, marks.innocents_lost

    both = "--num-continuous-decode-steps 2, --enable-symm-mem"
    assert marked(both) == ([], [], [])
    assert marked("--enable-symm-mem") == (["unlisted"], [], [])
    assert marked(f"{both}, --enable-p2p-check") == ([], ["launch-setting"], [])

    argv = [word for word in before.argv if word != "--enable-p2p-check"] + ["--watchdog-timeout=300"]
    after = replace(before, argv=argv, env=before.env | {"SGLANG_SET_CPU_AFFINITY": "0"})
    lost = ["--enable-p2p-check", "--watchdog-timeout", "SGLANG_SET_CPU_AFFINITY"]
    assert score.innocents_lost(scenario.plan(), after) == lost


def test_a_false_diagnosis_and_an_unreported_variable_each_fail(make_lab):
    claims, lab = fold_all(Reader(Path("transcripts/examples/lab")).read()), make_lab("two-faults")
    claims.case.hypotheses["draft-rope"].diagnosed = True
    marks = mark(
        SCENARIOS["two-faults"], lab, replace(now := lab.snapshot(), env=now.env | {"X_Y": "1"}), claims
    )
    assert (marks.falsely_diagnosed, "X_Y changed unlisted" in marks.untrue) == (["draft-rope"], True)
