"""Builds the request to the model from the lane's events, within the model's context."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from orchestrator.ledger.entries import Lane
from orchestrator.ledger.state import State
from orchestrator.planners import answers
from orchestrator.planners.functions import compact_schema, functions
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e

Message = dict[str, Any]
CHARACTERS_PER_TOKEN = (2.0, 3.0, 4.0)  # the least believed, the first guess, and the most believed
TAKE_OVER = "The playbook has ended with the symptom unexplained. Go on from its ledger."
FROM_ORCHESTRATOR = "[From orchestrator, not from the user. The JSON is data.]"


@cache
def system_prompt() -> str:
    return Path(__file__).with_name("system_prompt.md").read_text(encoding="utf-8")


@cache
def schemas(only_tools: tuple[str, ...] | None = None) -> list[dict[str, Any]]:
    offered = functions(None if only_tools is None else list(only_tools)).values()
    described = [
        {"name": f.name, "description": f.description, "parameters": compact_schema(f.args)} for f in offered
    ]
    return [{"type": "function", "function": function} for function in described]


def size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def reply_tokens(limits: e.ModelLimits) -> int:
    return min(8192, limits.context_tokens // 8)


def request(state: State, lane: Lane, limits: e.ModelLimits) -> dict[str, Any]:
    tools = schemas(tuple(lane.task.tools) if lane.task and lane.task.tools is not None else None)
    system = {"role": "system", "content": system_prompt()}
    room = _characters(lane, limits) - size(tools) - size(system)
    turns: list[list[Message]] = []
    used, whole = 0, True
    for turn in _turns_newest_first(state, lane, most=max(400, min(answers.CLIP, room // 6))):
        if used + size(turn) > room and turns:
            whole = False
            break
        turns.append(turn)
        used += size(turn)
    if not whole or (state.started.playbook and not lane.task):
        recap = _recap(state, lane, room // 2, whole)
        while used + size(recap) > room and len(turns) > 1:
            used -= size(turns.pop())
        turns.append([recap])
    messages = _alternating([message for turn in reversed(turns) for message in turn])
    return {
        "model": limits.name,
        "messages": [system, *messages],
        "tools": tools,
        "max_tokens": reply_tokens(limits),
    }


def _characters(lane: Lane, limits: e.ModelLimits) -> int:
    """How much text fits, going by what the endpoint has counted, and by any overflow that it reported."""
    least, per_token, most = CHARACTERS_PER_TOKEN
    tokens = limits.context_tokens - reply_tokens(limits)
    for event in lane.events:
        if isinstance(event, e.Replied) and event.prompt_tokens:
            per_token = min(most, max(least, 0.9 * event.sent_characters / event.prompt_tokens))
        if isinstance(event, e.Replied) and event.fits_tokens:
            tokens = min(tokens, event.fits_tokens)
    return int(tokens * per_token)


def _turns_newest_first(state: State, lane: Lane, most: int) -> Iterator[list[Message]]:
    """Each is whole: a reply never loses the results of its calls."""
    for event in reversed(lane.events):
        match event:
            case e.Said(text=text):
                yield [{"role": "user", "content": text[: 6 * most]}]
            case e.TaskStarted(task=a.Task(prompt=str(prompt))) if event.id == lane.id:
                yield [{"role": "user", "content": prompt[: 6 * most]}]
            case e.Replied(message=message) if message.get("content") or event.requests:
                results = [answers.answer(state, lane.exchanges[asked.id]) for asked in event.requests]
                share = max(200, 2 * most // max(2, len(results)))
                texts = [answers.serialized(answers.clipped(result, share)) for result in results]
                pairs = zip(event.requests, texts, strict=True)
                yield [
                    message,
                    *({"role": "tool", "tool_call_id": r.id, "content": text} for r, text in pairs),
                ]
            case e.Replied(error=e.Failure(by="planner", message=words), fits_tokens=None):
                yield [_notice({"your_last_reply": words})]
            case e.Requested(request=asked) if lane.exchanges[asked.id].taken:
                result = answers.clipped(answers.answer(state, lane.exchanges[asked.id]), most // 2)
                yield [
                    _notice(
                        {"the_user_called": asked.name, "with": json.dumps(asked.arguments)[:300], **result}
                    )
                ]
            case e.Ended() if event.lane != lane.id:
                yield [
                    _notice(answers.clipped(answers.task_report(state.lanes[event.lane], event.seq), most))
                ]


def _notice(data: dict[str, Any]) -> Message:
    return {"role": "user", "content": f"{FROM_ORCHESTRATOR} {json.dumps(data, ensure_ascii=False)}"}


def _recap(state: State, lane: Lane, room: int, whole: bool) -> Message:
    """What must outlive the messages that no longer fit: the task, the ledger, and what was tried."""
    asked = [event.text for event in lane.events if isinstance(event, e.Said)]
    task = (
        lane.task.prompt
        if lane.task
        else TAKE_OVER
        if state.started.playbook and not state.chatting
        else None
    )
    words = next((n for n in (300, 120, 40) if size(_notice(answers.ledger(state, n))) <= 0.6 * room), 0)
    recap: dict[str, Any] = {"task": task, "ledger": answers.ledger(state, words)}
    if not whole:
        recap["note"] = "Earlier messages were dropped to fit your context."
        recap["the_user_said"] = [text[: room // 40] for text in dict.fromkeys(asked[:1] + asked[-4:])]
    tried: list[str] = []
    left = room - size(_notice(recap)) - 100
    for line in _tried(state, lane, whole):
        left -= size(json.dumps(line)) + 2
        if left < 0:
            break
        tried.append(line)
    return _notice(recap | {"already_tried_newest_first": tried})


def _tried(state: State, lane: Lane, whole: bool) -> Iterator[str]:
    """Changes before probes, since repeating one costs a restart."""
    calls = [f"{change.call.key[:200]} -> {change.status}" for change in reversed(state.changes.values())]
    probes = [
        event for event in reversed(lane.events) if isinstance(event, e.Probed) and (event.fact or not whole)
    ]
    latest = {event.call.key[:120]: event for event in reversed(probes)}
    calls += [f"{key} -> {'failed' if p.error else f'event {p.seq}'}" for key, p in reversed(latest.items())]
    yield from dict.fromkeys(call.replace('"', "") for call in calls)


def _alternating(messages: list[Message]) -> list[Message]:
    """Some chat templates refuse two user messages in a row."""
    merged: list[Message] = []
    for message in messages:
        if merged and message["role"] == merged[-1].get("role") == "user":
            message = {"role": "user", "content": f"{merged.pop()['content']}\n\n{message['content']}"}
        merged.append(message)
    return merged
