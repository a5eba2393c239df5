"""A server as an earlier run saw it, so that a later run can take it as its reference."""

import time
from typing import Any

from orchestrator.doctor.baseline import kind_of
from orchestrator.doctor.seen import Seen
from orchestrator.ledger.state import State
from orchestrator.transcript import events as e
from orchestrator.transcript.actions import Call
from orchestrator_tools.comparing.description import from_inspection
from orchestrator_tools.context import SUBJECT

MODES = ("doctor", "chat", "mcp")  # those that may hold a check-up
TIMED = ("benchmark", "latency")
ABOUT_ANSWERS = ("wrong_output", "quality_loss", "inconsistency")

Record = dict[str, Any]
"""`run`, `date`, `description`, `fingerprint` if it took one, `measures`, and of a check-up `is_spoiled`."""


def of_run(state: State) -> Record | None:
    """Its last check-up, unless it changed the server afterwards. Failing that, what it saw at its end."""
    lanes = _checkups(state)
    if lanes and not (state.config() and state.changed_anything):
        return _of_checkup(state, lanes[-1])
    events: list[Any] = [each for each in state.events.values() if isinstance(each, e.Probed)]
    if state.subject.restarts:
        events = list(state.case.facts.get(state.config(), {}).values())
    inspected = [each for each in events if each.call == Call(tool="server_inspect") and each.result]
    if not inspected or not (server := inspected[-1].result).get("running"):
        return None
    timed = (
        [state.events[state.baseline.seq]] if state.baseline and state.baseline.server == SUBJECT else events
    )
    return _record(state, inspected[-1].time, from_inspection(server).model_dump(mode="json"), None, timed)


def baseline_after(state: State) -> Record | None:
    """The baseline as this run leaves it."""
    against = state.started.against
    held = against.past if against and not against.is_given else None
    for lane in _checkups(state):
        seen, own = Seen(state, lane), _of_checkup(state, lane)
        is_accepted = seen.brief.accept_quality and own["fingerprint"]
        if is_accepted or (not own["is_spoiled"] and (held is None or _supersedes(seen, own, held))):
            held = own
    return held


def _supersedes(seen: Seen, own: Record, held: Record) -> bool:
    """Only a baseline with no fingerprint to compare gives way unasked, and only to the same model."""
    if not own["fingerprint"] or seen.has_given_reference or seen.latest("server_compare").get("in_files"):
        return False
    return bool((held["fingerprint"] or {}).get("edition") != own["fingerprint"]["edition"])


def _checkups(state: State) -> list[str]:
    finished = [id for id, lane in state.lanes.items() if lane.checkup is not None]
    return [id for id in finished if Seen(state, id).latest("server_compare").get("description")]


def _of_checkup(state: State, lane: str) -> Record:
    seen = Seen(state, lane)
    described = seen.latest_probe("server_compare")
    assert described and described.result
    timed: list[e.Event] = [probe for tool in TIMED for probe in seen.probes(tool)]
    fingerprint = seen.latest("divergence").get("fingerprint")
    faults = [each for each in state.lanes[lane].checkup or [] if each.severity == "fault"]
    is_spoiled = any(each.playbook in ABOUT_ANSWERS for each in faults)
    record = _record(state, described.time, described.result["description"], fingerprint, timed)
    return record | {"is_spoiled": is_spoiled}


def _record(
    state: State, moment: float, description: Record, fingerprint: Any, timed: list[e.Event]
) -> Record:
    return {
        "run": state.started.run,
        "date": time.strftime("%Y-%m-%d %H:%M", time.localtime(moment)),
        "description": description,
        "fingerprint": fingerprint,
        "measures": [
            {"tool": each.call.tool, "load": _load(each.call), "result": each.result}
            for each in timed
            if isinstance(each, e.Probed | e.Measured) and each.call.tool in TIMED
            if each.call.server == SUBJECT and each.result and not each.result.get("from_log")
        ],
    }


def answer(record: Record, call: Call) -> dict[str, Any] | None:
    """What it measured with the same tool, under the same kind of load."""
    measures = record.get("measures", [])  # the model's own code has none
    same = (each for each in measures if (each["tool"], each["load"]) == (call.tool, _load(call)))
    return max((each["result"] for each in same), key=lambda result: result.get("tok_s") or 0, default=None)


def _load(call: Call) -> list[Any]:
    return [*kind_of(call.args), call.args.get("rate")]
