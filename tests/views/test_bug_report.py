from pathlib import Path

import pytest

from orchestrator.ledger.fold import fold_all
from orchestrator.transcript import events as e
from orchestrator.transcript.actions import Call, Finding, Update
from orchestrator.views.bug_report import NOT_SHRUNK, OWN_COMMAND, OWN_TEXT, bug_report
from orchestrator.views.player import write_bug_report

RUNS = Path(__file__).parents[1] / "released/runs"


@pytest.mark.parametrize("run", sorted(path.name for path in RUNS.iterdir()))
def test_a_run_of_any_playbook_gives_a_report(tmp_path, run):
    write_bug_report(RUNS / run, tmp_path / "bug.md")
    report = (tmp_path / "bug.md").read_text()
    assert "## Environment" in report and "## What was tried" in report


def test_a_failed_start_gives_its_launch_and_its_error(tmp_path):
    write_bug_report(RUNS / "removed-flag", tmp_path / "bug.md")
    launch, _, error = (tmp_path / "bug.md").read_text().partition("## What happens")
    assert "--disable-cuda-graph" in launch.partition("## To reproduce")[2]
    assert "--disable-cuda-graph was removed" in error


ARGUMENTS = '{"patient": "Ann Example of Harbour Street"}'
CALL = {"type": "function", "function": {"name": "f", "arguments": ARGUMENTS}}
BODY = {"messages": [{"role": "assistant", "content": "Hello", "tool_calls": [CALL]}], "top_k": 3}
REQUEST = {"path": "/v1/chat/completions", "body": BODY}


def report_of(tool, args, **result):
    started = e.Started(seq=1, run="run", mode="run", consent="read_only")
    probed = e.Probed(seq=2, call=Call(tool=tool, args=args), result={"failure": "http 500", **result})
    return bug_report(fold_all([started, probed]))


def test_a_request_that_was_not_shrunk_keeps_its_shape_and_none_of_its_text():
    body = BODY | {"user": "ann", "stop": ["Acme"], "prompt": [40213, 7]}
    report = report_of("server_request", REQUEST | {"body": body}, error=f"Cannot parse {ARGUMENTS}")
    assert [word for word in ("Ann", "Harbour", '"ann"', "Acme", "40213", OWN_TEXT) if word in report] == []
    assert [word for word in ('"top_k": 3', '"assistant"', NOT_SHRUNK) if word not in report] == []


def test_text_that_is_left_in_any_field_of_the_reproducer_is_owned_up_to():
    report = report_of("crash_check", REQUEST, smallest_request=REQUEST)
    assert "Harbour Street" in report and OWN_TEXT in report
    assert OWN_COMMAND in report_of("command_check", {"command": "ask 'Who is Ann?'"})


def test_a_clients_text_in_an_older_record_is_cut():
    report = report_of("crash_check", {}, evidence="got exception: invalid string; last read: 'Ann Example'")
    assert "Ann" not in report and "invalid string" in report


def test_the_evidence_about_the_users_own_question_is_left_out():
    evidence = "Your question 1 expects 'Ann', and gets 'Bob  Example'."
    found = Finding(id="wrong", status="suspected", diagnosed=True, reason=" ".join(evidence.split()))
    events = [
        e.Started(seq=1, run="run", mode="run", consent="read_only"),
        e.Probed(seq=2, call=Call(tool="answers"), result={"evidence": {"question 1": evidence}}),
        e.Decided(seq=3, by="playbook", step=Update(findings=[found])),
    ]
    report = bug_report(fold_all(events))
    assert "Your question 1" in report and "Ann" not in report and "Bob" not in report
