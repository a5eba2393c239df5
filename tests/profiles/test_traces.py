"""The traces are of five decoding steps of the GPU rig's 8B, in real SGLang on an H200."""

import gzip
import json
import lzma
import tracemalloc
from pathlib import Path

import pytest

from orchestrator_tools.errors import ToolError
from orchestrator_tools.profiles import trace
from orchestrator_tools.profiles.summary import summarize
from tests.support.launching import invoke

TRACES = Path(__file__).parent / "traces"


def explain(*names):
    words = [
        TRACES / f"{names[0]}.json.xz",
        *(word for name in names[1:] for word in ("--against", TRACES / f"{name}.json.xz")),
    ]
    done = invoke("explain", *words, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def event(kind, name, start, length, lane=1, correlation=None):
    return {
        "cat": kind,
        "name": name,
        "ts": start,
        "dur": length,
        "pid": lane,
        "tid": lane,
        "args": {"correlation": correlation or start},
    }


def as_chunks(*events):
    return [json.dumps({"traceEvents": events}).encode()]


@pytest.mark.parametrize(
    ("name", "busy", "launches"), [("healthy-plain", 0.86, 19), ("graphs-off-plain", 0.08, 504)]
)
def test_a_step_is_summed_up(name, busy, launches):
    found = explain(name)["profile"]
    assert (found["steps"], round(found["busy_share"], 2), round(found["calls"]["launches"])) == (
        5,
        busy,
        launches,
    )
    assert sum(found["parts_ms"].values()) == pytest.approx(found["step_ms"], rel=0.05)
    assert found["parts_ms"]["matrix products"] == pytest.approx(3.9, abs=0.3)


def test_two_traces_show_a_copy_in_each_layer():
    gain = explain("copy-plain", "healthy-plain")["gain"]
    assert (next(iter(gain["kernels_ms"])), gain["parts_ms"]["copies"]) == (
        "memcpy128",
        pytest.approx(3.47, abs=0.05),
    )
    assert not any(explain("healthy-plain", "healthy-plain")["gain"].values())


def test_traces_of_unlike_steps_are_said_to_be(tmp_path):
    decoding = TRACES / "healthy-plain.json.xz"
    (tmp_path / "prefill").write_bytes(lzma.decompress(decoding.read_bytes()).replace(b"DECODE", b"EXTEND"))
    said = invoke("explain", tmp_path / "prefill", "--against", decoding).stdout
    assert said.startswith("The two are not of the same work, but step[EXTEND bs=1] against step[DECODE")
    (tmp_path / "alike").write_bytes(lzma.decompress(decoding.read_bytes()).replace(b"bs=1", b"bs=1 toks=9"))
    assert "same work" not in invoke("explain", tmp_path / "alike", "--against", decoding).stdout


def test_graphs_that_are_off_and_traces_that_are_swapped_are_pointed_out():
    slow, fast = (TRACES / f"{name}-plain.json.xz" for name in ("graphs-off", "healthy"))
    assert ["CUDA graphs are on" in invoke("explain", each).stdout for each in (slow, fast)] == [True, False]
    assert "swapped" in invoke("explain", fast, "--against", slow).stdout
    assert "swapped" not in invoke("explain", slow, "--against", fast).stdout


def test_two_traces_with_stacks_name_the_function_that_syncs():
    gain = explain("sync-stack", "healthy-stack")["gain"]
    assert (
        gain["calls_by_function"][
            "cudaDeviceSynchronize from event_loop_overlap in sglang/srt/managers/scheduler.py"
        ]
        == 1
    )


def test_the_cost_of_taking_stacks_is_not_taken_for_a_gain():
    assert not any(explain("healthy-stack", "healthy-plain")["gain"].values())


def test_overlapping_streams_count_once_and_work_goes_to_the_innermost_function():
    found = summarize(
        trace.read_trace(
            as_chunks(
                event("python_function", "/venv/vllm/model.py(1): outer", 0, 100),
                event("python_function", "/venv/vllm/model.py(9): inner", 15, 10),
                event("python_function", "torch/nn/module.py(5): _call", 19, 2),
                event("python_function", "vllm/other.py(1): on_another_thread", 19, 2, lane=2),
                *(event("cuda_runtime", "cudaLaunchKernel", at, 1) for at in (10, 20, 30)),
                event("kernel", "never launched", 0, 500, 0, correlation=99),
                event("kernel", "void gemm<1>(int)", 1000, 2000, 0, correlation=10),
                event("kernel", "ncclAllReduce", 2000, 2000, 0, correlation=20),
                event("kernel", "void gemm<2>(int)", 5000, 1000, 0, correlation=30),
            )
        )
    )
    assert (found.step_ms, found.busy_share, found.kernels_ms) == (5, 0.8, {"gemm": 3, "ncclAllReduce": 2})
    assert found.functions_ms == {"outer in vllm/model.py": 3, "inner in vllm/model.py": 2}
    assert found.parts_ms == {"matrix products": 3, "communication": 2, "waiting for the CPU": 1}


def test_memory_does_not_grow_with_the_file():
    filler = (json.dumps(event("cpu_op", "x" * 400, 0, 1)) + ",").encode() * 1000
    chunks = (filler if 0 < at < 60 else b"{}]}" if at else b'{"traceEvents": [' for at in range(61))
    tracemalloc.start()
    trace.read_trace(chunks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * len(filler)


def test_a_trace_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(trace, "MOST_EVENTS", 2)
    with pytest.raises(ToolError, match="Trace fewer steps"):
        trace.read_trace(as_chunks(*[event("kernel", "k", 0, 1)] * 3))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda whole: whole[:200_000], "cut short or damaged"),
        (lambda whole: gzip.compress(whole)[:30_000], "cut short or damaged"),
        (lambda whole: as_chunks(event("cpu_op", "aten::mm", 0, 1))[0], "no work on a GPU"),
        (lambda whole: b'{"traceEvents": [{"cat": "kernel", "dur": "long"}]}', "cut short or damaged"),
        (lambda whole: b"INFO the server is up\n", "is none"),
    ],
)
def test_what_is_no_whole_trace_gets_its_reason(tmp_path, content, message):
    good = TRACES / "healthy-plain.json.xz"
    (tmp_path / "bad").write_bytes(content(lzma.decompress(good.read_bytes())))
    done = invoke("explain", tmp_path / "bad", "--against", good)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
