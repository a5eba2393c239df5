"""A series of check-ups, made from one recorded run by changing its speed, identity and neighbours."""

import json

import pytest

from orchestrator.doctor.baseline import candidates
from orchestrator.doctor.report import report
from orchestrator.doctor.seen import Seen
from orchestrator.ledger.fold import fold_all
from orchestrator.session.earlier import with_earlier
from orchestrator.session.target import Target
from orchestrator.transcript.store import Reader
from orchestrator_tools.diagnostics.drift import Record, against_baseline
from tests.support.recordings import DOCTOR, records_of, stored

HERE = {"machine": "m1", "weights": "w1", "process": "p1"}
QUIET = {"cores": 8, "host_cores": 8, "spare_cores": 8, "other_load": []}
NEIGHBOUR = ["process 7 (make, of ci) uses 6.0 cores"]


class Series:
    def __init__(self, folder):
        self.folder, self.runs = folder, 0

    def earlier(self):
        return with_earlier({"earlier": None}, self.folder, Target(host="gpu1"))["earlier"]

    def check_up(self, tok_s, identity=HERE, host=QUIET, accept=False, ttft_s=0.05, judged=False):
        started, *events = records_of(DOCTOR)
        self.runs += 1
        started |= {"run": f"run-{self.runs}", "time": self.runs, "target": {"host": "gpu1"}}
        started["vars"] = {"earlier": self.earlier(), "accept_speed": accept}
        probes = {each["call"]["tool"]: each for each in events if each["type"] == "probed"}
        probes["benchmark"]["result"] |= {"tok_s": tok_s, "ttft_s": ttft_s}
        probes["host_inspect"]["result"] |= host
        records = [started, *(probes[tool] for tool in ("server_inspect", "host_inspect", "benchmark"))]
        if judged:
            passed = {"evidence": {"right": "4 of 4 are right."}, "failed": [], "not_checked": {}}
            records.append(records[-1] | {"call": {"tool": "answers", "args": {}}, "result": passed})
        now = Record(port=probes["server_inspect"]["result"]["port"], identity=identity)
        changes = against_baseline(candidates(Seen(self._state(records), "main")), now)
        call = {"tool": "server_changes", "args": {}}
        return report(self._state([*records, records[-1] | {"call": call, "result": changes.model_dump()}]))

    def _state(self, records):
        numbered = [each | {"seq": seq} for seq, each in enumerate(records, 1)]
        return fold_all(Reader(stored(self.folder / f"run-{self.runs}", numbered)).read())


@pytest.fixture
def series(tmp_path):
    return Series(tmp_path)


def verdict(found):
    severities = [each.severity for each in found.findings if each.id == "slower-than-before"]
    severities += ["fine" for each in found.fine if each.startswith("decoding")]
    return " ".join(severities) or "not compared"


def test_a_slow_decline_is_held_against_the_best_speed(series):
    verdicts = [verdict(series.check_up(tok_s)) for tok_s in (116, 110, 85, 62, 62, 130, 110)]
    assert verdicts == ["not compared", "fine", "warning", "fault", "fault", "fine", "warning"]


def test_a_check_up_that_judged_no_answer_does_not_replace_the_baseline_of_one_that_did(series):
    series.check_up(100, judged=True)
    series.check_up(130)
    assert series.earlier()["tok_s"] == 100
    series.check_up(120, judged=True)
    assert series.earlier()["tok_s"] == 120


def test_a_first_speed_is_shown_and_not_called_fine(series):
    found = series.check_up(116)
    assert (found.figures["decode_tok_s"], verdict(found)) == (116, "not compared")


def test_the_baseline_outlives_the_run_that_set_it(series, tmp_path):
    for tok_s in (116, 85, 85):
        series.check_up(tok_s)
    for number in (1, 2):
        (tmp_path / f"run-{number}" / "transcript.jsonl").unlink()
    assert (series.earlier()["run"], verdict(series.check_up(62))) == ("run-1", "fault")


def test_an_old_run_that_is_written_to_again_brings_no_old_baseline_back(series, tmp_path):
    for tok_s in (50, 50, 116, 116):
        series.check_up(tok_s)
    (tmp_path / "run-2" / "transcript.jsonl").touch()
    assert series.earlier()["tok_s"] == 116


def test_a_slower_speed_becomes_the_baseline_once_it_is_accepted(series):
    series.check_up(116)
    accepted = series.check_up(62, accept=True)
    assert not accepted.faults and "speed-accepted" in [each.id for each in accepted.findings]
    assert [verdict(series.check_up(tok_s)) for tok_s in (61, 30)] == ["fine", "fault"]


@pytest.mark.parametrize("other", [{"machine": "m2"}, {"weights": "w2"}, {"weights": None, "process": "p2"}])
def test_each_machine_and_model_behind_one_name_has_its_own_baseline(series, other):
    series.check_up(116)
    assert verdict(series.check_up(40, HERE | other)) == "not compared"
    assert verdict(series.check_up(40, HERE | other)) == "fine"
    assert verdict(series.check_up(40, HERE | {"process": "p3"})) == "fault"


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ({"spare_cores": 2, "other_load": NEIGHBOUR}, "warning"),
        ({"cores": 2, "spare_cores": 2, "other_load": NEIGHBOUR}, "warning"),
        ({"cores": 64, "host_cores": 64, "spare_cores": 58, "other_load": NEIGHBOUR}, "fault"),
    ],
    ids=["crowded", "pinned", "room for both"],
)
def test_only_a_process_that_competes_excuses_a_loss(series, host, expected):
    series.check_up(116)
    assert verdict(series.check_up(62, host=QUIET | host)) == expected
    assert series.earlier()["tok_s"] == 116


def test_a_stream_that_arrives_in_one_piece_gives_no_speed(series):
    found = series.check_up(557507, ttft_s=0.3)
    assert "decode_tok_s" not in found.figures and "in one piece" in str(found.not_checked)
    assert series.earlier() is None


def test_a_run_that_does_not_say_whose_speed_it_took_is_no_baseline(series, tmp_path):
    series.check_up(116)
    kept = [json.dumps(each) for each in records_of(tmp_path / "run-1")[:-1]]
    stored(tmp_path / "run-1", kept)
    assert series.earlier() is None
