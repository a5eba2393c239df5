"""Real SGLang and vLLM on the CPU, each in a network namespace of its own."""

import shlex

import pytest

from tests.support.cpu_engines.servers import SGLANG, VLLM, self_draft, serve
from tests.support.running import as_json, confirmed

pytestmark = [pytest.mark.engine, pytest.mark.heavy, pytest.mark.timeout(1500)]


def target(server):
    return ["--local", "--exec-prefix", shlex.join(server.exec_prefix), "--port", server.port, "--yes"]


def test_sglang_is_adopted_measured_and_restarted_with_a_deeper_draft(tmp_path):
    with serve(SGLANG, tmp_path, *self_draft(steps=1)) as server:
        variables = ["--var", "min_accept_length=2.5", "--var", "max_slowdown=1"]
        result = as_json(tmp_path, "run", "low_accept_length", *target(server), *variables, timeout=900)
        assert (result["outcome"], confirmed(result)) == ("fixed", {"draft-capped"}), result["stderr"]
        now = as_json(tmp_path, "tool", "server_inspect", *target(server))["result"]
        assert (now["engine"], now["version"], now["speculation"]["depth"]) == ("sglang", "1.0.1", 3)
        assert now["source_root"].endswith("/sglang")


def test_vllm_is_adopted_measured_and_restarted(tmp_path):
    with serve(VLLM, tmp_path) as server:

        def tool(name, arguments="{}"):
            done = as_json(tmp_path, "tool", name, "--args", arguments, *target(server), timeout=600)
            assert done["ok"], done
            return done["result"]

        assert tool("benchmark", '{"requests": 2, "max_tokens": 24}')["tok_s"] > 0
        assert tool("server_restart", '{"set": {"--max-model-len": 768}}')["changed"]
        now = tool("server_inspect")
        assert (now["engine"], now["context_length"]) == ("vllm", 768)
        slow = as_json(tmp_path, "run", "throughput_regression", "--var", "baseline=1", *target(server))
        assert (slow["outcome"], slow["restarts"]) == ("healthy", 0)
