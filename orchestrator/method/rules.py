"""The method. It decides before any planner is asked, and no planner can overrule it."""

from orchestrator.ledger.entries import Change, Lane, Running
from orchestrator.ledger.state import State
from orchestrator.method import baseline, copies, ending, experiment
from orchestrator.method.evidence import Evidence, Try
from orchestrator.method.moves import next_move, put_back
from orchestrator.transcript import actions as a
from orchestrator.transcript.events import MAIN
from orchestrator_tools.context import SUBJECT


def required_step(state: State, lane: Lane) -> a.Step | None:
    """What must happen next in this lane, most urgent first. None leaves it to the planner."""
    if step := _unfinished_change(state, lane):
        return step

    running = state.experiment if state.experiment and state.experiment.lane == lane.id else None
    is_stuck = any(change.status == "stuck" and change.preview.undoable for change in state.changes.values())
    if running and (lane.stopping or lane.conclusion or is_stuck):
        return a.Judge(verdict=a.Verdict(status=None, why=[a.because("stopped")]))
    if lane.conclusion:
        return ending.next_step(state, lane)
    if lane.stopping and lane.stopping.turn_only:
        return a.Pause(reason=lane.stopping.reason)
    if lane.stopping:
        return a.Conclude(words=lane.stopping.reason, failure="stopped")
    if is_stuck and not state.chatting:
        return a.Conclude(why=a.because("cannot_put_back"), failure="stopped")

    if lane.putting_back and (move := put_back(state)):
        return move
    if lane.joining:
        return lane.joining
    if running:
        return _experiment_step(state, lane, running)
    if state.baseline and baseline.needs_another_run(state, lane):
        return a.Measure(again=True, server=state.baseline.server)
    return copies.ask_the_subject(state, lane)


def _unfinished_change(state: State, lane: Lane) -> a.Step | None:
    """An intent with no outcome is verified, never applied again. What failed is taken back."""
    own = [change for change in reversed(state.changes.values()) if _answers_for(state, lane, change)]
    for change in own:
        if change.status == "applying":
            return a.Verify(change=change.id)
        is_failed_edit = change.status == "failed" and not change.is_restart
        if change.status == "undoing" or is_failed_edit:
            return a.Revert(change=change.id)

    # A run that is ending goes back in `ending.py`: once, and after its sub-tasks have let go of the files.
    is_stopping = lane.stopping is not None and not lane.stopping.turn_only
    run_is_ending = lane.id == MAIN and (lane.conclusion is not None or is_stopping)
    if not run_is_ending and any(change.status == "failed" for change in own):
        return put_back(state)  # edits first: one of them may be why the server does not start
    return None


def _answers_for(state: State, lane: Lane, change: Change) -> bool:
    """A change is in the hands of the lane that last touched it, and then of the main one."""
    owner = state.events[change.step].lane if change.step else change.lane
    return owner == lane.id or (lane.id == MAIN and state.lanes[owner].ended)


def _experiment_step(state: State, lane: Lane, running: Running) -> a.Step:
    """The experiment's design says which trials it wants. This gets the host there, and measures."""
    evidence = Evidence(state, running)
    step = experiment.advance(evidence)
    if isinstance(step, a.Verdict):
        return a.Judge(verdict=step)
    if running.is_on_copies and isinstance(step, a.Calls):
        return copies.on_the_copy_in_hand(evidence, step)
    if running.is_on_copies and isinstance(step, list | Try):
        return copies.reach(evidence, step if isinstance(step, list) else [step])
    if isinstance(step, list):
        step = _first_of(evidence, step)
    if not isinstance(step, Try):
        return step
    if state.servers[step.server].role == "reference":
        return step.instead or a.Measure(server=step.server)

    has_restarted = evidence.has_restarted_since_last_trial
    wants_new_start = step.restarts and not (has_restarted or step.repeat)
    if move := next_move(state, step.changes, new_start=wants_new_start or state.subject.is_down):
        verdict = _cannot_move(evidence, step, move, has_restarted)
        return a.Judge(verdict=verdict) if verdict else move

    # A chore that runs beside a measurement would disturb it.
    chores = [task for task in state.running_tasks(lane.id) if task.task and task.task.chore]
    if chores:
        return a.Join(task=chores[0].id)
    return step.instead or a.Measure(again=step.repeat and evidence.is_on_last_trial)


def _first_of(evidence: Evidence, wanted: list[Try]) -> Try:
    """They are run one by one, beginning with any that takes no restart."""
    at_hand = (each for each in wanted if each.server != SUBJECT or evidence.in_force(each.changes))
    return next(at_hand, wanted[0])


def _cannot_move(
    evidence: Evidence, wanted: Try, move: a.Apply | a.Revert, has_restarted: bool
) -> a.Verdict | None:
    state = evidence.state
    # In a conversation an edit is still worth making, since the user can restart by hand.
    needs_our_restart = isinstance(move, a.Apply) and (wanted.restarts or not state.chatting)
    if state.subject.restart_obstacle and needs_our_restart:
        why = a.because("cannot_restart", obstacle=state.subject.restart_obstacle)
        return evidence.verdict("skipped", why, cannot_restart=True)

    is_another_restart = isinstance(move, a.Apply)
    if evidence.restarts_left <= 0 and (is_another_restart or not has_restarted):
        status: a.Status = "inconclusive" if evidence.trials else "skipped"
        return evidence.verdict(status, evidence.limit_reached, a.because("way_back"))
    return None


def scripted_step(lane: Lane) -> a.Action:
    """The next of a sub-task's fixed steps."""
    assert lane.task is not None
    if not all(lane.outcomes):
        return a.Conclude(why=a.because("step_failed"), failure="stopped")
    done = len(lane.outcomes)
    return lane.task.steps[done] if done < len(lane.task.steps) else a.Conclude()
