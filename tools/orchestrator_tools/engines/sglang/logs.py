"""The lines of SGLang's log that we read."""

import ast
import re
from contextlib import suppress
from typing import Any

from orchestrator_tools.engines.logs import Line, plain
from orchestrator_tools.engines.sglang.flags import NEW, OLD

SERVER_ARGS = Line("server_args={rest}")
LOADED_CLASS = Line("Load weight end. {}type={word}")
CONTEXT = Line("context_len={n}")
MAX_RUNNING = Line("max_prefill_tokens={}max_running_requests={n}")
CACHE_TOKENS = Line("max_total_num_tokens={n}")
GRAPHS_OFF = Line("Cuda graph is disabled because {rest}")
ACCEPT_LENGTH = Line("accept len: {n}")
OTHER_ACCEPT_LENGTH = Line("block accept len: {n}", NEW)  # DSpark's, before its cap
CACHE_TYPE = Line("is allocated{}. dtype: {word}", NEW)
OLD_CACHE_TYPE = Line("Using KV cache dtype: {word}", OLD)


def accept_lengths(log: str) -> list[float]:
    return [float(length) for length in ACCEPT_LENGTH.all(OTHER_ACCEPT_LENGTH.pattern.sub("", plain(log)))]


def fp8_cache(log: str) -> str | None:
    """`auto` means FP8 if the checkpoint says so, and only the log tells."""
    allocated = CACHE_TYPE.first(log) or OLD_CACHE_TYPE.first(log) or ""
    found = re.search(r"float8_(e\dm\d)", allocated)
    return f"fp8_{found[1]}" if found else None


def logged_args(log: str) -> dict[str, Any]:
    """The plain values in `ServerArgs(a=1)` (0.5.9) or `{'a': 1}` (1.0.1), for when no route answers."""
    args: dict[str, Any] = {}
    for name, text in re.findall(r"(\w+)(?:=|': )('[^']*'|[\w.+-]+(?=[,)}]))", SERVER_ARGS.first(log) or ""):
        with suppress(ValueError, SyntaxError):
            args.setdefault(name, ast.literal_eval(text))
    return args
