"""What servers answer in common formats: OpenAI-style streams and Prometheus text."""

import json
from dataclasses import dataclass
from typing import Any

from orchestrator_tools.engines.base import Generation, Prompt
from orchestrator_tools.engines.drafts import Drafting
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.values import HttpReply

Chunks = list[tuple[float, dict[str, Any]]]
"""A stream's JSON events, each with its time of arrival."""

TEXT_FIELDS = ("reasoning_content", "reasoning", "content")  # thinking is generated text too


def dig(value: Any, *keys: str) -> Any:
    """A nested key, or None if anything on the way is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def openai_request(prompt: Prompt, model: str | None, extra: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    body = {
        **({"model": model} if model else {}),
        "max_tokens": prompt.max_tokens,
        "temperature": prompt.temperature,
        "stream": True,
        "stream_options": {"include_usage": True},
        **extra,
    }
    if not prompt.chat:
        return "/v1/completions", body | {"prompt": prompt.text}
    messages = [*prompt.history, {"role": "user", "content": prompt.text}]
    return "/v1/chat/completions", body | {"messages": messages}


def read_chunks(reply: HttpReply) -> Chunks:
    """Raises ToolError if the server refused the request, or failed in the middle of the stream."""
    if reply.status == 0:
        raise ToolError(f"The server did not answer: {reply.text}. Check its log.")
    if reply.status != 200 or not reply.events:
        words = _complaint(_object(reply.text)) or reply.text[:500] or "an empty reply"
        raise ToolError(f"The server did not generate (HTTP {reply.status}): {words}")
    chunks = [(seconds, _object(data)) for seconds, data in reply.events if data.strip() != "[DONE]"]
    for _, chunk in chunks:
        if chunk.get("error") or chunk.get("object") == "error":
            raise ToolError(f"The server failed while generating: {_complaint(chunk)}")
    return chunks


def latest(chunks: Chunks, *keys: str) -> Any:
    """The last value that the stream gave for a nested key."""
    return next((found for _, chunk in reversed(chunks) if (found := dig(chunk, *keys)) is not None), None)


def openai_generation(chunks: Chunks, drafting: Drafting | None) -> Generation:
    """Tokens come from `usage`: under speculation one chunk holds several."""
    choices = [(seconds, choice) for seconds, chunk in chunks for choice in chunk.get("choices") or []]
    tokens = latest(chunks, "usage", "completion_tokens")
    if tokens is None or not any(choice.get("finish_reason") for _, choice in choices):
        raise ToolError("The server's stream ended before the generation did. Check its log.")
    pieces = [(seconds, text) for seconds, choice in choices if (text := _text(choice))]
    return Generation(
        text="".join(text for _, text in pieces),
        tokens=tokens,
        prompt_tokens=latest(chunks, "usage", "prompt_tokens"),
        cached_tokens=latest(chunks, "usage", "prompt_tokens_details", "cached_tokens"),
        first_token_s=pieces[0][0] if pieces else choices[-1][0],
        last_token_s=choices[-1][0],
        drafting=drafting,
    )


@dataclass(frozen=True)
class DraftFields:
    """Where one engine's reply keeps the counts of `Drafting`."""

    path: tuple[str, ...]
    accepted: str
    steps: str
    proposed: str
    histogram: str  # entry j: steps that accepted exactly j tokens

    def read(self, chunks: Chunks) -> Drafting | None:
        counts = latest(chunks, *self.path)
        if dig(counts, self.accepted) is None or not counts.get(self.steps):
            return None
        histogram = counts.get(self.histogram)
        positions = by_position(histogram) if histogram else None
        return Drafting(counts[self.accepted], counts[self.steps], counts[self.proposed], positions)


def by_position(histogram: list[int]) -> list[int]:
    """From steps that accepted exactly 0, 1, ... tokens to steps that accepted at least 1, 2, ..."""
    return [sum(histogram[position:]) for position in range(1, len(histogram))]


def _text(choice: dict[str, Any]) -> str:
    # Some servers send the same thinking under two names.
    old, new, content = (dig(choice, "delta", name) or "" for name in TEXT_FIELDS)
    return choice.get("text") or (old or new) + content


def _object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _complaint(body: dict[str, Any]) -> str:
    return str(dig(body, "error", "message") or body.get("error") or body.get("message") or "")[:500]
