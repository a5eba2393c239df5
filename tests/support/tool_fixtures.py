"""Fixtures for calling a tool directly, on this machine. A conftest imports them."""

import pytest

from orchestrator_tools import toolbox
from orchestrator_tools.context import Site
from orchestrator_tools.host.target import Address, connect
from orchestrator_tools.toolbox import context_for


@pytest.fixture
def context(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    host = connect(Address(state_dir=str(tmp_path / "state")))
    yield context_for(host, host, Site(port=1), "run")
    host.close()


@pytest.fixture
def probe(context):
    return lambda tool, **args: toolbox.run_probe(context, tool, args)


@pytest.fixture
def change(context):
    """Makes a verified change, and returns it for undoing."""
    made = []

    def make(tool, **args):
        made.append(toolbox.Change(f"c{len(made)}"))
        made[-1].prepare(context, tool, args)
        made[-1].stage(context)
        made[-1].apply(context)
        assert made[-1].verify(context).ok
        return made[-1]

    return make
