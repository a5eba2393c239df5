"""A dead server is said to have died with an error only if its log shows that."""

import pytest

from orchestrator_tools.logs import read_error
from orchestrator_tools.measures.last_words import last_words

READY = "INFO:     Application startup complete.\n"
HEALTH = 'INFO:     127.0.0.1:5 - "GET /health HTTP/1.1" 200 OK\n'
FAILED = 'INFO:     127.0.0.1:5 - "POST /v1/completions HTTP/1.1" 500 Internal Server Error\n'
SHUTDOWN = "INFO:     Shutting down\nINFO:     Waiting for application shutdown.\n" + HEALTH * 3
NO_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
TRACEBACK = (
    'Traceback (most recent call last):\n  File "/v/site-packages/vllm/core.py", line 7, in step\n'
    f"    go()\n{NO_MEMORY}\n"
)
FATAL = "EngineCore encountered a fatal error.\n" + TRACEBACK
KILLED = "serve.sh: line 3: 14 Killed                  vllm serve m\n"

LISTENING = "0.00.183.086 I srv          main: server is listening on http://127.0.0.1:8080\n"
GRAMMAR = "parse: error parsing grammar: expecting ')' at\n"
REFUSED = "0.02.000.000 E srv    send_error: task id = 3, error: Failed to initialize samplers\n"
ASSERT = "/src/llama-context.cpp:1545: GGML_ASSERT(n_tokens_all <= cparams.n_batch) failed\n"


@pytest.mark.parametrize(
    ("log", "cause", "ended_it", "outlived"),
    [
        (READY + FATAL + FAILED * 3 + SHUTDOWN, "out-of-memory", True, []),
        (READY + FAILED + FATAL, "out-of-memory", True, []),
        (READY + TRACEBACK + FAILED, None, False, ["out-of-memory"]),
        (READY + TRACEBACK + HEALTH * 24, None, False, ["out-of-memory"]),
        (READY + TRACEBACK + HEALTH * 24 + KILLED, "killed", True, ["out-of-memory"]),
        (LISTENING + GRAMMAR + REFUSED + ASSERT, "assertion", True, ["grammar"]),
        (READY + TRACEBACK, "out-of-memory", False, []),
        (READY + TRACEBACK + SHUTDOWN, "out-of-memory", False, []),
        (READY + HEALTH, None, False, []),
    ],
    ids=[
        "fatal, with the noise of dying",
        "fatal, after a request that failed",
        "it answered the request",
        "it was only polled afterwards",
        "polled, and then killed",
        "a real crash follows a refused request",
        "the log only stops",
        "a shutdown follows, at an unknown time",
        "no error",
    ],
)
def test_what_it_died_with_is_told_from_what_it_outlived(log, cause, ended_it, outlived):
    words = last_words(log, read_error(log))
    assert (words.error and words.error.cause, words.ended_it) == (cause, ended_it)
    assert [error.cause for error in words.outlived] == outlived
