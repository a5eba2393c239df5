"""The discipline. It decides before any planner is asked, and no planner can overrule it."""

from orchestrator.ledger.entries import Change, Lane, Running
from orchestrator.ledger.state import State
from orchestrator.method import experiments
from orchestrator.method.bench import Bench, Try
from orchestrator.method.moves import next_move
from orchestrator.transcript import actions as a
from orchestrator.transcript.events import MAIN

CANNOT_PUT_BACK = "A change could not be put back, so nothing more is tried."


def required_step(state: State, lane: Lane) -> a.Step | None:
    """What must happen next in this lane; None leaves it to the planner."""
    if step := _unfinished_change(state, lane):
        return step
    running = state.experiment if state.experiment and state.experiment.lane == lane.id else None
    if running and (lane.stopping or lane.conclusion or _stuck(state)):
        return a.Judge(verdict=a.Verdict(status=None, reason="The run was stopped during its experiment."))
    if lane.conclusion:
        return _wrap_up(state, lane)
    if lane.stopping and lane.stopping.turn_only:
        return a.Pause(reason=lane.stopping.reason)
    if lane.stopping:
        return a.Conclude(words=lane.stopping.reason, failure="stopped")
    if _stuck(state) and not state.chatting:
        return a.Conclude(words=CANNOT_PUT_BACK, failure="stopped")
    if lane.putting_back and (move := _put_back(state)):
        return move
    return lane.joining or (_experiment_step(state, lane, running) if running else None)


def _unfinished_change(state: State, lane: Lane) -> a.Step | None:
    """An intent with no outcome is verified, never applied again; what failed is taken back."""
    own = [change for change in reversed(state.changes.values()) if _answers_for(state, lane, change)]
    for change in own:
        if change.status == "applying":
            return a.Verify(change=change.id)
        if change.status == "undoing" or (change.status == "failed" and not change.is_restart):
            return a.Revert(change=change.id)
    # A run that is ending goes back in `_wrap_up`: once, and after its sub-tasks have let go of the files.
    ending = lane.id == MAIN and (lane.conclusion or (lane.stopping and not lane.stopping.turn_only))
    if not ending and any(change.status == "failed" for change in own):
        return _put_back(state)  # edits first: one of them may be why the server does not start
    return None


def _answers_for(state: State, lane: Lane, change: Change) -> bool:
    """A change is in the hands of the lane that last touched it, and then of the main one."""
    owner = state.events[change.step].lane if change.step else change.lane
    return owner == lane.id or (lane.id == MAIN and state.lanes[owner].ended)


def _stuck(state: State) -> bool:
    return any(change.status == "stuck" and change.preview.undoable for change in state.changes.values())


def _put_back(state: State) -> a.Step | None:
    last = next((c for c in reversed(state.changes.values()) if c.is_restart and c.step), None)
    if state.container_down and last and last.status != "stuck":
        return a.Revert(change=last.id)  # here the server comes first: the edits are inside its container
    move = next_move(state, [])
    if isinstance(move, a.Revert) and state.changes[move.change].status == "stuck":
        return None
    return move if isinstance(move, a.Revert) else None


def _wrap_up(state: State, lane: Lane) -> a.Step:
    if tasks := state.running_tasks(lane.id):
        return a.Join(task=tasks[0].id)
    if lane.id == MAIN or (lane.task and lane.task.playbook and not state.experiment):
        return _put_back(state) or a.Finish()
    own = [c for c in state.loose_edits() if c.lane == lane.id and c.trial is None]
    failed = lane.conclusion is not None and lane.conclusion.failure is not None
    return a.Revert(change=own[-1].id) if own and failed else a.Finish()


def _experiment_step(state: State, lane: Lane, running: Running) -> a.Step:
    bench = Bench(state, running)
    step = experiments.advance(bench)
    if isinstance(step, a.Verdict):
        return a.Judge(verdict=step)
    if not isinstance(step, Try):
        return step
    asks_restart = any(call.tool == a.RESTART for call in step.changes)
    fresh = state.restarts > running.restarts_at_last_trial
    if move := next_move(state, step.changes, new_start=asks_restart and not fresh):
        if state.restart_obstacle and isinstance(move, a.Apply) and (asks_restart or not state.chatting):
            return a.Judge(verdict=bench.verdict("skipped", state.restart_obstacle))
        if not fresh and state.restarts >= state.started.rules.max_restarts:
            why = f"The limit of {state.started.rules.max_restarts} restarts (--max-restarts) was reached."
            return a.Judge(verdict=bench.verdict("inconclusive" if bench.trials else "skipped", why))
        return move
    chores = [task for task in state.running_tasks(lane.id) if task.task and task.task.chore]
    return a.Join(task=chores[0].id) if chores else step.instead or a.Measure()


def scripted_step(lane: Lane) -> a.Action:
    """The next of a sub-task's fixed steps."""
    assert lane.task is not None
    if not all(lane.outcomes):
        return a.Conclude(words="A step failed or was declined.", failure="stopped")
    done = len(lane.outcomes)
    return lane.task.steps[done] if done < len(lane.task.steps) else a.Conclude()
