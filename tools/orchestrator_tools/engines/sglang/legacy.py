"""Generating on SGLang 0.5.9, whose OpenAI routes neither count drafts nor honour `cache_salt`."""

import json
import secrets
from dataclasses import replace
from itertools import pairwise
from typing import Any

from orchestrator_tools.engines.base import Prompt, Serving
from orchestrator_tools.engines.drafts import Drafting
from orchestrator_tools.engines.generating import by_position, openai_request
from orchestrator_tools.engines.http import dig
from orchestrator_tools.engines.reply import Chunks


def request(prompt: Prompt, serving: Serving) -> tuple[str, dict[str, Any]]:
    """0.5.9 counts drafts only on /generate, which applies no chat template."""
    if not prompt.reuse_cache:
        prompt = _tagged(prompt)
    if not prompt.chat:
        sampling = {"max_new_tokens": prompt.max_tokens, "temperature": prompt.temperature}
        return "/generate", {"text": prompt.text, "sampling_params": sampling, "stream": True}
    each_step = bool(serving.speculation.active) and serving.effective.get("stream_interval", 1) == 1
    options = {"include_usage": True, "continuous_usage_stats": each_step}
    return openai_request(prompt, serving.model_name, {"stream_options": options})


def _tagged(prompt: Prompt) -> Prompt:
    """0.5.9 accepts `cache_salt` and drops it before the scheduler, so only new text misses its cache."""
    tag = f"[{secrets.token_hex(3)}] "
    if not (prompt.chat and prompt.history):
        return replace(prompt, text=tag + prompt.text)
    first, *rest = prompt.history
    return replace(prompt, history=[first | {"content": tag + first["content"]}, *rest])


def steps_from_usage(chunks: Chunks) -> Drafting | None:
    """0.5.9's chat route sends a chunk per step, so each rise in the running token count is one step.

    A step that ends within a character is sent with the next, so only a reply in ASCII is counted.
    """
    choices = [choice for chunk in chunks for choice in chunk.get("choices") or []]
    if not json.dumps([dig(choice, "delta") for choice in choices], ensure_ascii=False).isascii():
        return None
    totals = [dig(chunk, "usage", "completion_tokens") for chunk in chunks if chunk.get("choices")]
    accepted = [after - before - 1 for before, after in pairwise(filter(None, totals)) if after > before]
    if not accepted:
        return None
    histogram = [accepted.count(count) for count in range(max(accepted) + 1)]
    # The stream does not tell how many were proposed: at least the longest run, at every step.
    proposed = len(accepted) * max(*accepted, 1)
    return Drafting(sum(accepted), len(accepted), proposed, by_position(histogram))
