"""How a model or an agent says what the symptom is, and what keeps it from defining the symptom away."""

import json
from typing import Any

from orchestrator.ledger.facts import is_healthy
from orchestrator.ledger.state import State
from orchestrator.planners import functions as f
from orchestrator.playbook import library, loader
from orchestrator.playbook.expressions import ExpressionError, paths, truth
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator_tools import registry
from orchestrator_tools.comparing.probes import divergence
from orchestrator_tools.contract import Metric, Probe
from orchestrator_tools.errors import ToolError, UserError, did_you_mean
from orchestrator_tools.measures.verdicts import Checked

MAX_SLOWDOWN = 0.1
AGREES = "not cuts_otherwise and divergence < line"
EXAMPLE = "tool: server_request, args: {path, body}, healthy_if: \"'Paris' in text\""


def goal(state: State, measure: f.Measure, by_user: bool) -> a.Goal:
    """A condition on a figure is judged by that figure. Any other is a check, which passes or fails."""
    if state.goal and not measure.model_dump(exclude_defaults=True):
        return state.goal
    probe = _probe(measure)
    registry.parse(probe.name, measure.args)
    healthy_if = _condition(measure, probe)
    figures = {name: traits for name, traits in probe.metrics.items() if traits.kind != "yes_no"}
    starts = {name: traits for name, traits in probe.metrics.items() if traits.is_start}
    named = _fields_in(healthy_if, probe)
    metric = next((name for name in named if name in figures | starts), "")
    traits = probe.metrics.get(metric) or next(iter(_verdicts_of(probe).values()), Metric(kind="yes_no"))
    # A goal's arguments are templates, so one that looks like a template goes in as a variable.
    literal = {f"given_{name}": value for name, value in measure.args.items() if "{{" in json.dumps(value)}
    args = {k: f"{{{{ given_{k} }}}}" if f"given_{k}" in literal else v for k, v in measure.args.items()}
    wanted = a.Goal(
        measure=a.Call(tool=probe.name, args=args),
        metric=metric,
        traits=traits,
        healthy_if=healthy_if,
        keep_if=f"tok_s >= before.tok_s * {1 - MAX_SLOWDOWN:g}" if metric == "accept_length" else None,
        notes=[] if "{{" in healthy_if else [a.Note(say=f"healthy was taken to mean {healthy_if}")],
        vars=literal,
    )
    is_another_check = not metric and state.goal is not None and state.goal.measure != wanted.measure
    is_a_playbooks_run = bool(state.started.playbook) and not state.chatting
    if not (wanted.asks_the_same(state.goal) or by_user) and (is_a_playbooks_run or not is_another_check):
        _check_replacement(state, healthy_if, {})
    return wanted


def _probe(measure: f.Measure) -> Probe[Any, Any]:
    """Only one that makes the server work. Reading the launch back would confirm any change to it."""
    probes = {name: tool for name, tool in registry.TOOLS.items() if isinstance(tool, Probe) and tool.metrics}
    if measure.tool:
        if measure.tool not in probes:
            raise ToolError(f"{measure.tool!r} does not measure the server. Use one of {', '.join(probes)}.")
        return probes[measure.tool]
    if "path" in measure.args and "body" in measure.args:
        return probes["server_request"]
    by_metric = {metric: probe for probe in reversed(probes.values()) for metric in probe.metrics}
    del by_metric[a.PASSED]
    named = _names_in(measure.healthy_if or "true")
    if probe := next((by_metric[name] for name in named if name in by_metric), None):
        return probe
    raise ToolError(
        f"Give a measure, such as {EXAMPLE}. "
        f"Or give only a `healthy_if` over one of {', '.join(sorted(by_metric))}."
    )


def _verdicts_of(probe: Probe[Any, Any]) -> dict[str, Metric]:
    return {name: traits for name, traits in probe.metrics.items() if traits.kind == "yes_no"}


def _condition(measure: f.Measure, probe: Probe[Any, Any]) -> str:
    if measure.healthy_if:
        _fields_in(measure.healthy_if, probe)
        return measure.healthy_if.strip()
    if probe.name == divergence.name:
        return AGREES
    if issubclass(probe.result, Checked):
        return "not failed"
    verdicts = [name for name in (*_verdicts_of(probe), a.PASSED) if name in probe.result.model_fields]
    if verdicts:
        return verdicts[0]
    raise ToolError(f"Give a `healthy_if` that compares {next(iter(probe.metrics))} with a number.")


def _names_in(condition: str) -> list[str]:
    try:
        return [path[0] for path in paths(condition)]
    except ExpressionError as error:
        raise ToolError(f"`healthy_if` is a Jinja expression, and this one is wrong: {error}.") from None


def _fields_in(condition: str, probe: Probe[Any, Any]) -> list[str]:
    """It may read the result alone: a condition on the run, such as `restarted`, would prove nothing."""
    names, fields = _names_in(condition), probe.result.model_json_schema(mode="serialization")["properties"]
    if not names or not set(names) <= set(fields):
        raise ToolError(f"`healthy_if` must read the result of {probe.name}, which has: {', '.join(fields)}.")
    try:
        truth(condition, dict.fromkeys(names, "text"))
    except ExpressionError as error:
        raise ToolError(f"`healthy_if` cannot be worked out: {error}.") from None
    return names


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
