"""`replay --check`. The stored examples prove that old runs still open, and can still be checked."""

import json
from pathlib import Path

import pytest

from orchestrator.graph import rerun
from orchestrator.ledger.fold import fold_all
from orchestrator.planners import dispatch
from orchestrator.session.recheck import check_run
from orchestrator.session.release import this_version
from orchestrator.transcript.events import FORMAT
from orchestrator.transcript.store import TRANSCRIPT, Reader, first_event, list_runs
from orchestrator.views.summary import summarize
from tests.support.recordings import stored

EXAMPLES = Path("transcripts/examples")
OUTCOMES = {
    "lab": "fixed",
    "llama-server": "fixed",
    "sglang-gpu": "fixed",
}


@pytest.fixture(scope="module")
def todays_lines():
    """A released run of the lab, as this version would have recorded it."""
    record = Reader(Path("tests/released/examples/lab")).read()
    started = record[0].model_copy(update={"format": FORMAT, "version": this_version()})
    again = rerun.with_playbook(record, started, dispatch.plan)
    assert again.unanswered is None
    return [event.model_dump_json() for event in again.state.events.values()]


@pytest.fixture
def run(tmp_path, todays_lines):
    return stored(tmp_path / "moved elsewhere", todays_lines)


@pytest.fixture
def check(capsys):
    def checked(folder, playbook=None, *var):
        return check_run(
            folder, playbook and str(playbook), list(var), as_json=False
        ), capsys.readouterr().out

    return checked


def edited_playbook(run, old, new):
    text = first_event(run).playbook
    assert old in text
    (path := run / "edited.yaml").write_text(text.replace(old, new))
    return path


def test_no_example_is_left_out():
    assert {run.name for run in list_runs(EXAMPLES)} == set(OUTCOMES)


@pytest.mark.parametrize(("name", "outcome"), OUTCOMES.items())
def test_a_stored_example_opens_whole(name, outcome):
    reader = Reader(EXAMPLES / name)
    assert (summarize(fold_all(reader.read())).outcome, reader.damage) == (outcome, [])


def test_this_versions_own_record_decides_the_same(run, check):
    status, said = check(run)
    assert (status, "decides the same" in said, "version" in said) == (0, True, False)


def test_a_difference_in_another_versions_record_says_so(check):
    """That version ruled out a mode that was wrong as found, and that the fix for another fault put right."""
    status, said = check(Path("tests/released/format_2/runs/sglang-gpu"))
    assert (status, "findings[eagle3-run-as-eagle].status" in said) == (1, True)
    assert "An earlier version made this record" in said


@pytest.mark.parametrize(("version", "is_excused"), [(this_version(), False), ("0.0.7", True)])
def test_a_difference_in_this_versions_own_record_is_not_put_down_to_the_method(
    run, check, version, is_excused
):
    text = (
        (run / TRANSCRIPT).read_text().replace(f'"version":"{this_version()}"', f'"version":"{version}"', 1)
    )
    (run / TRANSCRIPT).write_text(text.replace("last_accepted >= 0.5", "last_accepted >= 0.9", 1))
    status, said = check(run)
    assert (status, f"{version} made this record" in said, "method" in said) == (1, is_excused, is_excused)


def test_an_altered_measurement_fails_at_the_step_that_it_changes(run, check):
    events = [json.loads(line) for line in (run / TRANSCRIPT).read_text().splitlines()]
    second = [event for event in events if event["type"] == "measured"][1]
    second["result"]["accept_length"] = 1.05
    (run / TRANSCRIPT).write_text("".join(json.dumps(event) + "\n" for event in events))
    status, said = check(run)
    assert status == 1
    verdict = next(event for event in events if event.get("step", {}).get("kind") == "judge")
    assert said.startswith(f"Step #{verdict['seq']} (judge")


def test_a_playbook_altered_in_the_record_fails_at_its_step(run, check):
    text = (run / TRANSCRIPT).read_text()
    (run / TRANSCRIPT).write_text(text.replace("last_accepted >= 0.5", "last_accepted >= 0.9", 1))
    status, said = check(run)
    assert (status, said[:6], "draft-capped" in said) == (1, "Step #", True)


def test_a_record_in_an_earlier_releases_wording_still_passes(run, check):
    text = (run / TRANSCRIPT).read_text()
    assert " holds." in text and "Accept length 1" in text
    (run / TRANSCRIPT).write_text(text.replace(" holds.", " is so.").replace("Accept length 1", "It was 1"))
    assert check(run)[0] == 0


def test_an_edited_playbook_that_decides_the_same_passes(run, check):
    assert check(run, edited_playbook(run, "last_accepted >= 0.5", "last_accepted >= 0.55"))[0] == 0


def test_an_edited_playbook_that_wants_another_experiment_is_told_that_the_record_lacks_it(run, check):
    status, said = check(run, edited_playbook(run, "2 * spec.depth + 1", "4 * spec.depth + 1"))
    assert (status, said[:6]) == (1, "Step #")
    assert "the record does not hold" in said
    assert '"--speculative-num-steps": 5' in said


def test_a_variable_can_be_tried_against_the_record(run, check):
    status, said = check(run, None, "min_accept_length=1.5")
    assert (status, "It would end fixed." in said) == (1, True)
