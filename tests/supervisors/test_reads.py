"""Which files a start reads, and which of them have changed. No supervisor is needed."""

import os
import shlex
import time
from contextlib import closing

import pytest

from orchestrator_tools.context import Site
from orchestrator_tools.host.target import Address, connect
from orchestrator_tools.server import inputs
from orchestrator_tools.shell.structure import script_among
from orchestrator_tools.supervisors import pending
from orchestrator_tools.supervisors.definition.reads import read_by
from orchestrator_tools.toolbox import context_for
from orchestrator_tools.values.launch import Launch


@pytest.mark.parametrize(
    ("command", "line", "path"),
    [
        ("/srv/run.sh", "source ~/llm.env", "/home/llm/llm.env"),
        ("/srv/run.sh", '. "$(dirname "$0")/settings"', "/srv/settings"),
        ("/srv/run.sh", "KEY=$(< /etc/key)", "/etc/key"),
        ("/srv/run.sh", "read -r KEY < /etc/key", "/etc/key"),
        ("/srv/run.sh", "for each in /etc/llm.d/*.sh; do . $each; done", "/etc/llm.d"),
        ("/srv/run.sh", "cd /opt; export $(grep -v '^#' .env | xargs)", "/opt/.env"),
        ("sudo -u llm taskset -c 0 /srv/run.sh", ". /etc/llm", "/etc/llm"),
        ("conda run -n env bash -o pipefail /srv/run.sh", ". /etc/llm", "/etc/llm"),
        ("bash -lc '. /etc/llm; vllm serve m'", "", "/etc/llm"),
    ],
)
def test_what_a_script_reads_is_found_and_what_it_writes_is_not(command, line, path):
    files = {"/srv/run.sh": f"#!/bin/sh\n{line}\nllama-server 2> /var/log/errors | tee /var/log/llm\n"}
    found = [each.path for each in read_by(shlex.split(command), {"HOME": "/home/llm"}, "/", files.get)]
    assert path in found and not any(each.startswith("/var/log") for each in found)


def test_an_editors_terminal_is_a_prompt():
    assert script_among(["bash", "--init-file", "/code/shellIntegration.sh"]) is None


@pytest.fixture
def changed_by(tmp_path):
    """Gives what a restart would name, of all that `action` does after the server's start."""

    def look(argv, env, action):
        time.sleep(0.1)
        started = time.time()
        time.sleep(0.1)
        action()
        launch = Launch(engine="vllm", argv=argv, env=env, cwd=str(tmp_path))
        found = inputs.look_on_host(context, inputs.of_launch(context, launch), started)
        return [c.path for changes in found.values() for c in changes if c.kind != "absent"]

    with closing(connect(Address(state_dir=str(tmp_path / "state")))) as host:
        context = context_for(host, host, Site(port=1), "run")
        yield look


def test_a_folder_that_was_swapped_and_then_written_to_is_named(tmp_path, changed_by):
    for name in ("current", "next"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text(name)
    argv = ["vllm", "serve", str(tmp_path / "current")]

    def deploy():
        (tmp_path / "current").rename(tmp_path / "previous")
        (tmp_path / "next").rename(tmp_path / "current")
        (tmp_path / "current" / "DEPLOYED").touch()

    assert changed_by(argv, {}, (tmp_path / "current" / "README.md").touch) == []
    assert changed_by(argv, {}, deploy) == [str(tmp_path / "current")]


def test_a_new_revision_in_the_hubs_cache_is_named_and_the_first_download_is_not(tmp_path, changed_by):
    model = tmp_path / "hub" / "models--org--m"

    def download(revision):
        os.makedirs(model / "snapshots" / revision)
        os.makedirs(model / "refs", exist_ok=True)
        (model / "refs" / "main").write_text(revision)

    argv, env = ["vllm", "serve", "org/m"], {"HF_HOME": str(tmp_path)}
    assert changed_by(argv, env, lambda: download("first")) == []
    assert changed_by(argv, env, lambda: download("second")) == [str(model / "refs" / "main")]


def test_a_service_that_is_newer_than_the_pod_is_no_difference():
    links = {
        "VLLM_SERVICE_HOST": "10.0.0.1",
        "VLLM_X_PORT": "tcp://10.0.0.1:80",
        "VLLM_X_PORT_80_TCP_PORT": "80",
    }
    old, new = (
        Launch(engine="vllm", argv=["vllm", "serve", "m"], env=env, cwd="/")
        for env in ({}, links | {"VLLM_USE_V1": "0"})
    )
    assert pending.unlike(old, new) == ["VLLM_USE_V1"]
