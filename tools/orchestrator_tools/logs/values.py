"""What the log reader returns."""

import re
from typing import Literal

from pydantic import BaseModel, Field

Cause = Literal[
    # The launch
    "removed-flag",
    "unknown-flag",
    "bad-value",
    "bad-variable",
    "over-limit",
    "context-too-long",
    "draft-context",
    "bad-tensor-parallel",
    "indivisible-shape",
    "needs-flash-attention",
    "quantization-mismatch",
    "tree-unsupported",
    "unsupported-dtype",
    "wrong-speculative-method",
    "remote-code",
    # The model
    "model-missing",
    "model-damaged",
    "missing-shard",
    "weights-mismatch",
    "model-config",
    "lora-adapter",
    "unknown-architecture",
    "missing-eagle3-methods",
    "vocabulary-mismatch",
    "chat-template",
    "grammar",
    # Memory
    "out-of-memory",
    "no-kv-room",
    "graph-capture",
    "gpu-occupied",
    "host-memory",
    "shared-memory",
    "killed",
    # The installation and the machine
    "import-error",
    "missing-library",
    "stale-cache",
    "toolchain",
    "driver-mismatch",
    "unsupported-gpu",
    "illegal-instruction",
    "no-gpu",
    "gpu-fault",
    "port-taken",
    "proxy",
    "network",
    "nccl",
    "rank-network",
    "ray-cluster",
    "rpc-peer",
    "start-method",
    "disk-full",
    "permission",
    "process-limit",
    "stopped-from-outside",
    # While serving
    "collective-timeout",
    "watchdog",
    "kv-cache-full",
    "not-a-number",
    "request-too-long",
    "kv-transfer",
    "bad-request",
    "media-input",
    "output-parsing",
    # How it failed, and not why
    "illegal-memory-access",
    "assertion",
    "segfault",
    "kernel-failed",
    "unsupported",
    "refused-settings",
    "compile-failed",
    "shape-mismatch",
    "dtype-mismatch",
    "interface-mismatch",
    "unknown",
    # Wrong without an error. Only `explain` gives these in an error's place.
    "start-hangs",
    "cpu-fallback",
    "setting-ignored",
    "warning",
]

_VARYING = [
    (re.compile(r"\b0x[0-9a-fA-F]+\b|\b[0-9a-f]{8}[0-9a-f-]{4,}\b"), "N"),
    (re.compile(r"(?<![\w.])(?:/[\w.+@-]+)+/"), ""),
    (re.compile(r"(?<![A-Za-z_\d])\d+(?:[.:]\d+)*(?: ?[KMGT]i?B| bytes)?"), "N"),
    (re.compile(r"\s+"), " "),
]


class Advice(BaseModel):
    """A change to the launch, as arguments for server_restart."""

    set: dict[str, bool | int | float | str] = {}
    unset: list[str] = []
    env: dict[str, str | None] = {}


class LogError(BaseModel):
    cause: Cause
    line: str
    remedy: str
    number: int | None = Field(None, description="the line's number in the text that was read")
    rank: str | None = None
    frame: str | None = Field(None, description="the innermost one in the engine's source")
    traceback: str | None = None
    failure: str = Field("", description="equal for the same error in another run")
    fatal: bool = Field(True, description="false if the server went on serving")
    only_how: bool = Field(False, description="the cause says how it failed, and not why")
    only_consequence: bool = Field(False, description="the error behind this line is not in the log")
    loading_weights: bool = Field(False, description="memory ran out before the weights were in")
    flag: str | None = Field(None, description="the flag or variable at fault, if the error names it")
    replacement: list[str] = Field([], description="the flags that the error names in its place")
    instead: str | None = Field(None, description="its own words on what to use in its place")
    limit: int | None = Field(None, description="the bound that the error names, such as a context length")
    advice: Advice | None = Field(None, description="the message's own remedy, unless it lowers security")


class LogWarning(BaseModel):
    cause: Cause
    severity: Literal["fault", "warning", "note"] = Field(
        description="fault: what was asked for is not in force; warning: it tells of harm"
    )
    line: str
    number: int
    times: int = 1
    setting: str | None = Field(None, description="the flag or variable that is not in force")
    remedy: str


class Reading(BaseModel):
    engine: Literal["sglang", "vllm", "llamacpp"] | None
    error: LogError | None = Field(description="null if the latest start has none")
    earlier_error: LogError | None = Field(description="what ended the process before the latest start")
    survived: list[LogError] = Field(description="errors since the ready line, after which it served on")
    warnings: list[LogWarning] = Field(description="the latest start's, less routine ones; worst first")
    ending: LogError | None = Field(description="a signal that it obeyed, or where an unfinished start stops")
    was_up: bool | None = Field(description="the latest start got as far as serving; null if it is cut off")
    shut_down: bool = Field(description="it began an orderly stop")
    in_flight: int | None = Field(description="requests running, as last logged before the error")


def failure_code(message: str) -> str:
    """A message without the sizes, ids, addresses and folders that differ from one run to the next."""
    message = message[:1000]
    for pattern, stand_in in _VARYING:
        message = pattern.sub(stand_in, message)
    return message.strip()[:120]
