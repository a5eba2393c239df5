"""`benchmark` beside each engine's own figures: `python -m benchmarks.accuracy [llamacpp sglang vllm]`."""

import json
import re
import shlex
import sys
import tempfile
from pathlib import Path

from tests.support import llama
from tests.support.cpu_engines.servers import SGLANG, VLLM, self_draft, serve
from tests.support.running import as_json

REQUESTS, TOKENS = 4, 96


def ours(folder: Path, port: int, prefix: list[str] | None = None) -> dict:
    target = ["--local", "--port", port, *(["--exec-prefix", shlex.join(prefix)] if prefix else [])]
    arguments = json.dumps({"requests": REQUESTS, "max_tokens": TOKENS})
    return as_json(folder, "tool", "benchmark", "--args", arguments, *target, timeout=900)["result"]


def compare(engine: str, figure: str, mine: float, theirs: float) -> None:
    print(f"{engine} {figure}: ours {mine:.3f}, its own {theirs:.3f}, {mine / theirs - 1:+.1%}")


def llamacpp(folder: Path) -> None:
    """Its log: each request's decoding time, and running totals of drafts and accepted tokens."""
    flags = [*llama.model_flags("360M", draft="135M"), "--spec-draft-n-max", "4", "--spec-draft-p-min", "0"]
    with llama.llama_server(folder, *flags) as server:
        result, log = ours(folder, server.port), server.log.read_text()
    times = [
        (float(ms), int(n)) for ms, n in re.findall(r"(?<!prompt) eval time = *([\d.]+) ms / *(\d+)", log)
    ][-REQUESTS:]
    compare(
        "llama-server", "tok/s", result["tok_s"], 1000 * sum(n for _, n in times) / sum(ms for ms, _ in times)
    )
    totals = [(int(d), int(a)) for d, a in re.findall(r"#gen drafts = *(\d+).*#acc tokens = *(\d+)", log)]
    drafts, accepted = (last - first for last, first in zip(totals[-1], totals[-1 - REQUESTS], strict=True))
    compare("llama-server", "accept length", result["accept_length"], 1 + accepted / drafts)


def total(metrics: str, name: str) -> float:
    return sum(map(float, re.findall(rf"^{name}(?:\{{.*\}})? (\S+)$", metrics, re.MULTILINE)))


def sglang(folder: Path) -> None:
    """Its metrics and server info, which take in our short warm-up too."""
    with serve(
        SGLANG, folder, *self_draft(steps=3), "--enable-metrics", "--decode-log-interval", "1"
    ) as server:
        result = ours(folder, server.port, server.exec_prefix)
        metrics, info = server.request("/metrics"), json.loads(server.request("/server_info"))
    gaps = [total(metrics, f"sglang:inter_token_latency_seconds_{part}") for part in ("count", "sum")]
    compare("SGLang", "tok/s", result["tok_s"], gaps[0] / gaps[1])
    compare(
        "SGLang",
        "accept length",
        result["accept_length"],
        info["internal_states"][0]["avg_spec_accept_length"],
    )


def vllm(folder: Path) -> None:
    """Its metrics. It cannot speculate on a CPU."""
    with serve(VLLM, folder) as server:
        result, metrics = ours(folder, server.port, server.exec_prefix), server.request("/metrics")
    gaps = [total(metrics, f"vllm:inter_token_latency_seconds_{part}") for part in ("count", "sum")]
    compare("vLLM", "tok/s", result["tok_s"], gaps[0] / gaps[1])


if __name__ == "__main__":
    for name in sys.argv[1:] or ["llamacpp", "sglang", "vllm"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"llamacpp": llamacpp, "sglang": sglang, "vllm": vllm}[name](Path(scratch))
