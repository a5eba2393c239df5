"""Mistakes that leave a playbook able to run, and unable to fire."""

import json

import pytest

from orchestrator.playbook import loader
from orchestrator_tools.errors import UserError

HEAD = """\
name: book
vars: {floor: 2, word: abc, depths: {type: numbers}}
symptom: {measure: {tool: benchmark}, metric: tok_s, healthy_if: tok_s >= floor}
facts:
  server: {tool: server_inspect}
  last: {tool: start_diagnose}
  commits: {tool: git_suspects, path: /src}
let:
  spec: server.speculation
  deeper: 2 * spec.depth + 1
  newest: commits.items | first
  mode: "'fast' if tok_s > floor else 'slow'"
hypotheses:
"""
SOUND = [
    "engine in ['sglang', 'vllm'] and engine != 'llamacpp'",
    "(spec.depth | default(0)) + 1 > floor and word + 'x' == 'abcx'",
    "newest.parent and commits.items[0].label.startswith('a')",
    "commits.items | selectattr('label', 'matching', 'a') | map(attribute='id') | list + ['x']",
    "'--x' in server.requested and server.requested['--x'] == 'on'",
    "server.version.split('.')[0] | int < 1 and mode == 'slow'",
    "depths | select('lt', deeper) | max > confirmed['a']",
    "(server.version or 'none') == '1.0'",
]


@pytest.fixture
def warnings(tmp_path):
    def of(text):
        (path := tmp_path / "book.yaml").write_text(text)
        return [warning.removeprefix(f"{tmp_path}/") for warning in loader.check(str(path)).warnings]

    return of


def with_condition(condition):
    return f"{HEAD}  - {{id: a, claim: A., suspect_if: {json.dumps(condition)}}}\n"


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("engine == 'vlm'", "Did you mean 'vllm'?"),
        ("'vlm' != engine", "Did you mean 'vllm'?"),
        ("engine not in ['sglang', 'llama.cpp']", "Did you mean 'llamacpp'?"),
        ("engine | default('none') is eq('vlm')", "Did you mean 'vllm'?"),
        ("{'sglang': 1, 'vlm': 2}[engine]", "Did you mean 'vllm'?"),
        ("spec.method == 'eagel3'", "Did you mean 'eagle3'?"),
        ("last.cause == 'no-kv-rom'", "Did you mean 'no-kv-room'?"),
        ("mode == 'slw'", "Did you mean 'slow'?"),
        ("spec.depth + '1' > 2", "a number and text"),
        ("word * 2", "text and a number"),
        ("deeper == '3'", "without quotes"),
        ("floor > '3'", "without quotes"),
        ("spec.depth > server.version", "cannot be compared"),
        ("commits.items > 0", "is a list"),
        ("spec.depth == none", "is undefined"),
        ("newest.parnet", "Did you mean 'parent'?"),
        ("commits.items[0].parnet", "Did you mean 'parent'?"),
        ("server['prot']", "Did you mean 'port'?"),
        ("commits.items | map(attribute='parnet') | list", "Did you mean 'parent'?"),
        ("commits.items | rejectattr('parnet') | list", "Did you mean 'parent'?"),
        ("depths | select('less', 2) | list", "no test 'less'"),
        ("tok_s | length", "cannot take"),
        ("tok_s.median", "no field"),
        ("word.contains('a')", "no method"),
        ("word is matching('(')", "not a regular expression"),
        ("confirmed['b'] > 1", "is never 'b'"),
    ],
)
def test_a_condition_that_can_never_hold_gets_one_warning_on_its_line(warnings, condition, words):
    (warning,) = warnings(with_condition(condition))
    assert warning.startswith("book.yaml:14: ") and words in warning


def test_sound_conditions_get_none(warnings):
    assert warnings(with_condition(" or ".join(f"({each})" for each in SOUND))) == []


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("floor: 2,", "floor: 2, tok_s: 5,", "hides the measurement's own 'tok_s'"),
        ("floor: 2,", "floor: 2, engine: vllm,", "hides this variable"),
        ("floor: 2,", "floor: 2, item: 1,", "hides the playbook's own"),
        ("  mode:", "  accept_length: '1'\n  mode:", "hides the measurement's own"),
        ("item.parent", "item.parnet", "Did you mean 'parent'?"),
        ("item.parent", "removed[0].parnet", "Did you mean 'parent'?"),
        ("{{ commits.items }}", "{{ commits.count }}", "must give a list"),
        ("'fixed'", "'fixd'", "Did you mean 'fixed'?"),
        ("'ruled_out'", "'ruled-out'", "Did you mean 'ruled_out'?"),
    ],
)
def test_names_are_followed_into_experiments_and_notes(warnings, old, new, words):
    book = f"""{HEAD}\
  - id: a
    claim: A.
    experiment:
      bisect:
        over: "{{{{ commits.items }}}}"
        changes: [{{tool: git_checkout, path: /src, ref: "{{{{ item.parent }}}}"}}]
notes: [{{say: Done., when: "outcome == 'fixed' and status['a'] == 'ruled_out'"}}]
"""
    (warning,) = warnings(book.replace(old, new))
    assert words in warning


def test_a_mistake_in_the_evidence_is_named_once(warnings):
    (warning,) = warnings(f"{HEAD}  - id: a\n    claim: A.\n    evidence: It is {{{{ newest.parnet }}}}.")
    assert warning.startswith("book.yaml:16: ")


def test_engines_means_nothing_without_a_fact_that_tells_the_engine(warnings):
    found = warnings(
        "name: book\nsymptom: {measure: {tool: benchmark}, metric: tok_s, healthy_if: tok_s > 1}\n"
        "hypotheses:\n- id: a\n  claim: A.\n  engines: [vllm]\n"
        "  experiment:\n  - {tool: server_restart, engines: vllm}"
    )
    assert [warning.split(",")[0] for warning in found] == [
        "book.yaml:6: `engines` is ignored",
        "book.yaml:8: this step never runs",
    ]


@pytest.mark.parametrize(
    ("old", "new", "offered", "not_offered"),
    [
        ("claim: A.", "claim: A., zzz: 1", "suspect_if", "symptom"),
        ("metric: tok_s", "zzz: 1", "healthy_if", "claim"),
        ("{type: numbers}", "{zzz: 1}", "default, help, type.", "tool"),
        ("claim: A.", "claim: A., experiment: {sweep: {zzz: 1}}", "first_healthy", "diff"),
        ("name: book", "zzz: book", "extends", "claim"),
    ],
)
def test_an_unknown_key_is_answered_with_the_keys_of_its_level(warnings, old, new, offered, not_offered):
    with pytest.raises(UserError, match="'zzz' is not a key here") as error:
        warnings(with_condition("true").replace(old, new))
    listed = str(error.value).partition("Choose from:")[2]
    assert offered in listed and not_offered not in listed
