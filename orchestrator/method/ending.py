"""How a lane ends: experiments are put back, and the last thing that a run does is look at the server."""

from itertools import takewhile

from orchestrator.ledger import facts
from orchestrator.ledger.entries import Lane
from orchestrator.ledger.state import State
from orchestrator.method import copies
from orchestrator.method.moves import put_back
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator_tools import registry


def next_step(state: State, lane: Lane) -> a.Step:
    if tasks := state.running_tasks(lane.id):
        return a.Join(task=tasks[0].id)
    ends_run = lane.id == e.MAIN
    ends_playbook = bool(lane.task and lane.task.playbook) and state.experiment is None
    if not (ends_run or ends_playbook):
        return _take_back_own_edits(state, lane) or a.Finish()

    if ends_run and (last_step := copies.hand_over(state, lane)):
        return last_step
    if step := _clear_defects_without_effect(state) or put_back(state) or _finish_the_fix(state, lane):
        return step
    if ends_run and _concerns_the_server(state):
        if state.subject.looked is None:
            return a.Look()
        if restart := _bring_back(state, lane, state.subject.looked):
            return restart
    return a.Finish()


def _failed(lane: Lane) -> bool:
    return lane.conclusion is not None and lane.conclusion.failure is not None


def _take_back_own_edits(state: State, lane: Lane) -> a.Revert | None:
    own = [change for change in state.unkept_edits() if change.lane == lane.id and change.trial is None]
    return a.Revert(change=own[-1].id) if own and _failed(lane) else None


def _clear_defects_without_effect(state: State) -> a.Update | None:
    if facts.is_healthy(state, state.case.first):
        return None  # a figure that was healthy already cannot clear a proved fault
    findings = [
        a.Finding(id=each.id, status="ruled_out", reason=each.reason, evidence=each.evidence)
        for each in state.case.defects_without_effect()
    ]
    return a.Update(findings=findings) if findings else None


def _finish_the_fix(state: State, lane: Lane) -> a.Apply | None:
    """Where trials ran on a stand-in, such as an extra pod, the launch that is kept goes to the real one."""
    last_step = state.subject.last_start.get("to_finish")
    launch_is_kept = bool(state.subject.kept_launch) and state.subject.launch == state.subject.kept_launch
    if last_step is None or not launch_is_kept or _failed(lane) or state.undoing:
        return None
    hypotheses = [each for case in state.cases for each in case.hypotheses.values()]
    is_confirmed = any(each.status == "confirmed" for each in hypotheses)
    if state.started.mode in ("chat", "mcp") and not is_confirmed:
        return None  # a model may have restarted only to see what happens
    return _once(lane, a.Apply(call=a.Call.model_validate(last_step), keep=True))


def _concerns_the_server(state: State) -> bool:
    """All runs do, but for one quiet probe that was asked for at the shell."""
    return state.started.mode != "tool" or state.changed_anything or _last_load(state) is not None


def _bring_back(state: State, lane: Lane, looked: e.Looked) -> a.Apply | None:
    """A server that died under our own requests is started again, with the usual approval."""
    load = _last_load(state)
    load_failed = load is not None and load.error is not None and load.error.by == "planner"
    we_killed_it = (
        looked.server.state == "down" and looked.server.was_up and (load_failed or state.subject.is_down)
    )
    if not we_killed_it or state.consent == "read_only":
        return None
    return _once(lane, a.Apply(call=a.Call(tool=a.RESTART), keep=True))


def _last_load(state: State) -> e.Probed | e.Measured | None:
    asked = (event for event in reversed(state.events.values()) if isinstance(event, e.Probed | e.Measured))
    own = (event for event in asked if state.servers[event.call.server].role != "copy")
    return next((event for event in own if registry.sends_load(event.call.tool)), None)


def _once(lane: Lane, step: a.Apply) -> a.Apply | None:
    """The step, unless it has been tried since the lane concluded."""
    steps = (event.step for event in reversed(lane.events) if isinstance(event, e.Decided))
    return None if step in takewhile(lambda each: not isinstance(each, a.Conclude), steps) else step
