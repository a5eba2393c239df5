"""What an approval says of the host and the time that it costs, and a search of its suspects."""

import math

from orchestrator.ledger.entries import Change
from orchestrator.ledger.restart_edits import launch_edits
from orchestrator.ledger.state import State
from orchestrator.method.narrow import labels
from orchestrator.transcript.actions import Arm, Ask
from orchestrator.transcript.events import Verified
from orchestrator.views import builds
from orchestrator.views.figures import count, some_of
from orchestrator.views.text import duration
from orchestrator_tools.contract import Preview
from orchestrator_tools.search.suspects import ADDED, OWNERS_INTENT

GUESSED_START_S = 60


def whereabouts(state: State, change: Change) -> str:
    where = f"This is on {state.started.where}."
    if not change.is_restart or change.preview.was_stopped or state.started.target.get("kube"):
        return where
    if start_s := _last_start_s(state):
        return f"{where} The server will be down for about {duration(start_s)}, as at its last start."
    return f"{where} The server will be down for as long as it takes to start, which can be minutes."


def preview(state: State, question: Ask) -> Preview:
    assert state.experiment is not None
    suspects = state.experiment.spec.arms
    if not suspects:
        return Preview(summary="Restart the server as it is, since its launch holds no suspect")

    cost = _cost(question, _last_start_s(state), state.experiment.baseline.seconds)
    if state.experiment.spec.design == "builds":
        return builds.search_preview(state, cost)
    warnings = [
        cost,
        "The smallest change that cures is kept, and all else is put back.",
    ]
    if settings := dict.fromkeys(name.replace("_", " ") for each in suspects for name in each.settings):
        warnings.append(f"Meanwhile, clients meet a server with other settings: {', '.join(settings)}.")
    if any(each.stage == ADDED and each.changes[0].args.get("set") for each in suspects):
        warnings.append(
            "Some are taken away by adding a flag. None of those changes access, logging or routes."
        )
    if intent := labels([each for each in suspects if each.stage >= OWNERS_INTENT]):
        last = "If nothing else cures, clients also get answers without these, one at a time"
        warnings.append(f"{last}: {some_of(intent)}.")
    return Preview(
        summary="Search for the cause: restart the server several times, with some of these taken away",
        diff="\n".join(dict.fromkeys(map(_line, suspects))),
        warnings=warnings,
    )


def _cost(question: Ask, start_s: float | None, measure_s: float) -> str:
    minutes = math.ceil(question.usual_restarts * ((start_s or GUESSED_START_S) + measure_s) / 60)
    guess = "" if start_s else ", if a start takes a minute"
    return (
        f"One culprit takes about {count(question.usual_restarts, 'restart')} and {minutes} min{guess}. "
        f"It takes {count(question.most_restarts, 'restart')} at most, and one more to put the server back."
    )


def _last_start_s(state: State) -> float | None:
    for event in reversed(state.events.values()):
        change = state.changes.get(event.change) if isinstance(event, Verified) else None
        if change and change.is_restart and change.status == "in_force":
            return event.time - state.events[change.step].time
    return None


def _line(suspect: Arm) -> str:
    """A hypothesis's id does not say what would be done to the server, so its change is spelled out."""
    if suspect.names is None or suspect.names.claim is not None:
        return f"- {suspect.label}"
    edits = launch_edits(suspect.changes)
    words = [f"without {name}" if value is None else f"{name} = {value}" for _, name, value in edits]
    return f"- {suspect.label} ({', '.join(words)})"
