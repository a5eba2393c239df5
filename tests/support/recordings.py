"""Stored runs for the tests of replay: some recorded in the lab, and ways to make others from them."""

import gzip
import json
import os
import re
from pathlib import Path

from tests.support.parts import program

RECORDED = Path(__file__).parents[1] / "views" / "replay" / "runs"
TWO_FAULTS, WRONG_LAYERS = RECORDED / "two-faults", RECORDED / "wrong-layers"
RELEASED = Path(__file__).parents[1] / "released" / "runs"
BISECTION = RECALL = RELEASED / "bad-patch"
SWEEP = RELEASED / "too-deep"
SEARCH, START, LATENCY = RECORDED / "search", RECORDED / "start", RECORDED / "latency"
RESTORED, HEALTHY, DOCTOR = RECORDED / "restored", RECORDED / "healthy", RECORDED / "doctor"
EVERY_RUN = sorted([*RECORDED.iterdir(), *RELEASED.iterdir()])
HOSTILE = "</script><script>pwned=1</script><img src=x onerror=pwned=1><!-- [bold]{{7*7}} \x1b[2J\u202e"
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


def lines_of(folder):
    return (folder / "transcript.jsonl").read_text().splitlines()


def records_of(folder):
    return [json.loads(line) for line in lines_of(folder)]


def on_an_h200(name):
    """The records of a run in the GPU rig."""
    with gzip.open(Path(__file__).parents[1] / "speed" / "h200" / f"{name}.jsonl.gz") as lines:
        return list(map(json.loads, lines))


def stored(folder, lines):
    """A run's folder that holds these lines, each a string or a dict."""
    folder.mkdir(parents=True, exist_ok=True)
    texts = (line if isinstance(line, str) else json.dumps(line, separators=(",", ":")) for line in lines)
    (folder / "transcript.jsonl").write_text("".join(text + "\n" for text in texts))
    return folder


def numbered(records):
    return [{"seq": seq, "time": 1e9 + seq, "lane": "main"} | each for seq, each in enumerate(records, 1)]


def long_run(events):
    """The default lab run over and over as one run, with everything put back after each round."""
    started, goal, *body, _, _, ended = records_of(TWO_FAULTS)
    seconds = ended["time"] - started["time"]
    body += [{"time": ended["time"], "lane": "main"} | each for each in _putting_back(body)]
    records = [started, goal]
    for turn in range(events // len(body) + 1):
        own_ids = re.sub(r'"([ct]\d+)"', rf'"\1-{turn}"', json.dumps(body))
        records += [each | {"time": each["time"] + turn * seconds} for each in json.loads(own_ids)]
    return [each | {"seq": seq} for seq, each in enumerate(records[:events], 1)]


def _putting_back(records):
    yield {"type": "decided", "by": "playbook", "step": {"kind": "put_back"}}
    for change in reversed([each["change"] for each in records if each["type"] == "intent"]):
        yield {"type": "decided", "by": "method", "step": {"kind": "revert", "change": change}}
        yield {"type": "intent", "change": change, "undo": True}
        yield {"type": "undone", "change": change, "check": {"ok": True, "detail": "As it was."}}


def chromium(playwright):
    return playwright.chromium.launch(executable_path=os.fspath(program("chromium")), args=CHROMIUM_FLAGS)
