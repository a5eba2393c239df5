"""`orchestrator tool NAME KEY=VALUE`."""

import pytest
from typer.testing import CliRunner

from orchestrator.cli import app
from orchestrator.session.typed_arguments import from_words
from orchestrator_tools import registry
from orchestrator_tools.errors import UserError
from tests.support.running import as_json


@pytest.mark.parametrize(
    ("tool", "words", "arguments"),
    [
        ("grep", ["pattern=12", "path=a=b"], {"pattern": "12", "path": "a=b"}),
        ("server_logs", ["lines=5"], {"lines": 5}),
        ("server_restart", ["unset=-a", "unset=--b"], {"unset": ["-a", "--b"]}),
        ("server_restart", ['unset=["-a"]', "env.X=null"], {"unset": ["-a"], "env": {"X": None}}),
        ("server_restart", ["set.-c=512", "set.--a.b=on"], {"set": {"-c": 512, "--a.b": "on"}}),
    ],
)
def test_words_become_arguments_of_the_types_that_the_tool_takes(tool, words, arguments):
    assert from_words(words, registry.find(tool).args) == arguments


@pytest.mark.parametrize(("words", "problem"), [(["lines"], "NAME=VALUE"), (["lines=1", "lines=2"], "twice")])
def test_a_mistake_is_named(words, problem):
    with pytest.raises(UserError, match=problem):
        from_words(words, registry.find("server_logs").args)


@pytest.mark.parametrize("name", registry.TOOLS)
def test_help_after_a_name_shows_that_tools_arguments(name):
    shown = CliRunner().invoke(app, ["tool", name, "-h"], catch_exceptions=False).stdout
    keys = registry.find(name).args.model_json_schema()["properties"]
    assert f"orchestrator tool {name} " in shown and all(f"  {key}=" in shown for key in keys)


@pytest.mark.slow
def test_a_tool_runs_with_them(tmp_path):
    (path := tmp_path / "a file").write_text("one\ntwo\n")
    done = as_json(tmp_path, "tool", "grep", "pattern=tw", f"path={path}", "--local")
    assert done["ok"] and "two" in str(done["result"])
