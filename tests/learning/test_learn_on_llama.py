"""What the search finds on one real llama-server is mended on the next without a search."""

import json

import pytest

from tests.support import llama
from tests.support.running import as_json, confirmed, orchestrator, run_playbook

pytestmark = [pytest.mark.engine, pytest.mark.timeout(900)]

REQUEST = {
    "model": "as-the-first-server-calls-it",
    "messages": [{"role": "user", "content": "What is the capital of France?"}],
    "temperature": 0,
    "max_tokens": 10,
}
SECRET = "k3y-0f-the-first-server"


def test_a_cause_found_once_is_mended_elsewhere_and_a_healthy_server_is_left_alone(tmp_path):
    (request := tmp_path / "request.json").write_text(json.dumps(REQUEST))
    book, flags = tmp_path / "playbooks" / "rope.yaml", llama.model_flags()

    def run(playbook, server, *more):
        return run_playbook(tmp_path, playbook, "--local", "--port", server.port, "--yes", *more)[0]

    fault = {"LLAMA_ARG_ROPE_FREQ_SCALE": "0.2"}
    with llama.llama_server(tmp_path, *flags, "--api-key", SECRET, env=fault) as first:
        found = run("failing_check", first, "--var", f"request={request}", "--var", "expect=Paris")
    assert found["outcome"] == "fixed"

    done = orchestrator(tmp_path, "learn", "last", "-o", book)
    assert done.returncode == 0 and "stores your request, with its prompt" in done.stderr
    text = book.read_text()
    assert "extends: failing_check" in text
    assert not [
        word for word in (SECRET, "[secret", str(tmp_path), flags[1], REQUEST["model"]) if word in text
    ]
    checked = as_json(tmp_path, "check", book)
    assert (checked["warnings"], checked["examples"]) == ([], 2)

    # The same fault, given as a flag, among others that a search would have to clear.
    innocent = ["--top-p", "0.9", "--keep", "4", "--no-warmup"]
    with llama.llama_server(tmp_path, *flags, "--rope-freq-scale", "0.2", *innocent) as second:
        where = ["--local", "--port", second.port]
        seen = as_json(tmp_path, "doctor", *where, ORCHESTRATOR_PLAYBOOKS=str(book.parent))
        mended = run(book, second)
        again = run(book, second)
    (finding,) = [each for each in seen["findings"] if each["id"] == checked["hypotheses"][0]]
    assert finding["severity"] == "fault" and "run rope" in finding["next"]
    assert (mended["outcome"], confirmed(mended)) == ("fixed", {checked["hypotheses"][0]})
    assert mended["restarts"] <= 3  # with the change, without it, and with it again
    assert "--rope" not in mended["command"] and " ".join(innocent) in mended["command"]
    assert (again["outcome"], again["restarts"]) == ("healthy", 0)
