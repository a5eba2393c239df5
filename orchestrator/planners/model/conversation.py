"""Builds the request to the model from the lane's events, within the model's context."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from orchestrator.ledger.entries import Lane
from orchestrator.ledger.state import State
from orchestrator.planners import answers, clipping
from orchestrator.planners.functions import compact_schema, functions, listed
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e

Message = dict[str, Any]
CHARACTERS_PER_TOKEN = (2.0, 3.0, 4.0)  # the least believed, the first guess, and the most believed
LEAST_ROOM = 2400  # characters of conversation
TAKE_OVER = "The playbook has ended with the symptom unexplained. Go on from its ledger."
FROM_ORCHESTRATOR = "[From orchestrator, not from the user. The JSON is data.]"


@cache
def system_prompt() -> str:
    return Path(__file__).with_name("system_prompt.md").read_text(encoding="utf-8")


@cache
def schemas(only_tools: tuple[str, ...] | None = None) -> list[dict[str, Any]]:
    offered = listed(for_an_agent=False) if only_tools is None else functions(list(only_tools)).values()
    described = [
        {"name": f.name, "description": f.description, "parameters": compact_schema(f.args)} for f in offered
    ]
    return [{"type": "function", "function": function} for function in described]


def size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def tokens_if_halved(body: dict[str, Any]) -> int:
    """The size to try after an overflow. Only the conversation can shrink."""
    system, *rest = body["messages"]
    return int((size(body["tools"]) + size(system) + size(rest) / 2) / CHARACTERS_PER_TOKEN[1])


def request(state: State, lane: Lane, limits: e.ModelLimits) -> dict[str, Any]:
    tools = schemas(tuple(lane.task.tools) if lane.task and lane.task.tools is not None else None)
    tools = [tool for tool in tools if limits.playbooks or tool["function"]["name"] != "run_playbook"]
    system = {"role": "system", "content": system_prompt()}
    characters, reply_tokens = _budget(lane, limits)
    room = max(LEAST_ROOM, characters - size(tools) - size(system))
    turns: list[list[Message]] = []
    used, whole = 0, True
    for turn in _turns_newest_first(state, lane, room):
        if used + size(turn) > room and turns:
            whole = False
            break
        turns.append(turn)
        used += size(turn)
    if not whole or (state.started.playbook and not lane.task):
        recap = _recap(state, lane, min(room // 2, room - size(turns[:1])), whole)
        while used + size(recap) > room and len(turns) > 1:
            used -= size(turns.pop())
        turns.append([recap])
    messages = _alternating([message for turn in reversed(turns) for message in turn])
    return {"model": limits.name, "messages": [system, *messages], "tools": tools, "max_tokens": reply_tokens}


def _budget(lane: Lane, limits: e.ModelLimits) -> tuple[int, int]:
    """Characters to send and tokens to ask for, by what the endpoint has counted and has refused."""
    least, guess, most = CHARACTERS_PER_TOKEN
    per_token, fits = guess, None
    for event in lane.events:
        if isinstance(event, e.Replied) and event.prompt_tokens:
            per_token = min(most, max(least, 0.9 * event.sent_characters / event.prompt_tokens))
        if isinstance(event, e.Replied) and event.fits_tokens:
            fits = event.fits_tokens
        if isinstance(event, e.Resumed) and event.model:  # perhaps another model
            per_token, fits = guess, None
    reply_tokens = min(8192, min(limits.context_tokens, fits or limits.context_tokens) // 8)
    characters = (limits.context_tokens - reply_tokens) * per_token
    return int(min(characters, fits * guess) if fits else characters), reply_tokens


def _turns_newest_first(state: State, lane: Lane, room: int) -> Iterator[list[Message]]:
    """Each is whole: a reply never loses the results of its calls."""
    most = min(clipping.CLIP, room // 6)
    reply = None
    for event in reversed(lane.events):
        match event:
            case e.Said(text=text):
                yield [_from_user(text, room // 2)]
            case e.TaskStarted(task=a.Task(prompt=str(prompt))) if event.id == lane.id:
                yield [_from_user(prompt, room // 2)]
            case e.Replied():
                reply = event  # it goes where it was asked for, ahead of any news that came meanwhile
            case e.Decided(step=a.Consult()) if reply:
                if turn := _reply_turn(state, lane, reply, most):
                    yield turn if size(turn) <= 2 * room // 3 else [_too_long(turn, most)]
                reply = None
            case e.Requested(request=asked) if lane.exchanges[asked.id].taken:
                called = {"the_user_called": asked.name, "with": json.dumps(asked.arguments)[:300]}
                yield [_notice(called | answers.reply(state, lane.exchanges[asked.id], most // 2))]
            case e.Ended() if event.lane != lane.id:
                report = answers.task_report(state, state.lanes[event.lane], event.seq)
                yield [_notice(clipping.clipped(report, most))]


def _reply_turn(state: State, lane: Lane, reply: e.Replied, most: int) -> list[Message]:
    turn = [reply.message] if reply.message.get("content") or reply.requests else []
    exchanges = [lane.exchanges[asked.id] for asked in reply.requests]
    sizes = [len(clipping.serialized(answers.answer(state, each))) for each in exchanges]
    share = max(200, min(most, clipping.fair_share(sizes, 3 * most)))
    for asked in reply.requests:
        result = clipping.serialized(answers.reply(state, lane.exchanges[asked.id], share))
        turn.append({"role": "tool", "tool_call_id": asked.id, "content": result})
    if reply.error and reply.error.by == "planner" and not reply.fits_tokens:
        turn.append(_notice({"your_last_reply": reply.error.message}))
    return turn


def _too_long(turn: list[Message], most: int) -> Message:
    results = " ".join(message["content"] for message in turn[1:])
    return _notice({"your_last_reply": "It is too long to keep. Ask for less.", "results": results[:most]})


def _from_user(text: str, most: int) -> Message:
    cut = f"\n[{len(text) - most} more characters do not fit your context. Tell the user.]"
    return {"role": "user", "content": text if len(text) <= most else text[:most] + cut}


def _notice(data: dict[str, Any]) -> Message:
    return {"role": "user", "content": f"{FROM_ORCHESTRATOR} {clipping.serialized(data)}"}


def _recap(state: State, lane: Lane, room: int, whole: bool) -> Message:
    """What must outlive the messages that no longer fit: the task, the ledger, and what was tried."""
    recap: dict[str, Any] = {"ledger": answers.fitted_ledger(state, room // 2)}
    if lane.task:
        recap["task"] = (lane.task.prompt or "")[: room // 4]
    elif state.started.playbook and not state.chatting:
        recap["task"] = TAKE_OVER
    if not whole:
        asked = [event.text for event in lane.events if isinstance(event, e.Said)]
        asked = list(dict.fromkeys(asked[:1] + asked[-4:]))
        recap["note"] = "Earlier messages were dropped to fit your context."
        recap["the_user_said"] = [text[: room // (4 * len(asked))] for text in asked]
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
