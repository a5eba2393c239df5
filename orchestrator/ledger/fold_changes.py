"""The part of the fold that tracks what has been done to the host."""

from orchestrator.ledger.entries import Change, Lane, Trial
from orchestrator.ledger.state import State, launch_changes
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e


def fold(state: State, lane: Lane, event: e.Event) -> None:
    match event:
        case e.Prepared():
            _prepared(state, lane, event)
        case e.Decided(step=a.PutBack() as step):
            lane.putting_back = True
            if not step.only_experiments:
                release(state, step.change)
        case e.Decided(step=a.Conclude(failure=failure)):
            _concluded(state, lane, failed=failure is not None)
        case e.Resumed():
            _resumed(state)
        case e.Approval() | e.Intent() | e.Applied() | e.Verified() | e.Undone():
            if change := state.changes.get(event.change):
                _advance(state, lane, change, event)


def release(state: State, change_id: str | None = None) -> None:
    """Stop keeping one change, or all of them, so that the method puts them back."""
    for change in state.changes.values():
        if change_id in (None, change.id):
            change.kept = False
            if change.status == "stuck" and change.preview.undoable:
                change.status = "failed"
            if change.is_restart:
                state.kept_launch = change.launch_before if change_id else []
    state.on_probation = []
    state.era += 1


def _prepared(state: State, lane: Lane, event: e.Prepared) -> None:
    step = lane.last_step
    trial = step.trial if isinstance(step, a.Apply) else None
    if event.preview is None:
        if event.error and event.error.by != "interruption":
            _gave_up(state, lane, trial, event, event.error.message, attempted=False)
        return
    keep = trial is None and isinstance(step, a.Calls | a.Apply) and step.keep
    chore = bool(lane.task and lane.task.chore)
    change = Change(event.change, lane.id, event.call, event.preview, trial, keep, chore)
    change.launch_before = state.launch or []
    change.launch_after = state.kept_launch + launch_changes([event.call] if trial is None else trial)
    state.changes[change.id] = change
    if not event.preview.needed:
        change.status = "dropped"
        if trial is None:
            lane.outcomes.append(True)
        else:
            _gave_up(
                state, lane, trial, event, f"nothing to change: {event.preview.summary}", attempted=False
            )


def _advance(state: State, lane: Lane, change: Change, event: e.Event) -> None:
    match event:
        case e.Approval(granted=False):
            change.status = "dropped"
            _gave_up(state, lane, change.trial, event, event.reason, attempted=False)
        case e.Intent(undo=undo):
            change.status, change.step = "undoing" if undo else "applying", event.seq
            if change.is_restart:
                state.launch = None
                state.restarts += not (undo and change.preview.was_stopped)
        case e.Applied(error=e.Failure(by="interruption")):
            change.interrupted = True
        case e.Verified(check=check) if change.status == "in_force":  # checked again in a new container
            if not check.ok:
                change.status, change.check = "lost", check
                _gave_up(state, lane, change.trial, event, "the restart lost the edit: " + check.detail)
        case e.Verified():
            _verified(state, lane, change, event)
        case e.Undone(check=check):
            change.status, change.check = "undone" if check.ok else "stuck", check
            if change.is_restart and check.ok:
                _server_started(state, change.launch_before, check.result.get("command"))


def _verified(state: State, lane: Lane, change: Change, event: e.Verified) -> None:
    check = change.check = event.check
    if check.ok:
        change.status = "in_force"
        if change.is_restart:
            _server_started(state, change.launch_after, check.result.get("command"))
        if change.kept and change.is_restart:
            state.kept_launch = change.launch_after
        if change.trial is None:
            lane.outcomes.append(True)
            state.era += change.kept and not change.chore
        return
    change.status = "dropped" if check.untouched else "failed"
    if change.is_restart and check.untouched:
        state.launch, state.restarts = change.launch_before, state.restarts - 1
    # A change that was cut short says nothing about its hypothesis, and is safe to make anew once undone.
    if not ((change.interrupted or event.interrupted) and change.preview.undoable):
        _gave_up(state, lane, change.trial, event, check.detail, attempted=not check.untouched)


def _server_started(state: State, launch: list[a.Call], command: str | None) -> None:
    state.launch, state.command = launch, command
    state.loaded = {change.call.key for change in state.edits() if change.preview.read_at_start}


def _gave_up(
    state: State, lane: Lane, trial: list[a.Call] | None, event: e.Event, why: str, attempted: bool = True
) -> None:
    if trial is None:
        lane.outcomes.append(False)
    else:
        state.trials.append(Trial(event.seq, state.config(trial), None, why, attempted))


def _concluded(state: State, lane: Lane, failed: bool) -> None:
    if lane.id == e.MAIN and state.started.rules.restore:
        release(state)
    elif lane.id != e.MAIN and failed:
        for change in state.edits():
            change.kept &= change.lane != lane.id or change.trial is not None


def _resumed(state: State) -> None:
    for change in state.changes.values():
        if change.status == "proposed":
            change.status = "dropped"
        elif change.status == "stuck" and change.preview.undoable:
            change.status = "failed"
        change.interrupted |= change.status == "applying"
    if state.undoing:
        release(state)
