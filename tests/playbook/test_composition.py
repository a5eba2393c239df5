"""`extends`, `include`, `disable` and `examples`."""

import re
from pathlib import Path

import pytest

from orchestrator.playbook import library, loader
from orchestrator_tools.errors import UserError

BASE = """\
name: base
include: [running-server, stale-state, bad-patch]
search: {likeliest: [a]}
vars:
  floor: {default: 2, help: The least.}
symptom: {measure: {tool: benchmark}, metric: tok_s, healthy_if: tok_s >= floor}
hypotheses:
  - id: slow
    claim: "Slow: 0123 'é'"
    proves_if: tok_s < floor
    because: It gives {{ tok_s }}.
    cleared_because: It reaches {{ tok_s }}.
    experiment: [{tool: server_restart, set: {--n: "{{ floor }}", --ref: 0123456}, unset: [--m]}]
    examples:
      - {given: {tok_s: 1}, status: proved, says: gives 1, sets: {--n: 2}, unsets: [--m]}
      - {given: {tok_s: 3}, status: ruled_out, says: reaches 3}
"""
OURS = "hypotheses:\n  - {id: ours, claim: Ours.}\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("base.yaml").write_text(BASE)


def checked(text, **others):
    for name, content in {"book": text, **others}.items():
        Path(f"{name}.yaml").write_text(content)
    return loader.check("book.yaml")


def by_id(result):
    return {hypothesis.id: hypothesis for hypothesis in result.playbook.hypotheses}


def test_a_child_adds_its_hypotheses_first_and_inherits_the_rest():
    result = checked(f"extends: base\nvars: {{floor: 5}}\ndisable: [stale-state]\n{OURS}")
    book = result.playbook
    assert list(by_id(result)) == ["ours", "slow", "bad-patch"]
    assert (book.name, book.search.likeliest, len(book.requires)) == ("book", ["a"], 1)
    assert (book.vars["floor"].default, book.vars["floor"].help) == (5, "The least.")


def test_the_flat_text_means_the_same_and_holds_no_example():
    result = checked(BASE)
    assert not re.search("examples|include", result.text)
    for hypothesis in result.playbook.hypotheses:
        hypothesis.examples = []
    assert loader.parse(result.text) == result.playbook


def test_an_inherited_id_is_amended_without_a_claim_and_replaced_with_one():
    entries = (
        "[{id: stale-state, tier: 1}, {id: slow, claim: New.}, {id: mine, adapts: bad-patch, claim: Mine.}]"
    )
    found = by_id(checked(f"extends: base.yaml\nhypotheses: {entries}"))
    assert list(found) == ["slow", "stale-state", "mine"]
    assert found["stale-state"].tier == 1 and found["stale-state"].experiment
    assert found["slow"].proves_if is None
    assert found["mine"].claim == "Mine." and found["mine"].experiment.bisect


def test_a_new_condition_does_not_inherit_the_words_of_the_old_one():
    def words(amendment):
        text = f"extends: low_accept_length\nhypotheses: [{{id: draft-rope, {amendment}}}]"
        return by_id(checked(text))["draft-rope"].skipped_because

    assert (words("tier: 1"), words("when: too_low")) == ("The server runs no draft model.", None)


def test_a_part_that_comes_in_twice_stands_once():
    book = checked(
        "extends: base\ninclude: [shared/running-server.yaml, stale-state]\nsearch: false"
    ).playbook
    assert (len(book.requires), len(book.hypotheses), book.search) == (1, 3, None)


def test_a_file_may_have_the_name_of_the_shipped_playbook_that_it_extends():
    Path("startup_failure.yaml").write_text(f"extends: startup_failure\n{OURS}")
    assert len(loader.read("startup_failure.yaml")[1].hypotheses) > 1


def test_a_symptom_needs_no_metric_and_a_playbook_no_hypothesis():
    book = checked("name: up\nsymptom: {measure: {tool: server_inspect}, healthy_if: running}").playbook
    assert (book.symptom.metric, book.hypotheses) == ("", [])


@pytest.mark.parametrize(
    ("book", "part", "message"),
    [
        ("extends: base\ninclude: part", "\n\nlet: {a: flor}", "part.yaml:3: 'flor' is not defined"),
        ("extends: base\ninclude: part", "\nhypothesis: []", "part.yaml:2: .* mean 'hypotheses'"),
        ("extends: base\nhypotheses:\n- id: slow\n  tier: x", "", "book.yaml:4: tier"),
        ("extends: base\nhypotheses:\n- id: slo\n  tier: 1", "", "book.yaml:3: .* mean 'slow'"),
        ("extends: base\ndisable: [slo]", "", "book.yaml:2: .* mean 'slow'"),
        ("extends: low_accept_lenght", "", "book.yaml:1: .* mean 'low_accept_length'"),
        ("extends: [a, b]", "", "book.yaml:1: this takes one name"),
        ("extends: part", "\ninclude: [book]", "part.yaml:2: .* book.yaml -> part.yaml -> book.yaml"),
        ("extends: book", "", "book.yaml:1: .* cycle"),
        ("extends: base\ninclude: part", "- a", "part.yaml:1: this takes keys"),
        ("extends: base\nexamples: part.yaml", "\nslo: []", "part.yaml:2: .* mean 'slow'"),
        ("extends: base\nexamples: gone.yaml", "", "book.yaml:2: there is no 'gone.yaml'"),
        (
            "extends: base\nexamples: part.yaml",
            "given: {tok_s: 1}\nslow:\n- {status: proved}\n- {given: {floor: 0}, status: proved}",
            "part.yaml:4: .* should be proved, and is ruled_out",
        ),
    ],
)
def test_a_mistake_is_named_in_the_file_that_holds_it(book, part, message):
    with pytest.raises(UserError, match=message):
        checked(book, part=part)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("status: proved", "status: open", "should be open, and is proved"),
        ("says: gives 1", "says: gives 2", "should say"),
        ("sets: {--n: 2}", "sets: {--n: 3}", "should set"),
        ("unsets: [--m]", "unsets: []", "should unset"),
        ("unsets: [--m]", "tries: []", "should try"),
        ("{tok_s: 1}", "{server.prot: 1}", "mean 'port'"),
    ],
)
def test_an_example_that_does_not_hold_fails_the_check(old, new, message):
    with pytest.raises(UserError, match=f"book.yaml:15: .*{message}"):
        checked(BASE.replace(old, new))


def test_a_run_does_not_run_examples():
    Path("book.yaml").write_text(BASE.replace("status: proved", "status: open"))
    assert loader.read("book.yaml")[1].name == "base"


def test_shared_parts_are_not_listed_as_playbooks():
    assert not library.files_in(library.SHARED).keys() & library.available().keys()
