"""Limits that the server's own counts show at work, whoever proposed the change.

A count must stop at the limit before the change and pass it afterwards, the change must be to that very
limit, and the count must be why the check failed. The launch alone proves nothing.
"""

import re
from dataclasses import replace
from typing import Any

from orchestrator.ledger import facts
from orchestrator.ledger.entries import Trial
from orchestrator.method.evidence import Evidence
from orchestrator.method.movement import baseline_runs
from orchestrator.transcript.actions import Call

Result = dict[str, Any]
_NUMBER = re.compile(r"(?<![\w.])\d+(?![\w.])")


def seen_lifted(evidence: Evidence, changes: list[Call], block: Trial) -> str | None:
    """In words, what showed a limit at work in the baseline and gone in this block."""
    is_one_change = evidence.spec.design == "compare"
    always_failed = not any(evidence.baseline.passes)
    if not (is_one_change and always_failed and evidence.in_force(changes)) or evidence.rules.strict:
        return None
    previews = [change.preview for change in evidence.changes_made(changes) if change.is_restart]
    settings = {name for preview in previews for name in preview.settings}
    before, after = evidence.baseline.result or {}, block.result or {}
    if "prefix_cache" in settings and (words := _cache(evidence, block)):
        return words
    if "context_length" in settings and (words := _context(before, after)):
        return words
    return _reply_length(before, after, [preview.diff for preview in previews])


def _cache(evidence: Evidence, block: Trial) -> str | None:
    after = block.result or {}
    repeats = baseline_runs(evidence)[1:]  # no cache holds a prompt that it has not seen
    never_reused = bool(repeats) and all(run.get("cached_tokens") == 0 for run in repeats)
    if not (never_reused and after.get("cached_tokens")):
        return None
    if facts.meets_goal(evidence.state, replace(block, result=after | {"cached_tokens": 0})) is not False:
        return None
    return f"The server reused 0 tokens of a repeated prompt before, and reuses {after['cached_tokens']} now."


def _context(before: Result, after: Result) -> str | None:
    tokens = after.get("prompt_tokens") or 0
    complaint = before.get("error") or ""
    numbers = [int(number) for number in _NUMBER.findall(complaint)]
    was_refused = before.get("status") == 400 and "context" in complaint.lower()
    if not was_refused or not any(0 < number <= tokens for number in numbers):
        return None
    return f"The server refused this prompt for its context before, and takes its {tokens} tokens now."


def _reply_length(before: Result, after: Result, diffs: list[str]) -> str | None:
    """The reply stopped at a number that the change takes out of the launch, and is the same up to there."""
    length = before.get("generated_tokens")
    was_cut = before.get("finish_reason") == "length"
    if not (was_cut and length and (after.get("generated_tokens") or 0) > length):
        return None
    removed = [line for diff in diffs[-1:] for line in diff.splitlines() if line.startswith("- ")]
    was_the_limit = any(str(length) in _NUMBER.findall(line) for line in removed)
    goes_on = bool(before.get("text")) and after.get("text", "").startswith(before["text"])
    if not (was_the_limit and goes_on):
        return None
    return f"The reply stopped at the launch's limit of {length} tokens before, and goes on past it now."
