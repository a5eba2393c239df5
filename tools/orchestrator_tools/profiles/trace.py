"""What a summary needs of a trace. The file is read as a stream, and an event is kept as five numbers."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import ijson
import numpy as np
from numpy.typing import NDArray

from orchestrator_tools.errors import ToolError

MOST_EVENTS = 4_000_000  # that are kept, at 40 bytes each
ON_THE_GPU = ("kernel", "gpu_memcpy", "gpu_memset")
CALLS = ("cuda_runtime", "cuda_driver")
_STEP = re.compile(r"step\[|execute_context_")  # SGLang's mark and vLLM's
_VARIES = re.compile(r" (?!bs=)\w+=[^ \]]*|\(\d+\)")  # all of a mark but the stage and the batch
_ENGINES_FRAME = re.compile(r"(?:^|.*/)((?:sglang|vllm)/.*\.py)\(\d+\): (.*)")

Rows = NDArray[np.float64]
START, LENGTH, NAME, LANE, CORRELATION = range(5)
"""A row's columns. Times are in microseconds, and a lane is a card or a thread."""


@dataclass
class Trace:
    work: Rows  # kernels and copies
    calls: Rows  # into CUDA; one shares its correlation with the work that it began
    frames: Rows  # of the engine's own Python
    names: list[str]
    steps: int  # 0 if none is marked
    mark: str | None  # of most steps, which tells decoding from a prefill, and the batch


@dataclass
class _Kept:
    rows: dict[str, "array[float]"] = field(
        default_factory=lambda: {name: array("d") for name in ("work", "calls", "frames")}
    )
    numbers: dict[str, int] = field(default_factory=dict)  # of names and of lanes
    marks: Counter[str] = field(default_factory=Counter)
    count: int = 0

    def add(self, event: dict[str, Any]) -> None:
        kind, name = event.get("cat"), str(event.get("name"))
        if kind == "user_annotation" and _STEP.match(name):
            self.marks[_VARIES.sub("", name)] += 1
        elif kind in ON_THE_GPU:
            self._keep("work", event, name, event["pid"])
        elif kind in CALLS:
            self._keep("calls", event, name, (event["pid"], event["tid"]))
        elif kind == "python_function" and (frame := _ENGINES_FRAME.match(name)):
            # Without its line, which any patch above it would move.
            self._keep("frames", event, f"{frame[2]} in {frame[1]}", (event["pid"], event["tid"]))

    def _keep(self, table: str, event: dict[str, Any], name: str, lane: object) -> None:
        self.count += 1
        if self.count > MOST_EVENTS:
            raise ToolError(
                f"it has over {MOST_EVENTS:,} kernels, calls and frames. Trace fewer steps; five will do."
            )
        numbers = [self.numbers.setdefault(each, len(self.numbers)) for each in (name, str(lane))]
        correlation = event.get("args", {}).get("correlation", -1)
        self.rows[table].extend((event["ts"], event["dur"], *numbers, correlation))


def read_trace(chunks: Iterable[bytes]) -> Trace:
    """A ToolError's words go on from "since"."""
    kept, parsed = _Kept(), ijson.sendable_list()
    parser = ijson.items_coro(parsed, "traceEvents.item", use_float=True)
    try:
        for chunk in filter(None, chunks):  # the parser takes an empty one for the end
            parser.send(chunk)
            for event in parsed:
                if "dur" in event:
                    kept.add(event)
            parsed.clear()
        parser.close()
    except (ijson.JSONError, LookupError, TypeError, AttributeError):
        raise ToolError(
            "it is cut short or damaged. Copy it again once the profiler has written all of it."
        ) from None
    work, calls, frames = (np.frombuffer(rows).reshape(-1, 5) for rows in kept.rows.values())
    return Trace(
        work,
        calls,
        frames,
        list(kept.numbers),
        kept.marks.total(),
        max(kept.marks, key=kept.marks.__getitem__, default=None),
    )
