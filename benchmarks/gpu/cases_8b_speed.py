"""Eleven slowdowns of the 8B, with no baseline. Their key was written before any of them was run.

`big_NAME` marks a check-up. `big_NAME_mended` also runs the command that it names. The two that need
no launch of their own are part of `big_sound`.
"""

import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.gpu import planting, turns
from benchmarks.gpu.cases import CASES, FIXED, case
from benchmarks.gpu.cases_8b import Big, ask, big, marked
from benchmarks.gpu.score import Key, Mark, against_the_key

DOWN = "        x, _ = self.down_proj(x)\n"
RAN = "                batch_result = self.run_batch(batch)\n                # Fence result"
COPY = ("models/llama.py", DOWN, f"        self.gate_up_proj.weight.clone()\n{DOWN}")
SYNC = ("managers/scheduler.py", RAN, RAN.replace("\n", "\n                torch.cuda.synchronize()\n"))
BATCH = "--max-running-requests 32 --cuda-graph-max-bs-decode 32"
SOUND_SHARE = (0.55, 0.8)
CLIENTS = 24


@contextmanager
def pinned_beside_a_spinner(server: Big) -> Iterator[None]:
    core = {max(os.sched_getaffinity(0))}
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            for pid in [*server.pids(), spinner.pid]:
                for thread in os.listdir(f"/proc/{pid}/task"):
                    os.sched_setaffinity(int(thread), core)
            yield
        finally:
            spinner.kill()


@dataclass(frozen=True)
class Slowdown:
    finding: str  # that `doctor` must have
    says: str  # in its evidence
    also_true: tuple[str, ...] = ()
    cause: str | None = None  # that the command which it names must confirm; None if no restart mends it
    names: str = ""  # in that run's report
    launch: dict[str, Any] = field(default_factory=dict)
    edits: tuple[tuple[str, str, str], ...] = ()
    beside: Callable[[Big], AbstractContextManager[Any]] | None = None
    needs_a_turn: bool = True


LATE = ("prefill-far-from-ceiling",)
CROWDED = ("gpu-shared", "cores-shared", *LATE)
SLOWDOWNS = {
    "graphs_off": Slowdown(
        "graphs-off",
        "of the ceiling",
        CROWDED,
        "graphs-off",
        launch={"flags": "--disable-decode-cuda-graph"},
        needs_a_turn=False,
    ),
    "native": Slowdown(
        "graphs-overruled",
        "torch native",
        CROWDED,
        "graphs-overruled",
        launch={"attention": "torch_native"},
        needs_a_turn=False,
    ),
    "blocking": Slowdown(
        "debug-variables",
        "CUDA_LAUNCH_BLOCKING",
        cause="debug-variables",
        launch={"env": {"CUDA_LAUNCH_BLOCKING": "1"}},
    ),
    "float32": Slowdown("float32", "float32", LATE, "float32", launch={"flags": "--dtype float32"}),
    "copy": Slowdown(
        "far-from-ceiling", "of the ceiling", cause="slow-function", names="LlamaMLP.forward", edits=(COPY,)
    ),
    "sync": Slowdown("far-from-ceiling", "of the ceiling", cause="slow-local-change", edits=(SYNC,)),
    "neighbour": Slowdown("gpu-shared", "process", LATE, beside=lambda _: planting.neighbour(planting.BUSY)),
    "small_chunks": Slowdown(
        "small-prefill-batch",
        "takes 64",
        cause="small-prefill-batch",
        launch={"flags": "--chunked-prefill-size 64"},
    ),
    "small_graphs": Slowdown(
        "graphs-miss-batch",
        "cover 4",
        cause="graphs-miss-batch",
        launch={"batch": BATCH.replace("decode 32", "decode 4")},
    ),
    "small_pool": Slowdown(
        "small-cache",
        "2100 tokens",
        cause="small-cache",
        launch={"memory": "--mem-fraction-static 0.97 --max-total-tokens 2100"},
    ),
    "pinned": Slowdown(
        "cores-shared", "process", ("too-many-threads", *LATE), beside=pinned_beside_a_spinner
    ),
}


def check_up(server: Big, label: str, *words: object) -> tuple[Mark, dict[str, Any], dict[str, Any]]:
    """Its mark, its result, and its faults and warnings by id."""
    mark, result = ask(server, label, "doctor", *words)
    mark.figure = f"share {result.get('figures', {}).get('ceiling_share')}"
    found = {each["id"]: each for each in result.get("findings", []) if each["severity"] != "note"}
    return mark, result, found


def slowed(slowdown: Slowdown, folder: Path, port: int, *, mend: bool) -> Iterator[Mark]:
    server = replace(
        big(folder, folder.name, port, edits=slowdown.edits), **{"batch": BATCH} | slowdown.launch
    )
    with turns.started(server):
        with turns.for_a_check_up() if slowdown.needs_a_turn else turns.beside_the_starts(server):
            mark, finding = sought(server, slowdown)
        yield mark
        if mend and finding:
            with turns.for_a_timed_run(server):
                yield mended(server, finding["next"], slowdown)


def sought(server: Big, slowdown: Slowdown) -> tuple[Mark, dict[str, Any] | None]:
    mark, _, found = check_up(server, "doctor")
    finding = found.get(slowdown.finding)
    if finding is None or slowdown.says not in finding["evidence"]:
        mark.wrong.append(f"missed {slowdown.finding}")
    mark.wrong += [f"falsely named {id}" for id in found.keys() - {slowdown.finding, *slowdown.also_true}]
    return marked(mark), finding


def mended(server: Big, command: str, slowdown: Slowdown) -> Mark:
    words = shlex.split(command.replace(f"--local --port {server.port}", ""))[1:]
    mark, result = ask(server, "run", *words, "--yes")
    if "outcome" in result:
        mark.outcome, mark.restarts = result["outcome"], result["restarts"]
        mark.figure = f"{result['metric']} {result['before']} -> {result['after']}"
        report = (Path(result["transcript"]).parent / "report.md").read_text()
        mark.wrong += against_the_key(
            Key(FIXED, (slowdown.cause,), says=slowdown.names, most_restarts=8), result, report
        )
    return marked(mark)


@case
def big_sound(folder: Path, port: int) -> Iterator[Mark]:
    """No finding, whether idle, under a load of ours, or in live traffic. Then it gets bad neighbours."""
    server = replace(big(folder, folder.name, port, "--enable-metrics"), batch=BATCH)
    with turns.started(server):
        for label, words in (("idle", ()), ("loaded", ("--var", f"concurrency={CLIENTS}")), ("live", ())):
            traffic = planting.clients(server, CLIENTS) if label == "live" else nullcontext()
            with turns.for_a_check_up(), traffic:
                mark, result, found = check_up(server, label, *words)
            mark.wrong += [f"falsely named {id}" for id in found]
            share = result.get("figures", {}).get("ceiling_share", 0)
            if label != "live" and not SOUND_SHARE[0] < share < SOUND_SHARE[1]:
                mark.wrong.append("its share of the ceiling is off")
            yield marked(mark)
        for name, slowdown in SLOWDOWNS.items():
            if slowdown.beside:
                apart = replace(server, folder=folder / name)  # from the runs that would be its baseline
                apart.folder.mkdir()
                with turns.for_a_check_up(), slowdown.beside(server):
                    yield sought(apart, slowdown)[0]


for name, each in SLOWDOWNS.items():
    if not each.beside:
        CASES[f"big_{name}"] = partial(slowed, each, mend=False)
    if each.cause:
        CASES[f"big_{name}_mended"] = partial(slowed, each, mend=True)
