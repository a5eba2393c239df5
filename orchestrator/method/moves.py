"""How to get from the changes in force to the ones wanted, with at most one restart."""

from itertools import takewhile
from typing import Any

from orchestrator.ledger.entries import Change
from orchestrator.ledger.state import State, launch_changes
from orchestrator.transcript.actions import RESTART, Apply, Call, Revert


def next_move(state: State, wanted: list[Call], *, new_start: bool = False) -> Apply | Revert | None:
    """One step towards the kept changes plus `wanted`; None once there."""
    edits = [call for call in wanted if call.tool != RESTART]
    loose = state.loose_edits()
    if [change.call for change in loose] != edits[: len(loose)]:
        return Revert(change=loose[-1].id)
    if len(loose) < len(edits):
        return Apply(call=edits[len(loose)], trial=wanted)
    if state.undoing and (start := _first_start(state)):
        return Revert(change=start.id)
    flags = launch_changes(wanted)
    if state.launch == state.kept_launch + flags and not _edits_unloaded(state) and not new_start:
        return None
    if not wanted and (way_back := _left_kept_launch(state)):
        return Revert(change=way_back.id)
    if not wanted and not state.restarts:
        return None  # we never started this server, so it has loaded nothing of ours
    return Apply(call=restart_from_kept(state, flags), trial=wanted)


def restart_from_kept(state: State, calls: list[Call]) -> Call:
    """One restart with all these changes, made to the kept launch and not to an experiment's."""
    merged: dict[str, Any] = {"set": {}, "unset": [], "env": {}, "settings": {}}
    for call in calls:
        unset = call.args.get("unset", [])
        merged["set"] = {k: v for k, v in merged["set"].items() if k not in unset} | call.args.get("set", {})
        merged["unset"] += unset
        merged["env"] |= call.args.get("env", {})
        merged["settings"] |= call.args.get("settings", {})
    if state.launch != state.kept_launch and (way_back := _left_kept_launch(state)):
        merged["base"] = way_back.id
    return Call(tool=RESTART, args={name: value for name, value in merged.items() if value})


def _left_kept_launch(state: State) -> Change | None:
    """The latest restart that began from the kept launch. Undoing it leads back there."""
    return next((c for c in reversed(_restarts(state)) if c.launch_before == state.kept_launch), None)


def _first_start(state: State) -> Change | None:
    """The restart that started a server which was found stopped, even with no flag changed."""
    starts = takewhile(lambda change: change.preview.was_stopped, _restarts(state))
    return next((change for change in starts if change.status == "in_force"), None)


def _restarts(state: State) -> list[Change]:
    return [c for c in state.changes.values() if c.is_restart and c.status not in ("proposed", "dropped")]


def _edits_unloaded(state: State) -> bool:
    """Whether the running server lacks an experiment's edit, or still has one that was taken back."""
    there = state.read_at_start()
    needed = {c.call.key for c in there if c.trial is not None and c.status == "in_force"}
    return bool(needed - state.loaded or state.loaded - {change.call.key for change in there})
