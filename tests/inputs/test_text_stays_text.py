import contextlib
import json
import subprocess

import pytest
from markdown_it import MarkdownIt

from orchestrator.ledger import facts
from orchestrator.playbook import expressions
from orchestrator.transcript.actions import Call
from tests.support import launching


@pytest.mark.parametrize("template", ["{{ v }}", "'{{ v }}'", '"{{ v }}"', '"$(printf %s {{ v }})"'])
@pytest.mark.parametrize(
    "value", ["a b", "; touch x", "$(touch x)`touch x`", "'\"; touch x #", "*\n{{ v }}\\"]
)
def test_a_template_value_is_one_literal_word(tmp_path, template, value):
    call = facts.fill(Call(tool="ssh_exec", args={"command": f"printf '<%s>' {template}"}), {"v": value})
    assert (
        subprocess.check_output(["sh", "-c", call.args["command"]], cwd=tmp_path, text=True) == f"<{value}>"
    )
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "expression",
    [
        "text.__class__",
        "text['__class__']",
        "text | attr('__class__')",
        "[text] | map(attribute='__class__') | list",
        "[text] | map('attr', '__class__') | list",
        "[text] | select('callable') | list",
        "'{0.__class__}'.format(text)",
        "'%r' % text",
        "text.upper",
        "text.upper['__self__']",
        "data.items()",
        "data.update({'k': 2})",
        "self",
        "cycler",
        "range(9)",
        "9 ** 9",
        "text * 9",
    ],
)
def test_an_expression_reaches_no_python_object(expression):
    with pytest.raises((expressions.ExpressionError, expressions.UnknownError)):
        expressions.evaluate(expression, {"text": "a", "data": {"k": 1}})


@pytest.mark.slow
def test_a_hosts_escapes_and_markup_are_shown_in_the_terminal_and_the_report(tmp_path, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "300")
    hostile = "\x1b]0;title\x07\x1b[31337m\x9b[bold]b[/nope] :smile: <img src=x> [l](u)"
    (tmp_path / "note").write_text(hostile)
    book = {
        "name": "quoting",
        "symptom": {
            "measure": {"tool": "benchmark", "requests": 1, "max_tokens": 8},
            "metric": "accept_length",
            "healthy_if": "accept_length > 9",
        },
        "facts": {"note": {"tool": "file_read", "path": str(tmp_path / "note")}},
        "hypotheses": [{"id": "h", "claim": "c", "suspect_if": True, "because": "{{ note.text }}"}],
    }
    (tmp_path / "book.yaml").write_text(json.dumps(book))
    with launching.machine("healthy") as machine, contextlib.closing(launching.Rig(*machine)) as rig:
        rig.nohup()
        where = ["--target", rig.target(), "--transcripts", tmp_path / "runs"]
        ran = launching.invoke("run", tmp_path / "book.yaml", *where)
        read = launching.invoke(
            "tool", "file_read", "--args", json.dumps({"path": f"{tmp_path}/note"}), *where
        )
    report = MarkdownIt().render(
        min(tmp_path.glob("runs/*/report.md"), key=lambda p: p.stat().st_mtime).read_text()
    )
    assert "\x1b[" in ran.stdout  # our own colours, so this is what a terminal gets
    for shown in (ran.stdout, read.stdout, report):
        assert "\\x1b]0;title\\x07\\x1b[31337m\\x9b[bold]b[/nope] :smile:" in shown
        assert not any(code in shown for code in ("\x1b]0", "\x1b[31337", "\x07", "\x9b"))
    assert "<img" not in report and "<a " not in report
