import pytest

from orchestrator_tools.engines import ENGINES

SGLANG, VLLM, LLAMA = "sglang-1.0.1", "vllm-0.35.0", "llamacpp-b9222"
HEALTHY = {SGLANG: "server.log", VLLM: "server.log", LLAMA: "draft.log"}
N_MAX = ["--spec-draft-n-max", "--spec-ngram-mod-n-max"]
GRAPHS_OFF = ["--disable-decode-cuda-graph", "--disable-prefill-cuda-graph"]

# What the real programs printed.
FAILURES = [
    (SGLANG, "bad-draft-path", {"cause": "model-missing"}),
    (SGLANG, "bad-model-path", {"cause": "model-missing"}),
    (SGLANG, "context-too-long", {"cause": "context-too-long", "limit": 8192}),
    (SGLANG, "port-taken", {"cause": "port-taken"}),
    (
        SGLANG,
        "removed-flag",
        {"cause": "removed-flag", "flag": "--disable-cuda-graph", "replacement": GRAPHS_OFF},
    ),
    (SGLANG, "unknown-flag", {"cause": "unknown-flag", "flag": "--no-such-flag"}),
    (VLLM, "bad-draft-path", {"cause": "model-missing"}),
    (VLLM, "context-too-long", {"cause": "context-too-long", "limit": 8192}),
    (VLLM, "port-taken", {"cause": "port-taken"}),
    (VLLM, "removed-flag", {"cause": "unknown-flag", "flag": "--speculative-model"}),
    (LLAMA, "bad-value", {"cause": "bad-value", "flag": "-ctk"}),
    (LLAMA, "draft-missing", {"cause": "model-missing"}),
    (LLAMA, "equals-sign", {"cause": "unknown-flag", "flag": "--ctx-size"}),
    (LLAMA, "model-damaged", {"cause": "model-damaged"}),
    (LLAMA, "model-missing", {"cause": "model-missing"}),
    (LLAMA, "needs-flash-attention", {"cause": "needs-flash-attention"}),
    (LLAMA, "not-gguf", {"cause": "model-damaged"}),
    (LLAMA, "port-taken", {"cause": "port-taken"}),
    (LLAMA, "removed-flag", {"cause": "removed-flag", "flag": "--draft-max", "replacement": N_MAX}),
    (
        LLAMA,
        "removed-variable",
        {"cause": "removed-flag", "flag": "LLAMA_ARG_DRAFT_MAX", "replacement": N_MAX},
    ),
    (LLAMA, "unknown-architecture", {"cause": "unknown-architecture"}),
    (LLAMA, "unknown-flag", {"cause": "unknown-flag", "flag": "--bogus"}),
]


def diagnose(folder, log):
    engine = ENGINES[folder.partition("-")[0]]
    error = engine.start_error(engine.latest_start(log))
    return error and error.model_dump(exclude={"line", "remedy"}, exclude_defaults=True)


@pytest.mark.parametrize(("folder", "name", "expected"), FAILURES)
def test_a_real_failure_is_named_whatever_start_came_before_it(capture, folder, name, expected):
    earlier = [f"failed-{other}.log" for where, other, _ in FAILURES if where == folder] + [HEALTHY[folder]]
    log = capture(folder).text(f"failed-{name}.log")
    assert diagnose(folder, log) == expected
    for before in earlier:
        assert diagnose(folder, capture(folder).text(before) + log) == expected, before


@pytest.mark.parametrize("folder", [SGLANG, VLLM])
def test_a_healthy_start_after_a_failed_one_has_no_error(capture, folder):
    log = capture(folder).text("failed-port-taken.log") + capture(folder).text(HEALTHY[folder])
    assert diagnose(folder, log) is None


def test_colours_and_crlf_change_nothing(capture):
    log = capture(VLLM).text("failed-context-too-long.log").replace("\n", "\x1b[0m\r\n\x1b[1;36m")
    assert diagnose(VLLM, log) == {"cause": "context-too-long", "limit": 8192}


def scheduler_crash(*errors):
    """Written from SGLang's source: these need a GPU to happen."""
    frames = 'Traceback (most recent call last):\n  File "scheduler.py", line 1, in run\n    raise error\n'
    chain = "\nDuring handling of the above exception, another exception occurred:\n\n"
    tracebacks = chain.join(f"{frames}{error}\n" for error in errors)
    return (
        "[2026-01-01 12:00:00] server_args={'port': 1}\n"
        "[2026-01-01 12:00:01] Ignore import error when loading x: No module named 'y'\n"
        "[2026-01-01 12:00:02] Warning: Target model's context_length (9) is greater than the derived "
        "context_length (2).\n"
        f"[2026-01-01 12:00:03 TP0] Scheduler hit an exception: {tracebacks}"
        "[2026-01-01 12:00:04] Received sigquit from a child process. It usually means the child failed.\n"
    )


OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
NCCL = "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:275, unhandled system error"


@pytest.mark.parametrize(
    ("errors", "cause"),
    [
        ([OOM], "out-of-memory"),
        ([OOM, "Exception: Capture cuda graph failed: CUDA out of memory."], "graph-capture"),
        (["RuntimeError: Not enough memory. Please try to increase --mem-fraction-static."], "no-kv-room"),
        ([NCCL], "nccl"),
        ([f"{NCCL}\nError while creating shared memory segment /dev/shm/nccl-a"], "shared-memory"),
        (["AssertionError: 9 is not divisible by 2"], "bad-tensor-parallel"),
        (
            ["AttributeError: 'M' object has no attribute 'set_eagle3_layers_to_capture'"],
            "missing-eagle3-methods",
        ),
        (["ImportError: _C.so: undefined symbol: _ZN3c10"], "import-error"),
        (["requests.exceptions.ProxyError: HTTPConnectionPool(host='proxy')"], "proxy"),
    ],
)
def test_the_cause_is_found_among_warnings_and_wrappers(errors, cause):
    assert diagnose(SGLANG, scheduler_crash(*errors)) == {"cause": cause}


def test_an_unknown_error_gives_the_earliest_exception():
    error = ENGINES["sglang"].start_error(scheduler_crash("KeyError: 'first'", "RuntimeError: second"))
    assert (error.cause, error.line) == ("unknown", "KeyError: 'first'")


def test_an_unknown_error_is_not_blamed_on_an_optional_package(capture):
    log = capture(VLLM).text("failed-context-too-long.log").replace("User-specified", "Something new about")
    error = ENGINES["vllm"].start_error(log)
    assert (error.cause, error.line[:26]) == ("unknown", "Value error, Something new")


def test_a_start_that_could_not_import_is_told_from_the_one_before(capture):
    died = (
        'Traceback (most recent call last):\n  File "<frozen runpy>", line 189, in _run_module_as_main\n'
        "ModuleNotFoundError: No module named 'torch'\n"
    )
    assert ENGINES["sglang"].latest_start(scheduler_crash(OOM) + died) == died
    assert diagnose(SGLANG, died) == {"cause": "import-error"}
