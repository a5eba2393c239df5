"""Holds a model's or an agent's last words against the ledger."""

import re

from orchestrator.ledger.figures import figure
from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e

_CONFIRMS = re.compile(r"(?i)\b(confirm(ed|s)|prove[dn]|(root )?cause (is|was)|root cause:)")
_FIXES = re.compile(r"(?i)\b(fixed|(re)?solved|cured|is gone|(now|is) healthy|healthy again|back to normal)")
_HEDGES = re.compile(r"(?i)\b(no|not|nothing|none|never|cannot|if|until|may|might|likely|probably)\b|n't\b")


def closing_words(state: State) -> str | None:
    """The summary that it concluded with or, in a conversation, its latest reply."""
    for event in reversed(state.lanes[e.MAIN].events):
        match event:
            case e.Decided(by="model" | "outside", step=a.Conclude(words=words), requests=[_]) if words:
                return words
            case e.Replied(message={"content": str(words)}) if words:
                return words
    return None


def caveats(state: State, outcome: e.Outcome | None) -> list[str]:
    """What a reader of the report must know before believing those words, or a healthy figure."""
    replaced = [
        f"The symptom was redefined while it still failed `{goal.healthy_if}`, at {figure(value)}."
        for goal, value in state.left_unmet
        if goal != state.goal and (outcome == "healthy" or (state.goal and goal.metric != state.goal.metric))
    ]
    return [] if state.undoing else _overclaims(state, outcome) + replaced


def _overclaims(state: State, outcome: e.Outcome | None) -> list[str]:
    """Found by their wording, in English. The report's verdict never depends on this."""
    clauses = re.split(r"[.!;,]\s|\n|\s(?:and|but)\s", closing_words(state) or "")
    asserted = [clause for clause in clauses if not _HEDGES.search(clause)]
    confirming = " ".join(clause for clause in asserted if _CONFIRMS.search(clause))
    confirmed = {id for id, each in state.hypotheses.items() if each.status == "confirmed"}
    named = {word.strip(".") for word in re.findall(r"[\w.-]+", confirming)} & state.hypotheses.keys()
    lacking = []
    if confirming and (named - confirmed or not confirmed):
        lacking.append(f"no experiment confirmed {', '.join(sorted(named - confirmed)) or 'a cause'}")
    if any(map(_FIXES.search, asserted)) and outcome not in e.WELL:
        lacking.append("no measurement of the host as it is left shows the symptom gone")
    return [f"The closing words claim more than the ledger holds: {' and '.join(lacking)}."] * bool(lacking)
