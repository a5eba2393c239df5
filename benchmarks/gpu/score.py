"""Runs the product on a server, and marks the run against the key and against the rig's own figures."""

import json
import os
import signal
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.gpu.servers import BEGAN, RIG, Server, say

DEADLINE = BEGAN + float(os.environ.get("RIG_SECONDS", 3600))
HEALTHY_ACCEPT_LENGTH = 2.2  # on the rig's prompts the draft reaches 2.5, and 1.8 with its layers off by one
WELL = ("healthy", "fixed")


@dataclass(frozen=True)
class Key:
    """How a good run ends."""

    outcomes: tuple[str, ...]
    causes: tuple[str, ...] = ()
    also_true: tuple[str, ...] = ()
    leads: tuple[str, ...] = ()  # no probe can prove these, so suspecting them is enough
    says: str = ""
    most_restarts: int = 12


@dataclass
class Mark:
    case: str
    outcome: str = "-"
    restarts: int = 0
    seconds: int = 0
    before: dict[str, float] | None = None
    after: dict[str, float] | None = None
    figure: str = ""  # in place of those, where the rig takes none of its own
    wrong: list[str] = field(default_factory=list)

    @property
    def row(self) -> str:
        before, after = (
            f"{each['accept_length']:.2f}, {each['tok_s']} tok/s" if each else "down"
            for each in (self.before, self.after)
        )
        run = f"{self.case:<28} {self.outcome:<12} {self.restarts:>2} restarts {self.seconds:>4} s"
        figures = self.figure or f"{before} -> {after}"
        return f"{'FAIL' if self.wrong else 'ok  '} {run}  {figures}  {'; '.join(self.wrong)}"


def product(server: Server, label: str, *words: object, least_s: float = 1) -> tuple[int, str]:
    """Its exit status and stdout. At the deadline it gets a Ctrl-C."""
    folder = server.folder / "product"
    folder.mkdir(exist_ok=True)
    with (folder / f"{label}.out").open("w") as out, (folder / f"{label}.err").open("w") as err:
        argv = [RIG / "product/bin/orchestrator", *map(str, words)]
        run = subprocess.Popen(argv, cwd=folder, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        allowed = max(least_s, DEADLINE - time.monotonic())
        for seconds, then in ((allowed, signal.SIGINT), (5, signal.SIGKILL)):
            try:
                run.wait(seconds)
            except subprocess.TimeoutExpired:
                run.send_signal(then)
    return run.wait(), (folder / f"{label}.out").read_text()


def investigate(server: Server, playbook: str, key: Key, *words: object, label: str = "") -> Mark:
    mark = Mark(f"{server.folder.name} {label}".strip(), before=server.measure())
    began, target = time.monotonic(), ["--local", "--port", server.port, "--yes", "--json"]
    status, printed = product(server, label or "run", "run", playbook, *target, *words)
    mark.seconds, mark.after = round(time.monotonic() - began), server.measure()
    result = json.loads(printed) if printed.startswith("{") else {}
    if "outcome" not in result:
        mark.wrong = [f"no verdict, and exit status {status}"]
    else:
        mark.outcome, mark.restarts = result["outcome"], result["restarts"]
        run = Path(server.folder, "product", result["transcript"]).parent
        mark.wrong = against_the_key(key, result, (run / "report.md").read_text())
        if mark.outcome in WELL and not key.leads and not is_well(playbook, mark):
            mark.wrong.append("the server is not healthy")
        if product(server, "check", "replay", run, "--check", least_s=30)[0]:
            mark.wrong.append("it fails replay --check")
    say(mark.row)
    return mark


def against_the_key(key: Key, result: dict, report: str) -> list[str]:
    named = [each["id"] for each in result["hypotheses"] if each["cause"]]
    suspected = [each["id"] for each in result["hypotheses"] if each["status"] == "suspected"]
    wrong = [f"missed {cause}" for cause in key.causes if cause not in named]
    wrong += [f"missed the lead {lead}" for lead in key.leads if lead not in named + suspected]
    wrong += [f"falsely named {id}" for id in named if id not in (*key.causes, *key.also_true, *key.leads)]
    if result["outcome"] not in key.outcomes:
        wrong.append("wrong outcome")
    if result["restarts"] > key.most_restarts:
        wrong.append(f"more than {key.most_restarts} restarts")
    if key.says not in report:
        wrong.append(f"the report does not say {key.says!r}")
    return wrong


def is_well(playbook: str, mark: Mark) -> bool:
    if mark.after is None:
        return False
    if playbook == "throughput_regression" and mark.outcome == "fixed":
        return mark.after["tok_s"] > 1.3 * mark.before["tok_s"]
    return playbook != "low_accept_length" or mark.after["accept_length"] >= HEALTHY_ACCEPT_LENGTH


def check_up(server: Server, label: str, *place: object, busy: bool = False) -> Mark:
    """`doctor` must find no fault in a healthy server, and send requests only to an idle one."""
    began, figures = time.monotonic(), server.measure()
    status, printed = product(server, label, "doctor", *place, "--json")
    mark = Mark(
        f"{server.folder.name} {label}", f"exit {status}", 0, round(time.monotonic() - began), figures
    )
    findings = json.loads(printed).get("findings") if printed.startswith("{") else None
    faults = [each["id"] for each in findings or [] if each["severity"] == "fault"]
    mark.wrong = [f"falsely named {id}" for id in faults]
    mark.wrong += ["it cannot look"] if findings is None else []
    if ("nothing was sent" in printed) != busy:
        mark.wrong.append("it sent requests to a busy server" if busy else "it asked an idle server nothing")
    mark.after = server.measure()
    say(mark.row)
    return mark
