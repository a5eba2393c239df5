"""Where each of a server's processes is, with the equal ones grouped and the odd one out named."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context, together
from orchestrator_tools.host.values import Process
from orchestrator_tools.server.launch import run_like
from orchestrator_tools.values.server import Server

MOST_PROCESSES, MOST_FRAMES = 128, 15
_FORK = "multiprocessing/process.py"
_HELPER = re.compile(r"resource_tracker|compile_worker|forkserver")
_WAITS_FOR_PEERS = re.compile(r"(?i)all_?(reduce|gather|to_all)|broadcast|barrier|reduce_scatter|\bi?recv\b")


class StackGroup(BaseModel):
    processes: list[str]
    frames: list[str] = Field(description="of the main thread, the innermost first")


class Stacks(BaseModel):
    groups: list[StackGroup] = []
    odd_one_out: str | None = Field(None, description="the rank that is not where the others are, and where")
    frozen: list[str] = Field([], description="processes that a signal or a debugger has stopped")
    problem: str | None = Field(None, description="why there are no Python stacks")

    @property
    def text(self) -> str:
        lines = [f"The odd one out is {self.odd_one_out}."] if self.odd_one_out else []
        for group in self.groups:
            lines += [f"{', '.join(group.processes)}:", *(f"    {frame}" for frame in group.frames)]
        return "\n".join([*lines, self.problem] if self.problem else lines)


@dataclass(frozen=True)
class Sample:
    process: Process
    frames: list[str]
    problem: str | None = None

    @property
    def title(self) -> str:
        """Workers retitle themselves. Other arguments are left out, since they may hold secrets."""
        first = self.process.argv[0] if self.process.argv else ""
        return first.strip() if "::" in first else self.process.name

    @property
    def label(self) -> str:
        return f"{self.title} (process {self.process.pid})"

    @property
    def place(self) -> tuple[str, ...]:
        """Without line numbers, which move while a rank spins in a wait."""
        return tuple(re.sub(r":\d+\)$", ")", frame) for frame in self.frames)


def take_stacks(context: Context, server: Server) -> Stacks:
    """It only reads: py-spy does not pause the process."""
    is_python = server.launch.adapter.is_python
    py_spy = _find_py_spy(context, server) if is_python else None
    members = [process for process in server.tree if not _HELPER.search(" ".join(process.argv))]
    # Workers first, since the parent only waits for them.
    ordered = [*members[1:MOST_PROCESSES], *members[:1]]
    stacks = grouped(together(*(partial(_sample, context, process, py_spy) for process in ordered)))
    if is_python and not py_spy:
        stacks.problem = "No Python stacks: py-spy is not installed on the host (pip install py-spy)."
    return stacks


def grouped(samples: list[Sample]) -> Stacks:
    return Stacks(
        groups=[
            StackGroup(processes=[each.label for each in group], frames=group[0].frames[:MOST_FRAMES])
            for group in _by_place([sample for sample in samples if sample.frames])
        ],
        odd_one_out=_odd_one_out(samples),
        frozen=[sample.label for sample in samples if sample.process.stopped],
        problem=next((sample.problem for sample in samples if sample.problem), None),
    )


def _by_place(samples: list[Sample]) -> list[list[Sample]]:
    """The smallest group first."""
    places = defaultdict(list)
    for sample in samples:
        places[sample.place].append(sample)
    return sorted(places.values(), key=len)


def _odd_one_out(samples: list[Sample]) -> str | None:
    """Only ranks are compared, which have one title but for its numbers."""
    peers = defaultdict(list)
    for sample in samples:
        if sample.frames and not sample.problem and re.search(r"::.*\d", sample.title):
            peers[re.sub(r"\d+", "", sample.title)].append(sample)
    for ranks in peers.values():
        groups = _by_place(ranks)
        not_waiting = [group for group in groups if not _WAITS_FOR_PEERS.search(" ".join(group[0].frames))]
        if len(groups) > 1 and len(not_waiting) == 1:
            odd = not_waiting[0]
        elif len(groups) == 2 and len(groups[0]) < len(groups[1]):
            odd = groups[0]
        else:
            continue
        return f"{' and '.join(sample.label for sample in odd)}, in {odd[0].frames[0]}"
    return None


def _find_py_spy(context: Context, server: Server) -> str | None:
    beside = f"{server.launch.argv[0].rpartition('/')[0]}/py-spy"
    find = ["/bin/sh", "-c", 'command -v py-spy || command -v "$0"', beside]
    # It is run on the host, so one in the server's container is of no use.
    in_its_path = "" if server.launch.in_container else run_like(context, server.launch, find).stdout.strip()
    return in_its_path or context.host.run(find).stdout.strip() or None


def _sample(context: Context, process: Process, py_spy: str | None) -> Sample:
    problem = None
    if py_spy:
        command = [py_spy, "dump", "--json", "--nonblocking", "--pid", str(process.pid)]
        done = context.host.run(command, timeout_s=20)
        if frames := _main_thread(done.stdout):
            return Sample(process, frames)
        said = next(iter((done.stderr or done.stdout).strip().splitlines()), "no answer")
        problem = f"py-spy could not read process {process.pid}: {said[:200]}"
    if process.stopped:
        return Sample(process, ["stopped by a signal"], problem)
    waits_in = context.host.run(["cat", f"/proc/{process.pid}/wchan"]).stdout.strip("0\n")
    return Sample(process, [f"in the kernel's {waits_in}"] if waits_in else [], problem)


def _main_thread(dump: str) -> list[str]:
    try:
        threads = json.loads(dump)
    except ValueError:
        return []
    main = min(threads, key=lambda thread: thread["thread_name"] != "MainThread", default=None)
    # Below a worker's own entry lie only the frames of the parent that forked it.
    frames = takewhile(lambda f: not f["filename"].endswith(_FORK), main["frames"] if main else [])
    return [f"{frame['name']} ({frame['short_filename']}:{frame['line']})" for frame in frames]
