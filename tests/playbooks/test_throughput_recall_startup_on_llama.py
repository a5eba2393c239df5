"""Each playbook finds a real fault in llama-server, through a real sshd, with SmolLM2-135M-Instruct."""

import os
import re
import shlex
from contextlib import suppress

import pytest

from orchestrator.lab.processes import free_port
from tests.support import llama, parts
from tests.support.running import as_json, confirmed
from tests.support.sshd import Sshd

pytestmark = [pytest.mark.engine, pytest.mark.timeout(900)]


@pytest.fixture
def host(tmp_path):
    with Sshd(tmp_path / "ssh") as sshd:
        yield ["--host", sshd.alias, "--ssh-config", sshd.config]


@pytest.mark.heavy
def test_sixteen_threads_on_two_cores_are_found_and_cut(tmp_path, host):
    with llama.llama_server(tmp_path, *llama.model_flags(threads=1)) as server:
        target = [*host, "--port", server.port]
        small = '{"requests": 2, "max_tokens": 24}'
        usual = as_json(tmp_path, "tool", "benchmark", "--args", small, *target)["result"]["tok_s"]
    everywhere = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(everywhere)[:2])  # the server inherits it
    try:
        with llama.llama_server(tmp_path, *llama.model_flags(threads=16)) as server:
            target = [*host, "--port", server.port, "--yes", "--var", f"baseline={0.7 * usual}"]
            result = as_json(tmp_path, "run", "throughput_regression", *target, timeout=850)
    finally:
        os.sched_setaffinity(0, everywhere)
    print(usual, result["before"], result["after"], result["restarts"], result["stderr"])
    assert (result["outcome"], confirmed(result)) == ("fixed", {"too-many-threads"})
    assert re.search(" -t [12] ", result["command"])  # one, if other work takes the second core


@pytest.mark.heavy
def test_a_wrong_rope_base_is_found_and_removed(tmp_path, host):
    with llama.llama_server(tmp_path, *llama.model_flags(), "--rope-freq-base", "2000") as server:
        target = [*host, "--port", server.port, "--yes", "--var", "length=1024"]
        result = as_json(tmp_path, "run", "long_context_recall", *target, timeout=850)
    print(result["stderr"])
    assert (result["outcome"], confirmed(result)) == ("fixed", {"rope-override"})
    assert "--rope-freq-base" not in result["command"]


def test_the_removed_draft_max_hands_its_value_to_its_successor(tmp_path, host):
    port = free_port()
    flags = [*llama.model_flags(draft="135M"), "--draft-max", "4", "--port", str(port)]
    launch = shlex.join([str(parts.llama_server()), *flags])
    try:
        result = as_json(tmp_path, "run", "startup_failure", *host, "--launch", launch, "--yes")
        assert llama.listeners(port)
    finally:
        for pid in llama.listeners(port):
            with suppress(ProcessLookupError):
                os.kill(pid, 9)
    print(result["stderr"])
    assert (result["outcome"], confirmed(result), result["restarts"]) == ("fixed", {"removed-flag"}, 2)
    assert "--spec-draft-n-max 4" in result["command"]
    assert "--draft-max" not in result["command"]
