"""The shipped playbook against each of its lab scenarios, through the real command line."""

import re

import pytest

from orchestrator.lab import SCENARIOS
from orchestrator.lab.score import mark
from orchestrator.ledger.fold import fold_all
from tests.support.running import as_json, causes, confirmed, events_of, orchestrator, run_playbook, statuses

pytestmark = pytest.mark.slow

# Other tests load the machine, so speed says nothing here.
RUN = ["run", "playbooks/low_accept_length.yaml", "--var", "max_slowdown=1"]


def investigate(tmp_path, lab, scenario, *more):
    """Also holds the run to the scorer's marks."""
    before = lab.snapshot()
    result, _ = run_playbook(tmp_path, *RUN[1:], "--lab", lab.folder, *more)
    marks = mark(SCENARIOS[scenario], lab, before, fold_all(events_of(result)))
    assert marks.passed, (marks, result["stderr"])
    return result, before


def test_two_faults_are_confirmed_in_two_restarts_with_the_clean_up_beside_the_first(tmp_path, make_lab):
    lab = make_lab("two-faults", start_seconds=1.5)
    result, _ = investigate(tmp_path, lab, "two-faults")
    assert confirmed(result) == {"eagle3-run-as-eagle", "draft-capped"}
    assert (result["outcome"], result["restarts"], result["status"]) == ("fixed", 2, 0)
    unsettled = {
        id: status for id, status in statuses(result).items() if status not in ("confirmed", "ruled_out")
    }
    # Nothing measured the one, and a head's settings need not be the target's.
    assert unsettled == {"speculation-does-not-pay": "skipped", "draft-config-differs": "skipped"}
    assert result["before"] < 1.15 < 2 < result["after"]

    events = events_of(result)
    launched, ready = (
        next(e for e in events if e.type == kind and e.lane == "main") for kind in ("applied", "verified")
    )
    assert launched.seq < next(event.seq for event in events if event.lane == "t1") < ready.seq
    assert not [path for path in lab.source.rglob("*.py") if "EAGLE3-DEBUG" in path.read_text()]
    assert (
        "logits = self.lm_head(hidden_states) + self.logit_bias"
        in (lab.source / "srt/models/llama.py").read_text()
    )

    for words in ("This is the lab", result["command"], "Ruled out", "Still changed", "tok/s"):
        assert words in result["report"]


@pytest.mark.parametrize(
    ("scenario", "cause", "restarts"),
    [
        ("eagle-flag", "eagle3-run-as-eagle", 1),
        ("capped-draft", "draft-capped", 1),
        ("wrong-layers", "wrong-aux-layers", 3),
        ("dead-methods", "missing-eagle3-methods", 1),
    ],
)
def test_one_fault_is_confirmed_and_fixed(tmp_path, make_lab, scenario, cause, restarts):
    result, _ = investigate(tmp_path, make_lab(scenario), scenario)
    assert (result["outcome"], confirmed(result), result["restarts"]) == ("fixed", {cause}, restarts)
    if scenario == "wrong-layers":
        remedy = next(each["remedy"] for each in result["hypotheses"] if each["id"] == cause)
        edit = r"Set eagle_config\.\w+ to \[1, 5, 8\] in /.*/config\.json\."
        assert re.fullmatch(edit + r" This engine adds one .* \[2, 6, 9\]\.", remedy)
        assert_no_copy_is_deleted_under_the_server(events_of(result))


def assert_no_copy_is_deleted_under_the_server(events):
    calls = {event.change: event.call for event in events if event.type == "prepared"}
    draft, earlier, deleted = None, {}, []
    for event in events:
        call = calls.get(getattr(event, "change", None))
        step = (event.type, call and call.tool)
        if step == ("verified", "server_restart"):
            earlier[event.change], draft = draft, call.args.get("settings", {}).get("draft_path")
        elif step == ("undone", "server_restart"):
            draft = earlier[event.change]
        elif step == ("intent", "model_copy") and event.undo:
            assert call.args["to"] != draft
            deleted.append(call.args["to"])
    assert deleted


def test_a_wrapper_gets_a_method_that_delegates_to_its_inner_model(tmp_path, make_lab):
    lab = make_lab("wrapper-class")
    result, _ = investigate(tmp_path, lab, "wrapper-class")
    assert (result["outcome"], result["restarts"]) == ("fixed", 1)
    assert confirmed(result) == {"missing-eagle3-methods"}
    wrapper = (lab.source / "srt/models/llama_vl.py").read_text()
    assert "self.language_model.set_eagle3_layers_to_capture(" in wrapper


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [("undertrained", "draft-undertrained"), ("wrong-hidden-states", "wrong-hidden-states")],
)
def test_a_cause_that_we_cannot_fix_is_diagnosed_never_confirmed_and_nothing_is_left(
    tmp_path, make_lab, scenario, cause
):
    lab = make_lab(scenario)
    result, before = investigate(tmp_path, lab, scenario)
    assert (result["outcome"], result["status"], causes(result), confirmed(result)) == (
        "diagnosed",
        1,
        {cause},
        set(),
    )
    assert (lab.snapshot().files, lab.snapshot().argv) == (before.files, before.argv)
    undertrained = next(each for each in result["hypotheses"] if each["id"] == "draft-undertrained")
    assert undertrained["claim"] == "The draft is undertrained, or fed differently from training."


def test_a_healthy_server_is_never_restarted(tmp_path, make_lab):
    lab = make_lab("healthy")
    result, before = investigate(tmp_path, lab, "healthy")
    assert (result["outcome"], result["restarts"], lab.snapshot()) == ("healthy", 0, before)


def test_a_restart_that_clears_the_symptom_blames_no_setting_though_one_looked_guilty(tmp_path, make_lab):
    result, _ = investigate(tmp_path, make_lab("restart-clears"), "restart-clears")
    assert (result["outcome"], causes(result), statuses(result)["draft-rope"]) == (
        "cleared_by_restart",
        set(),
        "ruled_out",
    )


def test_known_training_layers_prove_the_fault_and_speculation_off_is_measured_on_request(tmp_path, make_lab):
    more = ["--var", "trained_layers=2,6,9", "--var", "compare_off=true"]
    result, _ = investigate(tmp_path, make_lab("wrong-layers"), "wrong-layers", *more)
    assert (confirmed(result), result["restarts"]) == ({"wrong-aux-layers"}, 1 + 2)
    assert any(
        note.startswith("with speculation off: ") and note.endswith("tok/s") for note in result["notes"]
    )


def test_a_server_whose_log_shows_poor_real_traffic_is_not_healthy(tmp_path, make_lab):
    lab = make_lab("healthy")
    with lab.log.open("a") as log:
        log.write(
            "[2026-01-01 12:00:00 TP0] Decode batch, #running-req: 1, accept len: 1.20, accept rate: 0.05\n"
            * 40
        )
    before = lab.snapshot()
    result = as_json(tmp_path, *RUN, "--lab", lab.folder)
    assert result["before"] > 2
    assert result["outcome"] in ("diagnosed", "unexplained")
    assert "accept length in the server's own log, before this run: 1.2" in result["notes"]
    assert lab.snapshot() == before


def test_with_nobody_to_ask_a_real_target_is_read_only_and_says_so(tmp_path, make_lab):
    lab = make_lab("eagle-flag")
    before = lab.snapshot()
    result = as_json(tmp_path, *RUN, "--local", "--port", lab.port)
    assert "read-only" in result["stderr"]
    assert (result["outcome"], causes(result), lab.snapshot()) == (
        "diagnosed",
        {"eagle3-run-as-eagle"},
        before,
    )


def test_a_wrong_port_and_a_server_with_no_draft_each_get_one_message(tmp_path, make_lab):
    lab = make_lab("healthy")
    done = orchestrator(tmp_path, *RUN, "--local", "--port", 1, "--yes")
    assert (done.returncode, done.stderr.count("error: ")) == (2, 1)
    assert f"sglang on port {lab.port}" in done.stderr

    flags = [word for word in lab.snapshot().argv if word.startswith("--speculative")]
    unset = '{"unset": ["' + '", "'.join(flags) + '"]}'
    assert as_json(tmp_path, "tool", "server_restart", "--args", unset, "--lab", lab.folder)["ok"]
    before = lab.snapshot()
    done = orchestrator(tmp_path, *RUN, "--lab", lab.folder)
    assert (done.returncode, done.stderr.count("error: "), lab.snapshot()) == (2, 1, before)
    assert "has no draft" in done.stderr
