"""The lines of llama-server's log that we read."""

import re
from typing import Any

from orchestrator_tools.engines.common import number
from orchestrator_tools.engines.logs import Line, plain

# The first match is the target's; a draft's comes after it.
# Only later builds log n_max and p_min. RoPE and the cache types need `-lv 4`.
LOGGED = {
    "threads": Line("system_info: n_threads = {n}"),
    "threads_batch": Line("(n_threads_batch = {n})"),
    "spec_draft_model": Line("loading draft model '{rest}'"),
    "spec_type": Line("adding speculative implementation '{word}'"),
    "spec_draft_n_max": Line("- n_max={n}, n_min="),
    "spec_draft_p_min": Line("- n_max={}p_min={n}"),
    "rope_freq_base": Line("llama_context: freq_base {}= {n}"),
    "rope_freq_scale": Line("llama_context: freq_scale {}= {n}"),
    "cache_type_k": Line("llama_kv_cache: size ={}K ({word}):"),
    "cache_type_v": Line("llama_kv_cache: size ={}V ({word}):"),
}
SPECULATING = "speculative decoding context initialized"
REQUEST_COUNTS = re.compile(
    r"(?<!prompt) eval time =.*?/ *(\d+) tokens|draft acceptance.*?\( *(\d+) accepted"
)


def logged_settings(log: str) -> dict[str, Any]:
    return {name: _logged_value(line.first(log)) for name, line in LOGGED.items()}


def accept_lengths(log: str) -> list[float]:
    """One a request. A request that drafted nothing logs no acceptance, and counts as 1."""
    if not re.search(f"draft acceptance|#gen drafts|{SPECULATING}", log):
        return []
    requests: list[list[int]] = []
    for tokens, accepted in REQUEST_COUNTS.findall(plain(log)):
        if tokens:
            requests.append([int(tokens), 0])
        elif requests:
            requests[-1][1] = int(accepted)
    return [1 + accepted / steps(tokens, accepted) for tokens, accepted in requests if tokens > 1]


def steps(tokens: int, accepted: int) -> int:
    """The prompt gives the first token, and every later step gives one more than it accepts."""
    return max(tokens - 1 - accepted, 1)


def _logged_value(text: str | None) -> Any:
    value = number(text)
    return text if value is None else int(value) if value.is_integer() else value
