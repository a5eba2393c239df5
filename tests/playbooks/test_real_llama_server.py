"""The shipped playbook through a real sshd, against llama-server with SmolLM2-360M and a 135M draft."""

import json
import shutil

import gguf
import pytest

from tests.support import llama, parts
from tests.support.running import as_json, causes, confirmed, run_playbook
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


def with_draft(tmp_path, wrong, *words, more_flags=()):
    """The 135M model drafts for itself, from a copy with these keys changed. The workload is short."""
    draft = shutil.copy(parts.gguf_model("135M"), tmp_path / "draft.gguf")
    reader = gguf.GGUFReader(draft, "r+")
    for key, value in wrong.items():
        reader.fields[key].parts[-1][0] = value
    reader.data.flush()
    measure = {"tool": "benchmark", "requests": 4, "max_tokens": 24}
    short = {"extends": "low_accept_length", "symptom": {"measure": measure}, "vars": {"max_slowdown": 1.0}}
    (playbook := tmp_path / "short.yaml").write_text(json.dumps(short))
    flags = [*llama.model_flags(), "-md", draft, "--spec-draft-n-max", 3, "--spec-draft-p-min", 0]
    with llama.llama_server(tmp_path, *flags, *more_flags) as server:
        return run_playbook(tmp_path, playbook, "--local", "--port", server.port, *words)


def test_a_server_that_drafts_nothing_is_not_cleared_of_what_only_drafting_could_show(tmp_path):
    _, found = with_draft(tmp_path, {}, "--read-only", more_flags=["--spec-draft-n-min", 8])
    assert found["speculation-off"]["status"] == "suspected"
    assert "not one token was drafted" in found["speculation-off"]["reason"]
    unseen = ["draft-capped", "speculation-does-not-pay", "draft-context-short", "depends-on-batch"]
    assert {found[id]["status"] for id in unseen} == {"skipped"}


@pytest.mark.heavy
def test_a_least_length_that_no_draft_reaches_is_found_by_the_search(tmp_path):
    result, found = with_draft(tmp_path, {}, "--yes", more_flags=["--spec-draft-n-min", 8])
    assert (result["outcome"], found["launch-setting"]["culprit"]) == ("fixed", "--spec-draft-n-min 8")
    assert result["restarts"] <= 3


def test_a_draft_that_differs_and_costs_too_much_is_not_called_undertrained(tmp_path):
    result, found = with_draft(tmp_path, {"llama.rope.freq_base": 10}, "--read-only")
    assert (causes(result), found["draft-rope"]["status"]) == (set(), "suspected")
    assert "rope_theta is 10.0 in the draft and 100000.0 in the target" in result["report"]
    assert found["speculation-does-not-pay"]["status"] == "suspected"
    assert "orchestrator run throughput_regression" in result["report"]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("llama.rope.freq_base", 10, "draft-rope"),
        ("llama.attention.layer_norm_rms_epsilon", 10, "draft-config-differs"),
    ],
)
def test_a_wrong_value_in_the_drafts_file_is_confirmed_on_a_copy(tmp_path, key, value, cause):
    result, _ = with_draft(tmp_path, {key: value}, "--yes")
    assert (result["outcome"], confirmed(result)) == ("fixed", {cause})
