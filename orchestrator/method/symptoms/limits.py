"""Limits that the server's own counts show at work, whoever proposed the change.

A count must stop at the limit before the change and pass it afterwards, the change must be to that very
limit, and the count must be why the check failed. The launch alone proves nothing.
"""

import re
from dataclasses import replace
from typing import Any

from orchestrator.ledger import facts
from orchestrator.ledger.entries import Trial
from orchestrator.method.evidence import Evidence, figures_of
from orchestrator.method.symptoms.movement import baseline_runs
from orchestrator.transcript.actions import Call, Reason, because

Result = dict[str, Any]
_NUMBER = re.compile(r"(?<![\w.])\d+(?![\w.])")


def seen_lifted(evidence: Evidence, changes: list[Call], trial: Trial) -> Reason | None:
    """What showed a limit at work in the baseline and gone in this trial."""
    is_one_change = evidence.spec.design == "compare"
    always_failed = not any(evidence.baseline.passes)
    if not (is_one_change and always_failed and evidence.in_force(changes)):
        return None
    previews = [change.preview for change in evidence.changes_made(changes) if change.is_restart]
    settings = {name for preview in previews for name in preview.settings}
    before, after = evidence.baseline.result or {}, trial.result or {}
    figures = figures_of(evidence.baseline, trial)
    if "prefix_cache" in settings and _cache_is_used_now(evidence, trial):
        return because("cache_lifted", trials=figures, reused=after["cached_tokens"])
    if "context_length" in settings and _prompt_fits_now(before, after):
        return because("context_lifted", trials=figures, length=after["prompt_tokens"])
    if previews and _reply_goes_on_now(before, after, previews[-1].replaced):
        return because("length_lifted", trials=figures, length=before["generated_tokens"])
    return None


def _cache_is_used_now(evidence: Evidence, trial: Trial) -> bool:
    after = trial.result or {}
    repeats = baseline_runs(evidence)[1:]  # no cache holds a prompt that it has not seen
    never_reused = bool(repeats) and all(run.get("cached_tokens") == 0 for run in repeats)
    if not (never_reused and after.get("cached_tokens")):
        return False
    return facts.meets_goal(evidence.state, replace(trial, result=after | {"cached_tokens": 0})) is False


def _prompt_fits_now(before: Result, after: Result) -> bool:
    tokens = after.get("prompt_tokens") or 0
    complaint = before.get("error") or ""
    numbers = [int(number) for number in _NUMBER.findall(complaint)]
    was_refused = before.get("status") == 400 and "context" in complaint.lower()
    return was_refused and any(0 < number <= tokens for number in numbers)


def _reply_goes_on_now(before: Result, after: Result, replaced: list[str]) -> bool:
    """The reply stopped at a number that the change takes out of the launch, and is the same up to there."""
    length = before.get("generated_tokens")
    was_cut = before.get("finish_reason") == "length"
    if not (was_cut and length and (after.get("generated_tokens") or 0) > length):
        return False
    was_the_limit = any(str(length) in _NUMBER.findall(part) for part in replaced)
    goes_on = bool(before.get("text")) and after.get("text", "").startswith(before["text"])
    return was_the_limit and goes_on
