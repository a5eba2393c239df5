"""Our own time, each figure beside its peer: `python -m benchmarks.speed [NAME ...]`, on an idle machine."""

import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.lab import SCENARIOS, Lab
from orchestrator.lab.lab import READY_LINE
from tests.support.proxy import Proxy
from tests.support.running import COMMAND, environment, events_of
from tests.support.sshd import Sshd

ROUND_TRIP_S = 0.05


@contextmanager
def lab_in(folder: Path, scenario: str, start_seconds: float = 0) -> Iterator[Lab]:
    lab = Lab.create(SCENARIOS[scenario], folder / scenario, start_seconds)
    try:
        yield lab
    finally:
        lab.down()


def start(folder: Path, *words: object, command: list[str] = COMMAND) -> subprocess.Popen[str]:
    argv = [*command, "run", "low_accept_length", "--json", *map(str, words)]
    return subprocess.Popen(
        argv,
        env=environment(folder),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )


def help_time(folder: Path) -> None:
    commands = [
        [str(Path(sys.executable).with_name("orchestrator")), "--help"],
        [sys.executable, "-c", "import typer, rich"],
    ]
    times: list[list[float]] = [[], []]
    for _ in range(30):
        for argv, taken in zip(commands, times, strict=True):
            began = time.perf_counter()
            subprocess.run(argv, capture_output=True, check=True)
            taken.append(time.perf_counter() - began)
    ours, peer = map(statistics.median, times)
    print(f"--help: {ours * 1000:.0f} ms; typer and rich: {peer * 1000:.0f} ms; {ours / peer:.2f} times")


def first_run(folder: Path) -> None:
    began, run, peak = time.time(), start(folder), 0
    while run.poll() is None:
        peak = max(peak, sum(map(memory_kb, processes_of(folder))))
        time.sleep(0.25)
    result = json.loads(run.communicate()[0])
    words = f"{result['outcome']} with {result['restarts']} restarts"
    print(
        f"default run: {words} in {time.time() - began:.1f} s; {peak / 1024:.0f} MB at most, the lab included"
    )


def processes_of(folder: Path) -> Iterator[Path]:
    """Ours have the folder in their environment, and the lab's work in it."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if bytes(folder) in (process / "environ").read_bytes() + bytes((process / "cwd").readlink()):
                yield process


def memory_kb(process: Path) -> int:
    with suppress(OSError, TypeError):
        return int(re.search(r"^Pss: +(\d+)", (process / "smaps_rollup").read_text(), re.MULTILINE)[1])
    return 0


def to_ranked(folder: Path) -> None:
    """From the first byte to sshd until the hypotheses are ranked, less the measurement."""
    with lab_in(folder, "two-faults") as lab, Sshd(folder) as sshd:

        def once(round_trip_s: float) -> float:
            with Proxy(sshd.port, round_trip_s) as proxy:
                sshd.write_config(folder / "config", Port=proxy.port)
                target = ["--host", sshd.alias, "--ssh-config", folder / "config", "--port", lab.port]
                run = start(folder, *target, "--read-only")
                while not proxy.carried:
                    time.sleep(0.002)
                connected = time.time()
                events = events_of(json.loads(run.communicate()[0]))
            measured = next(event for event in events if event.type == "measured")
            ranked = next(event for event in events if event.seq > measured.seq and event.type == "decided")
            return ranked.time - connected - measured.seconds

        near, far = (statistics.median(once(delay) for _ in range(3)) for delay in (0, ROUND_TRIP_S))
    print(
        f"connect to ranked hypotheses: {far:.2f} s, the time of {far / ROUND_TRIP_S:.0f} round trips; "
        f"{near:.2f} s with no delay, so {(far - near) / ROUND_TRIP_S:.0f} are waits for the network"
    )


def own_time(folder: Path) -> None:
    """A server that takes a minute to start. Waiting is its stop, its start, and its replies."""
    with lab_in(folder, "two-faults", start_seconds=60) as lab:
        began, run, ready = time.time(), start(folder, "--lab", lab.folder), []
        while run.poll() is None:
            if lab.log.read_text().count(READY_LINE) - 1 > len(ready):
                ready.append(time.time())
            time.sleep(0.01)
        whole, events = time.time() - began, events_of(json.loads(run.communicate()[0]))
    intents, verified = (
        [e.time for e in events if e.type == kind and e.lane == "main"] for kind in ("intent", "verified")
    )
    waiting = sum(ready) - sum(intents) + sum(event.seconds for event in events if event.type == "measured")
    late = max(after - line for line, after in zip(ready, verified, strict=True))
    print(f"our own time: {whole - waiting:.1f} s of {whole:.1f} s, {1 - waiting / whole:.1%}")
    print(f"from the ready line to a verified restart, test generation included: {late:.2f} s at most")


BENCHMARKS = {each.__name__: each for each in (help_time, first_run, to_ranked, own_time)}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        scratch = Path(tempfile.mkdtemp())
        try:
            BENCHMARKS[name](scratch)
        finally:
            shutil.rmtree(scratch)
