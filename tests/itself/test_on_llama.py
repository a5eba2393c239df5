"""Real llama-servers that disagree with themselves, and sound ones that do not."""

import pytest

from tests.support.running import as_json, causes, run_playbook
from tests.support.staged import staged

pytestmark = pytest.mark.engine


@pytest.mark.parametrize(
    ("fault", "failed", "words"),
    [
        ("adapter-on", "adapter_scale", "tune.gguf at 1"),
        ("adapter-cached", "adapter_cache", "cached under tune.gguf"),
        ("idle-adapter", "adapter_works", "no log-probability"),
        ("plain-marks", "marks", "cuts it into 7"),
        ("sleeps", "pause", "it finds 0"),
    ],
)
def test_each_disagreement_fails_its_own_check(tmp_path, probe_at, fault, failed, words):
    more = ["--cache-ram", 0] if fault == "adapter-on" else []  # or the cache mixes its adapters too
    with staged(tmp_path, fault, *more) as server:
        result = probe_at(server.port)("self_check")
    assert result["failed"] == [failed]
    assert words in result["summary"]


def test_a_coarse_cache_and_an_adapter_that_is_meant_are_no_disagreement(tmp_path, probe_at):
    flags = ["-ctk", "q4_0", "-ctv", "q4_0", "-np", 4, "--lora-scaled", "tune.gguf:0.5", "--cache-ram", 0]
    with staged(tmp_path, "adapter-cached", *flags) as server:
        result = probe_at(server.port)("self_check")
    assert result["failed"] == []
    assert {"cache", "batch", "marks", "adapter_scale", "adapter_cache"} <= result["evidence"].keys()


def test_a_shared_cache_is_exhausted_only_with_approval(tmp_path, probe_at):
    with staged(tmp_path, "shared-cache") as server:
        unloaded = probe_at(server.port)("self_check")
        target = ["inconsistency", "--local", "--port", server.port, "--var", "fill_cache=true"]
        as_json(tmp_path, "run", *target, "--read-only")
        assert "exceeded" not in server.log.read_text()
        result, _ = run_playbook(tmp_path, *target, "--yes")
    assert unloaded["failed"] == [] and unloaded["grows_mib"] > 0
    assert (result["outcome"], causes(result), result["restarts"]) == ("diagnosed", {"cache-too-small"}, 0)
    assert "--parallel 4 --ctx-size 2048" in result["report"]


def test_the_wrong_pooling_is_named_and_mended(tmp_path):
    with staged(tmp_path, "pooling") as server:
        result, _ = run_playbook(tmp_path, "inconsistency", "--local", "--port", server.port, "--yes")
    assert (result["outcome"], causes(result), result["restarts"]) == ("fixed", {"wrong-pooling"}, 1)
    assert "get the same score" in result["report"] and "--pooling" not in result["command"]


def test_a_sampler_that_spoils_copying_is_told_from_the_others_with_no_restart(tmp_path, probe_at):
    with staged(tmp_path, "dry", "--top-k", 20) as server:
        result = probe_at(server.port)("answers")
    assert result["failed"] == ["copies"]
    unset = result["overrides"]["sampling"]["unset"]
    assert len(unset) == 4 and all(flag.startswith("--dry-") for flag in unset)


# The staged fault, doctor's finding, and how its next command ends.
TABLE = [
    ("adapter-on", "adapter-left-on", "fixed"),
    ("adapter-cached", "cache-mixes-adapters", "fixed"),
    ("plain-marks", "marks-are-cut", "diagnosed"),
    ("dry", "sampling-defaults", "fixed"),
    ("endless-thought", "reasoning-unsplit", "fixed"),
    ("damaged-early", "hole-in-the-weights", "diagnosed"),
]


@pytest.mark.heavy
@pytest.mark.timeout(1200)
@pytest.mark.parametrize(("fault", "finding", "outcome"), TABLE, ids=[row[0] for row in TABLE])
def test_doctor_finds_it_and_its_next_command_deals_with_it(tmp_path, fault, finding, outcome):
    with staged(tmp_path, fault) as server:
        result = as_json(tmp_path, "doctor", "--local", "--port", server.port, "--fix", "--yes", timeout=1100)
    assert result["findings"][0]["id"] == finding
    assert list(result["fixes"].values()) == [outcome]
