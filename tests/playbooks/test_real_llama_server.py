"""The shipped playbook through a real sshd, against llama-server with SmolLM2-360M and a 135M draft."""

import pytest

from tests.support import llama
from tests.support.running import as_json, confirmed
from tests.support.sshd import Sshd

pytestmark = [pytest.mark.engine, pytest.mark.timeout(900)]


def investigate(tmp_path, n_max, p_min, *more):
    flags = [
        *llama.model_flags("360M", draft="135M"),
        "--spec-draft-n-max",
        n_max,
        "--spec-draft-p-min",
        p_min,
    ]
    with Sshd(tmp_path / "ssh") as sshd, llama.llama_server(tmp_path, *flags) as server:
        target = ["--host", sshd.alias, "--ssh-config", sshd.config, "--port", server.port]
        result = as_json(tmp_path, "run", "low_accept_length", *target, "--yes", *more, timeout=850)
        now = as_json(tmp_path, "tool", "server_inspect", *target)["result"]
        return result, now["speculation"], now["pid"] == server.pid


def test_a_threshold_that_suppresses_drafting_is_confirmed_and_lifted(tmp_path):
    result, now, _ = investigate(tmp_path, "4", "0.999", "--var", "max_slowdown=1")
    assert (result["outcome"], confirmed(result), result["restarts"]) == ("fixed", {"drafting-suppressed"}, 1)
    assert now["min_probability"] == 0


@pytest.mark.heavy
def test_a_draft_of_one_token_is_confirmed_as_capped_and_deepened(tmp_path):
    result, now, _ = investigate(tmp_path, "1", "0", "--var", "max_slowdown=1")
    assert (result["outcome"], confirmed(result)) == ("fixed", {"draft-capped"})
    assert now["depth"] > 1


@pytest.mark.heavy
def test_a_healthy_server_is_left_alone(tmp_path):
    result, _, same_process = investigate(tmp_path, "4", "0")
    assert (result["outcome"], result["restarts"], same_process) == ("healthy", 0, True)
