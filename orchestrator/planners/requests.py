"""Turns a function call into an action. A model and an outside agent both come through here."""

import json
import re
from dataclasses import replace
from itertools import takewhile
from typing import Any

from pydantic import ValidationError

from orchestrator.ledger.entries import Exchange, Lane
from orchestrator.ledger.state import State
from orchestrator.method.planner import Decision, propose
from orchestrator.method.refusals import refusal
from orchestrator.planners import answers, checkup, experiments, search, symptom
from orchestrator.planners import functions as f
from orchestrator.planners.clipping import CLIP
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator.views.figures import count
from orchestrator.views.verdicts import sentence
from orchestrator_tools import registry
from orchestrator_tools.contract import Args
from orchestrator_tools.errors import ToolError, UserError, did_you_mean


def next_request(state: State, lane: Lane) -> Decision | None:
    """Act on the oldest request that is waiting. Quiet probes that follow each other run together."""
    waiting = lane.waiting()
    if not waiting:
        return None
    by = waiting[0].asked_by
    together = list(
        takewhile(lambda each: each.asked_by == by and _is_quiet_probe(state, lane, each), waiting)
    )
    if len(together) > 1:
        calls = [a.Call(tool=each.request.name, args=_arguments(each.request)) for each in together]
        return propose(by, a.Calls(calls=calls), [each.request.id for each in together])
    try:
        exchange, args = _unwrapped(state, lane, waiting[0])
        if groundwork := experiments.groundwork(state, lane, exchange, args):
            if why := refusal(state, lane, groundwork, by):
                raise ToolError(sentence(state, why))
            return propose(by, groundwork)
        action = _in_background(state, lane, _action(state, lane, exchange.request, args), exchange)
    except (ToolError, UserError) as error:
        action = a.Answer(text=str(error), ok=False)
    return propose(by, action, [waiting[0].request.id])


def _unwrapped(state: State, lane: Lane, exchange: Exchange) -> tuple[Exchange, Args | a.Task]:
    """A call through `more_tools` is taken as if it had been made directly."""
    args = _checked(state, lane, exchange)
    if not (isinstance(args, f.MoreTools) and args.name and args.args is not None):
        return exchange, args
    direct = {"name": registry.find(args.name).name, "arguments": args.args}
    exchange = replace(exchange, request=exchange.request.model_copy(update=direct))
    return exchange, _checked(state, lane, exchange)


def _gist(tool: str) -> str:
    return re.split(r"[:;.](?: |$)", registry.TOOLS[tool].description)[0]


def _is_quiet_probe(state: State, lane: Lane, exchange: Exchange) -> bool:
    if exchange.request.name not in registry.TOOLS:
        return False
    try:
        action = _action(state, lane, exchange.request, _checked(state, lane, exchange))
    except (ToolError, UserError):
        return False
    probe = (
        registry.probe_for(action.calls[0].tool, action.calls[0].args)
        if isinstance(action, a.Calls)
        else None
    )
    return probe is not None and not probe.loads


def _arguments(request: e.Request) -> dict[str, Any]:
    arguments = request.arguments or {}
    try:
        arguments = json.loads(arguments.strip() or "{}") if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The arguments are not valid JSON: {error}. Send one JSON object.") from None
    if not isinstance(arguments, dict):
        raise ToolError("The arguments must be one JSON object.")
    return arguments


def _checked(state: State, lane: Lane, exchange: Exchange) -> Args | a.Task:
    """The call's arguments, or the user's own playbook, which has been read and checked already."""
    request = exchange.request
    known = f.functions(lane.task.tools if lane.task else None)
    if request.name not in known:
        raise ToolError(f"There is no function {request.name!r}.{did_you_mean(request.name, known)}")
    arguments = _arguments(request)
    if request.by_user and request.name == "run_playbook" and "text" in arguments:
        return a.Task(title=arguments["name"], playbook=arguments["text"], vars=arguments["vars"])
    try:
        args = known[request.name].args.model_validate(arguments)
    except ValidationError as error:
        if any(problem["input"] == "confirmed" for problem in error.errors()):
            raise ToolError("Only the judge writes `confirmed`. Run an experiment.") from None
        problems = registry.explain(error.errors(), known[request.name].args)
        raise ToolError(f"Bad arguments for {request.name}: {problems}") from None
    if exchange.asked_by == "model" and (earlier := _same_failure(state, lane, exchange)):
        raise ToolError(
            f"This very call failed before, and nothing has changed since: {earlier} Try another way."
        )
    return args


def _action(state: State, lane: Lane, request: e.Request, args: Args | a.Task) -> a.Action:
    if isinstance(args, a.Task):
        return a.Spawn(task=args, wait_s=request.wait_s)
    if request.name in registry.TOOLS:
        return _tool_call(state, request, _arguments(request))
    return _ledger_action(state, lane, args, request)


def _same_failure(state: State, lane: Lane, exchange: Exchange) -> str | None:
    """Only calls to the host count. Whether the ledger takes a call depends on what it holds by now."""
    name, arguments = exchange.request.name, _arguments(exchange.request)
    changed = max([lane.heard, *(c.step for c in state.changes.values() if c.status == "in_force")])
    for earlier in reversed(lane.exchanges.values()):
        if earlier.seq < changed or name not in registry.TOOLS:
            break
        failed = earlier.taken and earlier.request.name == name and answers.failed_on_host(state, earlier)
        if failed and _arguments(earlier.request) == arguments:
            return str(answers.answer(state, earlier)["error"])
    return None


def _tool_call(state: State, request: e.Request, arguments: dict[str, Any]) -> a.Calls:
    limit = state.started.rules.max_restarts
    if not request.by_user and state.subject.restarts >= limit:
        if request.name == a.RESTART:
            raise ToolError(f"The limit of {count(limit, 'restart')} is reached. Conclude.")
        if registry.shell_arguments(request.name) and not registry.probe_for(request.name, arguments):
            raise ToolError(
                f"The limit of {count(limit, 'restart')} is reached, and this command could be one."
            )
    # What a planner changes for its own purposes is put back; what it does for the user stays.
    for_the_user = request.by_user or (state.chatting and request.name != "debug_print_add")
    return a.Calls(calls=[a.Call(tool=request.name, args=arguments)], keep=for_the_user)


def _ledger_action(state: State, lane: Lane, args: Any, request: e.Request) -> a.Action:
    match args:
        case f.Hypotheses(items=items):
            return a.Update(findings=[a.Finding(**item.model_dump()) for item in items])
        case f.Doctor():
            return a.Spawn(task=checkup.task(state), wait_s=request.wait_s)
        case f.MeasureSymptom():
            return a.Measure()
        case f.RunExperiment():
            return experiments.experiment(state, args)
        case f.Search(quick=quick):
            return search.on_request(state, quick)
        case f.RunPlaybook() if state.model and not state.model.playbooks and not request.by_user:
            raise ToolError("Playbooks are turned off in this run. Use the tools and experiments.")
        case f.RunPlaybook():
            return a.Spawn(task=symptom.playbook_task(state, args, request.by_user), wait_s=request.wait_s)
        case f.SpawnTask(prompt=prompt, tools=tools):
            if state.model is None:
                raise ToolError("A sub-task with a prompt needs a model. Start orchestrator with --model.")
            tools = [registry.find(name).name for name in tools]
            return a.Spawn(task=a.Task(title=prompt[:60], prompt=prompt, tools=tools))
        case f.CancelTask(task=task):
            return a.Cancel(task=task)
        case f.ResumeTask(task=task, prompt=prompt):
            earlier = state.lanes[task].task if task in state.lanes else None
            would_skip_checks = earlier and (earlier.steps or earlier.playbook) and not request.by_user
            if would_skip_checks or checkup.is_checkup(earlier):
                raise ToolError(f"{task} was one call, with nothing to resume. Make that call again.")
            again = (earlier or a.Task(title=task)).model_copy(update={"prompt": prompt or "Go on."})
            return a.Spawn(task=again, resume=task)
        case f.JoinTask(task=task, wait_s=wait_s):
            return a.Join(task=task, wait_s=wait_s or request.wait_s)
        case f.PutBack(change=change):
            if state.consent != "yes" and not request.by_user:  # the graph asks nobody before it goes back
                raise ToolError("Going back can restart the server, so the user must ask for it, with undo.")
            return a.PutBack(change=change)
        case f.ReadMore(event=event, offset=offset):
            return a.Answer(text=answers.read_more(state, lane.exchanges[request.id], event, offset))
        case f.MoreTools(name=str(name)):
            tool = registry.find(name)
            return a.Answer(text=json.dumps({"does": tool.description, "args": f.compact_schema(tool.args)}))
        case f.MoreTools():
            names = f.on_demand(answers.is_for_an_agent(state, lane.exchanges[request.id]))
            return a.Answer(text=json.dumps({name: _gist(name) for name in names}))
        case f.Conclude(summary=words) if request.by_user:
            return a.Conclude(words=words)
        case f.Conclude(summary=words) if lane.task or state.started.mode == "mcp" or not state.chatting:
            return a.Conclude(words=words)
    return a.Answer(text=json.dumps(answers.fitted_ledger(state, CLIP)))  # a chat is ended by its user alone


def _in_background(state: State, lane: Lane, action: a.Action, exchange: Exchange) -> a.Action:
    """In a conversation a restart gets a lane of its own, so that the user can go on talking."""
    if not state.chatting or lane.task or not isinstance(action, a.Experiment | a.Calls):
        return action
    if isinstance(action, a.Calls) and action.calls[0].tool != a.RESTART:
        return action
    if why := refusal(state, lane, action, exchange.asked_by):
        raise ToolError(sentence(state, why))
    title = "restart the server"
    if isinstance(action, a.Experiment):
        title = "search" if action.design == "search" else f"test {action.hypothesis}"
    return a.Spawn(task=a.Task(title=title, steps=[action]), wait_s=exchange.request.wait_s)
