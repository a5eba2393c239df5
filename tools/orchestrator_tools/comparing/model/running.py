"""What it costs to run the model on the host, and running it within what the user approved."""

import json
import math
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from orchestrator_tools.comparing import quantization
from orchestrator_tools.comparing.model.weights import Weights
from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, Preview
from orchestrator_tools.errors import ToolError, UserError
from orchestrator_tools.host.values import Completed
from orchestrator_tools.server.launch import interpreter, run_like
from orchestrator_tools.supervisors.inside import on_the_host
from orchestrator_tools.values.launch import Launch

GIB = 1 << 30
BYTES = {"float32": 4, "bfloat16": 2}  # of a weight. The first that fits is taken.
LIBRARIES, SPARE = GIB, GIB
LONGEST, TOKENS, STEPS = 2200, 3200, 50  # of a fingerprint: its ledger, all its texts, and tokens written
SCORES = 3 * 4 * LONGEST**2  # bytes for each head: plain attention holds its scores three times over
START_S, FLOPS_A_THREAD, DISK_BYTES_S, MEMORY_BYTES_S = 20, 25e9, 200e6, 10e9
PATIENCE, LEAST_LIMIT_S = 10, 1800  # at the lowest priority, it waits for all other work
NAME_A_PYTHON = "Name a Python on the host that has both, with --reference-python PATH. Nothing is installed."


class Allowance(Args):
    memory_gib: float = Field(gt=0, allow_inf_nan=False, description="as server_compare gives it")
    minutes: int = Field(gt=0, le=100_000)


class Cost(BaseModel):
    memory_gib: float
    minutes: int
    dtype: str


def approval(purpose: str, allowed: Allowance) -> Preview:
    minutes = "a minute" if allowed.minutes == 1 else f"{allowed.minutes} minutes"
    return Preview(
        summary=f"Run the model in Transformers on the host, {purpose}: "
        f"{allowed.memory_gib:g} GiB of memory, for about {minutes}",
        warnings=["It takes no GPU, and half of the cores at the lowest priority."],
    )


def cost(context: Context, weights: Weights, most_gib: float = math.inf) -> Cost:
    """A UserError if it cannot run there."""
    room = _ask(context, {"job": "room"}, 60)
    if room["lacking"]:
        whose = context.site.reference_python or "The engine's Python"
        raise UserError(f"{whose} lacks {' and '.join(room['lacking'])}. {NAME_A_PYTHON}")
    model, free_gib = weights.sketch, max(0, room["free_bytes"] - SPARE) / GIB
    parameters = quantization.unpacked_parameters(model)
    heads = model.settings.get("num_attention_heads")
    working = LIBRARIES + SCORES * (heads if isinstance(heads, int) else 32)
    needs = {dtype: math.ceil(10 * (parameters * size + working) / GIB) / 10 for dtype, size in BYTES.items()}
    least = min(needs.values())
    if least > free_gib:
        raise UserError(
            f"The model does not fit: Transformers needs {least:g} GiB of memory for {weights.folder.path}, "
            f"and the host can spare {free_gib:.1f}. Compare with another server or an earlier run."
        )
    if least > most_gib:
        raise ToolError(f"The model needs {least:g} GiB of memory, and {most_gib:g} were approved.")
    dtype = next(dtype for dtype, gib in needs.items() if gib <= min(free_gib, most_gib))
    seconds = START_S + model.size_bytes / DISK_BYTES_S + STEPS * parameters * BYTES[dtype] / MEMORY_BYTES_S
    seconds += 2 * parameters * TOKENS / (FLOPS_A_THREAD * room["threads"])
    return Cost(memory_gib=needs[dtype], minutes=math.ceil(seconds / 60), dtype=dtype)


def run(context: Context, weights: Weights, allowed: Allowance, job: str, asked: Any) -> dict[str, Any]:
    """The answer, with the `dtype` that it was computed in."""
    launch, needed = context.server().launch, cost(context, weights, allowed.memory_gib)
    if needed.minutes > allowed.minutes:
        raise ToolError(
            f"The model takes about {needed.minutes} minutes, and {allowed.minutes} were approved."
        )
    folder = on_the_host(context, weights.folder) if _runs_outside(context, launch) else weights.folder
    # The launch's trust is in its own model, and in no other folder.
    is_trusted = weights.is_the_servers and launch.requested().get("--trust-remote-code") is True
    limit_s = max(LEAST_LIMIT_S, PATIENCE * 60 * needed.minutes)
    model = {"folder": folder.path, "dtype": needed.dtype, "is_trusted": is_trusted}
    context.progress("running the model in Transformers")
    answer = _ask(context, {"job": job, "model": model, "asked": asked, "limit_s": limit_s}, limit_s)
    if error := answer.get("error"):
        if "trust_remote_code" in error and not is_trusted:
            raise ToolError(
                f"{folder.path} brings code of its own, which the server's launch does not trust."
            )
        raise ToolError(
            f"Transformers could not run {folder.path}: {' '.join(error.split())[:400]} "
            "Try another --reference-python, or unquantized weights with --against model:FOLDER."
        )
    return answer | {"dtype": needed.dtype}


def _ask(context: Context, request: dict[str, Any], timeout_s: float) -> dict[str, Any]:
    done = _run_python(context, ["-B", "-c", _program(), json.dumps(request)], timeout_s)
    if done.code == 0 and (last := done.stdout.rstrip().rpartition("\n")[2]).startswith("{"):
        return dict(json.loads(last))
    if done.code is None:
        raise ToolError(f"Transformers did not finish in {timeout_s / 60:.0f} minutes. Try on an idler host.")
    said = done.stderr.strip().rpartition("\n")[2][:300]
    if request["job"] == "room":
        raise UserError(f"The Python for Transformers and PyTorch does not run: {said}. {NAME_A_PYTHON}")
    raise ToolError(f"Transformers ended with status {done.code}, as when memory runs out. {said}")


def _run_python(context: Context, words: list[str], timeout_s: float) -> Completed:
    """As the server's user, where that can be. Another Python does not get the engine's import paths."""
    launch, named = context.server().launch, context.site.reference_python
    if named:
        home = context.host.identity.home
        argv = [home + named[1:] if named.startswith("~/") else named, "-E", *words]
        if _runs_outside(context, launch):
            return context.host.run(argv, cwd="/", timeout_s=timeout_s)
        return run_like(context, launch, argv, timeout_s)
    if (own := interpreter(context, launch) if launch.adapter.is_python else None) is None:
        raise UserError(f"This server has no Python with Transformers and PyTorch. {NAME_A_PYTHON}")
    return run_like(context, launch, [*own[0], *words], timeout_s)


def _runs_outside(context: Context, launch: Launch) -> bool:
    return bool(context.site.reference_python) and launch.in_container


@cache
def _program() -> str:
    return Path(__file__).with_name("on_host.py").read_text()
