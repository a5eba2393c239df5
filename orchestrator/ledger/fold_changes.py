"""The part of the fold that tracks what has been done to the host."""

from typing import Any

from orchestrator.ledger.entries import Change, Lane, Problem, Trial
from orchestrator.ledger.servers import Server
from orchestrator.ledger.state import State, launch_changes
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e


def fold(state: State, lane: Lane, event: e.Event) -> None:
    if isinstance(event, e.Resumed | e.Verified):
        state.subject.container_down = event.container_down
    if isinstance(event, e.Resumed | e.Intent):
        state.subject.looked = None
    match event:
        case e.Probed() | e.Measured():
            _asked(state.servers[event.call.server], event)
        case e.Looked():
            state.subject.looked = event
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
                if change.status in ("undone", "dropped"):  # for good, so a long run need not scan it again
                    state.standing.pop(change.id, None)


def _asked(server: Server, event: e.Probed | e.Measured) -> None:
    result, server.looked = event.result or {}, None
    if "server_down" in result:
        server.is_down = bool(result["server_down"])
    obstacle = result.get("cannot_restart", server.restart_obstacle)
    if isinstance(event, e.Probed) and obstacle != server.restart_obstacle:
        server.cannot_restart = event


def release(state: State, change_id: str | None = None) -> None:
    """Stop keeping one change, or all of them, so that the method puts them back."""
    for change in state.changes.values():
        if change_id in (None, change.id):
            change.kept = not change.preview.undoable
            if change.status == "stuck" and change.preview.undoable:
                change.status = "failed"
            if change.is_restart:
                state.subject.kept_launch = change.kept_before if change_id else []
    if change_id is None:
        state.copies.proved, state.copies.to_make = [], []
    state.provisional = None
    state.case.baseline_number += 1


def keep_what_is_in_force(state: State) -> None:
    for change in state.unkept_edits():
        change.kept = True
    state.subject.kept_launch = state.subject.launch or []


def _prepared(state: State, lane: Lane, event: e.Prepared) -> None:
    step = lane.last_step
    trial = step.trial if isinstance(step, a.Apply) else None
    if event.preview is None:
        if event.error and event.error.by != "interruption":
            gave_up(state, lane, trial, event, "not_prepared", event.error.message)
        return
    keep = trial is None and isinstance(step, a.Calls | a.Apply) and step.keep
    keep |= not event.preview.undoable  # it is part of every later baseline, like it or not
    chore = bool(lane.task and lane.task.chore)
    change = Change(event.change, lane.id, event.call, event.preview, trial, keep, chore)
    server = state.servers[event.call.server]
    change.launch_before, change.kept_before = server.launch or [], server.kept_launch
    change.launch_after = server.kept_launch + launch_changes([event.call] if trial is None else trial)
    state.changes[change.id] = change
    if event.preview.needed:
        state.standing[change.id] = change
    else:
        change.status = "dropped"
        if trial is None:
            lane.outcomes.append(True)
        else:
            gave_up(state, lane, trial, event, "not_needed", event.preview.summary)


def _advance(state: State, lane: Lane, change: Change, event: e.Event) -> None:
    server = state.servers[change.call.server]
    match event:
        case e.Approval(granted=False):
            change.status = "dropped"
            gave_up(state, lane, change.trial, event, "declined", event.reason)
        case e.Intent(undo=undo):
            change.status, change.step = "undoing" if undo else "applying", event.seq
            if change.is_restart:
                change.launch_before_undo, server.launch = server.launch, None
            if change.is_restart and not (undo and change.preview.was_stopped):  # that undo only stops it
                server.starts.append(event.seq)
        case e.Applied(error=e.Failure(by="interruption")):
            change.interrupted = True
        case e.Verified(check=check) if change.status == "in_force":  # checked again in a new container
            if not check.ok:
                change.status, change.check = "lost", check
                gave_up(state, lane, change.trial, event, "edit_lost", check.detail)
        case e.Verified():
            _verified(state, lane, change, event)
        case e.Undone(check=check):
            change.status, change.check = "undone" if check.ok else "stuck", check
            if change.is_restart and check.ok:
                _server_started(state, server, change.launch_before, check.result)
            elif change.is_restart and check.untouched:  # refused before anything was stopped
                server.launch = change.launch_before_undo
                _never_started(server, change)


def _verified(state: State, lane: Lane, change: Change, event: e.Verified) -> None:
    server, check = state.servers[change.call.server], event.check
    change.check = check
    if check.ok:
        change.status = "in_force"
        if change.is_restart:
            _server_started(state, server, change.launch_after, check.result)
        if change.kept and change.is_restart:
            server.kept_launch = change.launch_after
        if change.trial is None:
            lane.outcomes.append(True)
            state.case.baseline_number += change.kept and not change.chore
        return
    change.status = "dropped" if check.untouched else "failed"
    if change.is_restart and check.untouched:
        server.launch = change.launch_before
        _never_started(server, change)
    # A change that was cut short says nothing about its hypothesis, and is safe to make anew once undone.
    was_cut_short = change.interrupted or event.interrupted
    can_be_made_anew = change.preview.undoable or check.untouched
    if not (was_cut_short and can_be_made_anew):
        problem: Problem = "not_prepared" if check.untouched else "failed"
        gave_up(state, lane, change.trial, event, problem, check.detail)


def _never_started(server: Server, change: Change) -> None:
    server.starts = [start for start in server.starts if start != change.step]


def _server_started(state: State, server: Server, launch: list[a.Call], found: dict[str, Any]) -> None:
    server.launch, server.command, server.last_start = launch, found.get("command"), found
    server.container_down = server.is_down = False
    server.loaded = {change.call.key for change in state.read_at_start()}
    for change in state.standing.values():
        if change.is_restart and change.status in ("failed", "stuck"):
            change.status = "undone"  # whatever it left running has been replaced


def gave_up(
    state: State, lane: Lane, trial: list[a.Call] | None, event: e.Event, problem: Problem, detail: str
) -> None:
    if trial is None:
        lane.outcomes.append(False)
        return
    failed = Trial(event.seq, state.config(trial), start=state.subject.start, problem=problem, detail=detail)
    if isinstance(event, e.Verified | e.Copied) and event.check:
        failed.failure = event.check.result.get("failure")
    if isinstance(event, e.Prepared | e.Copied) and event.error:
        failed.unchangeable = event.error.unchangeable
    if isinstance(event, e.Copied):
        failed.server, failed.start = event.start.server, event.seq
    state.case.trials.append(failed)
    if state.copies.to_make:
        state.copies.to_make, state.copies.not_made = [], detail


def _concluded(state: State, lane: Lane, failed: bool) -> None:
    if lane.id == e.MAIN and state.rules.restore:
        release(state)
    elif lane.id != e.MAIN and failed:
        for change in state.edits():
            change.kept &= change.lane != lane.id or change.trial is not None or not change.preview.undoable


def _resumed(state: State) -> None:
    if restart := _restart_under_test(state):
        restart.status = "applying"  # hours may have passed: is the server still the one that we started?
    for change in state.changes.values():
        if change.status == "proposed":
            change.status = "dropped"
        elif change.status == "stuck" and change.preview.undoable:
            change.status = "failed"
        change.interrupted |= change.status == "applying"
    if state.undoing:
        release(state)
    elif not state.chatting and state.lanes[e.MAIN].conclusion is None:
        _reopen_what_the_stop_took_back(state)


def _reopen_what_the_stop_took_back(state: State) -> None:
    """A stop puts back provisional fixes, and with --restore every fix. The run needs them again."""
    kept = set(state.config())
    for id, each in state.case.hypotheses.items():
        needed = {call.key for call in each.fix if call.args}
        if each.verdict and each.verdict.keep != "no" and needed and not needed & kept:
            state.case.hypotheses[id] = each.reopened()


def _restart_under_test(state: State) -> Change | None:
    """The restart that began the server which an experiment is about to measure."""
    made = [change for change in state.changes.values() if change.step and not change.chore]
    last = max(made, key=lambda change: change.step, default=None)
    if state.undoing or state.experiment is None or last is None or last.step < state.experiment.began:
        return None
    return last if last.is_restart and last.status == "in_force" else None
