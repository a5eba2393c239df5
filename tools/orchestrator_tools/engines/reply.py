"""One shape for the reply of any listed route, whole or streamed."""

import json
import math
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from orchestrator_tools.engines.http import dig
from orchestrator_tools.engines.routes import GENERATING
from orchestrator_tools.host.values import HttpReply

Chunks = list[dict[str, Any]]
"""A stream's JSON events."""

# Where each count is kept: by OpenAI's routes, Anthropic's, llama-server's own and SGLang's own.
_COUNTS = {
    "prompt_tokens": "usage.prompt_tokens usage.input_tokens tokens_evaluated meta_info.prompt_tokens",
    "cached_tokens": "timings.cache_n usage.prompt_tokens_details.cached_tokens meta_info.cached_tokens "
    "usage.input_tokens_details.cached_tokens usage.cache_read_input_tokens",
    "generated_tokens": "usage.completion_tokens usage.output_tokens timings.predicted_n "
    "meta_info.completion_tokens",
}
_FINISH_REASONS = "stop_reason delta.stop_reason stop_type meta_info.finish_reason.type status"
_OPENAI_WORDS = {
    **dict.fromkeys(("end_turn", "stop_sequence", "eos", "word", "completed"), "stop"),
    **dict.fromkeys(("max_tokens", "limit", "incomplete"), "length"),
    "tool_use": "tool_calls",
}


class ToolCall(BaseModel):
    name: str = ""
    arguments: str = ""


class Reply(BaseModel):
    status: int = Field(description="0 if nothing answered")
    text: str = Field("", description="what was generated; for other routes, the body")
    reasoning: str = ""
    finish_reason: str | None = None
    tool_calls: list[ToolCall] = []
    error: str | None = None
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    generated_tokens: int | None = None
    seconds: float = 0
    first_token_s: float | None = Field(None, description="of a stream")
    prefill_s: float | None = Field(None, description="by the server's own clock")
    decode_s: float | None = None
    arrivals: SkipJsonSchema[list[float]] = Field([], exclude=True)  # of each piece of a stream
    finished_s: SkipJsonSchema[float] = Field(0, exclude=True)  # when a stream gave its finish reason


def read_reply(path: str, http: HttpReply) -> Reply:
    if path in GENERATING:
        return read_generated(http)
    reply = _read(http, generating=False)
    if reply.status == 200:
        reply.text = http.text
        reply.error = reply.error or _why_not_numbers(_events(http)[0][1])
    return reply


def read_generated(http: HttpReply) -> Reply:
    """The reply of a route that generates."""
    reply = _read(http, generating=True)
    if reply.error is None and reply.finish_reason in (None, "abort", "error", "failed"):
        reply.error = "the reply ended before the generation did"
    return reply


def chunks_of(http: HttpReply) -> Chunks:
    """For the fields that are one engine's own."""
    return [event for _, event in _events(http) if isinstance(event, dict)]


def _events(http: HttpReply) -> list[tuple[float, Any]]:
    """Each with its time of arrival. A whole reply is one event."""
    return [(seconds, _parsed(data)) for seconds, data in http.events] or [(0, _parsed(http.text))]


def _read(http: HttpReply, generating: bool) -> Reply:
    reply = Reply(status=http.status, seconds=round(http.seconds, 4))
    events = _events(http)
    if http.status != 200:
        reply.error = _complaint(events[-1][1]) or http.text[:500] or "an empty reply"
        return reply
    for seconds, event in events:
        size_before, was_finished = _size(reply), reply.finish_reason is not None
        first = event[0] if isinstance(event, list) and event else event  # of a batch
        if isinstance(first, dict):
            # A server under test may send anything, and what cannot be read shows as an unfinished reply.
            with suppress(AttributeError, KeyError, TypeError):
                _add_event(reply, first, generating)
        if http.events and _size(reply) > size_before:
            reply.arrivals.append(round(seconds, 4))
        if not was_finished and reply.finish_reason is not None:
            reply.finished_s = round(seconds, 4)
    reply.first_token_s = next(iter(reply.arrivals), None)
    return reply


def _size(reply: Reply) -> int:
    return len(reply.text) + len(reply.reasoning) + sum(1 + len(call.arguments) for call in reply.tool_calls)


def _add_event(reply: Reply, event: dict[str, Any], generating: bool) -> None:
    if event.get("error") or "error" in (event.get("object"), event.get("type")):
        reply.error = _complaint(event)
        return
    if str(event.get("type")).startswith("response."):
        _add_responses_event(reply, event)
        return
    if event.get("type") == "message_start":
        event = event["message"]
    _add_figures(reply, event)
    if not generating:
        return
    if "choices" in event:
        for choice in event["choices"] or []:
            if not choice.get("index"):
                _add_choice(reply, choice)
    elif "meta_info" in event:
        text = event.get("text") or ""  # SGLang repeats the text so far, unless it streams increments
        reply.text = text if text.startswith(reply.text) else reply.text + text
        if reply.finish_reason == "abort":
            reply.error = dig(event, "meta_info", "finish_reason", "message")
    elif isinstance(event.get("content"), str):
        reply.text += event["content"]
    else:
        blocks = (
            event.get("content") or event.get("output") or [event.get("content_block"), event.get("delta")]
        )
        for block in filter(None, blocks):
            _add_block(reply, block)


def _add_figures(reply: Reply, event: dict[str, Any]) -> None:
    for name, places in _COUNTS.items():
        if isinstance(count := _first_of(event, places), int):
            setattr(reply, name, count)
    if read := dig(event, "usage", "cache_read_input_tokens"):  # Anthropic's input leaves these out
        reply.prompt_tokens = event["usage"]["input_tokens"] + read
    if timings := event.get("timings"):
        reply.prompt_tokens = timings["prompt_n"] + timings.get("cache_n", 0)
        reply.prefill_s = round(timings["prompt_ms"] / 1000, 4)
        reply.decode_s = round(timings["predicted_ms"] / 1000, 4)
    reason = _first_of(event, _FINISH_REASONS)
    if isinstance(reason, str) and reason not in ("none", "in_progress"):
        reply.finish_reason = _OPENAI_WORDS.get(reason, reason)


def _add_choice(reply: Reply, choice: dict[str, Any]) -> None:
    message = choice.get("message") or choice.get("delta") or {}
    reply.text += choice.get("text") or message.get("content") or ""
    reply.reasoning += message.get("reasoning_content") or message.get("reasoning") or ""
    reply.finish_reason = choice.get("finish_reason") or reply.finish_reason
    for call in message.get("tool_calls") or []:
        name, arguments = dig(call, "function", "name"), dig(call, "function", "arguments") or ""
        if name or not reply.tool_calls:  # a stream names each call once, and then sends its pieces
            reply.tool_calls.append(ToolCall(name=name or ""))
        reply.tool_calls[-1].arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)


def _add_responses_event(reply: Reply, event: dict[str, Any]) -> None:
    if event["type"] == "response.output_text.delta":
        reply.text += event["delta"]
    elif event["type"] in ("response.completed", "response.incomplete", "response.failed"):
        reply.text = ""  # the last event repeats everything
        _add_event(reply, event["response"], generating=True)


def _add_block(reply: Reply, block: dict[str, Any]) -> None:
    """A content block of the Messages route, or an output item of the Responses route."""
    kind, parts = block.get("type"), block.get("content") or []
    text = block.get("text") or block.get("thinking") or "".join(part.get("text") or "" for part in parts)
    if kind in ("tool_use", "function_call"):
        given = json.dumps(block["input"]) if block.get("input") else block.get("arguments") or ""
        reply.tool_calls.append(ToolCall(name=block["name"], arguments=given))
    elif kind == "input_json_delta" and reply.tool_calls:
        reply.tool_calls[-1].arguments += block["partial_json"]
    elif kind in ("thinking", "thinking_delta", "reasoning"):
        reply.reasoning += text
    else:
        reply.text += text


def _why_not_numbers(body: Any) -> str | None:
    if body is None:
        return "the reply is not JSON"
    return "the reply holds values that are not numbers" if _holds_nan(body, scores=False) else None


def _holds_nan(value: Any, scores: bool) -> bool:
    """llama-server writes NaN as null."""
    if isinstance(value, dict):
        return any(_holds_nan(v, k in ("embedding", "relevance_score", "score")) for k, v in value.items())
    if isinstance(value, list):
        return any(_holds_nan(item, scores) for item in value)
    return scores and (value is None or (isinstance(value, float) and not math.isfinite(value)))


def _first_of(event: dict[str, Any], places: str) -> Any:
    found = (dig(event, *place.split(".")) for place in places.split())
    return next((value for value in found if value is not None), None)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _complaint(body: Any) -> str:
    words = dig(body, "error", "message") or dig(body, "error") or dig(body, "message") or dig(body, "detail")
    return str(words or "")[:500]
