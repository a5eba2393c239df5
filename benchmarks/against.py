"""`doctor --against` on sound and on spoiled servers, marked against a key.

Usage: python -m benchmarks.against lab | sound [FLAGS...] | spoiled [FLAGS...]
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.lab import SCENARIOS, Lab
from tests.comparing.test_against_on_llama import HARMLESS, requantized
from tests.support.llama import llama_server, model_flags
from tests.support.running import as_json

SOUND_LLAMA = ["", "-ub 8", "--no-repack", "-fa off", "-ctk q8_0", "-t 2", "-np 4 -c 8192", HARMLESS]
SOUND_LAB = [{}, {"--random-seed": 7}, {"--enable-metrics": True}, {"--max-running-requests": 4}]
SOUND_LAB += [
    {"--chunked-prefill-size": 1024},
    {"--context-length": 4096},
    {"--tp-size": 1},
    {"--log-level": "debug"},
]
SPOILED = ["-ctk q4_0 -ctv q4_0", "--rope-freq-base 10000", "Q4_K_M", "--rope-freq-scale 0.8", "Q2_K"]


@contextmanager
def other_load(is_wanted: bool) -> Iterator[None]:
    spinner = subprocess.Popen([sys.executable, "-c", "while True: pass" if is_wanted else ""])
    try:
        yield
    finally:
        spinner.kill()
        spinner.wait()


def mark(folder: Path, label: str, ports: tuple[int, int], is_spoiled: bool, loaded: bool = False) -> bool:
    began = time.monotonic()
    with other_load(loaded):
        result = as_json(folder, "doctor", "--local", "--port", ports[0], "--against", ports[1], timeout=900)
    found = [f"{each['severity']} {each['id']}" for each in result["findings"]]
    is_right = ("fault quality-loss" in found) if is_spoiled else result["status"] == 0
    figures = f"{result['figures'].get('divergence')}, {time.monotonic() - began:.0f} s"
    print(
        "ok  " if is_right else "FAIL",
        f"{label[:40]}{', beside other load' * loaded}:",
        figures,
        found,
        flush=True,
    )
    return is_right


def on_llama_server(folder: Path, cases: list[str], are_spoiled: bool) -> Iterator[bool]:
    for name in ("reference", "subject"):
        (folder / name).mkdir()
    with llama_server(folder / "reference", *model_flags()) as reference:
        for case in cases:
            flags = ["-m", requantized(folder, case)] if case.startswith("Q") else case.split()
            with llama_server(folder / "subject", *model_flags(), *flags) as server:
                for loaded in (False,) if are_spoiled else (False, True):
                    yield mark(
                        folder, case or "a restart", (server.port, reference.port), are_spoiled, loaded
                    )


def in_the_lab(folder: Path) -> Iterator[bool]:
    lab, reference = (Lab.create(SCENARIOS["healthy"], folder / name, 0) for name in ("subject", "reference"))
    try:
        for flags in SOUND_LAB:
            as_json(
                folder, "tool", "server_restart", "--args", json.dumps({"set": flags}), "--lab", lab.folder
            )
            for loaded in (False, True):
                yield mark(folder, json.dumps(flags), (lab.port, reference.port), False, loaded)
    finally:
        lab.down()
        reference.down()


if __name__ == "__main__":
    if sys.argv[1:2] not in (["lab"], ["sound"], ["spoiled"]):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        kind, place = sys.argv[1], Path(scratch)
        cases = sys.argv[2:] or (SPOILED if kind == "spoiled" else SOUND_LLAMA)
        marks = list(in_the_lab(place) if kind == "lab" else on_llama_server(place, cases, kind == "spoiled"))
    print(f"{sum(marks)} of {len(marks)} ended rightly.")
    sys.exit(not all(marks))
