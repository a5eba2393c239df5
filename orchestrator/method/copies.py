"""Trials on copies: where a measurement goes, which copies a round starts, and how the subject gets the fix.

With --copies, all that loads a server goes to a copy, beginning with one of the launch as it was found.
"""

from orchestrator.ledger import facts
from orchestrator.ledger.entries import Lane
from orchestrator.ledger.servers import Server
from orchestrator.ledger.state import State, launch_changes
from orchestrator.method.evidence import Evidence, Try
from orchestrator.method.moves import next_move, one_restart
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator_tools import registry
from orchestrator_tools.context import SUBJECT

OF_THE_INSTALLATION = ("server_builds", "build_changes", "model_score")  # no copy has an answer of its own


def routed(state: State, lane: Lane, step: a.Step) -> tuple[a.Step, bool]:
    """A planner's step with the server that it goes to, and True. Or what must come first, and False."""
    if not _is_for_a_copy(state, step):
        return step, True
    if first := _groundwork(state):
        return first, False
    if not state.copies.fits:  # and none is needed
        return step, True
    if state.is_on_an_experiment and (move := next_move(state, [])):
        return move, False
    if copy := state.copy_with(state.config()):
        return _on(copy, step, state), True
    last = lane.events[-1]
    if isinstance(last, e.Copied) and not (last.error and last.error.by == "interruption"):
        detail = last.error.message if last.error else last.check.detail if last.check else ""
        return a.Conclude(why=a.because("copy_failed", detail=detail), failure="stopped"), False
    return _round(state, [[]], spared=[]), False


def _is_for_a_copy(state: State, step: a.Step) -> bool:
    if not state.rules.copies or state.goal is None or state.case.is_start or state.case.healthy_copy:
        return False
    if isinstance(step, a.Measure):
        return step.server == SUBJECT
    return isinstance(step, a.Calls) and bool(step.facts) and any(_goes(state, call) for call in step.calls)


def _goes(state: State, call: a.Call) -> bool:
    """The subject's own log and process say most, for as long as they are of the launch that is kept."""
    if call.tool in OF_THE_INSTALLATION:
        return False
    return call.server == SUBJECT and (registry.sends_load(call.tool) or bool(state.copies.proved))


def _on(copy: Server, step: a.Step, state: State | None = None) -> a.Step:
    if not isinstance(step, a.Calls):
        return step.model_copy(update={"server": copy.name})
    calls = [
        call.model_copy(update={"server": copy.name}) if state is None or _goes(state, call) else call
        for call in step.calls
    ]
    return step.model_copy(update={"calls": calls})


def _groundwork(state: State) -> a.Step | None:
    assert state.goal is not None
    probed, is_speed = state.copies.room, state.goal.traits.is_speed
    room = (probed.result if probed else None) or {}
    if probed is None or (probed.seq < state.case.opened and not room.get("fits")):
        return _look_for_room(state, watch_traffic=is_speed)
    if room.get("not_needed"):
        return None
    if not room.get("fits"):
        lacking = probed.error.message if probed.error else room["lacking"]
        return a.Conclude(why=a.because("no_room", lacking=lacking), failure="stopped")
    if is_speed and room["no_speed"]:
        return a.Conclude(why=a.because("no_speed_on_copies", why=room["no_speed"]), failure="stopped")
    if (permission := state.copies.permission) is None:
        return a.Ask(about=a.Call(tool=a.COPIES))
    if not permission.granted:
        return a.Conclude(why=a.because("copies_declined", detail=permission.reason), failure="stopped")
    return None


def _look_for_room(state: State, watch_traffic: bool) -> a.Calls:
    args = {"most": state.rules.copies, "share_card": state.rules.share_card, "watch_traffic": watch_traffic}
    return a.Calls(calls=[a.Call(tool=a.ROOM, args=args)])


def ask_the_subject(state: State, lane: Lane) -> a.Measure | None:
    """Once a copy as found turns out healthy. What may crash a server is never sent to this one."""
    last = lane.events[-1] if lane.events else None
    if not (isinstance(last, e.Measured) and last.call.server != SUBJECT):
        return None
    may_crash = last.call.tool != a.COMMAND_CHECK and registry.approval_for(last.call.tool, last.call.args)
    return a.Measure() if facts.is_healthy_only_as_a_copy(state) and not may_crash else None


def reach(evidence: Evidence, wanted: list[Try]) -> a.Step:
    """The next step towards these trials, of which the first is needed and the rest may come along."""
    state, first = evidence.state, wanted[0]
    if (fresh := evidence.unmeasured_copies) and not first.instead:
        names = [each.name for each in fresh]
        # Two speeds that are taken at once would slow each other.
        return a.Measure(server=names[0], beside=[] if evidence.goal.traits.is_speed else names[1:])
    named = state.servers[first.server]
    running = named if named in state.running_copies() else state.copy_with(state.config(first.changes))
    if running and first.instead:
        return _on(running, first.instead)
    if running and first.repeat:
        return a.Measure(
            server=running.name, again=any(each.start == running.start for each in evidence.trials)
        )
    if evidence.restarts_left <= 0:
        status: a.Status = "inconclusive" if evidence.trials else "skipped"
        return a.Judge(verdict=evidence.verdict(status, evidence.limit_reached))
    return _round(state, [each.changes for each in wanted[: evidence.width]], spared=[state.config()])


def on_the_copy_in_hand(evidence: Evidence, probes: a.Calls) -> a.Step:
    if all(call.tool in OF_THE_INSTALLATION for call in probes.calls):
        return probes
    return reach(evidence, [Try(evidence.running.wanted, instead=probes)])


def _round(state: State, trials: list[list[a.Call]], spared: list[tuple[str, ...]]) -> a.StartCopies:
    """An empty place is taken first, then the oldest copy's."""
    running = {each.name: each for each in state.running_copies()}

    def worth(name: str) -> tuple[bool, int]:
        return (running[name].config in spared, running[name].start) if name in running else (False, 0)

    names = sorted((f"copy{number + 1}" for number in range(state.copies.fits)), key=worth)
    starts = []
    for name, trial in zip(names, trials, strict=False):
        changes = state.copies.proved + trial
        calls = [*(call for call in changes if call.tool != a.RESTART), one_restart(launch_changes(changes))]
        starts.append(a.CopyStart(server=name, trial=trial, calls=calls))
    return a.StartCopies(starts=starts)


def hand_over(state: State, lane: Lane) -> a.Step | None:
    """As the run ends: the copies go, and the subject gets every fix in one restart, and is measured."""
    if any(each.config is not None for each in state.servers.values()):
        return a.EndCopies()
    if isinstance(lane.last_step, a.Keep) and state.goal:
        return a.Measure()
    wanted = state.copies.to_make
    if not wanted or state.rules.max_restarts == 0:
        return None
    move = next_move(state, wanted)
    if isinstance(move, a.Apply) and move.call.tool != a.RESTART and not state.unkept_edits():
        # No file of a server that cannot be restarted is touched.
        if not isinstance(lane.last_step, a.Calls):
            return _look_for_room(state, watch_traffic=True)
        if state.copies.room_has("in_use"):
            return None
    return move or a.Keep()
