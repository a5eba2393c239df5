"""What expressions can see, and which probes must still run for them to see it."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from orchestrator.ledger.entries import Config, Trial
from orchestrator.ledger.state import State
from orchestrator.playbook.calls import fill, ready_calls
from orchestrator.playbook.expressions import (
    Scope,
    UnknownError,
    truth,
)
from orchestrator.playbook.names import Sources, events_behind, with_let
from orchestrator.transcript.actions import SEARCH, Call, Calls, Fact
from orchestrator_tools.context import SUBJECT


def scope(state: State, trial: Trial | None = None, config: Config | None = None) -> dict[str, Any]:
    """Variables, one measurement's fields, and the facts of its configuration; the baseline's by default."""
    case, goal = state.case, state.goal
    assert goal is not None
    if trial is None and config is None:
        trial = state.baseline
    if config is None:
        config = trial.config if trial else state.config()
    names: dict[str, Any] = {"read_only": state.consent == "read_only", "mended": state.mended_files()}
    names["tried"] = [each.id for each in case.hypotheses.values() if each.tested and each.id != SEARCH]
    names["tried"] += [SEARCH] if state.config() in case.searched else []
    if state.started.against and state.started.against.is_given:
        names["against"] = case.reference_trials[-1].result if case.reference_trials else {}
    names |= {**(trial.result or {} if trial else {}), **goal.vars}
    if trial and len(trial.figures) > 1:
        names[goal.metric] = trial.value
    names |= {name: probed.result for name, probed in case.facts.get(config, {}).items()}
    reports = [probed.result or {} for known in case.facts.values() for probed in known.values()]
    names["engine"] = next((report["engine"] for report in reports if "engine" in report), None)
    names["restarted"] = trial.start > case.opened if trial else None
    verdicts = {h.id: h.verdict for h in case.hypotheses.values() if h.status == "confirmed" and h.verdict}
    names["confirmed"] = {id: verdict.after for id, verdict in verdicts.items()}  # the metric with its fix
    return with_let(names, goal.let)


def meets_goal(state: State, trial: Trial) -> bool | None:
    """What `healthy_if` says of one result. Where a trial's own facts are unread, the baseline's serve."""
    assert state.goal is not None
    found = truth(state.goal.healthy_if, scope(state, trial))
    if found is None:
        return truth(state.goal.healthy_if, scope(state, trial, state.config()))
    return found


def would_meet_goal(state: State, trial: Trial, figure: float) -> bool | None:
    """The same, had the metric come out as this figure."""
    assert state.goal is not None
    result = (trial.result or {}) | {state.goal.metric: figure}
    return meets_goal(state, replace(trial, result=result, figures=[figure]))


def is_healthy(state: State, trial: Trial | None) -> bool:
    if state.goal is None or trial is None or trial.result is None or trial.result.get("spoiled"):
        return False
    return all(trial.passes) if trial.passes else meets_goal(state, trial) is True


def is_doubted(state: State) -> bool:
    """Whether other evidence, such as the server's log of real traffic, contradicts a healthy figure."""
    verdicts = [each.verdict for each in state.case.hypotheses.values() if each.verdict]
    baseline = state.baseline
    if baseline and any(verdict.by_luck and baseline.seq in verdict.evidence for verdict in verdicts):
        return True
    if is_healthy_only_as_a_copy(state):
        return True
    is_as_found = not state.has_restarted_in_this_case
    return state.goal is not None and is_as_found and truth(state.goal.doubt_if, scope(state)) is True


def is_healthy_only_as_a_copy(state: State) -> bool:
    """That says nothing of the process that serves."""
    first = state.case.first
    is_of_a_copy = first is not None and first is state.baseline and first.server != SUBJECT
    return is_of_a_copy and is_healthy(state, first) and not has_no_yardstick(state)


def has_no_yardstick(state: State) -> bool:
    """Whether the server as it was found passed only because nothing says what its figure should be."""
    first = state.case.first
    if state.goal is None or not is_healthy(state, first):
        return False
    return truth(state.goal.cannot_tell_if, scope(state, first)) is True


def missing(state: State, wanted: dict[str, Fact], config: Config, names: Scope) -> Calls | None:
    """The next wave of facts: those not yet read whose arguments are known."""
    known = state.case.facts.get(config, {})
    ready = ready_calls({name: fact for name, fact in wanted.items() if name not in known}, names)
    return Calls(calls=list(ready.values()), facts=list(ready)) if ready else None


def measurement(state: State, server: str = SUBJECT) -> Call:
    """The goal's measurement; after the first trial, with whatever makes it the same workload."""
    assert state.goal is not None
    tool, names = state.goal.measure.tool, scope(state, config=state.config())
    args: dict[str, Any] = {}
    for name, template in state.goal.measure.args.items():
        with suppress(UnknownError):  # an unset variable leaves the tool's default
            args |= fill(Call(tool=tool, args={name: template}), names).args
    for trial in reversed(state.case.trials):
        args |= (trial.result or {}).get("repeat_with", {})
    return Call(tool=tool, args=args, server=server)


def reads_a_fact(state: State, expression: str | None) -> bool:
    """Whether a condition rests on more than the measurement itself."""
    baseline = state.baseline
    return any(baseline is None or seq != baseline.seq for seq in evidence(state, expression))


def evidence(state: State, *expressions: str | None) -> list[int]:
    """The events behind the names that these expressions read at the baseline."""
    assert state.goal is not None
    let, known = state.goal.let, sources(state)
    return sorted({seq for expression in expressions for seq in events_behind(expression, let, known)})


def sources(state: State) -> Sources:
    """The event behind each of the baseline's fields and facts."""
    baseline, facts = state.baseline, state.case.facts.get(state.config(), {})
    measured = {name: [baseline.seq] for name in baseline.result or {}} if baseline else {}
    return measured | {name: [probed.seq] for name, probed in facts.items()}
