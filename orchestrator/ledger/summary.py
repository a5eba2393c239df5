"""How a run came out, as one value for `--json`, the report, the terminal and the page."""

from typing import Any

from pydantic import BaseModel

from orchestrator.ledger import claims, facts
from orchestrator.ledger.entries import BY_PROBES, Change, Hypothesis
from orchestrator.ledger.state import State
from orchestrator.playbook.expressions import sentence, truth
from orchestrator.transcript.actions import Status
from orchestrator.transcript.events import MAIN, Ended, Outcome

STUCK = "NOT PUT BACK"


class HypothesisSummary(BaseModel):
    id: str
    claim: str
    status: Status
    evidence: list[int]
    reason: str
    remedy: str
    cause: bool  # confirmed by the judge, or diagnosed by probes alone
    untested: str | None
    kept: bool
    command: str | None
    culprit: str | None
    diff: str
    cleared: list[str]
    table: list[tuple[str, float | None]]


class LeftChanged(BaseModel):
    id: str
    tool: str
    summary: str
    diff: str
    why: str


class Summary(BaseModel):
    run: str
    where: str
    lab: str | None
    finished: bool
    undone: bool
    changed_anything: bool
    outcome: Outcome | None
    words: str
    quoted: bool = False  # the words are a model's or an agent's
    metric: str | None
    before: float | None
    after: float | None
    before_tok_s: float | None
    after_tok_s: float | None
    workload: str | None
    notes: list[str]
    restarts: int
    seconds: float
    tokens: int
    command: str | None
    hypotheses: list[HypothesisSummary]
    left_changed: list[LeftChanged]
    not_loaded: list[str]

    @property
    def ended_in_order(self) -> bool:
        return self.finished and not any(left.why.startswith(STUCK) for left in self.left_changed)


def outcome(state: State) -> Outcome | None:
    """From the measurements alone. None: there was no symptom to investigate."""
    conclusion = state.lanes[MAIN].conclusion
    if conclusion and conclusion.failure:
        return "stopped"
    if not any(trial.result for trial in state.trials):
        return None
    causes = [h for h in state.hypotheses.values() if h.status == "confirmed" or h.diagnosed]
    if facts.is_healthy(state, state.baseline) and not facts.is_doubted(state):
        first = next(trial for trial in state.trials if trial.result)
        if facts.is_healthy(state, first) and not any(_is_kept(state, h) for h in causes):
            return "healthy"
        same = state.config() == first.config and not facts.is_healthy(state, first)
        return "cleared_by_restart" if same else "fixed"
    if any(h.status == "confirmed" and _is_kept(state, h) for h in causes):
        return "improved"
    return "diagnosed" if causes else "unexplained"


def summarize(state: State) -> Summary:
    main = state.lanes[MAIN]
    first = next((trial for trial in state.trials if trial.result), None)
    last = None if state.launch is None else state.baseline  # an unknown launch has no figure
    before, after = (trial.result or {} if trial else {} for trial in (first, last))
    ended = [event.outcome for event in main.events if isinstance(event, Ended)]
    return Summary(
        run=state.started.run,
        where=state.started.where,
        lab=state.started.lab,
        finished=main.ended,
        undone=state.undoing,
        changed_anything=state.changed_anything,
        outcome=ended[-1] if main.ended else None,
        words=main.conclusion.words if main.conclusion else "",
        quoted=bool(main.conclusion and main.conclusion.words == claims.closing_words(state)),
        metric=state.goal.metric if state.goal else None,
        before=state.value(first),
        after=state.value(last),
        before_tok_s=before.get("tok_s"),
        after_tok_s=after.get("tok_s"),
        workload=before.get("workload"),
        notes=claims.caveats(state, outcome(state)) + _mismatches(state) + _notes(state),
        restarts=state.restarts,
        seconds=state.now - state.started.time,
        tokens=state.tokens,
        command=state.command if state.launch else None,
        hypotheses=[_hypothesis(state, hypothesis) for hypothesis in state.hypotheses.values()],
        left_changed=left_changed(state),
        not_loaded=sorted({path for change in state.stale_edits() for path in change.preview.touches}),
    )


def _mismatches(state: State) -> list[str]:
    """Edits that are not, or not only, where the user would think."""
    lingering = state.loaded - {change.call.key for change in state.read_at_start()}
    notes = []
    for change in state.changes.values():
        if change.status == "lost" and change.kept:
            notes.append(f"A restart lost this change, so it is not in force: {change.preview.summary}")
        elif change.status == "undone" and lingering and change.call.key in lingering:
            notes.append(f"Put back on disk, but loaded until the next start: {change.preview.summary}")
    return notes


def _notes(state: State) -> list[str]:
    first = next((trial for trial in state.trials if trial.result), None)
    if state.goal is None or first is None:
        return []
    statuses = {hypothesis.id: hypothesis.status for hypothesis in state.hypotheses.values()}
    more = {
        "now": facts.scope(state),
        "compared": state.compared,
        "status": statuses,
        "unsettled": [id for id, status in statuses.items() if status in ("suspected", "inconclusive")],
        "outcome": outcome(state),
    }
    names: dict[str, Any] = facts.scope(state, first) | more
    wanted = [note for note in state.goal.notes if note.when is None or truth(note.when, names)]
    return [words for note in wanted if (words := sentence(note.say, names))]


def _is_kept(state: State, hypothesis: Hypothesis) -> bool:
    wanted = [call.key for call in hypothesis.fix if call.args]
    return bool(wanted) and set(wanted) <= set(state.config())


def _hypothesis(state: State, hypothesis: Hypothesis) -> HypothesisSummary:
    verdict, reason = hypothesis.verdict, hypothesis.reason
    if hypothesis.status == "ruled_out" and not set(hypothesis.config) <= set(state.config()):
        details = "" if reason.startswith(BY_PROBES) else reason
        reason = f"Only with a change that has since been put back. {details}"
    return HypothesisSummary(
        id=hypothesis.id,
        claim=hypothesis.claim,
        status=hypothesis.status,
        evidence=hypothesis.evidence,
        reason=reason.strip(),
        remedy=hypothesis.remedy,
        cause=hypothesis.status == "confirmed" or hypothesis.diagnosed,
        untested=hypothesis.untested,
        kept=_is_kept(state, hypothesis),
        command=hypothesis.command,
        culprit=verdict.culprit if verdict else None,
        diff=verdict.diff if verdict else "",
        cleared=verdict.cleared if verdict else [],
        table=verdict.table if verdict else [],
    )


def left_changed(state: State) -> list[LeftChanged]:
    """Every way in which the host differs from how it was found, as far as the record shows."""
    restarts = [change for change in state.changes.values() if change.is_restart]
    making_launch = {
        len(change.launch_after): change
        for change in restarts
        if change.check
        and change.launch_after
        and change.status in ("in_force", "undone")
        and change.launch_after == (state.launch or [])[: len(change.launch_after)]
    }
    left = []
    for change in state.changes.values():
        if change.is_restart and change.status in ("in_force", "undone"):
            started_by_us = change.preview.was_stopped and change.status == "in_force" and not making_launch
            if change not in making_launch.values() and not started_by_us:
                continue
        elif change.status in ("proposed", "dropped", "undone", "lost"):
            continue
        summary, diff = change.preview.summary, change.preview.diff
        why = _why_left(state, change)
        left.append(LeftChanged(id=change.id, tool=change.call.tool, summary=summary, diff=diff, why=why))
    return left


def _why_left(state: State, change: Change) -> str:
    if not change.preview.undoable:
        return "a shell command that declared no undo"
    if change.status == "stuck":
        return f"{STUCK}: {change.check.detail if change.check else ''}"
    if change.status in ("applying", "failed", "undoing"):
        return "cut short, so its state is unknown"
    kept = (
        change.launch_after == state.kept_launch[: len(change.launch_after)]
        if change.is_restart
        else change.kept
    )
    if not kept or (change.trial is not None and state.on_probation):
        return "an experiment, not put back yet"
    return "a clean-up" if change.chore else "asked for" if change.trial is None else "part of the fix"
