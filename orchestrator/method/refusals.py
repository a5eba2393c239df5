"""What the method will not let a planner do."""

from typing import Any, get_args

from orchestrator.ledger.differences import changes_left
from orchestrator.ledger.entries import Lane
from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a
from orchestrator.transcript.events import Measured, Probed, Said, Verified
from orchestrator_tools import registry
from orchestrator_tools.context import SUBJECT
from orchestrator_tools.errors import ToolError

MOST_TASKS = 8


class _Refused(Exception):
    def __init__(self, code: str, **figures: Any) -> None:
        self.reason = a.because(code, **figures)


def refusal(state: State, lane: Lane, step: a.Step, by: str) -> a.Reason | None:
    """Why this proposal cannot go ahead."""
    try:
        _check(state, lane, step, by)
    except _Refused as refused:
        return refused.reason
    except ToolError as error:
        return a.because("bad_call", error=str(error))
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
            raise _Refused("busy", task=_busy(state, lane))
        case a.Measure(server=name) if name not in state.servers:
            raise _Refused("unknown_server", name=name, known=list(state.servers))
        case a.Measure() if state.goal is None:
            raise _Refused("no_symptom")
        case a.PutBack(change=str(id)) if id not in (left := [each.id for each in changes_left(state)]):
            raise _Refused("unknown_change", name=id, known=left)
        case a.Spawn(task=task) if task.playbook and _busy(state, lane):
            raise _Refused("busy", task=_busy(state, lane))
        case a.Spawn(resume=None) if len(state.running_tasks()) >= MOST_TASKS:
            raise _Refused("too_many_tasks", most=MOST_TASKS)
        case a.Spawn(resume=str(id)) | a.Join(task=id) | a.Cancel(task=id):
            mine = [task.id for task in state.lanes.values() if task.parent == lane.id]
            if id not in mine:
                raise _Refused("unknown_task", name=id, known=mine)
            if isinstance(step, a.Spawn) and not state.lanes[id].ended:
                raise _Refused("task_is_running", name=id)
        case _ if not isinstance(step, get_args(a.Action)):
            raise _Refused("only_the_method")


def _busy(state: State, lane: Lane) -> str | None:
    """The other lane that is working on the subject. Only one at a time may."""
    owners = [
        change.lane for change in state.changes.values() if change.is_restart and _under_way(change.status)
    ]
    owners += [task.id for task in state.running_tasks() if task.task and _needs_server(task.task)]
    owners += [state.experiment.lane] if state.experiment else []
    return next((owner for owner in owners if owner != lane.id), None)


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
            raise _Refused("one_change_at_a_time")
        chore = lane.task is not None and lane.task.chore
        disturbs = probe.loads if probe else call.tool == a.RESTART or state.experiment is not None
        if disturbs and call.server == SUBJECT and not chore and (busy := _busy(state, lane)):
            raise _Refused("busy", task=busy)


def _check_allowed(state: State, lane: Lane, call: a.Call) -> None:
    if call.server not in state.servers:
        raise _Refused("unknown_server", name=call.server, known=list(state.servers))
    if state.servers[call.server].role == "reference" and not registry.probe_for(call.tool, call.args):
        raise _Refused("reference_is_read_only", name=call.server)
    if lane.task and lane.task.tools is not None and call.tool not in lane.task.tools:
        raise _Refused("tool_not_allowed", tools=lane.task.tools)


def _check_finding(state: State, finding: a.Finding) -> None:
    known = state.case.hypotheses.get(finding.id)
    if state.hypothesis(finding.id) is None and not finding.claim:
        raise _Refused("needs_claim", name=finding.id)
    if finding.status == "confirmed":
        raise _Refused("only_the_judge")
    under_test = state.experiment is not None and state.experiment.spec.hypothesis == finding.id
    if known and (known.status == "confirmed" or under_test) and (finding.status or finding.claim):
        raise _Refused("in_the_judges_hands", name=finding.id)
    if finding.status in ("suspected", "ruled_out", "inconclusive") and not finding.evidence:
        raise _Refused("needs_evidence", name=finding.id, status=finding.status)
    for seq in finding.evidence:
        if not isinstance(state.events.get(seq), Probed | Measured | Verified | Said):
            raise _Refused("not_a_result", event=seq)


def _check_second_thoughts(state: State, finding: a.Finding) -> None:
    """Evidence and verdicts belong to the words that they were given for."""
    cited = [state.events[seq] for seq in finding.evidence]
    if finding.status == "ruled_out" and all(getattr(event, "error", None) for event in cited):
        raise _Refused("failed_call_cited")
    if (known := state.case.hypotheses.get(finding.id)) is None:
        return
    if finding.claim not in (None, "", known.claim) and (known.evidence or known.tested):
        raise _Refused("claim_has_evidence", name=finding.id)
    if known.status == "confirmed" and finding.remedy not in (None, "", known.remedy):
        raise _Refused("remedy_was_tested", name=finding.id)
    judged = (
        known.verdict
        and known.verdict.status != "skipped"
        and known.tested_against == state.case.baseline_number
    )
    if finding.status and judged:
        raise _Refused("already_judged", name=finding.id, status=known.status)


def _check_experiment(state: State, lane: Lane, experiment: a.Experiment, by: str) -> None:
    if busy := _busy(state, lane):
        raise _Refused("busy", task=busy)
    is_search = experiment.design == "search"
    if state.hypothesis(experiment.hypothesis) is None and not (experiment.report_only or is_search):
        raise _Refused("unknown_hypothesis", name=experiment.hypothesis, known=list(state.case.hypotheses))
    if state.baseline is None:
        raise _Refused("no_baseline")
    if experiment.gone_if is not None and by != "playbook":
        raise _Refused("only_a_playbook_proves")
    if not (experiment.arms or is_search) or not all(arm.changes for arm in experiment.arms):
        raise _Refused("no_change")
    for call in (call for arm in experiment.arms for call in arm.changes + (arm.fix or [])):
        _check_allowed(state, lane, call)
        if registry.probe_for(call.tool, call.args):
            raise _Refused("only_reads", tool=call.tool)
        registry.parse(call.tool, call.args)
        if "undo" in registry.find(call.tool).args.model_fields and not call.args.get("undo"):
            raise _Refused("needs_undo", tool=call.tool)
