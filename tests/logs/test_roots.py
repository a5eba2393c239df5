"""Made-up logs, each in a shape that real ones have. Only an engine's own error lines are its wording."""

import json
import random
import tracemalloc
from itertools import chain, repeat
from pathlib import Path

import pytest

from orchestrator_tools.logs import failure_code, read_error, read_stream, read_text

READY = "INFO:     Application startup complete.\n"
SERVED = 'INFO:     127.0.0.1:5 - "POST /v1/completions HTTP/1.1" 200 OK\n'
FAILED = 'INFO:     127.0.0.1:5 - "POST /v1/completions HTTP/1.1" 500 Internal Server Error\n'
THEN = "\nDuring handling of the above exception, another exception occurred:\n\n"
DEAD = "vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue."
REFUSED = """9.26.553.806 W srv    operator(): got exception: {"error":{"code":400,"message":"No"}}\n"""


def raised(error, file="/v/site-packages/vllm/core.py", prefix=""):
    lines = ["Traceback (most recent call last):", f'  File "{file}", line 7, in step', "    go()", error]
    return "".join(f"{prefix}{line}\n" for line in lines)


def interleaved(*texts):
    return "".join(chain.from_iterable(zip(*(text.splitlines(keepends=True) for text in texts), strict=True)))


CASES = {
    "a peer that closed comes first": (
        raised("RuntimeError: [pair.cc:534] Connection closed by peer", prefix="[rank0]: ")
        + raised("IndexError: list index out of range", prefix="[rank1]: ")
        + raised("EOFError"),
        "IndexError: list index out of range",
    ),
    "a class that is not called Error": (
        raised("torch._dynamo.exc.Unsupported: call_method"),
        "Unsupported: ",
    ),
    "a group": (
        "  + Exception Group Traceback (most recent call last):\n"
        '  |   File "a.py", line 1, in f\n'
        "  | ExceptionGroup: unhandled errors in a TaskGroup (1 sub-exception)\n"
        "  +-+---------------- 1 ----------------\n" + raised("TypeError: no len()", prefix="    | "),
        "TypeError: no len()",
    ),
    "a later exception that explains the first": (
        raised("KeyError: 'blue'") + THEN + raised("ValueError: There is no colour blue in this model"),
        "There is no colour",
    ),
    "a later exception that only wraps the first": (
        raised("OSError: bad 'blue'") + THEN + raised("RuntimeError: step broke: bad 'blue'"),
        "OSError",
    ),
    "a traceback pasted as one line": (
        raised("TypeError: no len()").replace("\n", " "),
        "TypeError: no len()",
    ),
    "a traceback inside JSON": (
        json.dumps({"level": "ERROR", "message": raised("KeyError: 3")}),
        "KeyError: 3",
    ),
    "an old request's error before a crash": (
        READY
        + raised("TypeError: old")
        + FAILED
        + SERVED
        + "EngineCore encountered a fatal error.\n"
        + raised("KeyError: 'new'")
        + raised(DEAD),
        "KeyError: 'new'",
    ),
    "a request that got 500": (READY + raised("TypeError: bad") + FAILED + SERVED * 5, "TypeError: bad"),
    "a warning above a script's traceback": (
        "Falling back to eager mode\n" + raised("KeyError: 3").replace("in step", "in <module>"),
        "KeyError: 3",
    ),
    "an assertion above a debugger's noise": (
        "ggml.c:12: GGML_ASSERT(n > 0) failed\nptrace: Operation not permitted.\nAborted (core dumped)\n",
        "GGML_ASSERT",
    ),
    "an allocation above the crash that it leads to": (
        "ggml_gallocr_reserve_n: failed to allocate CUDA0 buffer of size 9\nSegmentation fault (core "
        "dumped)\n",
        "failed to allocate",
    ),
    "the reason below ggml's own words": (
        "ggml-cuda.cu:75: CUDA error\nggml_cuda_compute_forward: MUL failed\nCUDA error: unknown error\n",
        "CUDA error: unknown error",
    ),
    "an uncaught C++ exception": (
        "terminate called after throwing an instance of 'std::runtime_error'\n  what():  no stack\n",
        "what():  no stack",
    ),
    "a complaint with no level": (
        "load: failed to open optional.bin\n"
        + "print_info: n = 1\nprint_info: m = 1\n" * 3
        + "llama_model_load: error loading model: something new\nmain: failed to load model\n",
        "something new",
    ),
    "a reason after a wrapper's words, behind an unknown prefix": (
        "<app out> 0.00.910.211 E clip_init: failed to load model 'p.gguf': something new\n"
        "<app out> 0.00.910.212 E srv load_model: failed to load multimodal model, 'p.gguf'\n",
        "something new",
    ),
    "a fault's dump": (
        'Fatal Python error: Bus error\n\nThread 0x1 (most recent call first):\n  File "a.py", line 1 in f\n',
        "Bus error",
    ),
    "a bare sentence on which the log ends": (
        "loading\nThe blue device could not be opened\n",
        "blue device",
    ),
    "a known message with no class, above a consequence": (
        "The input (9 tokens) is longer than the model's context length (8)\n" + raised(DEAD),
        "is longer than",
    ),
    "a library's stray complaint above the real traceback": (
        "AttributeError: noise\n"
        + "INFO 01-01 00:00:00 [a.py:1] Loading\nINFO 01-01 00:00:01 [a.py:1] Loading\n" * 2
        + raised("KeyError: 3", "<frozen runpy>"),
        "KeyError: 3",
    ),
    "a class in lower case": (raised("socket.gaierror: [Errno -2] Name unknown"), "socket.gaierror"),
    "a fragment in which the server serves on": (raised("TypeError: bad") + SERVED * 5, "TypeError: bad"),
    "a traceback that is cut off just above its exception": (
        '  File "a.py", line 1, in f\n    raise ValueError("The blue is gone"\n',
        "The blue is gone",
    ),
    "a level in brackets": ("[ERROR] handle 3 is stale\n[ERROR] could not close it\n", "is stale"),
    "a restart that is still under way": (
        "Scheduler hit an exception: " + raised("KeyError: 3") + "[2026-01-01 00:00:09] server_args={}\n",
        "KeyError: 3",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_root_is_found_without_knowing_its_kind(case):
    log, words = CASES[case]
    assert words in read_error(log).line


@pytest.mark.parametrize(
    "log",
    [
        "",
        "The blue device could not be opened\nloading the model\n",
        "The blue kernel is not supported, using the red one\n",
        "a:1:1 [0] NCCL INFO NET/Plugin: libnccl-net.so: cannot open shared object file\n",
        READY + "I cannot help with that\n",
        READY + "Permission denied, said the prompt\n" + SERVED,
        "0.01.388.368 E init: failed to initialize the context (this is normal during memory fitting)\n",
        READY + raised("TypeError: overcome") + SERVED * 5,
        READY + SERVED + raised("KeyboardInterrupt", "<frozen runpy>"),
        READY + raised("starlette.requests.ClientDisconnect"),
        READY + "SIGTERM received.\nkill_process_tree called\nKilled\n",
        raised("ImportError: optional", prefix="WARNING 01-01 00:00:00 [a.py:1] "),
        READY + "INFO 01-01 00:00:00 [a.py:1] Received request 1: prompt: 'fix ValueError: CUDA error: x'\n",
        "warning: failed to mlock 9-byte buffer: Cannot allocate memory\nmain: loading model\n",
    ],
)
def test_what_the_server_took_in_its_stride_is_no_error(log):
    assert read_error(log) is None


def test_a_refused_request_is_not_why_another_failed():
    assert read_error(READY + REFUSED + SERVED * 5 + FAILED).only_consequence


def test_a_log_that_is_cut_off_does_not_say_that_the_server_never_served():
    began = "[2026-01-01 00:00:09] server_args={}\n"
    assert [read_text(log).was_up for log in (began, began + READY, "idle\n")] == [False, True, None]


def test_a_failed_request_is_not_why_a_server_died_unless_its_engine_went_with_it():
    refused = 'main: model loaded\n0.01.000.000 W srv  operator(): got exception: {"error":{"code":500}}\n'
    assert not read_error(refused).fatal
    assert not read_error(READY + raised("KeyError: 3") + FAILED).fatal
    assert read_error(READY + raised("KeyError: 3") + FAILED + raised(DEAD)).fatal


def test_interleaved_ranks_keep_their_own_frames():
    zero = raised("BrokenPipeError: gone", "/v/site-packages/vllm/zero.py", "(Worker_TP0 pid=1) ")
    one = raised("KeyError: 3", "/envs/vllm/lib/python3.12/site-packages/vllm/one.py", "(Worker_TP1 pid=2) ")
    error = read_error(interleaved(zero, one))
    assert (error.rank, error.frame, error.number) == ("Worker_TP1", "vllm/one.py:7 in step", 8)


def test_an_environment_named_after_the_engine_is_not_its_source():
    assert (
        read_error(raised("KeyError: 3", "/envs/vllm/lib/python3.12/site-packages/torch/a.py")).frame is None
    )


@pytest.mark.parametrize(
    "log", [raised(DEAD), "[2026-01-01 00:00:09] Received sigquit from a child\nKilled\n"]
)
def test_a_consequence_alone_is_shown_as_one_and_names_no_cause(log):
    error = read_error(log)
    assert (error.cause, error.only_consequence) == ("unknown", True)


def test_the_same_error_in_another_run_has_the_same_code():
    said = "OutOfMemoryError: tried {} at 0x{} in /tmp/{}/a.py, pid {}"
    assert failure_code(said.format("2.00 GiB", "7f", "x", 1)) == failure_code(
        said.format("9 MiB", "1", "y", 22)
    )
    assert failure_code("Unsupported cache type: q9") != failure_code("Unsupported cache type: q7")


def test_an_error_in_the_middle_of_a_large_log_is_found_in_bounded_memory():
    quiet = "".join(
        f'INFO:     127.0.0.1:{n} - "GET /health HTTP/1.1" 200 OK {"." * 900}\n' for n in range(128)
    )
    crash = "EngineCore encountered a fatal error.\n" + raised("KeyError: 'the root'")
    echoes = quiet + raised(DEAD)
    before = quiet + raised("TypeError: one request's") + SERVED + SERVED.replace(":5", ":6") * 3
    chunks = (text.encode() for text in chain([READY], repeat(before, 400), [crash], repeat(echoes, 400)))
    tracemalloc.start()
    error = read_stream(chunks).error
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (error.line, error.number) == ("KeyError: 'the root'", 1 + 400 * 136 + 5)
    assert peak < 20 << 20  # of a log of 100 MB


def test_a_damaged_log_never_breaks_the_reader_and_its_line_is_always_from_the_log():
    chance = random.Random(16)
    real = [path.read_text() for path in sorted(Path(__file__).with_name("starts").glob("*.log"))]
    lines = [line for log in [*real, *(log for log, _ in CASES.values())] for line in log.split("\n")]
    noise = ["\0", "\x1b[", "{", '{"log": 3}', "[" * 3000, "a." * 3000, "9" * 5000, "\r", "\udcff", "| " * 50]
    found = 0
    for _ in range(300):
        picked = [line[chance.choice([0, 0, 0, 9]) :][:400] for line in chance.sample(lines, 15)]
        picked.insert(chance.randrange(15), chance.choice(noise) + chance.choice(picked))
        if error := read_text("\n".join(picked)).error:
            found += 1
            assert error.line.split()[0].strip('"\\') in picked[error.number - 1].replace(
                "\udcff", "?"
            ).replace("\0", "")
    assert found > 200
