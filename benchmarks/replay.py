"""Replay and its page, beside `json.loads` and `print` of the same lines: python -m benchmarks.replay"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from playwright.sync_api import sync_playwright

from orchestrator.views import player
from orchestrator.views.retelling import Focus
from tests.support.recordings import chromium, long_run, stored

SIZES = (1_000, 10_000)
REPEATS = 7
PEAK_MEMORY = """
import atexit, re, sys
from orchestrator.cli import main
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
main()
"""
SCRUB = """async () => {
  const scrubber = document.getElementById("scrubber"), frames = [];
  for (let move = 0; move < 200; move++) {
    const began = performance.now();
    scrubber.value = (move * 49) % scrubber.max;
    scrubber.dispatchEvent(new Event("input"));
    await new Promise(requestAnimationFrame);
    frames.push(performance.now() - began);
  }
  return frames;
}"""


def baseline(folder):
    with (folder / "transcript.jsonl").open() as file:
        for line in file:
            json.loads(line)
            print(line, end="")


JOBS = {
    "json.loads and print": baseline,
    "replay": lambda folder: player.play(folder, Focus()),
    "replay --html": lambda folder: player.export(folder, folder / "page.html", as_json=False),
}


def seconds(job, folder):
    """Processor time, which a busy machine disturbs least."""
    with (folder / "printed").open("w") as file, redirect_stdout(file), redirect_stderr(file):
        began = time.process_time()
        job(folder)
        return time.process_time() - began


def peak_megabytes(*words):
    command = [sys.executable, "-c", PEAK_MEMORY, "replay", *map(os.fspath, words)]
    return int(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1]) / 1024


def busy_seconds(devtools):
    metrics = devtools.send("Performance.getMetrics")["metrics"]
    return next(each["value"] for each in metrics if each["name"] == "TaskDuration")


def scrub(page_file):
    with sync_playwright() as playwright:
        page = chromium(playwright).new_page()
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto(page_file.as_uri() + "#step-1")
        page.locator(".row.current").wait_for()
        opened = busy_seconds(devtools)
        frames = page.evaluate(SCRUB)
        busy_ms = 1000 * (busy_seconds(devtools) - opened) / len(frames)
    median, slow = statistics.median(frames), statistics.quantiles(frames, n=20)[-1]
    print(f"page: {page_file.stat().st_size / 1e6:.0f} MB, {opened:.1f} s of the main thread to open")
    print(f"scrubbing: {busy_ms:.1f} ms of the main thread for each move (a frame at 60 Hz is 16.7 ms)")
    print(f"frame to frame, by the clock: median {median:.0f} ms, 95th percentile {slow:.0f} ms")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (stored(Path(scratch) / str(size), long_run(size)) for size in SIZES)
        times = {(name, folder): [] for name in JOBS for folder in (small, large)}
        for _ in range(REPEATS):
            for name, folder in times:
                times[name, folder].append(seconds(JOBS[name], folder))
        best = {key: min(values) for key, values in times.items()}
        print(f"{'':22}{'1,000':>9}{'10,000':>9}{'to baseline':>13}{'to 1,000':>10}")
        for name in JOBS:
            few, many = best[name, small], best[name, large]
            ratio = many / best["json.loads and print", large]
            print(f"{name:22}{few:8.3f}s{many:8.3f}s{ratio:13.1f}{many / few:10.1f}")
        page = large / "page.html"
        plain, with_page = peak_megabytes(large), peak_megabytes(large, "--html", page)
        print(f"peak memory: {plain:.0f} MB, with --html {with_page:.0f} MB")
        scrub(page)


if __name__ == "__main__":
    main()
