"""One call to `experiment` or `search`, as the steps that it stands for."""

import re
from itertools import count
from typing import Any

from orchestrator.ledger.entries import Exchange, Lane
from orchestrator.ledger.state import State
from orchestrator.planners import functions as f
from orchestrator.planners import search, symptom
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator_tools import registry
from orchestrator_tools.errors import ToolError

_FILLER = {"a", "an", "the", "is", "are", "was", "of", "in", "on", "to", "for", "my", "our"}


def experiment(state: State, args: f.RunExperiment) -> a.Experiment:
    changes = [a.Call(tool=change.tool, args=change.args) for change in args.changes]
    if restart := args.model_dump(include={"settings", "set", "unset", "env"}, exclude_defaults=True):
        changes.append(a.Call(tool=a.RESTART, args=restart))
    arms = [
        a.Arm(label=_label(each), changes=[*changes, a.Call(tool=a.RESTART, args=each)])
        for each in args.sweep
    ]
    return a.Experiment(
        hypothesis=_hypothesis(state, args),
        design="sweep" if arms else "compare",
        arms=arms or [a.Arm(changes=changes)],
        quick=args.quick,
    )


def _label(restart: dict[str, Any]) -> str:
    values = [part for part in map(restart.get, ("settings", "set", "env")) if isinstance(part, dict)]
    words = [f"{name}={value}" for part in values for name, value in part.items()]
    if isinstance(restart.get("unset"), list):
        words += [f"no {flag}" for flag in restart["unset"]]
    return ", ".join(words) or "a plain restart"


def _hypothesis(state: State, args: f.RunExperiment) -> str:
    if args.hypothesis:
        return args.hypothesis
    if not args.claim:
        raise ToolError("Give a `claim`: what you think causes the symptom, in a sentence.")
    claims = {each.id: each.claim for case in state.cases for each in case.hypotheses.values()}
    return id_for(args.claim, claims)


def id_for(claim: str, claims: dict[str, str]) -> str:
    """From the claim's first words. `claims` are those known, by id: the same claim keeps its id."""
    words = [word for word in re.findall(r"[^\W_]+", claim.lower()) if word not in _FILLER]
    stem = "-".join(words[:3])[:24].strip("-") or "suspect"
    ids = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(id for id in ids if claims.get(id, claim) == claim)


def groundwork(state: State, lane: Lane, exchange: Exchange, args: object) -> a.Action | None:
    """The next step that the call needs first: its goal, a baseline, and its claim or the suspects."""
    if not isinstance(args, f.MeasureSymptom | f.RunExperiment | f.Search):
        return None
    if isinstance(args, f.RunExperiment) and (args.claim or args.measure):
        _check_before_any_restart(state, args)
    measure = args if isinstance(args, f.MeasureSymptom) else args.measure
    if measure is not None:
        goal = symptom.goal(state, measure, exchange.request.by_user)
        if not goal.asks_the_same(state.goal):
            return a.SetGoal(goal=goal)
    if state.goal is None:
        return None

    began = _taken_up(lane, exchange)
    since = [event for event in lane.events[-400:] if event.seq > began]
    steps = [event.step for event in since if isinstance(event, e.Decided) and not event.requests]
    suspects = search.unread_suspects(state) if isinstance(args, f.Search) else None
    needs_host_as_kept = isinstance(args, f.MeasureSymptom) or state.baseline is None or suspects is not None
    if (
        needs_host_as_kept
        and state.is_on_an_experiment
        and not any(isinstance(step, a.PutBack) for step in steps)
    ):
        return a.PutBack(only_experiments=True)
    if isinstance(args, f.MeasureSymptom):
        return None
    if state.baseline is None:
        _check_baseline(state, since)
        return None if any(isinstance(step, a.Measure) for step in steps) else a.Measure()
    if isinstance(args, f.RunExperiment):
        return _new_claim(state, args)
    return None if suspects in steps else suspects


def _taken_up(lane: Lane, exchange: Exchange) -> int:
    """Where the work on this call began. What calls ahead of it in the queue did is not its own."""
    answered = [each.events[-1].seq for each in lane.exchanges.values() if each.events]
    return max([exchange.seq, *answered])


def _check_before_any_restart(state: State, args: f.RunExperiment) -> None:
    spec = experiment(state, args)
    if not spec.arms[0].changes:
        raise ToolError("Give a change: settings, set, unset, env or changes.")
    for call in (call for arm in spec.arms for call in arm.changes):
        registry.parse(call.tool, call.args)
    if not re.fullmatch(r"[\w.-]{1,60}", spec.hypothesis):
        raise ToolError("`hypothesis` is a short id. Put the sentence in `claim`.")
    if state.goal is None and args.measure is None:
        raise ToolError(f"Give a `measure` that shows the symptom, such as {symptom.EXAMPLE}.")


def _check_baseline(state: State, since: list[e.Event]) -> None:
    """Says why a measurement gave nothing to compare with."""
    measured = [event for event in since if isinstance(event, e.Measured)]
    if state.goal is None or not measured:
        return
    if error := measured[-1].error:
        raise ToolError(f"The measure failed, so nothing was changed: {error.message}")
    names = ", ".join(name for name, value in (measured[-1].result or {}).items() if value is None)
    raise ToolError(
        f"`{state.goal.healthy_if}` is neither true nor false of event {measured[-1].seq}, where these are "
        f"null: {names}. Nothing was changed."
    )


def _new_claim(state: State, args: f.RunExperiment) -> a.Update | None:
    id = _hypothesis(state, args)
    known = state.hypothesis(id)
    if not args.claim or (known and known.claim == args.claim):
        return None
    return a.Update(findings=[a.Finding(id=id, claim=args.claim, tier=1)])
