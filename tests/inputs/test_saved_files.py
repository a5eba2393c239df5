"""Playbooks, target files and prompt files as people save and mistype them."""

import codecs
import re

import pytest

from orchestrator.inputs.prompts import read_prompts
from orchestrator.inputs.text import LARGEST_YAML
from orchestrator.playbook import loader
from orchestrator.session.options import TargetOptions
from orchestrator.session.target import resolve
from orchestrator_tools.errors import UserError
from tests.support.running import orchestrator

BOOK = """\
name: small
description: "Café server"
vars:
  floor: 2.5
symptom:
  measure: {tool: benchmark}
  metric: accept_length
  healthy_if: accept_length >= floor
facts:
  server: {tool: server_inspect}
hypotheses:
  - id: shallow
    claim: Too shallow.
    suspect_if: server.port > 1
    experiment:
      - {tool: server_restart, set: {--speculative-num-steps: 4}}
"""
TARGET = 'host: gpu1\nport: 30000\nstop: "halt café"\nstart: |\n  cd /srv\n  ./go "$@"\n'
SAVED_AS = {
    "plain": str.encode,
    "bom and crlf": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "cp1252": lambda text: text.encode("cp1252"),
    "trailing space": lambda text: text.replace("\n", " \t\n").encode(),
    "zero-width space": lambda text: ("\u200b" + text).encode(),
    "markdown fence": lambda text: f"\n```yaml\n{text}```\n".encode(),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="file.yaml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def playbook(path):
    return loader.read(str(path))[1]


def target(path, **flags):
    return resolve(TargetOptions(target=path, **flags))


@pytest.mark.parametrize("way", SAVED_AS.values(), ids=SAVED_AS)
def test_however_it_is_saved_it_reads_the_same(saved, way):
    book, where = playbook(saved(way(BOOK))), target(saved(way(TARGET)))
    assert (book.description, book.vars["floor"].default) == ("Café server", 2.5)
    assert (where.port, where.stop, where.start) == (30000, "halt café", 'cd /srv\n./go "$@"\n')
    assert read_prompts(saved(way("Café?\n\nTea?\n"), "p.txt")) == ["Café?", "Tea?"]
    assert read_prompts(saved(way('{"prompt": "Café?"}\n"Tea?"\n'), "p.jsonl")) == ["Café?", "Tea?"]


def test_a_target_pasted_from_a_page_and_spelled_like_flags(saved):
    where = target(
        saved("Host:\u00a0gpu1\n--exec-prefix: \u201csudo -n\u201d\nport: '80'\nallow_live: yes\nlog:\n")
    )
    assert (where.host, where.exec_prefix, where.port, where.allow_live) == ("gpu1", "sudo -n", 80, True)


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("  floor", "\tfloor", 4, "spaces, not tabs"),
        ("facts:", "vars: {}\nfacts:", 9, "already given on line 3"),
        ("claim:", "clam:", 13, "Did you mean 'claim'"),
        ("Too shallow.", "Note: too shallow", 13, "quotes around text that holds a colon"),
        ("Too shallow.", "{{ floor }} is high", 13, "quotes"),
        ("Too shallow.", "{{ floor }}", 13, "quotes"),
        ("Too shallow.", "*very* shallow", 13, "quotes"),
        ("Too shallow.", '"C:\\models"', 13, "single quotes"),
        ("Too shallow.", '"C:\\U99999999"', 13, "single quotes"),
        ("Too shallow.", "!!python/object/apply:os.getcwd []", 13, "not allowed"),
        ("Too shallow.", "!!bool maybe", 13, "not allowed"),
        ("Too shallow.", "!!map text", 13, "not allowed"),
        ("Too shallow.", "!!int [1]", 13, "not allowed"),
        ("server_inspect", "server_inspct", 10, "Did you mean 'server_inspect'"),
        ("server.port", "server.prot", 14, "Did you mean 'port'"),
        (">= floor", ">= flor", 8, "Did you mean 'floor'"),
        ("set:", "sett:", 16, "mean 'set'"),
        ("2.5", '"2.5"', 4, "without quotes"),
        ("2.5", "2,5", 4, "Write a number"),
        ("2.5", "no", 4, "true or false"),
        ("hypotheses:", "---\nhypotheses:", 11, "one document"),
        ("name:", "%YAML 1.1\n---\nname:", 1, "Remove the %YAML"),
        (BOOK, "", 1, "`name: ...`"),
    ],
)
def test_a_playbooks_mistake_gets_file_line_and_advice(saved, old, new, line, words):
    path = saved(BOOK.replace(old, new))
    with pytest.raises(UserError, match=f"^{re.escape(str(path))}:{line}: .*{re.escape(words)}"):
        playbook(path)


def test_a_default_in_quotes_takes_its_declared_type(saved):
    book = playbook(saved(BOOK.replace("2.5", "{default: '2.5', type: number}")))
    assert loader.bind(book, {}) == {"floor": 2.5}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("hots: a", ":1: 'hots' is not a key here. Did you mean 'host'"),
        ("host: a\nport: 99999", ":2: port"),
        ("host: a\nexec-prefix: x\nexec_prefix: y", ":2: 'exec_prefix' is given twice"),
        ("host: a\nstart: x", "give both"),
        ("host: a\nlocal: true", "only one of"),
        ("host: a\nstart_timeout: inf", ":2: start_timeout"),
        ("host: a\nlogs: /var/log/llm.log", ":2: logs: this takes a command"),
        ("port: 1", "Say where"),
    ],
)
def test_a_target_files_mistake_is_named(saved, text, words):
    with pytest.raises(UserError, match=re.escape(words)):
        target(saved(text))


def test_flags_win_over_the_file_and_a_zero_is_not_dropped(saved):
    where = target(saved(TARGET), local=True, port=1)
    assert (where.host, where.local, where.port) == (None, True, 1)
    with pytest.raises(UserError, match="--start-timeout"):
        target(saved(TARGET), start_timeout=0)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.jsonl", '[\n{"prompt": "a"},\n"b"\n]'),
        ("p.jsonl", '# exported\n{"prompt": "a"},\n// more\n{\n "text": "b"\n}'),
        ("p.json", '{"prompt": "a"}\n{"prompt": "b"}'),
        ("p.json", '{"prompts": ["a", "b"]}'),
        ("p.txt", '{"prompt": "a"}\n{"prompt": "b"}'),
        ("p.jsonl", '"a"\n{"messages": [{"role": " User", "content": [{"type": "text", "text": "b"}]}]}'),
        ("p.yaml", "- a\n- prompt: b"),
    ],
)
def test_prompts_come_in_many_shapes(saved, name, text):
    assert read_prompts(saved(text, name)) == ["a", "b"]


@pytest.mark.parametrize(
    "second",
    ['{"prompt": "b",}', '{"messages": 5}', '{"text": null}', "{'a': 1}", "[" * 5000, "1" * 5000],
    ids=lambda text: text[:16],
)
def test_a_bad_prompt_is_named_by_its_line(saved, second):
    with pytest.raises(UserError, match=r"p\.jsonl:3: "):
        read_prompts(saved(f'"a"\n\n{second}\n', "p.jsonl"))


def bomb(form, first):
    levels = [f"a{n}: &a{n} " + form.replace("X", f"*a{n - 1}") for n in range(1, 14)]
    return "\n".join([f"a0: &a0 {first}", *levels])


TOO_MUCH = {
    "size": "#" * (LARGEST_YAML + 1),
    "depth": "a: " + "[" * 100_000,
    "aliases": bomb("[X, X, X, X, X, X, X, X, X]", "x"),
    "merges": bomb("{<<: X, <<: X, <<: X, <<: X, <<: X, <<: X}", "{k: v}"),
    "long aliases": f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 1000}]",
    "a cycle": "a: &a [*a]",
}


@pytest.mark.timeout(30)
@pytest.mark.parametrize("text", TOO_MUCH.values(), ids=TOO_MUCH)
def test_past_a_limit_it_is_refused(saved, text):
    with pytest.raises(UserError, match="limit of"):
        playbook(saved(text))


@pytest.mark.slow
def test_check_prints_accents_in_an_ascii_locale(saved, tmp_path):
    done = orchestrator(tmp_path, "check", saved(BOOK), LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert (done.returncode, done.stderr) == (0, "") and "Caf\\xe9" in done.stdout
