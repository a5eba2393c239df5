"""Drives the real graph over a record, to see whether it decides the same."""

import json
from contextlib import suppress
from dataclasses import dataclass
from threading import Thread
from typing import Any

from orchestrator.graph.nodes import Worker
from orchestrator.graph.recorded import CutShort, Halt, LockstepJournal, OfflineJournal, RecordedWorld
from orchestrator.graph.wiring import run_lane
from orchestrator.ledger.state import State
from orchestrator.method.planner import Planner
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e

NOT_COMPARED = {
    "verdict": {"why", "reason", "tried", "culprits", "cannot_restart", "losses"},
    "names": {"claim", "remedy"},
    "also": {"reason"},
    "findings": {"reason", "untested"},
    "goal": {"traits"},
    "task": {"playbook", "vars"},
    "step": {"why", "usual_restarts", "most_restarts", "text", "words", "reason", "preview"},
}


@dataclass(frozen=True)
class Rerun:
    state: State
    difference: str | None = None  # the first one
    unanswered: str | None = None  # what an edited playbook asked for that the record lacks


def same_run(record: list[e.Event], planner: Planner) -> Rerun:
    """Every lane is held to the record, event by event, through any crashes and resumes in it."""
    record = [event for event in record if not isinstance(event, e.AmongReplicas)]  # other runs made that
    journal = LockstepJournal(record, _difference)
    lanes = _Lanes(journal, RecordedWorld(record, journal), planner)
    while journal.coming and not journal.trouble:
        with journal.changed:
            if isinstance(journal.coming[0], e.Resumed):
                journal.commit(journal.coming.popleft())
        for task in journal.state.running_tasks():
            lanes.start(task.id)
        while not journal.process_ended:
            lanes.run(e.MAIN)
        lanes.join()
    return Rerun(journal.state, journal.trouble)


def with_playbook(record: list[e.Event], started: e.Started, planner: Planner) -> Rerun:
    """The playbook in `started` goes its own way, for as long as the record has answers."""
    journal = OfflineJournal()
    lanes = _Lanes(journal, RecordedWorld(record, journal), planner)
    journal.append(started)
    lanes.run(e.MAIN)
    lanes.join()
    then, now = (_decisions(events) for events in (record, list(journal.state.events.values())))
    differences = (_difference(old, new, numbered=False) for old, new in zip(then, now, strict=False))
    return Rerun(journal.state, next(filter(None, differences), None), journal.trouble)


class _Lanes:
    def __init__(self, journal: OfflineJournal, world: RecordedWorld, planner: Planner) -> None:
        self._journal, self._world, self._planner = journal, world, planner
        self._threads: list[Thread] = []

    def run(self, lane: str) -> None:
        with suppress(Halt):
            try:
                run_lane(Worker(lane, self._journal, self._world, self._planner, self.start))
            except CutShort:
                self.run(lane)

    def start(self, lane: str) -> None:
        self._threads.append(Thread(target=self.run, args=[lane], daemon=True))
        self._threads[-1].start()

    def join(self) -> None:
        while self._threads:
            self._threads.pop().join()


def _decisions(events: list[e.Event]) -> list[e.Event]:
    """The main lane's, up to its first end, less those that depend on another lane's pace."""
    main = [event for event in events if event.lane == e.MAIN]
    end = next((at for at, event in enumerate(main) if isinstance(event, e.Ended)), len(main))
    decided = [event for event in main[: end + 1] if isinstance(event, e.Decided | e.Ended)]
    return [event for event in decided if not isinstance(getattr(event, "step", None), a.Join | a.SetGoal)]


def _difference(recorded: e.Event, now: e.Event, numbered: bool = True) -> str | None:
    old, new = (_substance(event, numbered) for event in (recorded, now))
    if old == new:
        return None
    path, then, later = _first_unequal(old, new, "")
    what = getattr(getattr(recorded, "step", None), "kind", recorded.type)
    return (
        f"Step #{recorded.seq} ({what}, lane {recorded.lane}) differs{f' at {path}' if path else ''}.\n"
        f"  recorded: {json.dumps(then)[:400]}\n  now:      {json.dumps(later)[:400]}"
    )


def _substance(event: e.Event, numbered: bool) -> Any:
    """Without what a later release may change and still decide the same: wording, and shipped playbooks."""
    unnumbered = set() if numbered else {"evidence", "change", "base"}

    def strip(value: Any, inside: str = "") -> Any:
        if isinstance(value, list):
            return [strip(item, inside) for item in value]
        if not isinstance(value, dict):
            return value
        left_out = NOT_COMPARED.get(inside, set()) | unnumbered
        return {key: strip(item, key) for key, item in value.items() if key not in left_out}

    fields = set(type(event).model_fields) - {"seq", "time", "why", "reason"}
    dumped = strip(event.model_dump(mode="json", include=fields, exclude_defaults=True))
    step = getattr(event, "step", None)
    return {"does": step.kind if step else event.type, **dumped}


def _first_unequal(old: Any, new: Any, path: str) -> tuple[str, Any, Any]:
    if (
        isinstance(old, dict)
        and isinstance(new, dict)
        and all(old.get(k) == new.get(k) for k in ("does", "id"))
    ):
        key = next(key for key in [*old, *new] if old.get(key, ...) != new.get(key, ...))
        return _first_unequal(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    if isinstance(old, list) and isinstance(new, list):
        for at, (one, other) in enumerate(zip(old, new, strict=False)):
            if one != other:
                name = one.get("id", at) if isinstance(one, dict) else at
                return _first_unequal(one, other, f"{path}[{name}]")
    return path, old, new
