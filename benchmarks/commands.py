"""Each command on a small and a large input, by every way in: `python -m benchmarks.commands`.

The command line and `chat -m` start anew each time. MCP's server is already up, as an agent has it.
"""

import gzip
import json
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import anyio
from mcp import Client, StdioServerParameters

from benchmarks.speed import lab_in
from orchestrator.lab.checkout import git
from tests.support import parts, recordings
from tests.support.mcp_client import finish
from tests.support.running import COMMAND, environment

LOG = Path(__file__).parents[1] / "tests/logs/healthy/sglang-1.0.1-gpu.log.gz"
LARGE_BYTES, EVENTS, RUNS = 200_000_000, 20_000, 300
Row = tuple[str, dict[str, Any], str]  # a tool, its arguments, and its peer in a shell


def seconds(folder: Path, *words: object) -> float:
    began = time.monotonic()
    done = subprocess.run(
        list(map(str, words)), env=environment(folder), stdin=subprocess.DEVNULL, capture_output=True
    )
    if done.returncode > 1:
        raise RuntimeError(f"{words} failed: {done.stderr[-1000:]!r}")
    return time.monotonic() - began


def on_a_host(log: Path, tree: Path) -> list[Row]:
    path = {"path": str(tree)}
    return [
        ("ssh_exec", {"command": f"cat {log}"}, f"cat {log} > /dev/null"),
        ("file_read", {"path": str(log)}, f"head -n 400 {log}"),
        ("explain", {"path": str(log)}, f"grep -ic error {log}"),
        ("grep", path | {"pattern": "def forward"}, f"grep -rn 'def forward' {tree}"),
        ("debug_print_find", path, f"grep -rn 'print(' {tree}"),
        ("diff_read", path, f"git -C {tree} diff"),
        ("git_suspects", path, f"git -C {tree} status"),
    ]


def inputs(folder: Path, size: str) -> tuple[Path, Path]:
    """A log, and a checkout with edits."""
    text, log, tree = gzip.decompress(LOG.read_bytes()), folder / f"{size}.log", folder / size
    log.write_bytes(text * (LARGE_BYTES // len(text) if size == "large" else 1))
    source = parts.wheel_source("sglang", "1.0.1") / "sglang"
    shutil.copytree(source if size == "large" else source / "srt/speculative", tree)
    for words in (["init"], ["add", "."], ["commit", "--quiet", "--message", "Release"]):
        git(tree, *words)
    for file in sorted(tree.rglob("*.py"))[::20]:
        file.write_text(file.read_text() + "\n# An edit.\n")
    return log, tree


async def by_every_way(folder: Path, lab: Path) -> None:
    target = ["--lab", str(lab)]
    server = StdioServerParameters(
        command=COMMAND[0], args=[*COMMAND[1:], "mcp", *target], env=environment(folder)
    )
    rows = [("", ("ssh_exec", {"command": "true"}, "true"))]
    rows += [(size, row) for size in ("small", "large") for row in on_a_host(*inputs(folder, size))]
    print(f"{'seconds':<26}{'shell':>8}{'command':>8}{'chat':>8}{'MCP':>8}")
    async with Client(server) as client:
        await finish(client, "server_inspect")
        for size, (tool, args, peer) in rows:
            given = json.dumps(args)
            taken = [
                seconds(folder, "sh", "-c", peer),
                seconds(folder, *COMMAND, "tool", tool, "--args", given, *target),
                seconds(folder, *COMMAND, "chat", "-m", f"/tool {tool} {given}", *target),
            ]
            began = time.monotonic()
            reply = await finish(client, "more_tools", name=tool, args=args)
            if not reply["ok"]:
                raise RuntimeError(reply)
            show(f"{tool} {size}", *taken, time.monotonic() - began)


async def whole_jobs(folder: Path) -> None:
    """Each way gets a lab of its own, since a run mends it."""
    jobs = {
        "doctor": ("doctor", {}),
        "run low_accept_length": ("run_playbook", {"name": "low_accept_length"}),
    }
    for typed, (function, args) in jobs.items():
        taken = []
        for way in ("command", "chat", "mcp"):
            with lab_in(folder / f"{function}-{way}", "two-faults") as lab:
                own, target = lab.folder.parent, ["--lab", str(lab.folder)]
                if way != "mcp":
                    words = shlex.split(typed) if way == "command" else ["chat", "-m", f"/{typed}"]
                    taken.append(seconds(own, *COMMAND, *words, *target))
                    continue
                words = [*COMMAND[1:], "mcp", *target]
                server = StdioServerParameters(command=COMMAND[0], args=words, env=environment(own))
                async with Client(server) as client:
                    began = time.monotonic()
                    await finish(client, function, **args)
                    taken.append(time.monotonic() - began)
        show(typed, None, *taken)


def on_records(folder: Path) -> None:
    for size, events, runs in (("small", 100, 1), ("large", EVENTS, RUNS)):
        run = recordings.stored(folder / f"{size}-run", recordings.long_run(events))
        for number in range(runs):
            shutil.copytree(recordings.TWO_FAULTS, folder / f"{size}-runs/20270101-000000-{number:04x}")
        for name, *words in (
            ("replay", "replay", run),
            ("replay --html", "replay", run, "--html", folder / f"{size}.html"),
            ("runs", "runs", "--transcripts", folder / f"{size}-runs"),
        ):
            show(f"{name} {size}", None, seconds(folder, *COMMAND, *words))
    search = recordings.stored(folder / "search", recordings.on_an_h200("search"))
    for name, *words in (
        ("replay --check", "replay", search, "--check"),
        ("learn", "learn", search, "-o", folder / "learnt.yaml"),
        ("check", "check", "throughput_regression"),
    ):
        show(name, None, seconds(folder, *COMMAND, *words))


def show(what: str, *taken: float | None) -> None:
    print(f"{what:<26}" + "".join(" " * 8 if each is None else f"{each:8.2f}" for each in taken), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        with lab_in(Path(scratch), "healthy") as healthy:
            anyio.run(by_every_way, Path(scratch), healthy.folder)
        anyio.run(whole_jobs, Path(scratch))
        on_records(Path(scratch))
