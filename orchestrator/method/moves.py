"""How to get from the changes in force to the ones wanted, with at most one restart."""

import json
from itertools import takewhile
from typing import Any

from orchestrator.ledger.entries import Change
from orchestrator.ledger.state import State, launch_changes
from orchestrator.transcript.actions import RESTART, Apply, Call, Revert


def next_move(state: State, wanted: list[Call], *, new_start: bool = False) -> Apply | Revert | None:
    """One step towards the kept changes plus `wanted`; None once there."""
    edits = [call for call in wanted if call.tool != RESTART]
    # What the server is running from, such as a draft's copy, goes only after the restart.
    in_use = [change for change in _named_by_launch(state) if change.call not in edits]
    made = [change for change in state.unkept_edits() if change not in in_use]
    if [change.call for change in made] != edits[: len(made)]:
        return Revert(change=made[-1].id)
    if len(made) < len(edits):
        return Apply(call=edits[len(made)], trial=wanted)
    return _restart(state, wanted, new_start) or (Revert(change=in_use[-1].id) if in_use else None)


def _restart(state: State, wanted: list[Call], new_start: bool) -> Apply | Revert | None:
    if state.undoing and (start := _first_start(state)):
        return Revert(change=start.id)
    flags = launch_changes(wanted)
    if (
        state.subject.launch == state.subject.kept_launch + flags
        and not _edits_unloaded(state)
        and not new_start
    ):
        return None
    if not wanted and (way_back := _left_kept_launch(state)):
        return Revert(change=way_back.id)
    if not wanted and not state.subject.restarts:
        return None  # we never started this server, so it has loaded nothing of ours
    return Apply(call=restart_from_kept(state, flags), trial=wanted)


def _named_by_launch(state: State) -> list[Change]:
    launch = " ".join(call.key for call in state.subject.launch or [])
    copies = [change for change in state.unkept_edits() if not change.preview.read_at_start]
    return [change for change in copies if any(json.dumps(path) in launch for path in change.preview.touches)]


def put_back(state: State) -> Revert | None:
    """One step back towards the kept changes. None once there, or where the way back has failed."""
    last = next((c for c in reversed(state.changes.values()) if c.is_restart and c.step), None)
    if state.subject.container_down and last and last.status != "stuck":
        return Revert(change=last.id)  # here the server comes first: the edits are inside its container
    move = next_move(state, [])
    can_revert = isinstance(move, Revert) and state.changes[move.change].status != "stuck"
    return move if isinstance(move, Revert) and can_revert else None


def restart_from_kept(state: State, calls: list[Call]) -> Call:
    """One restart with all these changes, made to the kept launch and not to an experiment's."""
    restart = one_restart(calls)
    if state.subject.launch != state.subject.kept_launch and (way_back := _left_kept_launch(state)):
        restart.args["base"] = way_back.id
    return restart


def one_restart(calls: list[Call]) -> Call:
    merged: dict[str, Any] = {"set": {}, "unset": [], "env": {}, "settings": {}, "packages": []}
    for call in calls:
        unset = call.args.get("unset", [])
        merged["set"] = {k: v for k, v in merged["set"].items() if k not in unset} | call.args.get("set", {})
        merged["unset"] += unset
        merged["env"] |= call.args.get("env", {})
        merged["settings"] |= call.args.get("settings", {})
        merged["build"] = call.args.get("build") or merged.get("build")
        merged["packages"] += call.args.get("packages", [])
    return Call(tool=RESTART, args={name: value for name, value in merged.items() if value})


def _left_kept_launch(state: State) -> Change | None:
    """The latest restart that began from the kept launch. Undoing it leads back there."""
    return next(
        (c for c in reversed(state.restarts_made) if c.launch_before == state.subject.kept_launch), None
    )


def _first_start(state: State) -> Change | None:
    """The restart that started a server which was found stopped, even with no flag changed."""
    starts = takewhile(lambda change: change.preview.was_stopped, state.restarts_made)
    return next((change for change in starts if change.status == "in_force"), None)


def _edits_unloaded(state: State) -> bool:
    """Whether the running server lacks an experiment's edit, or still has one that was taken back."""
    there = state.read_at_start()
    needed = {c.call.key for c in there if c.trial is not None and c.status == "in_force"}
    return bool(needed - state.subject.loaded or state.subject.loaded - {change.call.key for change in there})
