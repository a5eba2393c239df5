"""Each stored run of an earlier format still tells what it told the release that made it."""

import json
import shutil
from pathlib import Path

import pytest

from orchestrator.graph.journal import Journal
from orchestrator.graph.runner import Runner
from orchestrator.ledger.fold import fold_all
from orchestrator.planners import dispatch
from orchestrator.session.recheck import check_run
from orchestrator.transcript import events as e
from orchestrator.transcript.redaction import Redactor
from orchestrator.transcript.store import Reader, Writer
from orchestrator.views import player
from orchestrator.views.retelling import Focus
from orchestrator.views.summary import summarize
from orchestrator_tools.errors import UserError
from tests.support.paper import PaperWorld
from tests.support.recordings import TWO_FAULTS, numbered, records_of, stored

ROOT = Path(__file__).parents[2]
REPORTED = json.loads((Path(__file__).parent / "reported.json").read_text())
every_run = pytest.mark.parametrize("run", REPORTED)


def told_by(folder):
    reader = Reader(folder)
    summary = summarize(fold_all(reader.read()))
    assert reader.damage == []
    causes = [each.id for each in summary.hypotheses if each.cause]
    if summary.checkup:
        causes = [each.id for each in summary.checkup.findings if each.severity == "fault"]
    return {
        "outcome": summary.outcome,
        "causes": sorted(causes),
        "left_changed": [each.id for each in summary.left_changed],
        "restarts": summary.restarts,
    }


class WillingWorld(PaperWorld):
    """It takes back changes that it never saw made."""

    def undo(self, lane, change):
        return None


@every_run
def test_it_has_the_same_outcome_causes_and_changes_left(run):
    assert told_by(ROOT / run) == REPORTED[run]


@every_run
def test_it_replays_in_the_terminal_and_as_a_page(tmp_path, capsys, run):
    player.play(ROOT / run, Focus(), speed=None, step=False, follow=False)
    told = capsys.readouterr().out
    player.export(ROOT / run, tmp_path / "page.html", False)
    page = (tmp_path / "page.html").read_text()
    assert records_of(ROOT / run)[0]["run"] in told
    assert [cause for cause in REPORTED[run]["causes"] if cause not in told or cause not in page] == []


@pytest.mark.parametrize("run", [run for run in REPORTED if REPORTED[run]["left_changed"]])
def test_it_is_undone_whole_and_reads_rightly_with_the_new_lines(tmp_path, run):
    folder = shutil.copytree(ROOT / run, tmp_path / "run")
    journal = Journal(Writer(folder), Redactor(), Reader(folder).read())
    journal.append(e.Resumed(purpose="undo", consent="read_only"))
    runner = Runner(journal, WillingWorld(lambda *_: 1), dispatch.plan)
    runner.drive()
    journal.writer.close()

    assert runner.errors == [] and journal.state.subject.launch == []
    assert Reader(folder).read() == list(journal.state.events.values())
    told = told_by(folder)
    assert (told["left_changed"], told["causes"]) == ([], REPORTED[run]["causes"])


@pytest.mark.parametrize("run", [run for run in REPORTED if "replay" not in run])  # those lack playbooks
def test_a_check_says_that_an_earlier_version_made_it(capsys, run):
    check_run(ROOT / run, None, [], as_json=False)
    assert "made this record, and the check uses today's method" in capsys.readouterr().out


def test_each_line_is_migrated_from_the_format_of_the_process_that_wrote_it(tmp_path):
    def restart(diff):
        preview = {"summary": "Restart", "diff": diff}
        return {"type": "prepared", "change": "c", "call": {"tool": "server_restart"}, "preview": preview}

    resumed = {"type": "resumed", "purpose": "resume", "consent": "yes"}
    old, new = restart("- serve -a 1 -b\n+ serve -a 2 -b"), restart("- -a 1\n- -b\n+ -a 2")
    records = [records_of(TWO_FAULTS)[0], old, resumed, old, resumed | {"format": e.FORMAT}, new]
    events = Reader(stored(tmp_path, numbered(records))).read()
    diffs = [event.preview.diff for event in events if event.type == "prepared"]
    assert diffs == ["- -a 1\n+ -a 2", "- -a 1\n+ -a 2", "- -a 1\n- -b\n+ -a 2"]


def test_a_run_that_a_later_format_went_on_with_is_refused(tmp_path):
    records = [*records_of(TWO_FAULTS), {"type": "resumed", "format": e.FORMAT + 1}]
    with pytest.raises(UserError, match="Upgrade"):
        Reader(stored(tmp_path, records)).read()


def test_a_clients_text_in_an_earlier_record_is_cut_as_it_is_read(tmp_path):
    logged = "srv  operator(): got exception: invalid literal; last read: 'ZEBRA'"
    records = records_of(Path(__file__).parent / "format_2" / "runs" / "doctor")
    next(each for each in records if each["type"] == "probed")["result"]["start_warnings"] = [logged]
    read = "".join(each.model_dump_json() for each in Reader(stored(tmp_path, records)).read())
    assert "invalid literal" in read and "ZEBRA" not in read
