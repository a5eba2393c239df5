"""How to get from the changes in force to the ones wanted, with at most one restart."""

from typing import Any

from orchestrator.ledger.entries import Change
from orchestrator.ledger.state import State, launch_changes
from orchestrator.transcript.actions import RESTART, Apply, Call, Revert


def next_move(state: State, wanted: list[Call], *, new_start: bool = False) -> Apply | Revert | None:
    """One step towards the kept changes plus `wanted`; None once there."""
    edits = [call for call in wanted if call.tool != RESTART]
    loose = [change for change in state.loose_edits() if change.preview.undoable]
    if [change.call for change in loose] != edits[: len(loose)]:
        return Revert(change=loose[-1].id)
    if len(loose) < len(edits):
        return Apply(call=edits[len(loose)], trial=wanted)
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
    merged: dict[str, Any] = {"set": {}, "unset": [], "env": {}}
    for call in calls:
        unset = call.args.get("unset", [])
        merged["set"] = {k: v for k, v in merged["set"].items() if k not in unset} | call.args.get("set", {})
        merged["unset"] += unset
        merged["env"] |= call.args.get("env", {})
    if state.launch != state.kept_launch and (way_back := _left_kept_launch(state)):
        merged["base"] = way_back.id
    return Call(tool=RESTART, args={name: value for name, value in merged.items() if value})


def _left_kept_launch(state: State) -> Change | None:
    """The latest restart that began from the kept launch. Undoing it leads back there."""
    restarts = [c for c in state.changes.values() if c.is_restart and c.status not in ("proposed", "dropped")]
    return next((c for c in reversed(restarts) if c.launch_before == state.kept_launch), None)


def _edits_unloaded(state: State) -> bool:
    """Whether the running server lacks an experiment's edit, or still has one that was taken back."""
    in_force = [change for change in state.edits() if change.preview.read_at_start]
    needed = {change.call.key for change in in_force if change.trial is not None}
    return bool(needed - state.loaded or state.loaded - {change.call.key for change in in_force})
