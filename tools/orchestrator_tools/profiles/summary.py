"""Where one step's time went, and what a second trace has gained over a first."""

import re
from collections import Counter

import numpy as np
from pydantic import BaseModel

from orchestrator_tools.errors import ToolError
from orchestrator_tools.profiles.trace import CORRELATION, LANE, LENGTH, NAME, START, Rows, Trace

PARTS = {  # of the GPU's time, by a kernel's name; the first that fits
    "communication": r"nccl|all_?reduce|all_?gather|all_?to_?all|cross_device|deep_?ep",
    "copies": r"^memcpy|^memset",
    "attention": r"attn|attention|flash|fmha|mla|^_fwd_",
    "matrix products": r"gemm|gemv|nvjet|cublas|cutlass|matmul|marlin|moe",
}
WAITING, OTHER = "waiting for the CPU", "other kernels"
COUNTED = {
    "launches": r"Launch(Kernel|Cooperative)|GraphLaunch",
    "graph_launches": r"GraphLaunch",
    "syncs": r"Synchronize",
    "copies": r"Memcpy",
}
LEAST_MS, LEAST_SHARE, LEAST_CALLS = 0.05, 0.02, 0.5  # a smaller gain is noise

Figures = dict[str, float]


class Profile(BaseModel):
    """Every figure is for one step, on one card."""

    steps: int  # 0 if the trace marks none, and is taken as one
    step_mark: str | None = None  # the engine's own word for most of them
    step_ms: float
    busy_share: float
    has_stacks: bool  # taking them slows the CPU, and so lowers the busy share
    parts_ms: Figures
    calls: Figures
    kernels_ms: Figures
    functions_ms: Figures  # the GPU's time, by the engine's function that began the work
    calls_by_function: Figures


class Gain(BaseModel):
    """What takes longer, or happens more often, than in the reference. The largest comes first."""

    parts_ms: Figures
    kernels_ms: Figures
    functions_ms: Figures
    calls: Figures
    calls_by_function: Figures


def summarize(trace: Trace) -> Profile:
    # A step that was under way when tracing began has kernels, and no launch.
    work = trace.work[np.isin(trace.work[:, CORRELATION], trace.calls[:, CORRELATION])]
    if not work[:, LENGTH].any():
        raise ToolError("it holds no work on a GPU. Trace it with GPU activities on, while a request runs.")
    steps, cards = trace.steps or 1, np.unique(work[:, LANE])
    span, busy = (
        np.mean([_span_and_busy(work[work[:, LANE] == card]) for card in cards], axis=0) / 1000 / steps
    )
    milliseconds = work[:, LENGTH] / 1000 / steps / len(cards)
    kernels: Counter[str] = Counter()
    parts: Counter[str] = Counter({WAITING: span - busy})
    for name, spent in _sums(trace, work[:, NAME], milliseconds).items():
        kernels.update({_short(name): spent})
        parts.update(
            {next((part for part, known in PARTS.items() if re.search(known, name, re.I)), OTHER): spent}
        )

    callers = _callers(trace)
    by_correlation = np.argsort(trace.calls[:, CORRELATION])
    began_by = by_correlation[np.searchsorted(trace.calls[by_correlation, CORRELATION], work[:, CORRELATION])]
    calls, by_function = _counts(trace, callers)
    return Profile(
        steps=trace.steps,
        step_mark=trace.mark,
        step_ms=round(span, 3),
        busy_share=round(busy / span, 3),
        has_stacks=len(trace.frames) > 0,
        parts_ms=_ranked(dict(parts)),
        calls={name: round(calls[name] / steps, 2) for name in COUNTED},
        kernels_ms=_ranked(dict(kernels)),
        functions_ms=_ranked(_sums(trace, callers[began_by], milliseconds)),
        calls_by_function=_ranked({name: count / steps for name, count in by_function.items()}),
    )


def gained(reference: Profile, profile: Profile) -> Gain:
    """Functions are compared only if both have stacks, and the waiting only if both or neither has."""
    least_ms = max(LEAST_MS, LEAST_SHARE * reference.step_ms)

    def more(name: str, least: float) -> Figures:
        theirs, ours = getattr(reference, name), getattr(profile, name)
        gains = {key: value - theirs.get(key, 0) for key, value in ours.items()}
        return _ranked({key: value for key, value in gains.items() if value >= least})

    parts, both_have_stacks = more("parts_ms", least_ms), reference.has_stacks and profile.has_stacks
    if reference.has_stacks != profile.has_stacks:
        parts.pop(WAITING, None)
    return Gain(
        parts_ms=parts,
        kernels_ms=more("kernels_ms", least_ms),
        functions_ms=more("functions_ms", least_ms) if both_have_stacks else {},
        calls=more("calls", LEAST_CALLS),
        calls_by_function=more("calls_by_function", LEAST_CALLS) if both_have_stacks else {},
    )


def _span_and_busy(work: Rows) -> tuple[float, float]:
    """Streams overlap, so the time that any of them works is less than their sum."""
    in_order = work[np.argsort(work[:, START])]
    starts, reached = in_order[:, START], np.maximum.accumulate(in_order[:, START] + in_order[:, LENGTH])
    span = reached[-1] - starts[0]
    return span, span - np.maximum(starts[1:] - reached[:-1], 0).sum()


def _callers(trace: Trace) -> Rows:
    """For each call, the name of the innermost of the engine's functions around it; -1 with none."""
    callers = np.full(len(trace.calls), -1.0)
    for thread in np.unique(trace.frames[:, LANE]):
        own = np.flatnonzero(trace.calls[:, LANE] == thread)
        own = own[np.argsort(trace.calls[own, START])]
        frames = trace.frames[trace.frames[:, LANE] == thread]
        frames = frames[np.argsort(-frames[:, LENGTH])]  # so that an inner one overwrites an outer one
        first, last = (
            np.searchsorted(trace.calls[own, START], at)
            for at in (frames[:, START], frames[:, START] + frames[:, LENGTH])
        )
        for frame in np.flatnonzero(last > first):
            callers[own[first[frame] : last[frame]]] = frames[frame, NAME]
    return callers


def _counts(trace: Trace, callers: Rows) -> tuple[Counter[str], Counter[str]]:
    calls: Counter[str] = Counter()
    by_function: Counter[str] = Counter()
    pairs, counts = np.unique(
        np.column_stack([trace.calls[:, NAME], callers]).astype(int), axis=0, return_counts=True
    )
    for (call, caller), count in zip(pairs.tolist(), counts.tolist(), strict=True):
        kinds = [kind for kind, known in COUNTED.items() if re.search(known, trace.names[call])]
        calls.update(dict.fromkeys(kinds, count))
        if kinds and caller >= 0:
            by_function[f"{trace.names[call]} from {trace.names[caller]}"] += count
    return calls, by_function


def _sums(trace: Trace, names: Rows, values: Rows) -> Figures:
    sums = np.bincount(names[names >= 0].astype(int), values[names >= 0])
    return {trace.names[name]: float(sums[name]) for name in np.flatnonzero(sums)}


def _short(kernel: str) -> str:
    """Without its template's and its own arguments."""
    bare = kernel.removeprefix("void ").replace("(anonymous namespace)::", "")
    return re.split(r"<|(?<! )\(", bare)[0] or kernel


def _ranked(figures: Figures) -> Figures:
    return {name: round(value, 3) for name, value in sorted(figures.items(), key=lambda each: -each[1])}
