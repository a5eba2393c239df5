"""Runs the real command line, as a user would."""

import json
import os
import subprocess
import sys
from pathlib import Path

from orchestrator.session.recheck import check_run
from orchestrator.transcript.store import Reader

COMMAND = [sys.executable, "-m", "orchestrator"]


def environment(folder, **more):
    """Keeps transcripts, labs and undo data inside `folder`."""
    places = {"ORCHESTRATOR_TRANSCRIPTS": "runs", "ORCHESTRATOR_LABS": "labs", "XDG_STATE_HOME": "state"}
    places["XDG_CONFIG_HOME"] = "config"
    own = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")}
    return own | {name: str(folder / place) for name, place in places.items()} | more


def orchestrator(folder, *words, timeout=280, **env):
    return subprocess.run(
        [*COMMAND, *map(str, words)],
        env=environment(folder, **env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )


def as_json(folder, *words, **options):
    """The command's JSON object, with its exit status and stderr added."""
    done = orchestrator(folder, *words, "--json", **options)
    assert done.stdout.startswith("{"), done.stderr
    return json.loads(done.stdout) | {"status": done.returncode, "stderr": done.stderr}


def run_playbook(folder, *words, **options):
    """The result with its report, and its hypotheses by id. The run must also pass `replay --check`."""
    result = as_json(folder, "run", *words, **options)
    run = Path(result["transcript"]).parent
    assert check_run(run, None, [], as_json=False) == 0
    result["report"] = (run / "report.md").read_text()
    return result, {each["id"]: each for each in result["hypotheses"]}


def statuses(result):
    return {each["id"]: each["status"] for each in result["hypotheses"]}


def confirmed(result):
    return {id for id, status in statuses(result).items() if status == "confirmed"}


def causes(result):
    return {each["id"] for each in result["hypotheses"] if each["cause"]}


def events_of(result):
    return Reader(Path(result["transcript"]).parent).read()
