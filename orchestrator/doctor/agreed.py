"""What a check-up compared with something and found to agree, and the figures that it only read."""

from collections.abc import Iterator

from orchestrator.doctor import baseline
from orchestrator.doctor.compared import compared
from orchestrator.doctor.findings import ANSWERS
from orchestrator.doctor.seen import Seen
from orchestrator.transcript.actions import CheckupFinding
from orchestrator_tools.measures.answers.probe import OWN_QUESTION

OF_CHECKS = ("answers", "self_check", "proxy_check")
CHECK_NAMES = {
    "right": ANSWERS,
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
    "tool_stream": "streamed tool calls",
    "reasoning": "reasoning",
    "copies": "copying",
    "marks": "the template's marks",
    "pooling": "pooling",
    "cache": "warm against cold",
    "batch": "batching",
    "scores_in_batch": "batching",
    "adapter_scale": "adapters",
    "adapter_works": "adapters",
    "adapter_cache": "adapters",
    "pause": "the cache after a pause",
    "lumps": "streaming",
    "own_replies": "replies through the proxy",
    "buffering": "streams through the proxy",
    "size": "large requests through the proxy",
    "errors": "errors through the proxy",
}


def fine(seen: Seen, assessed: list[CheckupFinding]) -> list[str]:
    """Nothing is fine beside a finding that bears on it, whatever check it has passed."""
    cleared = [each.fine for each in assessed if each.fine and not each.severity]
    doubted = {each.fine for each in assessed if each.severity}
    return [words for words in dict.fromkeys([*_passed_checks(seen), *cleared]) if words not in doubted]


def _passed_checks(seen: Seen) -> Iterator[str]:
    answers = seen.latest("answers")
    failed = {check for tool in OF_CHECKS for check in seen.latest(tool).get("failed", [])}
    passed = {check for tool in OF_CHECKS for check in seen.latest(tool).get("evidence", {})} - failed
    if any(map(baseline.arrives_in_one_piece, seen.all("benchmark"))):
        passed.discard("stream")
    if answers.get("layer_evidence") or answers.get("answer_is_empty"):
        passed.discard("right")  # a reply that never ends, or that is all reasoning, may hold the right word
    for check, name in CHECK_NAMES.items():
        if check in passed and name not in map(CHECK_NAMES.get, failed):
            yield name
    own = [check for check in answers.get("evidence", {}) if check.startswith(OWN_QUESTION)]
    if own and passed.issuperset(own):
        yield "your questions"


def figures(seen: Seen) -> dict[str, float]:
    found = baseline.speeds(seen)
    if share := baseline.ceiling_share(seen):
        found["ceiling_share"] = share
    if seen.server.get("running") and not seen.only_scores and seen.server.get("context_length"):
        found["context_length"] = seen.server["context_length"]
    if (against := compared(seen)) and against.divergence is not None:
        found["divergence"] = against.divergence
    return found
