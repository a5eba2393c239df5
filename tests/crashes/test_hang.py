"""CPU use proves no work, since a rank that waits for its peers spins."""

from types import SimpleNamespace

import pytest

from orchestrator_tools.crashes import check, hang
from orchestrator_tools.server.stacks import Stacks


@pytest.mark.parametrize(
    ("cores", "logged", "state"),
    [
        (1, "Decode batch, #running-req: 3", "busy"),
        (1, "GET /health 503", "silent"),
        (1, '"POST /v1/chat/completions HTTP/1.1" 200 OK', "silent"),
        (0, '"POST /v1/chat/completions HTTP/1.1" 200 OK', "stuck"),
    ],
)
def test_only_work_in_the_log_shows_that_a_server_is_busy(monkeypatch, cores, logged, state):
    logs = iter(["", logged])
    monkeypatch.setattr(hang, "read_log", lambda *_: next(logs))
    monkeypatch.setattr(hang, "take_stacks", lambda *_: Stacks(problem="No py-spy."))
    monkeypatch.setattr(hang, "cpu_use", lambda _: ({7: cores}, None))
    launch = SimpleNamespace(adapter=SimpleNamespace(is_python=True))
    server = SimpleNamespace(tree=[SimpleNamespace(pid=7)], launch=launch)
    api = SimpleNamespace(context=SimpleNamespace(sleep=lambda _: None), server=server)
    assert hang.examine(api).state == state


@pytest.mark.parametrize("answers_again", [True, False])
def test_a_server_that_falls_silent_under_load_was_only_slow_if_it_answers_again(monkeypatch, answers_again):
    monkeypatch.setattr(check, "_simplest_request", lambda *_: None if answers_again else "timed out")
    assert check._was_only_slow(None, check.CrashResult(workload="", state="silent"), 1) == answers_again
