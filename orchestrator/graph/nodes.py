"""The graph's nodes. Each does one step in one lane, and appends what happened."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest
from typing import TypeVar

from orchestrator.graph.journal import Journal
from orchestrator.graph.world import World
from orchestrator.ledger import facts, summary
from orchestrator.ledger.entries import Change
from orchestrator.ledger.state import State
from orchestrator.method import rules
from orchestrator.method.moves import restart_from_kept
from orchestrator.method.planner import Decision, Planner
from orchestrator.method.refusals import refusal
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator_tools import registry

E = TypeVar("E", bound=e.Event)
S = TypeVar("S", bound=a.Step)

NODE_FOR = {
    a.Measure: "measure",
    a.Apply: "approve",
    a.Verify: "verify",
    a.Revert: "roll_back",
    a.Judge: "judge",
    a.Spawn: "spawn",
    a.Join: "join",
    a.Consult: "consult",
    a.Finish: "wrap_up",
    a.Pause: "pause",
}


@dataclass
class Nodes:
    """One lane's nodes. A node returns the name of the next."""

    lane: str
    journal: Journal
    world: World
    planner: Planner
    start_lane: Callable[[str], None]
    _step: a.Step | None = None
    _change_id: str = ""
    _decided: int = 0

    def plan(self) -> str:
        self.world.release(self.lane)
        with self.journal.turn(self.lane) as state:
            decision = self._decide(state)
            by, step, requests = decision.by, decision.step, decision.requests
            if by != "method" and (why := refusal(state, state.lanes[self.lane], step, by)):
                self._record(e.Refused(by=by, reason=why, requests=requests))
                return "plan"
            decided = self._record(e.Decided(by=by, step=step, requests=requests))
        self._step, self._decided = decided.step, decided.seq
        if isinstance(step, a.Verify | a.Revert):
            self._change_id = step.change
        if isinstance(step, a.Calls):
            call = step.calls[0]
            return "probe" if step.facts or registry.probe_for(call.tool, call.args) else "approve"
        return NODE_FOR.get(type(step), "plan")  # the other steps only change the ledger

    def _decide(self, state: State) -> Decision:
        lane = state.lanes[self.lane]
        if step := rules.required_step(state, lane):
            return Decision("method", step)
        if lane.task and lane.task.steps:
            return Decision("task", rules.scripted_step(lane))
        return self.planner(state, lane)

    def probe(self) -> str:
        step = self._current(a.Calls)
        for name, event in zip_longest(step.facts, self.world.probe(self.lane, step.calls)):
            self._record(event.model_copy(update={"fact": name}))
        return "plan"

    def measure(self) -> str:
        with self.journal.turn(self.lane) as state:
            call = facts.measurement(state)
        (done,) = self.world.probe(self.lane, [call])
        self._record(e.Measured(call=call, result=done.result, error=done.error, seconds=done.seconds))
        return "plan"

    def judge(self) -> str:
        with self.journal.turn(self.lane) as state:
            assert state.experiment is not None
            verdict = self._current(a.Judge).verdict
            self._record(e.Judged(hypothesis=state.experiment.spec.hypothesis, verdict=verdict))
        return "plan"

    def approve(self) -> str:
        with self.journal.turn(self.lane) as state:
            call = self._step.call if isinstance(self._step, a.Apply) else self._current(a.Calls).calls[0]
            if isinstance(self._step, a.Calls) and call.tool == a.RESTART:
                call = restart_from_kept(state, [call])
        self._change_id = f"c{self._decided}"
        prepared = self._record(self.world.prepare(self.lane, self._change_id, call))
        if prepared.preview is None or not prepared.preview.needed:
            return "plan"
        return "apply" if self._record(self.world.approve(self.lane, self._change)).granted else "plan"

    def apply(self) -> str:
        self.world.stage(self.lane, self._change)
        self._record(e.Intent(change=self._change_id))
        self._record(self.world.apply(self.lane, self._change))
        return "verify"

    def verify(self) -> str:
        if self._change.is_restart:
            self._start_chores()
        check = self._record(self.world.verify(self.lane, self._change)).check
        if check.ok and check.host_replaced:
            self._verify_edits_again()
        # After a failed start, `plan` takes back the edits first: one of them may be the reason.
        return "roll_back" if self._change.status == "failed" and not self._change.is_restart else "plan"

    def roll_back(self) -> str:
        change = self._change
        check = self.world.verify_undo(self.lane, change) if change.status == "undoing" else None
        if check is None or not check.ok:
            self._record(e.Intent(change=change.id, undo=True))
            problem = self.world.undo(self.lane, change)
            check = self.world.verify_undo(self.lane, change)
            if problem and not check.ok:
                check = check.model_copy(update={"detail": problem})
        self._record(e.Undone(change=change.id, check=check))
        if check.ok and check.host_replaced:
            self._verify_edits_again()
        return "plan"

    def spawn(self) -> str:
        step = self._current(a.Spawn)
        self._start_task(step.task, step.resume)
        return "plan"

    def join(self) -> str:
        step = self._current(a.Join)

        def over(state: State) -> bool:
            lane = state.lanes[self.lane]
            spoken_to = lane.heard > (lane.asked_at or self._decided) and lane.conclusion is None
            return state.lanes[step.task].ended or bool(lane.stopping) or spoken_to

        self.world.wait(over, step.wait_s)
        self._record(e.Joined(id=step.task))
        return "plan"

    def consult(self) -> str:
        self._record(self.world.consult(self.lane))
        return "plan"

    def wrap_up(self) -> str:
        with self.journal.turn(self.lane) as state:
            self._record(e.Ended(outcome=summary.outcome(state) if self.lane == e.MAIN else None))
        return "end"

    def _start_chores(self) -> None:
        """The server is starting, which is time to spare."""
        with self.journal.turn(self.lane) as state:
            chores = state.experiment.spec.while_restarting if state.experiment else []
            task = a.Task(
                title="while restarting", steps=[a.Calls(calls=[call]) for call in chores], chore=True
            )
            started = any(
                lane.task and lane.task.chore and not lane.cut_short for lane in state.lanes.values()
            )
            own = state.lanes[self.lane]
            wanted = chores and not started and not (own.stopping or own.conclusion)
        if wanted:
            self._start_task(task)

    def _start_task(self, task: a.Task, id: str | None = None) -> None:
        with self.journal.turn(self.lane) as state:
            started = self._record(e.TaskStarted(id=id or f"t{len(state.lanes)}", task=task))
        self.start_lane(started.id)

    def _verify_edits_again(self) -> None:
        with self.journal.turn(self.lane) as state:
            edits = state.edits()
        for edit in edits:
            self._record(self.world.verify(self.lane, edit))

    @property
    def _change(self) -> Change:
        return self.journal.state.changes[self._change_id]

    def _current(self, kind: type[S]) -> S:
        assert isinstance(self._step, kind)
        return self._step

    def _record(self, event: E) -> E:
        event.lane = self.lane
        return self.journal.append(event)
