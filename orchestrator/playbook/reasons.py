"""Why the probes say what they do of a hypothesis, as a sentence with the values that decided it."""

import json
from typing import Any

from orchestrator.playbook.expressions import Scope, UnknownError, evaluate, paths, sentence, truth
from orchestrator.playbook.probes import Reading
from orchestrator.playbook.schema import Hypothesis

LONGEST_VALUE = 60


def reason_for(hypothesis: Hypothesis, reading: Reading, names: Scope) -> str:
    condition = " ".join((reading.deciding or "").split())
    match reading.status:
        case "skipped":
            words = sentence(hypothesis.skipped_because, names)
            return words or f"It does not apply: {deciding_branch(condition, False, names)}"
        case "suspected":
            return sentence(hypothesis.because, names) or f"A probe found: {condition}"
        case "ruled_out" if words := sentence(hypothesis.cleared_because, names):
            return words
        case "ruled_out":
            return deciding_branch(condition, reading.deciding == hypothesis.ruled_out_if, names)
    return ""


def deciding_branch(condition: str, holds: bool, names: Scope) -> str:
    """For a playbook with no words of its own: the part of a condition that settled it, with its values."""
    alternatives = _parts(condition, "or")
    parts = alternatives if holds else _parts(condition, "and") if len(alternatives) == 1 else []
    branch = next((each for each in parts if truth(each, names) is holds), condition)
    return f"{with_values(branch, names)} {'holds' if holds else 'does not hold'}."


def with_values(condition: str, names: Scope) -> str:
    """Such as "`load > 1` (load is 4)"."""
    read = dict.fromkeys(".".join(path) for path in paths(condition))
    values = [f"{name} is {_shown(name, names)}" for name in read]
    return f"`{condition}` ({', '.join(values)})" if values else f"`{condition}`"


def _shown(name: str, names: Scope) -> str:
    try:
        value: Any = evaluate(name, names)
    except (UnknownError, ValueError):
        return "unset or unknown"
    text = f"{value:.4g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= LONGEST_VALUE else "too long to show"


def _parts(condition: str, connective: str) -> list[str]:
    """Cuts at each `and` or `or` that leaves a whole expression before it, and so is not in brackets."""
    parts, pending = [], ""
    for piece in condition.split(f" {connective} "):
        pending = f"{pending} {connective} {piece}" if pending else piece
        try:
            paths(pending)
        except ValueError:
            continue
        parts.append(pending)
        pending = ""
    return [condition] if pending else parts
