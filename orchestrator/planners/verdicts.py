"""A measurement and an experiment as a planner is told of them."""

from typing import Any

from orchestrator.ledger.case import Case
from orchestrator.ledger.entries import Trial
from orchestrator.ledger.state import State, launch_changes
from orchestrator.playbook.expressions import paths, truth
from orchestrator.transcript import events as e

WORTH_SEEING = ("failure", "error", "text", "output", "figure", "finish_reason", "failed", "tok_s")
MOST_SHOWN = 300
KEPT = "It is in force, and stays."
KEPT_FOR_NOW = "It is in force, and is put back at the end unless a further fix is confirmed on top of it."
NOT_PUT_BACK_YET = "It is STILL in force, to save a restart. The next experiment, or conclude, puts it back."
NOT_IN_FORCE = "It is not in force."


def pooled(case: Case, trial: Trial) -> dict[str, Any]:
    """The method repeats a measurement until it is sound, so this speaks for all the runs."""
    assert case.goal is not None
    result = dict(trial.result or {})
    if trial.passes:
        runs = {"runs": len(trial.passes), "runs_passed": sum(trial.passes)}
        return result | runs | {"healthy": all(trial.passes)}
    result[case.goal.metric] = trial.value if len(trial.figures) > 1 else result.get(case.goal.metric)
    healthy = truth(case.goal.healthy_if, result | case.goal.vars)
    return result if healthy is None else result | {"healthy": healthy}


def verdict_of(event: e.Judged) -> dict[str, Any]:
    verdict = event.verdict
    fields = {"table", "culprit", "evidence", "losses", "unproved"}
    return {
        "hypothesis": event.hypothesis,
        "status": verdict.status,
        "reason": verdict.reason,
        "kept": verdict.keep == "yes",
        "symptom_gone": verdict.cures,
        **verdict.model_dump(include=fields, exclude_defaults=True, mode="json"),
    }


def experiment_report(state: State, events: list[e.Event]) -> dict[str, Any]:
    """The verdict, what became of the change, and what was seen without it and with it."""
    judged = next(event for event in reversed(events) if isinstance(event, e.Judged))
    verdict = judged.verdict
    on_trial = _ends_on_a_trial(state, [event for event in events if event.seq < judged.seq])
    words = {"yes": KEPT, "for_now": KEPT_FOR_NOW, "no": NOT_PUT_BACK_YET if on_trial else NOT_IN_FORCE}
    report = verdict_of(judged) | {
        "in_force": on_trial or verdict.keep != "no",
        "change": words[verdict.keep],
    }
    case = next(case for case in reversed(state.cases) if case.opened < judged.seq)
    measured = [trial for trial in case.trials if trial.seq in verdict.evidence and trial.result]
    if measured:
        report["before"] = _seen(case, measured[0])
    if changed := [trial for trial in measured if trial.config != measured[0].config]:
        report["after"] = _seen(case, changed[-1])
    if verdict.keep == "yes" and not verdict.cures:
        report["next"] = "It helps, and the symptom remains. Test a second cause, or call search to find one."
    elif verdict.unproved:
        report["next"] = "The cure works. For proof, put_back and repeat without quick; otherwise go on."
    return report


def playbook_report(state: State, events: list[e.Event]) -> dict[str, Any]:
    """A playbook ends by putting back all but its fixes."""
    verdicts = [verdict_of(event) for event in events if isinstance(event, e.Judged)]
    own = {event.seq for event in events}
    report: dict[str, Any] = {"verdicts": verdicts}
    for case in (case for case in state.cases if case.opened in own):
        causes = (each for each in case.hypotheses.values() if each.is_cause or each.fix)
        report["causes"] = [{"id": each.id, "claim": each.claim, "remedy": each.remedy} for each in causes]
        if case.first:
            report["before"] = _seen(case, case.first)
    return report | {"next": "ledger shows the rest"}


def _ends_on_a_trial(state: State, events: list[e.Event]) -> bool:
    """Whether any change of the experiment was in force when these events ended."""
    own = {event.change for event in events if isinstance(event, e.Prepared)}
    edits: set[str] = set()
    launch_is_changed = False
    for event in events:
        if not isinstance(event, e.Verified | e.Undone) or not event.check.ok:
            continue
        change = state.changes[event.change]
        if change.is_restart:
            launch_is_changed = isinstance(event, e.Verified) and bool(launch_changes(change.trial or []))
        elif isinstance(event, e.Undone):
            edits.discard(change.id)
        elif change.id in own:
            edits.add(change.id)
    return launch_is_changed or bool(edits)


def _seen(case: Case, trial: Trial) -> dict[str, Any]:
    assert case.goal is not None
    result = pooled(case, trial)
    names = [case.goal.metric, *(path[0] for path in paths(case.goal.healthy_if)), *WORTH_SEEING]
    return {name: _short(result[name]) for name in names if result.get(name) not in (None, "")}


def _short(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.4g}")
    return value[:MOST_SHOWN] if isinstance(value, str) else value
