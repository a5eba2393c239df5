"""`lab score`: each scenario gets a fresh lab and a run of the real command line."""

import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

from orchestrator.lab import Lab, Scenario
from orchestrator.lab.faults import UNLISTED
from orchestrator.lab.score import Mark, mark
from orchestrator.ledger.fold import fold_all
from orchestrator.planners.model import settings
from orchestrator.session import labs
from orchestrator.session.options import ModelOptions
from orchestrator.transcript import store
from orchestrator.views import output
from orchestrator_tools.errors import CannotContinueError

COMPLAINTS = {
    "low_accept_length": "Few of the draft's tokens seem to be accepted. An accept length of 2 is healthy.",
    "throughput_regression": "The server has become slower.",
    "long_context_recall": "The server forgets things in long prompts; short ones are fine.",
    "startup_failure": "The server does not start.",
}


def score(
    scenarios: list[Scenario], planner: ModelOptions, jobs: int, transcripts: Path, as_json: bool
) -> int:
    if planner.model:
        settings.load(asdict(planner))
    output.say(f"This is the lab. Scoring {len(scenarios)} scenarios; their runs are kept in {transcripts}.")
    marks = []
    with ThreadPoolExecutor(jobs) as pool:
        for each in pool.map(lambda scenario: _play(scenario, planner, transcripts), scenarios):
            marks.append(each)
            print(_row(each), file=sys.stderr if as_json else sys.stdout, flush=True)
    groups = {name: [m for m in marks if _group(m) == name] for name in ("named", "unlisted", "random")}
    totals = {name: _totals(group) for name, group in groups.items() if group}
    if as_json:
        output.print_json(
            {"totals": totals, "runs": [asdict(each) | {"passed": each.passed} for each in marks]}
        )
    else:
        print(_table(totals))
    return 0 if all(each.passed for each in marks) else 1


def _group(each: Mark) -> str:
    if UNLISTED in each.planted:
        return "unlisted"
    return "random" if each.scenario.startswith("random-") else "named"


def _play(scenario: Scenario, planner: ModelOptions, transcripts: Path) -> Mark:
    with tempfile.TemporaryDirectory(prefix="score.", dir=labs.labs_folder()) as parent:
        lab = Lab.create(scenario, Path(parent) / "scored", start_seconds=0)  # no path names the fault
        try:
            before, runs = lab.snapshot(), Path(parent) / "runs"
            words = [*_command(scenario, lab, planner), "--lab", str(lab.folder), "--transcripts", str(runs)]
            done = subprocess.run(
                [sys.executable, "-m", "orchestrator", *words],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            if not (found := store.list_runs(runs)):
                raise CannotContinueError(f"The run on {scenario.name} did not begin: {done.stderr.strip()}")
            shutil.copytree(runs, transcripts / scenario.name, dirs_exist_ok=True)
            return mark(scenario, lab, before, fold_all(store.Reader(found[0]).read()))
        finally:
            lab.down()


def _command(scenario: Scenario, lab: Lab, planner: ModelOptions) -> list[str]:
    if not planner.model:
        return ["run", scenario.playbook]
    told = "".join(f" The {name} is {value}." for name, value in lab.vars.items())
    task = f"{COMPLAINTS[scenario.playbook]}{told} Find the cause and fix it, without asking me anything."
    given = {name: value for name, value in asdict(planner).items() if value and name != "playbooks"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
    return ["chat", "-m", task, "--no-playbooks", *flags]


def _row(each: Mark) -> str:
    wrong = [f"missed {kind}" for kind in each.missed]
    wrong += [f"falsely confirmed {id}" for id in each.falsely_confirmed]
    wrong += [f"falsely diagnosed {id}" for id in each.falsely_diagnosed]
    wrong += [f"lost the innocent {name}" for name in each.innocents_lost]
    wrong += each.untrue
    if each.healthy_but_touched:
        wrong.append("touched a healthy server")
    if not each.outcome_is_right:
        wrong.append("wrong outcome")
    verdict = "; ".join(wrong) or ", ".join(each.planted)
    run = f"{each.scenario:<20} {each.outcome or '-':<18} {each.restarts:>2} restarts"
    return f"{'ok  ' if each.passed else 'FAIL'} {run}  {verdict}"


def _totals(marks: list[Mark]) -> dict[str, Any]:
    faulty = [each for each in marks if each.planted]
    provable, spent = sum(m.provable_causes for m in marks), sum(m.provable_restarts for m in marks)
    others = sum(len(each.planted) for each in marks) - provable
    return {
        "runs": len(marks),
        "with_faults": len(faulty),
        "every_cause_named": sum(not each.missed for each in faulty),
        "right_outcome": sum(each.outcome_is_right for each in marks),
        "runs_with_a_false_confirmed": sum(bool(each.falsely_confirmed) for each in marks),
        "runs_with_a_false_diagnosis": sum(bool(each.falsely_diagnosed) for each in marks),
        "healthy_servers_touched": sum(each.healthy_but_touched for each in marks),
        "runs_that_lost_an_innocent": sum(bool(each.innocents_lost) for each in marks),
        "host_as_reported": sum(not each.untrue for each in marks),
        "restarts_per_provable_cause": round(spent / provable, 2) if provable else None,
        "restarts_per_other_cause": round((sum(m.restarts for m in marks) - spent) / others, 2)
        if others
        else None,
    }


def _table(totals: dict[str, dict[str, Any]]) -> str:
    rows = [("", *totals)]
    for figure in next(iter(totals.values()), {}):
        cells = ("-" if group[figure] is None else str(group[figure]) for group in totals.values())
        rows.append((figure.replace("_", " ").capitalize(), *cells))
    return "\n" + "\n".join(f"{name:<30}" + "".join(f"{cell:>10}" for cell in cells) for name, *cells in rows)
