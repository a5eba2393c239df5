"""Compares the launch that a restart has brought up with the one that it was to bring up."""

import json
from dataclasses import dataclass

from orchestrator_tools.context import Context
from orchestrator_tools.server import launch as launches
from orchestrator_tools.supervisors import pending
from orchestrator_tools.supervisors.base import RestartRecord, Side, Supervisor
from orchestrator_tools.supervisors.definition.change import Change
from orchestrator_tools.values.launch import Launch


@dataclass(frozen=True)
class Mismatch:
    """Each holds the names of flags, variables and other parts of a launch."""

    missed: list[str]  # we changed these, and the new server does not have them so
    unasked: list[str]  # these changed too, and nobody has accepted that
    accepted: list[str]


def compare(supervisor: Supervisor, record: RestartRecord, side: Side, found: Launch) -> Mismatch:
    wanted = record.launch(side)
    if missed := _missed(record, wanted, found) + _on_the_wrong_build(record, side, found):
        return Mismatch(missed, [], [])
    others = []
    if wanted.was_seen and found.was_seen:
        ours = pending.unlike(record.way_back if side == "after" else record.before, record.after)
        others = [name for name in pending.unlike(wanted, found) if name not in ours]
    if side == "after" and Change.between(record.way_back, wanted).image:
        others = [name for name in others if name.startswith("-")]  # an image brings its own variables
    if others:
        varying = supervisor.varies_by_start()
        others = [name for name in others if name not in varying]
    accepts = supervisor.context.site.accept_changed or (side == "after" and bool(record.accepted))
    unasked = _not_accepted(supervisor.context, others, found, accepts=accepts)
    return Mismatch([], unasked, [name for name in others if name not in unasked])


def _missed(record: RestartRecord, wanted: Launch, found: Launch) -> list[str]:
    before, after = _values(record.before), _values(record.after)
    names = sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))
    # A supervisor or a `start` command gives each start variables of its own, which are no change of ours.
    if record.compared is None:
        sides = (record.before, record.after)
        meant = {name for each in sides for name in (*each.serving_env(), *each.changed_env)}
        names = [name for name in names if name.startswith("-") or name in meant]
    else:
        names = [name for name in names if name in record.compared]
    if found.env is None:
        names = [name for name in names if name.startswith("-")]
    return [name for name in names if _values(wanted).get(name) != _values(found).get(name)]


def _on_the_wrong_build(record: RestartRecord, side: Side, found: Launch) -> list[str]:
    """A wrapper may lead to a program of another name, so only the one that was to go is wrong."""
    leaving = record.before if side == "after" else record.after
    is_still_there = found.build == leaving.build
    return list(Change.between(leaving, record.launch(side)).of_the_build) if is_still_there else []


def _values(launch: Launch) -> dict[str, object]:
    return {**(launch.env or {}), **launch.requested()}


def _not_accepted(context: Context, names: list[str], found: Launch, *, accepts: bool) -> list[str]:
    """What was accepted once stays so for the run, at the values that it then had."""
    host, path = context.outer_host, context.saved("accepted-launch")
    if names and accepts:
        host.save(path, launches.dump(found))
        return []
    if names and host.stat(path):
        changed_since = pending.unlike(Launch.model_validate(json.loads(host.read(path))), found)
        return [name for name in names if name in changed_since]
    return names
