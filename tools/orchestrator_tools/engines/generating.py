"""One measured generation: its request, and what its stream says of tokens, times and drafts."""

from dataclasses import dataclass
from typing import Any

from orchestrator_tools.engines.base import Generation, Prompt
from orchestrator_tools.engines.drafts import Drafting
from orchestrator_tools.engines.http import dig
from orchestrator_tools.engines.reply import Chunks, read_generated
from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.values import HttpReply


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


def read_generation(http: HttpReply, drafting: Drafting | None) -> Generation:
    """Raises ToolError if the server refused the request, or failed in the middle of the stream."""
    reply = read_generated(http)
    if reply.status == 0:
        raise ToolError(f"The server did not answer: {http.text}. Check its log.")
    if reply.status != 200 or not http.events:
        words = reply.error if reply.status != 200 else http.text[:500] or "an empty reply"
        raise ToolError(f"The server did not generate (HTTP {reply.status}): {words}")
    if reply.error is not None:
        raise ToolError(f"The server failed while generating: {reply.error}")
    if reply.generated_tokens is None:  # chunks are no count: under speculation one holds several tokens
        raise ToolError("The server's stream ended before it had counted its tokens. Check its log.")
    return Generation(
        text=reply.reasoning + reply.text,
        tokens=reply.generated_tokens,
        prompt_tokens=reply.prompt_tokens,
        cached_tokens=reply.cached_tokens,
        first_token_s=reply.finished_s if reply.first_token_s is None else reply.first_token_s,
        last_token_s=reply.finished_s,
        drafting=drafting,
    )


def latest(chunks: Chunks, *keys: str) -> Any:
    """The last value that the stream gave for a nested key."""
    return next((found for chunk in reversed(chunks) if (found := dig(chunk, *keys)) is not None), None)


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
