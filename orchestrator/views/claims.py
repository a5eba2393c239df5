"""Holds a model's or an agent's last words against the ledger."""

import re

from orchestrator.ledger.entries import Trial
from orchestrator.ledger.facts import is_healthy
from orchestrator.ledger.state import State
from orchestrator.playbook.expressions import truth
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator.views.figures import figure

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


def caveats(state: State, earlier: list[State], outcome: e.Outcome | None) -> list[str]:
    """What a reader must know before believing those words, or a healthy figure. `earlier` is by case."""
    if state.undoing:
        return []
    found = _overclaims(state, outcome)
    for then in earlier:
        goal, last = then.goal, then.last_known
        if goal is None or last is None or is_healthy(then, last) or goal.asks_the_same(state.goal):
            continue
        if _now_meets(state, goal, last):
            continue
        if outcome == "healthy" or then.case.metric != state.case.metric:
            at = figure(last.value)
            found.append(f"The symptom was redefined while it still failed `{goal.healthy_if}`, at {at}.")
    return found


def _now_meets(state: State, goal: a.Goal, then: Trial) -> bool:
    """Whether the last case began at that very figure, and has since met the earlier condition too."""
    first, now = state.case.first, state.last_known
    if first is None or now is None or (first.result or {}).get(goal.metric) != then.value:
        return False
    return truth(goal.healthy_if, {**(now.result or {}), **goal.vars}) is True


def _overclaims(state: State, outcome: e.Outcome | None) -> list[str]:
    """Found by their wording, in English. The report's verdict never depends on this."""
    clauses = re.split(r"[.!;,]\s|\n|\s(?:and|but)\s", closing_words(state) or "")
    asserted = [clause for clause in clauses if not _HEDGES.search(clause)]
    confirming = " ".join(clause for clause in asserted if _CONFIRMS.search(clause))
    known = [each for case in state.cases for each in case.hypotheses.values()]
    confirmed = {each.id for each in known if each.status == "confirmed"}
    named = {word.strip(".") for word in re.findall(r"[\w.-]+", confirming)} & {each.id for each in known}
    lacking = []
    if confirming and (named - confirmed or not confirmed):
        lacking.append(f"no experiment confirmed {', '.join(sorted(named - confirmed)) or 'a cause'}")
    if any(map(_FIXES.search, asserted)) and outcome not in e.WELL:
        lacking.append("no measurement of the host as it is left shows the symptom gone")
    return (
        [f"The closing words claim more than the ledger holds: {' and '.join(lacking)}."] if lacking else []
    )
