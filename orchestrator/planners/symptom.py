"""How a model or an agent says what the symptom is, and what keeps it from defining the symptom away."""

import json
from typing import Any

from orchestrator.ledger.facts import is_healthy
from orchestrator.ledger.state import State
from orchestrator.planners import functions as f
from orchestrator.playbook import library, loader
from orchestrator.playbook.expressions import truth
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator_tools import registry
from orchestrator_tools.errors import ToolError, UserError, did_you_mean

MAX_SLOWDOWN = 0.1


def goal(state: State, args: f.MeasureSymptom, by_user: bool) -> a.Goal:
    if state.goal and args == f.MeasureSymptom():
        return state.goal
    measuring = {metric: name for name in reversed(registry.TOOLS) for metric in registry.metrics(name)}
    if args.metric not in measuring or args.healthy_at is None:
        raise ToolError(f"Give `healthy_at`, and `metric`: one of {', '.join(sorted(measuring))}.")
    tool, traits = measuring[args.metric], registry.metrics(measuring[args.metric])[args.metric]
    registry.parse(tool, args.args)
    if "{{" in json.dumps(list(args.args.values())):
        raise ToolError("The measurement's arguments may not hold `{{`.")
    healthy_if = f"{args.metric} {'>=' if traits.higher_is_better else '<='} {args.healthy_at:g}"
    wanted = a.Goal(
        measure=a.Call(tool=tool, args=args.args),
        metric=args.metric,
        traits=traits,
        healthy_if=healthy_if,
        keep_if=f"tok_s >= before.tok_s * {1 - MAX_SLOWDOWN:g}" if args.metric == "accept_length" else None,
        notes=[a.Note(say=f"healthy was taken to mean {healthy_if}")],
    )
    if not wanted.asks_the_same(state.goal) and not by_user:
        _check_replacement(state, healthy_if, {})
    return wanted


def playbook_task(state: State, args: f.RunPlaybook, by_user: bool) -> a.Task:
    """Playbooks by name and plain values only: a planner has no business in the user's other files."""
    known = library.available()
    if args.name not in known:
        raise ToolError(f"There is no playbook {args.name!r}.{did_you_mean(args.name, known)}")
    try:
        text, playbook = loader.read(str(known[args.name]))
    except UserError as error:
        raise ToolError(f"That playbook has a mistake, which the user must mend: {error}") from None
    for name in args.vars.keys() & playbook.vars.keys():
        if (playbook.vars[name].type or "").endswith("_file"):
            raise ToolError(f"{name} names a file on the user's machine, so only the user can give it.")
    the_users = {k: v for k, v in state.started.vars.items() if k in playbook.vars and k not in args.vars}
    variables = loader.bind(playbook, args.vars) | the_users
    if not by_user:
        _check_replacement(state, playbook.symptom.healthy_if, variables)
    return a.Task(title=args.name, playbook=text, vars=variables)


def _check_replacement(state: State, healthy_if: str, variables: dict[str, Any]) -> None:
    if state.goal is None:
        return
    if state.started.playbook and not state.chatting:
        raise ToolError("The user's playbook defines the symptom. Call measure_symptom with no arguments.")
    last = state.last_known
    if last is None or is_healthy(state, last) or _user_had_a_say(state):
        return
    if truth(healthy_if, (last.result or {}) | variables):
        raise ToolError(
            f"That would call healthy the very measurement that fails `{state.goal.healthy_if}`. "
            "The symptom stands until the user says otherwise."
        )


def _user_had_a_say(state: State) -> bool:
    """Since the symptom was set. Over MCP the user is out of sight, and a conclusion stands for it."""
    for event in reversed(state.events.values()):
        if isinstance(event, e.Said | e.Resumed):
            return True
        if isinstance(event, e.Decided) and isinstance(event.step, a.SetGoal):
            break
    return False
