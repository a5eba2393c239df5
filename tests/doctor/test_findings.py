"""One recorded check-up, with its probes' results changed to show each finding."""

from pathlib import Path

import pytest

from orchestrator.doctor import assessment
from orchestrator.doctor.brief import Brief, with_playbooks
from orchestrator.doctor.report import report
from orchestrator.doctor.seen import Seen
from orchestrator.ledger.fold import fold, fold_all
from orchestrator.playbook import library, loader
from orchestrator.transcript import events as e
from orchestrator.transcript.actions import Checkup
from orchestrator.transcript.store import Reader
from orchestrator_tools.errors import UserError
from tests.support.recordings import records_of, stored

RECORDED = Path(__file__).parents[1] / "released" / "format_2" / "runs" / "doctor"
NEIGHBOUR = "process 7 (python, of ann)"
ERROR = {"line": " ValueError: no\n", "remedy": "Say yes."}
UNPARSED = {
    "evidence": {"tool_parser": "It is text.", "reasoning": "It is mixed in."},
    "summary": "No Paris.",
}
SOUND_DRAFT = {"benchmark": {"accept_length": 3.0}}


def state_with(folder, results, brief=None, errors=()):
    """The check-up as its last probe returned. `results` are laid over those of each tool."""
    started, *rest = records_of(RECORDED)
    if brief:
        started["vars"] = brief.model_dump()
    probes = [each for each in rest if each["type"] == "probed"]
    for probe in probes:
        tool = probe["call"]["tool"]
        probe["result"] |= (SOUND_DRAFT | results).get(tool, {})
        if tool in errors:
            probe["call"]["args"] |= {"must_judge": False}
            probe |= {"result": None, "error": {"message": errors[tool]}}
    records = [each | {"seq": seq} for seq, each in enumerate([started, *probes], 1)]
    return fold_all(Reader(stored(folder, records)).read())


def findings(state):
    return {each.id: each for each in report(state).findings}


def test_a_busy_neighbour_on_the_gpu_is_named_with_the_probe_that_saw_it(tmp_path):
    state = state_with(tmp_path, {"gpu_inspect": {"gpus": [{"name": "H100"}], "busy_others": [NEIGHBOUR]}})
    shown = findings(state)["gpu-shared"]
    assert (shown.severity, NEIGHBOUR in shown.evidence) == ("warning", True)
    (found,) = [each for each in assessment.findings(Seen(state, e.MAIN)) if each.id == "gpu-shared"]
    assert [state.events[seq].call.tool for seq in found.evidence] == ["gpu_inspect"]


def test_a_neighbour_that_only_holds_memory_is_no_finding(tmp_path):
    idle = {"gpus": [{"name": "H100"}], "others": [NEIGHBOUR], "busy_others": []}
    assert "gpu-shared" not in findings(state_with(tmp_path, {"gpu_inspect": idle}))


CASES = [
    ("requests-fail", "warning", {"latency": {"live": {"seconds": 5, "errors": 1}}}),
    ("requests-fail", "fault", {"latency": {"live": {"seconds": 5, "errors": 2}}}),
    ("slow-prefill", "warning", {"latency": {"slow_prefill": True, "prefill_tok_s": 200}}),
    ("crashed-before", "warning", {"crash_diagnose": {"earlier_error": ERROR}}),
    ("errors-in-log", "warning", {"crash_diagnose": {"error": ERROR, "survived": [ERROR]}}),
    ("no-answer", "fault", {"crash_diagnose": {"frozen": ["process 7"]}}),
    ("server-down", "fault", {"server_inspect": {"running": False}, "crash_diagnose": {"error": ERROR}}),
    ("settings-overridden", "note", {"server_inspect": {"overridden": {"--port": 1}}}),
    ("small-context", "warning", {"server_inspect": {"context_length": 256}}),
    ("small-context", "fault", {"server_inspect": {"context_length": 256, "effective": {"ctx_size": 1024}}}),
    ("small-context", "note", {"server_inspect": {"context_length": 512, "effective": {"ctx_size": 1024}}}),
    ("odd-sampling-defaults", "warning", {"model_inspect": {"generation_config": {"temperature": 3}}}),
    ("model-files-damaged", "fault", {"model_inspect": {"damage": ["a shard is missing"]}}),
    ("debug-variables", "warning", {"host_inspect": {"debugging": {"CUDA_LAUNCH_BLOCKING": None}}}),
    ("gpu-trouble", "warning", {"gpu_inspect": {"faults": ["GPU 0 is too hot"]}}),
    ("wrong-replies", "fault", {"answers": {"failed": ["question 1"], "summary": "It gets no Paris."}}),
    ("wrong-replies", "fault", {"answers": {"failed": ["question 1", "tool_parser"], **UNPARSED}}),
    ("wrong-replies", "fault", {"answers": {"failed": ["right", "reasoning"], **UNPARSED}}),
    ("low-accept-length", "warning", {"benchmark": {"accept_length": 1.7}}),
]


@pytest.mark.parametrize(("id", "severity", "results"), CASES, ids=[f"{c[0]}-{c[1]}" for c in CASES])
def test_a_finding_has_its_severity_its_words_and_its_events(tmp_path, id, severity, results):
    state = state_with(tmp_path, results)
    shown = findings(state)[id]
    assert shown.severity == severity and not shown.evidence.startswith("A probe found")
    found = next(each for each in assessment.findings(Seen(state, e.MAIN)) if each.id == id)
    assert {state.events[seq].call.tool for seq in found.evidence} & set(results)


def test_a_check_that_passed_is_not_fine_beside_a_finding_that_bears_on_it(tmp_path):
    assert "prefix cache" in report(state_with(tmp_path, {})).fine
    changing = {"latency": {"changing_prefix": "They part at a time."}}
    brief = with_playbooks(Brief(), {})
    brief.vars["high_latency"]["prompts"] = ["one", "two"]
    assert "prefix cache" not in report(state_with(tmp_path, changing, brief)).fine


def test_the_report_shows_what_the_ledger_holds_and_opens_no_case(tmp_path):
    state = state_with(tmp_path, {"gpu_inspect": {"faults": ["GPU 0 is too hot"]}})
    step = Checkup(findings=assessment.findings(Seen(state, e.MAIN)))
    next(each for each in step.findings if each.id == "gpu-trouble").claim = "As it was then."
    fold(state, e.Decided(seq=state.seq + 1, by="doctor", step=step))
    assert (findings(state)["gpu-trouble"].claim, state.case.hypotheses) == ("As it was then.", {})


def test_a_check_up_of_format_2_has_the_findings_that_it_had():
    found = findings(fold_all(Reader(RECORDED).read()))
    assert {id: each.severity for id, each in found.items()} == {"low-accept-length": "fault"}


def test_an_old_record_of_a_server_whose_scores_gave_no_verdict_says_so(tmp_path):
    errors = {"answers": "This server only embeds, and its scores do not pair our questions."}
    state = state_with(tmp_path, {"server_inspect": {"context_length": 256}}, errors=errors)
    assert "small-context" not in findings(state) and "only embeds" in report(state).why_no_verdict


def test_a_teams_hypothesis_says_what_a_check_up_makes_of_it(tmp_path, monkeypatch):
    text = """
extends: high_latency
hypotheses:
  - {id: ours, claim: It runs., proves_if: server.running, doctor: {proved: note, playbook: wrong_output}}
"""
    (tmp_path / "team.yaml").write_text(text)
    monkeypatch.setenv(library.SETTING, str(tmp_path))
    shown = findings(state_with(tmp_path / "run", {}, with_playbooks(Brief(), {})))["ours"]
    assert (shown.severity, shown.next) == ("note", "orchestrator run wrong_output")

    (tmp_path / "team.yaml").write_text(text.replace("note", "nite"))
    with pytest.raises(UserError, match="no severity 'nite'"):
        loader.check("team")
    (tmp_path / "team.yaml").write_text(text.replace("proved: note", "fine_if: server.runing"))
    with pytest.raises(UserError, match="runing"):
        loader.check("team")


@pytest.mark.parametrize(
    ("mistake", "what"),
    [
        ("hypotheses: [{id: ours, claim: c, proves_if: server.running, remedy: '{{ engine * 2 }}'}]", "ours"),
        ("requires: [{that: server.engine * 2, otherwise: o}]", "the playbook team"),
    ],
)
def test_what_could_not_be_evaluated_is_listed_as_not_checked(tmp_path, monkeypatch, mistake, what):
    sound = report(state_with(tmp_path / "sound", {})).not_checked
    (tmp_path / "team.yaml").write_text(f"extends: high_latency\n{mistake}")
    monkeypatch.setenv(library.SETTING, str(tmp_path))
    listed = report(state_with(tmp_path / "run", {}, with_playbooks(Brief(), {}))).not_checked
    assert [(each.what, "numbers only" in each.why) for each in listed if each not in sound] == [(what, True)]


@pytest.mark.parametrize("path", sorted(library.DOCTORS.iterdir()), ids=lambda path: path.stem)
def test_doctors_own_playbooks_check_with_no_warning(path):
    assert loader.check(str(path)).warnings == []
