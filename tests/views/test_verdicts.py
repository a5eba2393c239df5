"""The method gives codes and figures, and `views/verdicts.py` must have a sentence for each."""

import ast
from pathlib import Path

from jinja2 import meta

from orchestrator import method
from orchestrator.views.verdicts import SENTENCES, TEMPLATES


def reasons_in_the_method():
    """Each code with the names of its figures, also where no test reaches it."""
    for path in Path(method.__file__).parent.rglob("*.py"):
        calls = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)]
        for call in calls:
            is_reason = ast.unparse(call.func) in ("because", "a.because", "_Refused")
            if is_reason and isinstance(call.args[0], ast.Constant):
                yield call.args[0].value, {keyword.arg for keyword in call.keywords}


def test_each_code_has_a_sentence_and_each_sentence_a_code():
    assert {code for code, _ in reasons_in_the_method()} == set(SENTENCES)


def test_each_sentence_is_given_the_figures_that_it_names():
    for code, figures in reasons_in_the_method():
        named = meta.find_undeclared_variables(TEMPLATES.parse(SENTENCES[code]))
        assert {"trials" if name == "story" else name for name in named} == figures, code
