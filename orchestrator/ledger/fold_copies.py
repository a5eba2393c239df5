"""The part of the fold that tracks copies, and the fixes that are proved on them."""

from orchestrator.ledger import fold_changes
from orchestrator.ledger.entries import Change, Lane
from orchestrator.ledger.servers import Server
from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e


def fold(state: State, lane: Lane, event: e.Event) -> None:
    copies = state.copies
    match event:
        case e.Probed(call=a.Call(tool=a.ROOM)) if _is_the_methods(lane):
            copies.room = event
        case e.Permission(about=a.Call(tool=a.COPIES)):
            copies.permission = event
        case e.Decided(step=a.StartCopies(starts=starts)):
            copies.rounds, copies.last_round = copies.rounds + 1, event.seq
            state.servers |= {each.server: Server(each.server, "copy") for each in starts}
        case e.Copied():
            _started(state, lane, event)
        case e.Decided(step=a.Measure(server=name)) if (
            state.experiment and state.servers[name].role == "copy"
        ):
            state.experiment.wanted = state.servers[name].trial
        case e.Probed() | e.Measured() if event.error and event.error.by == "interruption":
            state.servers[event.call.server].config = None  # a copy ends with a lost link
        case e.Decided(step=a.EndCopies()):
            _all_ended(state)
        case e.Resumed():
            _all_ended(state)
            copies.room = copies.permission = None
        case e.Decided(step=a.Conclude(failure=failure)) if lane.id == e.MAIN:
            copies.to_make, copies.proved = [] if failure else copies.proved, []
        case e.Decided(step=a.Keep()):
            fold_changes.keep_what_is_in_force(state)
            copies.to_make = []


def _is_the_methods(lane: Lane) -> bool:
    steps = (event for event in reversed(lane.events) if isinstance(event, e.Decided))
    return next(steps).by == "method"


def _all_ended(state: State) -> None:
    for server in state.servers.values():
        server.config = None


def _started(state: State, lane: Lane, event: e.Copied) -> None:
    start, check = event.start, event.check
    if event.error and event.error.by == "interruption":
        return
    state.copies.started += check is not None
    for call, preview in zip(start.calls, event.previews, strict=False):
        made = Change(
            f"c{event.seq}", lane.id, call, preview, start.trial, False, False, "undone", event.seq, check
        )
        state.copies.changes.append(made)
    if check and check.ok:
        server = state.servers[start.server]
        server.starts, server.command = [event.seq], check.result.get("command")
        server.config, server.trial = state.config(start.trial), start.trial
    if state.experiment is None:
        return
    if check is None:
        fold_changes.gave_up(
            state, lane, start.trial, event, "not_prepared", event.error.message if event.error else ""
        )
    elif not check.ok:
        fold_changes.gave_up(state, lane, start.trial, event, "failed", check.detail)
    elif isinstance(lane.last_step, a.StartCopies) and start == lane.last_step.starts[0]:
        state.experiment.wanted = start.trial
