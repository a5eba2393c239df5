"""The launches of a run, and how one differs from another."""

from typing import NamedTuple

from orchestrator.ledger.state import State
from orchestrator.transcript import events as e
from orchestrator_tools.values.typed_launch import TypedLaunch


class Difference(NamedTuple):
    """A flag or variable with its value, as typed. None: that launch lacks it."""

    name: str
    before: str | None
    after: str | None


def launch_as_found(state: State) -> TypedLaunch | None:
    """The record holds it once a restart has been prepared."""
    launches = (change.preview.launch_before for change in state.changes_anywhere())
    return next(filter(None, launches), None)


def launch_started(state: State, command: str | None) -> TypedLaunch | None:
    """The one that the run verified with this command."""
    if not command:
        return None
    for event in state.events.values():
        launch = (
            event.check.launch
            if isinstance(event, e.Verified | e.Undone | e.Copied) and event.check
            else None
        )
        if launch and launch.line == command:
            return launch
    return TypedLaunch(line=command)


def unlisted_variables(state: State) -> dict[str, str]:
    """Each that a restart took away, as it was typed. A launch lists some only once we have touched them."""
    as_found: dict[str, str] = {}
    for change in [*state.copies.changes, *state.restarts_made]:
        for variable in change.preview.old_variables:
            as_found.setdefault(variable.name, variable.typed)
    return {name: typed for name, typed in as_found.items() if typed}


def differences(before: TypedLaunch, after: TypedLaunch) -> list[Difference]:
    old, new = _parts(before), _parts(after)
    pairs = [Difference(name, old.get(name), new.get(name)) for name in old | new]
    return [each for each in pairs if each.before != each.after]


def inherited_variables(launch: TypedLaunch, changed: list[Difference]) -> list[str]:
    """Each as it is typed in the launch."""
    own = {each.name for each in changed}
    return [variable.typed for variable in launch.variables if variable.name not in own]


def has_variable(launch: TypedLaunch, name: str) -> bool:
    return any(variable.name == name for variable in launch.variables)


def _parts(launch: TypedLaunch) -> dict[str, str]:
    return {part.name: part.typed for part in [*launch.variables, *launch.flags]}
