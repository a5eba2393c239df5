"""How the host now differs from how it was found, as far as the record shows."""

from orchestrator.ledger.entries import Change, Hypothesis
from orchestrator.ledger.state import State


def changes_left(state: State) -> list[Change]:
    behind_launch = _restarts_behind_launch(state)
    left = []
    for change in state.changes.values():
        if change.is_restart and change.status in ("in_force", "undone"):
            started_by_us = change.preview.was_stopped and change.status == "in_force" and not behind_launch
            is_left = started_by_us or change in behind_launch
        else:
            is_left = change.status not in ("proposed", "dropped", "undone", "lost")
        if is_left:
            left.append(change)
    return left


def _restarts_behind_launch(state: State) -> list[Change]:
    """For each step from the launch that was found to the one in force, the restart that took it."""
    if (
        state.subject.looked
        and state.subject.looked.server.launch_changes == []
        and not _found_stopped(state)
    ):
        return []  # the host shows that the steps cancel out
    steps = {}
    for change in state.restarts_made:
        took_a_step = change.launch_after != change.kept_before
        leads_here = change.launch_after == (state.subject.launch or [])[: len(change.launch_after)]
        if change.check and change.status in ("in_force", "undone") and took_a_step and leads_here:
            steps[len(change.launch_after)] = change
    return list(steps.values())


def _found_stopped(state: State) -> bool:
    return any(change.preview.was_stopped for change in state.restarts_made[:1])


def fix_is_kept(state: State, hypothesis: Hypothesis) -> bool:
    wanted = {call.key for call in hypothesis.fix if call.args}
    return bool(wanted) and wanted <= set(state.config())
