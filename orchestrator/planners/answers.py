"""The answer to a function call, as JSON, from the events that it caused."""

import json
from typing import Any

from orchestrator.ledger.entries import Exchange, Lane
from orchestrator.ledger.facts import is_healthy
from orchestrator.ledger.state import State
from orchestrator.planners.results import result_of
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator.views.reasons import reason_of
from orchestrator.views.summary import left_changed
from orchestrator_tools.errors import ToolError

CLIP = 4000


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
            return _verdicts(events)
        case a.PutBack():
            checks = [event.check for event in events if isinstance(event, e.Undone)]
            return {
                "ok": all(check.ok for check in checks),
                "result": {"put_back": [c.detail for c in checks]},
            }
        case a.Spawn() | a.Join():
            news = [event for event in events if isinstance(event, e.TaskStarted | e.Joined)]
            if news:
                return task_report(state.lanes[news[-1].id], as_of=news[-1].seq)
    return _tool_result(events)


def reply(state: State, exchange: Exchange, most: int = CLIP) -> dict[str, Any]:
    """The answer as a planner gets it. Whatever is cut can be read with `read_more`."""
    whole = answer(state, exchange)
    if exchange.request.name == "read_more" and whole["ok"]:
        piece = whole["result"]
        return whole | {
            "result": _piece(piece["event"], piece["offset"], piece["text"], most // 2, piece["left"])
        }
    return clipped(whole, most, exchange.events[0].seq if exchange.events else None)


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


def _verdicts(events: list[e.Event]) -> dict[str, Any]:
    judged = [event for event in events if isinstance(event, e.Judged)]
    if not judged:
        return _tool_result([event for event in events if isinstance(event, e.Refused)])
    return {"ok": True, "result": _verdict(judged[-1])}


def _verdict(event: e.Judged) -> dict[str, Any]:
    verdict = event.verdict
    more = verdict.model_dump(include={"table", "culprit", "evidence"}, exclude_defaults=True, mode="json")
    outcome = {"status": verdict.status, "reason": verdict.reason, "kept": verdict.keep == "yes"}
    return {"hypothesis": event.hypothesis, **outcome, "symptom_gone": verdict.cures, **more}


def task_report(lane: Lane, as_of: int) -> dict[str, Any]:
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
        return {"task": lane.id, **(_verdicts(events) if is_experiment else _tool_result(events))}
    steps = [event.step for event in events if isinstance(event, e.Decided)]
    ending = next((step for step in steps if isinstance(step, a.Conclude)), a.Conclude(failure="stopped"))
    if ending.failure:
        return {"ok": False, "task": lane.id, "error": ending.words or "It could not finish."}
    verdicts = [_verdict(event) for event in events if isinstance(event, e.Judged)]
    found = (
        {"verdicts": verdicts, "next": "ledger shows the rest"}
        if lane.task.playbook
        else {"said": ending.words}
    )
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
        "restarts": f"{state.restarts} of {state.started.rules.max_restarts}",
    }


def fitted_ledger(state: State, most: int) -> dict[str, Any]:
    """As fully as fits. Every hypothesis is named, whatever that takes."""
    forms = (ledger(state, words) for words in (300, 120, 40))
    return next((form for form in forms if len(serialized(form)) <= most), ledger(state, 0))


def serialized(value: dict[str, Any]) -> str:
    """Short fields first, so that a clip loses only the end of the longest."""
    ordered = sorted(value.items(), key=lambda item: max(200, len(json.dumps(item[1]))))
    return json.dumps(dict(ordered), ensure_ascii=False, separators=(",", ":"))


def clipped(reply: dict[str, Any], most: int = CLIP, event: int | None = None) -> dict[str, Any]:
    """A long result as its beginning, with the handle to read on."""
    if len(text := serialized(reply.get("result", {}))) <= most:
        return reply | ({"error": reply["error"][:most]} if "error" in reply else {})
    event = reply.get("event", event)
    handle = {"read_more": {"event": event, "offset": most}} if event else {}
    return reply | {"result": {"clipped": text[:most], "characters": len(text), **handle}}


def read_more(state: State, seq: int, offset: int) -> str:
    event = state.events.get(seq)
    if isinstance(event, e.Verified):
        text = serialized(
            result_of(
                [each for each in state.events.values() if getattr(each, "change", None) == event.change]
            ).value
        )
    elif isinstance(event, e.Probed | e.Measured) and event.result is not None:
        text = serialized(event.result)
    elif isinstance(event, e.Decided) and len(event.requests) == 1:
        text = serialized(
            answer(state, state.lanes[event.lane].exchanges[event.requests[0]]).get("result", {})
        )
    else:
        raise ToolError(f"Event {seq} holds no result to read.")
    return json.dumps(_piece(seq, offset, text[offset:], CLIP // 2))  # quoting can double its length


def _piece(seq: int, offset: int, text: str, most: int, beyond: int = 0) -> dict[str, Any]:
    left = len(text[most:]) + beyond
    handle = {"read_more": {"event": seq, "offset": offset + len(text[:most])}} if left else {}
    return {"event": seq, "offset": offset, "text": text[:most], "left": left, **handle}
