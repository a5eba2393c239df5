"""The answer to a function call, as JSON, from the events that it caused."""

import json
from typing import Any

from orchestrator.ledger.entries import Exchange, Lane
from orchestrator.ledger.facts import is_healthy
from orchestrator.ledger.state import State
from orchestrator.planners import checkup
from orchestrator.planners.clipping import CLIP, clipped, cut, in_fields, long_part, serialized, whole_text
from orchestrator.planners.results import result_of
from orchestrator.planners.verdicts import experiment_report, playbook_report, pooled
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator.views.reasons import reason_of
from orchestrator.views.summary import left_changed
from orchestrator_tools.errors import ToolError


def answer(state: State, exchange: Exchange) -> dict[str, Any]:
    """Always has `ok`; then `error`, or `result` and perhaps the `event` to cite."""
    events = _own_events(exchange)
    step = events[0].step if events and isinstance(events[0], e.Decided) else None
    match step:
        case a.Answer(ok=True, text=text):
            return {"ok": True, "result": json.loads(text)}
        case a.Update() | a.Cancel() | a.Conclude():
            return {"ok": True, "result": {}}
        case a.Experiment():
            return _verdicts(state, events)
        case a.Measure():
            return _measurement(state, events)
        case a.PutBack():
            checks = [event.check for event in events if isinstance(event, e.Undone)]
            return {
                "ok": all(check.ok for check in checks),
                "result": {"put_back": [c.detail for c in checks]},
            }
        case a.Spawn() | a.Join():
            news = [event for event in events if isinstance(event, e.TaskStarted | e.Joined)]
            if news:
                return task_report(state, state.lanes[news[-1].id], as_of=news[-1].seq)
    return _tool_result(events)


def reply(state: State, exchange: Exchange, most: int = CLIP) -> dict[str, Any]:
    """The answer as a planner gets it. Whatever is cut can be read with `read_more`."""
    whole = answer(state, exchange)
    if exchange.request.name == "read_more" and whole["ok"]:
        if is_for_an_agent(state, exchange):
            return whole
        piece = whole["result"]
        return whole | {"result": _piece(piece["event"], piece["offset"], piece["text"], most, piece["left"])}
    event = whole.get("event", exchange.events[0].seq if exchange.events else None)
    return in_fields(whole, event) if is_for_an_agent(state, exchange) else clipped(whole, most, event)


def is_for_an_agent(state: State, exchange: Exchange) -> bool:
    return state.started.mode == "mcp" and exchange.asked_by == "outside"


def still_running(task: str) -> dict[str, Any]:
    return {"ok": True, "task": task, "running": True, "result": {"next": "join_task waits for it"}}


def _own_events(exchange: Exchange) -> list[e.Event]:
    return [event for event in exchange.events if not isinstance(event, e.Replied | e.StopAsked)]


def failed_on_host(state: State, exchange: Exchange) -> bool:
    step = getattr(next(iter(exchange.events), None), "step", None)
    return isinstance(step, a.Calls | a.Spawn) and not answer(state, exchange)["ok"]


def _tool_result(events: list[e.Event]) -> dict[str, Any]:
    result = result_of(events)
    cited = {"event": result.event} if result.event else {}
    return {"ok": result.ok, **cited, **({"result": result.value} if result.ok else {"error": result.error})}


def _measurement(state: State, events: list[e.Event]) -> dict[str, Any]:
    reply = _tool_result(events)
    trials = ((case, trial) for case in state.cases for trial in case.trials)
    found = next(((case, trial) for case, trial in trials if trial.seq == reply.get("event")), None)
    return reply | {"result": pooled(*found)} if found and found[1].result else reply


def _verdicts(state: State, events: list[e.Event]) -> dict[str, Any]:
    if not any(isinstance(event, e.Judged) for event in events):
        return _tool_result([event for event in events if isinstance(event, e.Refused)])
    return {"ok": True, "result": experiment_report(state, events)}


def task_report(state: State, lane: Lane, as_of: int) -> dict[str, Any]:
    """What a sub-task had come to by that event."""
    events = [event for event in lane.events if event.seq <= as_of]
    began = max(
        (at for at, event in enumerate(events) if isinstance(event, e.TaskStarted) and event.id == lane.id),
        default=0,
    )
    events = events[began:]
    if lane.task is None or not any(isinstance(event, e.Ended) and event.lane == lane.id for event in events):
        return still_running(lane.id)
    if lane.task.steps:
        is_experiment = isinstance(lane.task.steps[0], a.Experiment)
        return {"task": lane.id, **(_verdicts(state, events) if is_experiment else _tool_result(events))}
    steps = [event.step for event in events if isinstance(event, e.Decided)]
    ending = next((step for step in steps if isinstance(step, a.Conclude)), a.Conclude(failure="stopped"))
    if ending.failure:
        return {"ok": False, "task": lane.id, "error": ending.words or "It could not finish."}
    found: dict[str, Any] = {"said": ending.words}
    if checkup.is_checkup(lane.task):
        found = checkup.findings(state, lane)
    elif lane.task.playbook:
        found = playbook_report(state, events)
    return {"ok": True, "task": lane.id, "result": found}


def ledger(state: State, words: int = 200) -> dict[str, Any]:
    """`words` is how many characters of each claim and reason to give."""
    by_status: dict[str, dict[str, str]] = {}
    for each in state.case.hypotheses.values():
        cited = f" {each.evidence}" if each.evidence and words else ""
        text = " ".join(filter(None, [each.claim[:words], reason_of(each)[:words]])) + cited
        by_status.setdefault(each.status, {})[each.id] = text
    symptom = state.goal and {
        "healthy_if": state.goal.healthy_if,
        state.case.metric: state.baseline.value if state.baseline else None,
        "gone": is_healthy(state, state.baseline),
    }
    return {
        "symptom": symptom,
        "hypotheses": by_status if words else {status: list(ids) for status, ids in by_status.items()},
        "changes_in_force": [f"{left.id}: {left.summary[:200]} ({left.why})" for left in left_changed(state)],
        "running_tasks": {lane.id: lane.task.title for lane in state.running_tasks() if lane.task},
        "restarts": f"{state.subject.restarts} of {state.started.rules.max_restarts}",
    }


def fitted_ledger(state: State, most: int) -> dict[str, Any]:
    """As fully as fits. Every hypothesis is named, whatever that takes."""
    forms = (ledger(state, words) for words in (300, 120, 40))
    return next((form for form in forms if len(serialized(form)) <= most), ledger(state, 0))


def read_more(state: State, exchange: Exchange, seq: int, offset: int) -> str:
    result = _result_at(state, seq)
    is_agents = is_for_an_agent(state, exchange)
    text, most = (long_part(result), 2 * CLIP) if is_agents else (whole_text(result), CLIP)
    return json.dumps(_piece(seq, offset, text[offset:], most))


def _result_at(state: State, seq: int) -> dict[str, Any]:
    event = state.events.get(seq)
    if isinstance(event, e.Verified):
        own = [each for each in state.events.values() if getattr(each, "change", None) == event.change]
        return result_of(own).value
    if isinstance(event, e.Measured) and event.result is not None:
        return dict(_measurement(state, [event])["result"])
    if isinstance(event, e.Probed) and event.result is not None:
        return event.result
    if isinstance(event, e.Decided) and len(event.requests) == 1:
        return dict(answer(state, state.lanes[event.lane].exchanges[event.requests[0]]).get("result", {}))
    raise ToolError(f"Event {seq} holds no result to read.")


def _piece(seq: int, offset: int, text: str, most: int, beyond: int = 0) -> dict[str, Any]:
    shown = cut(text, most)
    left = len(text) - len(shown) + beyond
    handle = {"read_more": {"event": seq, "offset": offset + len(shown)}} if left else {}
    return {"event": seq, "offset": offset, "text": shown, "left": left, **handle}
