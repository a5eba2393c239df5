import itertools

import pytest

from orchestrator_tools.context import Site
from orchestrator_tools.host.target import Address, connect
from orchestrator_tools.toolbox import context_for, run_probe


@pytest.fixture
def probe_at(tmp_path):
    """`probe_at(port=…)("tool", argument=…)` runs a probe on this machine, through a real agent."""
    hosts, runs = [], itertools.count()

    def at(**site):
        hosts.append(host := connect(Address(state_dir=str(tmp_path / "state"))))
        context = context_for(host, host, Site(**site), f"run-{next(runs)}")
        return lambda tool, /, **args: run_probe(context, tool, args)

    yield at
    for host in hosts:
        host.close()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a shell script on the PATH, for a program that this machine lacks."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder), prepend=":")

    def write(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    return write
