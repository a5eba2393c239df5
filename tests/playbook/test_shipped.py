"""What every shipped playbook must have."""

import re
from functools import cache

import pytest

from orchestrator.playbook import examples, library, loader
from orchestrator.playbook.probes import what_probes_say
from orchestrator.playbook.reasons import reason_for
from orchestrator.playbook.schema import Example
from orchestrator_tools.engines import ENGINES
from orchestrator_tools.errors import UserError

FIRES, DOES_NOT = {"proved", "suspected", "open"}, {"ruled_out", "skipped"}
MOST_LINES_ABOUT_ENGINES = 37
_OURS = (
    "var|start-timeout|launch|log|host|port|bug-report|allow-live|quick|max-restarts|yes|read-only"
    "|via|against|accept-quality"
)
_ENGINES = "|".join(name for name in ENGINES if name != "unknown")  # which is also a cause, and a word
_NAMES_A_FLAG = re.compile(rf"(?<![\w-])--(?!({_OURS})(?![\w-]))[a-z(]")
_TESTS_THE_ENGINE = re.compile(rf"^\s*-?\s*\{{?.*\bengines:|\b({_ENGINES})\b")

checked = cache(loader.check)
each_playbook = pytest.mark.parametrize("name", library.shipped())


@each_playbook
def test_its_examples_hold_and_it_draws_no_warning(name):
    assert checked(name).warnings == []


@each_playbook
def test_every_hypothesis_has_an_example_that_fires_and_one_that_must_not(name):
    statuses = {
        each.id: {example.status for example in each.examples} for each in checked(name).playbook.hypotheses
    }
    assert [id for id, seen in statuses.items() if not (seen & FIRES and seen & DOES_NOT)] == []


@each_playbook
def test_a_hypothesis_that_probes_can_rule_out_says_why(name):
    clearable = [
        each
        for each in checked(name).playbook.hypotheses
        if each.ruled_out_if or (each.proves_if and not each.suspect_if)
    ]
    assert [each.id for each in clearable if not each.cleared_because] == []


@each_playbook
def test_a_hypothesis_that_may_not_apply_says_why(name):
    assert [
        each.id for each in checked(name).playbook.hypotheses if each.when and not each.skipped_because
    ] == []


@pytest.mark.parametrize("name", ["crash_or_hang", "high_latency", "low_accept_length", "startup_failure"])
def test_nothing_is_ruled_out_while_nothing_is_known(name):
    playbook = checked(name).playbook
    names = examples._names(playbook, loader.bind(playbook, {}), Example(given={}, status="open"))
    assert [
        each.id for each in playbook.hypotheses if what_probes_say(each, names).status == "ruled_out"
    ] == []


def test_wrong_output_rules_nothing_out_by_checks_that_were_not_made():
    playbook = checked("wrong_output").playbook
    given = {
        "failed": [],
        "evidence": {},
        "not_checked.right": "it is a toy",
        "overrides.rope.words": "--rope-scale 2",
    }
    names = examples._names(playbook, loader.bind(playbook, {}), Example(given=given, status="skipped"))
    assert [
        each.id for each in playbook.hypotheses if what_probes_say(each, names).status == "ruled_out"
    ] == []


@each_playbook
def test_no_example_is_ruled_out_in_source_code_for_want_of_a_value(name):
    playbook, in_code = checked(name).playbook, []
    for hypothesis in playbook.hypotheses:
        for example in (each for each in hypothesis.examples if each.status in ("ruled_out", "skipped")):
            names = examples._names(playbook, loader.bind(playbook, {}), example)
            reason = reason_for(hypothesis, what_probes_say(hypothesis, names), names)
            if re.search(r"` .*(holds|does not hold)\.$", reason):
                in_code.append(f"{hypothesis.id}: {reason}")
    assert in_code == []


def test_few_lines_name_a_flag_or_test_the_engine():
    found = []
    for path in [*library.shipped().values(), *library.files_in(library.SHARED).values()]:
        text = re.sub(r"(?m)^    examples:\n(      .*\n)*", "", path.read_text())
        lines = [line for line in text.splitlines() if not line.lstrip().startswith("#")]
        found += [
            f"{path.name}: {line.strip()}"
            for line in lines
            if _NAMES_A_FLAG.search(line) or _TESTS_THE_ENGINE.search(line)
        ]
    assert 0 < len(found) <= MOST_LINES_ABOUT_ENGINES, "\n".join(found)


def test_a_pattern_that_cannot_be_read_is_refused_before_the_run():
    with pytest.raises(UserError, match=r"--var expect: .* not a regular expression"):
        loader.bind(checked("failing_check").playbook, {"expect": "(Paris"})


@pytest.mark.parametrize(("added", "warnings"), [("", 0), ("# Ours.\n", 1)])
def test_a_namesake_draws_a_warning_only_if_it_differs(tmp_path, monkeypatch, added, warnings):
    (tmp_path / "bad_proxy.yaml").write_text(library.shipped()["bad_proxy"].read_text() + added)
    monkeypatch.setenv(library.SETTING, str(tmp_path))
    assert len(loader.check("bad_proxy", with_examples=False).warnings) == warnings
