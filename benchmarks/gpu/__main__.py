"""Runs cases and scores them. Those joined by commas share the machine, and those parted by spaces do not."""

import json
import os
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

from benchmarks.gpu import cases_8b, cases_8b_speed, cases_smol, turns  # noqa: F401 (they add their cases)
from benchmarks.gpu.cases import ALONE, CASES
from benchmarks.gpu.score import DEADLINE, Mark
from benchmarks.gpu.servers import RIG, say

FIRST_PORT = 20100
SHORTEST_CASE_S = 40
AT_ONCE = max(2, os.cpu_count() * 3 // 4)  # with more, every start slows down


def play(name: str) -> list[Mark]:
    if time.monotonic() > DEADLINE - SHORTEST_CASE_S:
        return [Mark(name, wrong=["there was no time to run it"])]
    number = list(CASES).index(name)
    folder, marks = RIG / "cases" / name, []
    folder.mkdir(parents=True)
    try:
        for mark in CASES[name](folder, FIRST_PORT + 10 * number):
            marks += [mark]
    except Exception:  # one broken case must not cost the others their results
        say(name, traceback.format_exc()[-2000:])
        marks.append(Mark(name, wrong=["the rig itself failed"]))
    return marks


def main(waves: list[list[str]]) -> int:
    if waves == [["all"]]:
        waves = [
            [name for name in CASES if name not in ALONE and not name.startswith(("big_", "smol_", "toy_"))],
            *([name] for name in ALONE),
        ]
    if not waves or not {name for wave in waves for name in wave} <= set(CASES):
        sys.exit(f"Say `all`, or name some of these cases: {', '.join(CASES)}")
    played = {}
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for wave in waves:
            played |= {name: pool.submit(play, name) for name in wave}
            while not all(played[name].done() or name in turns.mending for name in wave):
                time.sleep(0.2)
    marks = [mark for each in played.values() for mark in each.result()]
    (RIG / "cases/marks.json").write_text(json.dumps([asdict(mark) for mark in marks], indent=1))
    passed = sum(not mark.wrong for mark in marks)
    print("", *(mark.row for mark in marks), f"{passed} of {len(marks)} runs ended rightly.", sep="\n")
    return 0 if passed == len(marks) else 1


if __name__ == "__main__":
    sys.exit(main([wave.split(",") for wave in sys.argv[1:]]))
