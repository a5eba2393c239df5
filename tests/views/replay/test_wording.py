"""The words of the terminal and of report.md, over every stored run."""

import re

import pytest
from rich.console import Console

from orchestrator.chat import listings
from orchestrator.ledger.fold import fold_all
from orchestrator.transcript.store import Reader
from orchestrator.views import report
from orchestrator.views.summary import summarize
from tests.support import paper
from tests.support.recordings import (
    BISECTION,
    DOCTOR,
    EVERY_RUN,
    HEALTHY,
    LATENCY,
    RESTORED,
    SEARCH,
    START,
    SWEEP,
    TWO_FAULTS,
    records_of,
    stored,
)

OF_ANY_RUN = [
    r"(?i)started:? \d",
    r"(?<![\d.,#-])(?<!of )\b1 (hypotheses|restarts|runs|starts|suspects|settings|commits|threads|codes)\b",
    r"out, as far as",
    r"(?m)^(---|\+\+\+) /(?!dev/null)",
]
OF_NEW_RUNS = [r"By the probes", r"` .*(holds|does not hold)\.", r"With without", r"(?i)recall \d\.\d"]


def state_of(run):
    return fold_all(Reader(run).read())


@pytest.mark.parametrize("run", EVERY_RUN, ids=lambda run: run.name)
def test_no_slip_is_told(replay, run):
    is_new = run in (SEARCH, START, LATENCY, RESTORED, HEALTHY, DOCTOR)
    told = [replay(run).out, replay(run, "--changes").out, report.markdown(summarize(state_of(run)))]
    slips = OF_ANY_RUN + OF_NEW_RUNS if is_new else OF_ANY_RUN
    assert [found[0] for slip in slips if (found := re.search(slip, "\n".join(told)))] == []


def test_the_report_and_the_chat_give_the_value_that_ruled_a_hypothesis_out():
    state, console = state_of(HEALTHY), Console(width=400)
    with console.capture() as chat:
        console.print(listings.hypotheses(state))
    for words in (report.markdown(summarize(state)), chat.get()):
        assert re.search(r"The first drafted token is accepted \d+% of the time", words)
    assert "Not this: The draft was made for a different target model." in chat.get()


def test_a_playbook_with_no_words_shows_the_branch_that_held_and_its_values():
    condition = "tok_s < 5 or accept_length > 1.1"
    summary, _ = paper.run(paper.PaperWorld(lambda *_: 1.25), paper.hypothesis("a", ruled_out_if=condition))
    assert summary.hypotheses[0].reason == "`accept_length > 1.1` (accept_length is 1.25) holds."


def test_a_proved_finding_is_told_as_proved(replay):
    assert re.search(r"#13 proved +eagle3-run-as-eagle", replay(TWO_FAULTS).out)


def test_a_measurement_with_no_draft_has_no_accept_length(replay):
    assert re.search(r"#24 measure +279 tok/s\n", replay(SWEEP).out)


def test_a_bisection_names_its_suspects_and_ends_with_the_deciding_trial(replay):
    out = replay(BISECTION).out
    assert re.search(r"without suspects 1-5 +0% +#62\n", out)
    assert re.search(r"without 2d8b5262 .* 100% +#96 +← the deciding trial\n", out)
    assert re.search(r" 6 +2d8b5262 .*← the culprit\n", out)


def test_a_bisection_that_the_judge_did_not_confirm_names_no_culprit():
    events = Reader(BISECTION).read()
    for event in events:
        if event.type == "judged" and event.verdict.culprit:
            event.verdict = event.verdict.model_copy(update={"status": "inconclusive"})
    told = report.markdown(summarize(fold_all(events)))
    assert re.search(r" 6 +2d8b5262 .*← the likeliest, not confirmed\n", told)
    assert "the culprit" not in told and "the deciding trial" not in told


def test_a_hypothesis_that_does_not_apply_says_why_or_shows_the_values():
    worded = paper.hypothesis("a", when="tok_s < 5", skipped_because="It does {{ tok_s }} tok/s.")
    summary, _ = paper.run(paper.PaperWorld(lambda *_: 1), worded, paper.hypothesis("b", when="tok_s < 5"))
    assert [each.reason for each in summary.hypotheses] == [
        "It does 100 tok/s.",
        "It does not apply: `tok_s < 5` (tok_s is 100) does not hold.",
    ]


def test_a_restart_says_when_it_loads_changed_files():
    class World(paper.PaperWorld):
        def prepare(self, lane, change, call):
            prepared = super().prepare(lane, change, call)
            if call.tool == "server_restart":
                prepared.preview.summary = "Restart the server with nothing changed"
                prepared.preview.same_launch = True
                previews.append(prepared.preview)
            return prepared

    previews = []
    edit = "  - {id: a, claim: c, experiment: [{tool: file_edit, path: /a, old: a, new: b}]}\n"
    plain = "  - {id: b, claim: c, tier: 1, experiment: [{tool: server_restart}]}\n"
    paper.run(World(lambda *_: 1), plain, edit)
    assert [each.summary.removeprefix("Restart the server ") for each in previews[:2]] == [
        "with nothing changed",
        "to load the changed files",
    ]


def test_a_fix_that_was_put_back_gives_its_figure_and_says_what_rests_on_it(replay):
    out = replay(RESTORED).out
    assert "Diagnosed: a fix was confirmed, and then put back." in out
    assert "Measured with this fix: accept length 2.67." in out
    as_found, with_the_fix = out.split("\nRuled out")[1:]
    assert "speculation-off" in as_found and "draft-undertrained" in with_the_fix


def test_a_variable_that_a_search_took_away_and_gave_back_is_no_part_of_the_fix():
    [fix] = summarize(state_of(START)).fixes
    assert "KMP_DUPLICATE_LIB_OK=True" in fix.launch.line and "KMP" not in fix.launch_before.line
    assert [(each.before, each.after) for each in fix.flags] == [
        ("--triton-attention-num-kv-splits 16", None)
    ]


def test_a_report_does_not_vouch_for_what_the_users_own_commands_wrote(replay, tmp_path):
    records = records_of(RESTORED)
    assert "Still changed\n  Nothing.\n" in replay(RESTORED).out
    records[0]["target"]["start"] = "./start.sh"
    assert "Nothing." not in replay(stored(tmp_path, records)).out
