import json
import re
from pathlib import Path

import pytest

from orchestrator_tools.engines import ENGINES
from orchestrator_tools.logs import read_error, read_text

CAPTURES = Path(__file__).parents[1] / "engines/captures"
STARTS = Path(__file__).with_name("starts")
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


def captured(folder, name):
    return (CAPTURES / folder / name).read_text()


def diagnose(folder, log):
    error = read_error(ENGINES[folder.partition("-")[0]].latest_start(log))
    return error and error.model_dump(
        include={"cause", "flag", "replacement", "limit"}, exclude_defaults=True
    )


@pytest.mark.parametrize(("folder", "name", "expected"), FAILURES)
def test_a_real_failure_is_named_whatever_start_came_before_it(folder, name, expected):
    earlier = [f"failed-{other}.log" for where, other, _ in FAILURES if where == folder] + [HEALTHY[folder]]
    log = captured(folder, f"failed-{name}.log")
    assert diagnose(folder, log) == expected
    for before in earlier:
        assert diagnose(folder, captured(folder, before) + log) == expected, before


@pytest.mark.parametrize("folder", [SGLANG, VLLM])
def test_a_healthy_start_after_a_failed_one_has_no_error(folder):
    log = captured(folder, "failed-port-taken.log") + captured(folder, HEALTHY[folder])
    assert diagnose(folder, log) is None


def test_colours_and_crlf_change_nothing():
    log = captured(VLLM, "failed-context-too-long.log").replace("\n", "\x1b[0m\r\n\x1b[1;36m")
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
    error = read_error(scheduler_crash("KeyError: 'first'", "RuntimeError: second"))
    assert (error.cause, error.line) == ("unknown", "KeyError: 'first'")


def test_an_unknown_error_is_not_blamed_on_an_optional_package():
    log = captured(VLLM, "failed-context-too-long.log").replace("User-specified", "Something new about")
    log = log.replace("is greater than the derived", "and")
    error = read_error(log)
    assert (error.cause, error.line[:26]) == ("unknown", "Value error, Something new")


def test_a_start_that_could_not_import_is_told_from_the_one_before():
    died = (
        'Traceback (most recent call last):\n  File "<frozen runpy>", line 189, in _run_module_as_main\n'
        "ModuleNotFoundError: No module named 'torch'\n"
    )
    assert ENGINES["sglang"].latest_start(scheduler_crash(OOM) + died) == died
    assert diagnose(SGLANG, died) == {"cause": "import-error"}


WHEN = "2026-03-04T05:06:07.123456789Z"
WRAPPERS = {
    "nothing": lambda n, line: line,
    "docker": lambda n, line: f"{WHEN} {line}",
    "docker's json": lambda n, line: json.dumps({"log": f"{line}\n", "stream": "stderr", "time": WHEN}),
    "containerd": lambda n, line: f"{WHEN} stderr F {line}",
    "kubectl": lambda n, line: f"[pod/llm-5d8f7-x2x/server] {WHEN} {line}",
    "compose": lambda n, line: f"\x1b[36mllm-1  | \x1b[0m{line}",
    "journald": lambda n, line: f"Mar 04 05:06:{n % 60:02} gpu1 python3[4242]: {line}",
    "journald, iso": lambda n, line: f"2026-03-04T05:06:07+00:00 gpu1 server[4242]: {line}",
    "ray": lambda n, line: f"\x1b[36m(RayWorkerWrapper pid=77, ip=10.0.0.2)\x1b[0m {line}",
    "torchrun": lambda n, line: f"[rank3]: {line}",
    "quoted": lambda n, line: f"> {line}",
    "crlf": lambda n, line: f"{line}\r",
    "no indentation": lambda n, line: line.strip(),
}


def wrapped(log, wrapper):
    return "\n".join(wrapper(n, line) for n, line in enumerate(log.split("\n")))


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_what_wraps_the_lines_changes_nothing(wrapper):
    for folder, name, expected in FAILURES:
        log = captured(folder, f"failed-{name}.log")
        bare, reading = read_error(log), read_text(wrapped(log, WRAPPERS[wrapper]))
        assert (reading.error.cause, reading.error.line) == (expected["cause"], bare.line), name
        assert (reading.error.number, reading.error.frame) == (bare.number, bare.frame), name
        assert reading.engine == folder.partition("-")[0], name
    for folder, name in HEALTHY.items():
        assert read_error(wrapped(captured(folder, name), WRAPPERS[wrapper])) is None, folder


def test_a_prefix_that_nobody_listed_is_learnt_from_the_traceback():
    log = captured(VLLM, "failed-context-too-long.log")
    error = read_error(wrapped(log, lambda n, line: f"<job#{n}@queue> ~ {line}"))
    assert (error.line, error.frame) == (read_error(log).line, read_error(log).frame)


def test_no_healthy_log_has_an_error_wherever_it_is_cut_after_its_ready_line():
    logs = [path for path in CAPTURES.glob("*/*.log") if not path.name.startswith("failed-")]
    assert len(logs) > 8
    for path in logs:
        lines = path.read_text().split("\n")
        ready = max(n for n, line in enumerate(lines) if re.search("listening on|startup complete", line))
        for end in range(ready + 1, len(lines) + 20, 20):
            assert read_error("\n".join(lines[:end])) is None, (path, end)


def test_a_traceback_that_is_cut_at_the_top_still_gives_its_error():
    lines = captured(SGLANG, "failed-context-too-long.log").splitlines()
    for kept in range(1, len(lines)):
        error = read_error("\n".join(lines[-kept:]))
        assert (error.cause, error.number) == ("context-too-long", kept)


@pytest.mark.parametrize(
    ("name", "cause", "words"),
    [
        ("jit-header", "toolchain", "fatal error: cuda_fp8.h"),
        ("python-h", "toolchain", "fatal error: Python.h"),
        ("ptx-toolchain", "driver-mismatch", "unsupported toolchain"),
        ("kv-too-small", "context-too-long", "(24320)"),
        ("mamba-blocks", "over-limit", "at most 856"),
        ("remote-code", "remote-code", "contains custom code"),
        ("vllm-port-uri", "bad-variable", "VLLM_PORT"),
        ("draft-context", "draft-context", "Target model's"),
        ("weights-oom", "out-of-memory", "cudaMalloc failed"),
        ("gpu-held", "out-of-memory", "CUBLAS_STATUS_ALLOC_FAILED"),
    ],
)
def test_the_root_of_a_reported_start_is_found_under_its_wrappers(name, cause, words):
    log = (STARTS / f"{name}.log").read_text()
    error = read_error(log)
    assert (error.cause, error.loading_weights) == (cause, name == "weights-oom")
    assert words in error.line
    assert error.line in log.split("\n")[error.number - 1]


def test_a_failure_that_a_later_start_overcame_is_kept_apart():
    reading = read_text((STARTS / "gpu-out-of-memory.log").read_text())
    assert (reading.error, reading.earlier_error.cause) == (None, "out-of-memory")
