"""What the method will not let a planner do."""

from typing import get_args

from orchestrator.ledger.differences import changes_left
from orchestrator.ledger.entries import Lane
from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a
from orchestrator.transcript.events import Measured, Probed, Said, Verified
from orchestrator_tools import registry
from orchestrator_tools.context import SUBJECT
from orchestrator_tools.errors import ToolError, did_you_mean

MOST_TASKS = 8


def refusal(state: State, lane: Lane, step: a.Step, by: str) -> str | None:
    """Why this proposal cannot go ahead, in words that tell the planner what to do instead."""
    try:
        _check(state, lane, step, by)
    except ToolError as error:
        return str(error)
    return None


def _check(state: State, lane: Lane, step: a.Step, by: str) -> None:
    match step:
        case a.Calls(calls=calls, facts=[]):
            _check_calls(state, lane, calls)
        case a.Update(findings=findings):
            for finding in findings:
                _check_finding(state, finding)
                if by != "playbook":
                    _check_second_thoughts(state, finding)
        case a.Experiment():
            _check_experiment(state, lane, step, by)
        case a.SetGoal() | a.Measure() | a.PutBack() if _busy(state, lane):
            raise ToolError(_busy(state, lane))
        case a.Measure(server=name) if name not in state.servers:
            raise ToolError(f"This run has no server {name!r}.{did_you_mean(name, state.servers)}")
        case a.Measure() if state.goal is None:
            raise ToolError("Nothing says what to measure yet. Set the symptom first.")
        case a.PutBack(change=str(id)) if id not in (left := [each.id for each in changes_left(state)]):
            raise ToolError(f"No change {id!r} is in force.{did_you_mean(id, left)}")
        case a.Spawn(task=task) if task.playbook and _busy(state, lane):
            raise ToolError(_busy(state, lane))
        case a.Spawn(resume=None) if len(state.running_tasks()) >= MOST_TASKS:
            raise ToolError(f"{MOST_TASKS} sub-tasks are running. Join one first.")
        case a.Spawn(resume=str(id)) | a.Join(task=id) | a.Cancel(task=id):
            mine = [task.id for task in state.lanes.values() if task.parent == lane.id]
            if id not in mine:
                raise ToolError(f"There is no sub-task {id!r}.{did_you_mean(id, mine)}")
            if isinstance(step, a.Spawn) and not state.lanes[id].ended:
                raise ToolError(f"Sub-task {id} is still running. Join it first.")
        case _ if not isinstance(step, get_args(a.Action)):
            raise ToolError("Only the method may apply, verify, revert or judge.")


def _busy(state: State, lane: Lane) -> str | None:
    """One lane at a time may experiment on the subject."""
    owners = [
        change.lane for change in state.changes.values() if change.is_restart and _under_way(change.status)
    ]
    owners += [task.id for task in state.running_tasks() if task.task and _needs_server(task.task)]
    owners += [state.experiment.lane] if state.experiment else []
    other = next((owner for owner in owners if owner != lane.id), None)
    return other and f"Task {other} is working on the server. Join or cancel it first."


def _needs_server(task: a.Task) -> bool:
    """From its start, and so before its first change shows in the ledger."""
    return bool(task.playbook) or any(
        isinstance(step, a.Experiment) or step.calls[0].tool == a.RESTART for step in task.steps
    )


def _under_way(status: str) -> bool:
    return status in ("proposed", "applying", "failed", "undoing")


def _check_calls(state: State, lane: Lane, calls: list[a.Call]) -> None:
    for call in calls:
        registry.parse(call.tool, call.args)
        _check_allowed(state, lane, call)
        probe = registry.probe_for(call.tool, call.args)
        if probe is None and len(calls) > 1:
            raise ToolError("Changes are made one at a time.")
        chore = lane.task is not None and lane.task.chore
        disturbs = probe.loads if probe else call.tool == a.RESTART or state.experiment is not None
        if disturbs and call.server == SUBJECT and not chore and (busy := _busy(state, lane)):
            raise ToolError(busy)


def _check_allowed(state: State, lane: Lane, call: a.Call) -> None:
    if call.server not in state.servers:
        raise ToolError(f"This run has no server {call.server!r}.{did_you_mean(call.server, state.servers)}")
    if state.servers[call.server].role == "reference" and not registry.probe_for(call.tool, call.args):
        raise ToolError(f"The server {call.server!r} is a reference, which is read and never changed.")
    if lane.task and lane.task.tools is not None and call.tool not in lane.task.tools:
        raise ToolError(f"This sub-task may use only: {', '.join(lane.task.tools)}.")


def _check_finding(state: State, finding: a.Finding) -> None:
    known = state.case.hypotheses.get(finding.id)
    if state.hypothesis(finding.id) is None and not finding.claim:
        raise ToolError(f"{finding.id!r} is new, so it needs a claim.")
    if finding.status == "confirmed":
        raise ToolError("Only the judge writes `confirmed`. Run an experiment.")
    under_test = state.experiment is not None and state.experiment.spec.hypothesis == finding.id
    if known and (known.status == "confirmed" or under_test) and (finding.status or finding.claim):
        raise ToolError(f"{finding.id} is confirmed or under test, so its claim and status are the judge's.")
    if finding.status in ("suspected", "ruled_out", "inconclusive") and not finding.evidence:
        raise ToolError(f"Cite the events that show {finding.id} to be {finding.status}.")
    for seq in finding.evidence:
        if not isinstance(state.events.get(seq), Probed | Measured | Verified | Said):
            raise ToolError(f"Event {seq} is not a tool's result. Cite only events that you were shown.")


def _check_second_thoughts(state: State, finding: a.Finding) -> None:
    """Evidence and verdicts belong to the words that they were given for."""
    cited = [state.events[seq] for seq in finding.evidence]
    if finding.status == "ruled_out" and all(getattr(event, "error", None) for event in cited):
        raise ToolError("A call that failed rules nothing out. Cite a result.")
    if (known := state.case.hypotheses.get(finding.id)) is None:
        return
    if finding.claim not in (None, "", known.claim) and (known.evidence or known.tested):
        raise ToolError(f"{finding.id} has evidence for its claim as it stands. Add a new hypothesis.")
    if known.status == "confirmed" and finding.remedy not in (None, "", known.remedy):
        raise ToolError(f"{finding.id} is confirmed, so its remedy is the change that was tested.")
    judged = (
        known.verdict
        and known.verdict.status != "skipped"
        and known.tested_against == state.case.baseline_number
    )
    if finding.status and judged:
        raise ToolError(f"The judge found {finding.id} {known.status}. Only another experiment changes that.")


def _check_experiment(state: State, lane: Lane, experiment: a.Experiment, by: str) -> None:
    if busy := _busy(state, lane):
        raise ToolError(busy)
    is_search = experiment.design == "search"
    if state.hypothesis(experiment.hypothesis) is None and not (experiment.report_only or is_search):
        hint = did_you_mean(experiment.hypothesis, state.case.hypotheses)
        raise ToolError(f"Add the hypothesis {experiment.hypothesis!r} to the ledger first.{hint}")
    if state.baseline is None:
        raise ToolError("There is no measurement of the host as it is now. Measure the symptom first.")
    if experiment.gone_if is not None and by != "playbook":
        raise ToolError("Only a playbook's probe can prove a limit.")
    if not (experiment.arms or is_search) or not all(arm.changes for arm in experiment.arms):
        raise ToolError("An experiment needs at least one change in each of its settings.")
    for call in (call for arm in experiment.arms for call in arm.changes + (arm.fix or [])):
        _check_allowed(state, lane, call)
        if registry.probe_for(call.tool, call.args):
            raise ToolError(f"{call.tool} only reads here, so it cannot be an experiment's change.")
        registry.parse(call.tool, call.args)
        if "undo" in registry.find(call.tool).args.model_fields and not call.args.get("undo"):
            raise ToolError(f"An experiment must be able to go back, so {call.tool} needs `undo`.")
