"""What a check-up compared with something and found to agree, and the figures that it only read."""

from collections.abc import Iterator

from orchestrator.doctor import baseline
from orchestrator.doctor.seen import Seen
from orchestrator_tools.measures.answers.probe import OWN_QUESTION

QUEUES = {"requests-queue", "queue-beside-free-slots", "requests-wait"}
CHECK_NAMES = {
    "right": "answers",
    "scores": "scores of like and unlike texts",
    "stops": "stopping",
    "defaults": "sampling defaults",
    "temperature": "temperature",
    "template": "chat template",
    "stream": "streaming",
    "together": "batching",
    "long": "recall",
    "json": "JSON mode",
    "tools": "tool requests",
    "tool_parser": "tool calls",
    "reasoning": "reasoning",
}
# A check that has passed is not fine beside one of these findings.
DOUBTED_BY = {
    "defaults": {"odd-sampling-defaults", "sampling-defaults"},
    "template": {"wrong-template", "template-in-file", "stop-token"},
    "temperature": {"never-greedy"},
}


def fine(seen: Seen, found: set[str]) -> list[str]:
    """`found` are the ids of the findings."""
    return [*_of_replies(seen, found), *_of_timing(seen, found), *_of_files(seen)]


def _of_replies(seen: Seen, found: set[str]) -> Iterator[str]:
    answers = seen.latest("answers")
    passed = set(answers.get("evidence", {})) - set(answers.get("failed", []))
    if any(map(baseline.arrives_in_one_piece, seen.all("benchmark"))):
        passed.discard("stream")
    if answers.get("layer_evidence") or answers.get("answer_is_empty"):
        passed.discard("right")  # a reply that never ends, or that is all reasoning, may hold the right word
    for check, name in CHECK_NAMES.items():
        if check in passed and not found & DOUBTED_BY.get(check, set()):
            yield name
    own = [check for check in answers.get("evidence", {}) if check.startswith(OWN_QUESTION)]
    if own and passed.issuperset(own):
        yield "your questions"


def _of_timing(seen: Seen, found: set[str]) -> Iterator[str]:
    latency = seen.latest("latency")
    if seen.counted_a_cache_hit and not found & {"changing-prefix", "prefix-cache-off"}:
        yield "prefix cache"
    if latency.get("slow_prefill") is False and "small-prefill-batch" not in found:
        yield "prefill against decoding"
    then, now = baseline.reference(seen).get("tok_s"), baseline.speed(seen)
    if then and now and not (baseline.is_slower(seen) or seen.by_url or "too-many-threads" in found):
        yield f"decoding ({now:.0f} tok/s, was {then:.0f})"
    watched = latency.get("live") or {}
    if watched.get("waiting") == 0 or (latency.get("clients") and not found & QUEUES and not watched):
        yield "no queue"
    if watched.get("kv_share") is not None and "kv-cache-full" not in found:
        yield f"KV cache ({watched['kv_share']:.0%} used)"


def _of_files(seen: Seen) -> Iterator[str]:
    if seen.model.get("tensor_count") and not seen.model["damage"]:
        yield "sizes of the model's files"


def figures(seen: Seen) -> dict[str, float]:
    speculates = seen.server.get("speculation", {}).get("active")
    has_context = seen.server.get("running") and not seen.only_scores
    is_buffered = any(map(baseline.arrives_in_one_piece, seen.all("benchmark")))
    read = {
        "decode_tok_s": baseline.speed(seen),
        "prefill_tok_s": None if is_buffered else seen.latest("latency").get("prefill_tok_s"),
        "accept_length": seen.latest("benchmark").get("accept_length") if speculates else None,
        "context_length": seen.server.get("context_length") if has_context else None,
    }
    return {name: value for name, value in read.items() if value}
