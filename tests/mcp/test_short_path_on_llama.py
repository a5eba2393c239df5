"""An agent's experiments on a real llama-server that has several faults at once."""

import pytest

from orchestrator.session.recheck import check_run
from orchestrator.session.target import Target
from tests.support import llama
from tests.support.mcp_client import finish, in_process, the_run
from tests.support.running import as_json, confirmed, run_playbook

pytestmark = [pytest.mark.engine, pytest.mark.anyio, pytest.mark.timeout(900)]


def completion(healthy_if, prompt, warm_up=False, **body):
    args = {"path": "/v1/completions", "body": {"prompt": prompt, "temperature": 0, **body}}
    return {"tool": "server_request", "args": args | {"warm_up": warm_up}, "healthy_if": healthy_if}


CACHE = {
    "claim": "The prompt cache is off.",
    "unset": ["--no-cache-prompt"],
    "measure": completion("cached_tokens > 0", "Once upon a time", warm_up=True, max_tokens=1),
}
LENGTH = {
    "claim": "Replies are cut short.",
    "set": {"-n": 9},
    "measure": completion("generated_tokens > 5", "1, 2, 3, 4,"),
}
CONTEXT = {
    "claim": "The context is too small.",
    "set": {"-c": 512},
    "measure": completion("status == 200", "a " * 270, max_tokens=1),
}
ROPE = {
    "claim": "A RoPE scale garbles replies.",
    "env": {"LLAMA_ARG_ROPE_FREQ_SCALE": None},
    "measure": completion("'Paris' in text", "The capital of France is", max_tokens=3),
    "quick": True,
}


async def test_one_restart_confirms_only_a_limit_that_was_seen_at_work_and_learn_passes_it_on(tmp_path):
    flags = [*llama.model_flags(), "--no-warmup", "--no-cache-prompt"]
    faults = {"LLAMA_ARG_ROPE_FREQ_SCALE": "0.1"}
    flags[flags.index("-c") + 1] = "256"
    with llama.llama_server(tmp_path, *flags, "-n", 3, env=faults) as server:
        target = Target(local=True, port=server.port, state_dir=str(tmp_path / "state"))
        async with in_process(tmp_path, target, yes=True) as client:
            calls = (ROPE, CACHE, LENGTH | {"set": {"-n": 4}}, LENGTH, CONTEXT)
            verdicts = [(await finish(client, "experiment", **each))["result"] for each in calls]
            end = (await finish(client, "conclude"))["result"]
    half_a_cure = verdicts.pop(2)
    assert half_a_cure["status"] == "inconclusive" and "`generated_tokens` has" in half_a_cure["reason"]
    assert [each["status"] for each in verdicts] == ["inconclusive", *["confirmed"] * 3], verdicts
    assert all(each["symptom_gone"] and each["kept"] for each in verdicts)
    assert end["restarts"] == 5 + 2  # -n 9 replaces -n 4, not the limit at work, so it needs a control
    assert check_run(the_run(tmp_path), None, [], False) == 0

    learned = as_json(tmp_path, "learn", "last", "-o", tmp_path / "cache.yaml")
    assert len(learned["playbooks"]) == 3 and "without proof" in learned["left_out"][0]
    with llama.llama_server(tmp_path, *flags) as other:
        mended, _ = run_playbook(tmp_path, tmp_path / "cache.yaml", "--local", "--port", other.port, "--yes")
    assert (mended["outcome"], confirmed(mended)) == ("fixed", {"learned-prompt-cache-off"})
    assert mended["restarts"] == 1
