"""Where `startup_failure` gets its launch from, on a real llama-server."""

import json
import shlex
from pathlib import Path

import pytest

from orchestrator.lab.processes import free_port
from tests.support import llama, parts
from tests.support.builds import command_on, stopping_what_runs_in
from tests.support.launching import invoke
from tests.support.running import as_json, run_playbook

pytestmark = pytest.mark.engine


def started_again(folder, port, *words):
    with stopping_what_runs_in(folder, port):
        result, _ = run_playbook(folder, "startup_failure", "--local", "--port", port, "--yes", *words)
        assert result["server"]["state"] == "up", result["report"]
        (pid,) = llama.listeners(port)
        return command_on(port), Path(f"/proc/{pid}/environ").read_text().split("\0")


@pytest.mark.parametrize(
    ("key", "consent"), [([], "--read-only"), (["--api-key", "sesame-4f9a1c77e2"], "--yes")]
)
def test_the_launch_is_that_of_an_earlier_run_on_the_port(tmp_path, key, consent):
    (tmp_path / "ask.json").write_text(json.dumps({"prompt": "Hi", "n_predict": 1}))
    with llama.llama_server(tmp_path, *llama.model_flags(), *key) as server:
        check = ["failing_check", "--var", f"request={tmp_path / 'ask.json'}", consent]
        assert as_json(tmp_path, "run", *check, "--local", "--port", server.port)["outcome"] == "healthy"
    assert started_again(tmp_path, server.port)[0] == server.argv


def test_the_launch_is_read_from_a_script_and_its_bare_fa_becomes_fa_on(tmp_path):
    port, flags = free_port(), llama.model_flags()
    (tmp_path / "settings.env").write_text(f"PORT={port}\nexport GGML_NOTE=kept\n")
    (tmp_path / "start.sh").write_text(
        '#!/bin/bash\nset -eu\ncd "$(dirname "$0")"\nsource ./settings.env\nLLAMA_ARG_TOP_K=1\n'
        f'exec {parts.llama_server()} -fa \\\n  {shlex.join(flags)} --port "$PORT" "$@" > server.log 2>&1\n'
    )
    argv, env = started_again(tmp_path, port, "--launch", "./start.sh --seed 7", "--cwd", tmp_path)
    assert argv == [str(parts.llama_server()), "-fa", "on", *flags, "--port", str(port), "--seed", "7"]
    assert "GGML_NOTE=kept" in env and "LLAMA_ARG_TOP_K=1" not in env
    assert "unknown value for --flash-attn" in (tmp_path / "server.log").read_text()


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("llama-server -t $(nproc)", "what $(nproc) is"),
        ("conda activate llm\nvllm serve m", "what `conda activate llm` does"),
        ("numactl -N 0 llama-server -m m.gguf", "through `numactl`"),
        ("if [ -e a ]; then llama-server -m a; else llama-server -m b; fi", "more than one way"),
        ("echo nothing", "is no script that shows how"),
    ],
)
def test_a_script_that_only_running_would_explain_is_refused(tmp_path, script, why):
    (tmp_path / "start.sh").write_text(f"#!/bin/sh\n{script}\n")
    where = ["--local", "--port", free_port(), "--state-dir", tmp_path, "--transcripts", tmp_path / "runs"]
    done = invoke("run", "startup_failure", *where, "--launch", f"sh {tmp_path}/start.sh", "--read-only")
    assert done.returncode == 2 and why in " ".join((done.stdout + done.stderr).split())
