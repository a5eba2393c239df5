"""What an agent is told while it waits."""

import math
from typing import Any

from orchestrator.ledger.state import State
from orchestrator.transcript import events as e
from orchestrator.views.narration import activity

GUESSED_START_S = 60
RESTARTS_FOR_PROOF = 3
MOST_SHOWN = 200


def progress(state: State, now: float, latest_lines: dict[str, str]) -> dict[str, Any]:
    """Of the newest sub-task that is running, or else of the run itself."""
    lane = next(reversed(state.running_tasks()), state.lanes[e.MAIN])
    asked = [event for event in lane.events if isinstance(event, e.Requested)]
    began = lane.events[0] if lane.task or not asked else asked[-1]
    found: dict[str, Any] = {
        "doing": (activity(state, lane.id) or "Finishing")[:MOST_SHOWN],
        "elapsed_s": round(now - began.time),
    }
    if line := latest_lines.get(lane.id):
        found["latest"] = line[:MOST_SHOWN]
    if (left := _likely_left_s(state, now)) is not None:
        found["likely_left_s"] = max(1, round(left))
    return found


def _likely_left_s(state: State, now: float) -> float | None:
    """From this run's last start and its baseline. None where nothing tells."""
    restarts = [change for change in state.changes.values() if change.is_restart]
    starting = next((change for change in restarts if change.status in ("applying", "undoing")), None)
    start_s = _last_start_s(state)
    this_start_s = max(start_s - (now - state.events[starting.step].time), start_s / 4) if starting else 0
    if (running := state.experiment) is None:
        return this_start_s if starting else None

    spec = running.spec
    trials = (
        math.ceil(math.log2(len(spec.arms) + 1))
        if spec.design in ("search", "bisect", "builds")
        else len(spec.arms)
    )
    if not (spec.quick or state.rules.quick or spec.gone_if):
        trials += RESTARTS_FOR_PROOF - 1
    done = sum(trial.seq > running.began for trial in state.case.trials)
    to_come = max(0, trials - done - 1)
    return this_start_s + running.baseline.seconds + to_come * (start_s + running.baseline.seconds)


def _last_start_s(state: State) -> float:
    began, took = 0.0, float(GUESSED_START_S)
    for event in state.events.values():
        if isinstance(event, e.Intent | e.Verified | e.Undone) and state.changes[event.change].is_restart:
            if isinstance(event, e.Intent):
                began = event.time
            elif event.check.ok:
                took = event.time - began
    return took
