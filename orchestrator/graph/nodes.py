"""The graph's nodes. Each does one step in one lane, appends what happened, and names the next node."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Literal, TypedDict, TypeVar

from langgraph.runtime import Runtime
from langgraph.types import Command

from orchestrator.graph.journal import Journal
from orchestrator.graph.world import World
from orchestrator.ledger import facts
from orchestrator.ledger.entries import Change
from orchestrator.ledger.state import State
from orchestrator.method import baseline, copies, rules
from orchestrator.method.moves import restart_from_kept
from orchestrator.method.outcome import outcome
from orchestrator.method.planner import Decision, Planner
from orchestrator.method.refusals import refusal
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator.views import verdicts
from orchestrator_tools import registry
from orchestrator_tools.context import SUBJECT
from orchestrator_tools.server import launch_edit

E = TypeVar("E", bound=e.Event)
S = TypeVar("S", bound=a.Step)


class Turn(TypedDict, total=False):
    """What LangGraph carries from node to node. What the run knows is the fold of its transcript."""

    decided: e.Decided  # the step being carried out
    calls: list[a.Call]  # the probes that it runs
    refused: dict[str, e.Permission]  # those of them that the user did not allow, by their key
    change: str  # the change that it makes, verifies or takes back


@dataclass(frozen=True)
class Worker:
    """One lane's way to the transcript, the world and the planner."""

    lane: str
    journal: Journal
    world: World
    planner: Planner
    start_lane: Callable[[str], None]

    def record(self, event: E) -> E:
        event.lane = self.lane
        return self.journal.append(event)

    def change(self, turn: Turn) -> Change:
        return self.journal.state.changes[turn["change"]]


AfterPlan = Literal[
    "plan", "ask", "probe", "measure", "approve", "verify", "roll_back", "judge",
    "spawn", "join", "consult", "copy", "look", "wrap_up", "__end__",
]  # fmt: skip
NODE_FOR: dict[type[a.Step], AfterPlan] = {
    a.Ask: "ask",
    a.Apply: "approve",
    a.Verify: "verify",
    a.Revert: "roll_back",
    a.Judge: "judge",
    a.Spawn: "spawn",
    a.Join: "join",
    a.Consult: "consult",
    a.StartCopies: "copy",
    a.EndCopies: "copy",
    a.Look: "look",
    a.Finish: "wrap_up",
    a.Pause: "__end__",
}


def plan(state: Turn, runtime: Runtime[Worker]) -> Command[AfterPlan]:
    worker = runtime.context
    worker.world.release(worker.lane)
    with worker.journal.turn(worker.lane) as ledger:
        decision = _decide(ledger, worker)
        by, step, requests = decision.by, decision.step, decision.requests
        if by != "method" and (why := refusal(ledger, ledger.lanes[worker.lane], step, by)):
            reason = verdicts.sentence(ledger, why)
            worker.record(e.Refused(by=by, why=why, reason=reason, requests=requests))
            return Command(goto="plan")
        decided = worker.record(e.Decided(by=by, step=step, requests=requests))
        calls = _probes_of(ledger, decided.step)
        needs_approval = bool(_to_approve(ledger, calls))

    change = step.change if isinstance(step, a.Verify | a.Revert) else f"c{decided.seq}"
    turn = Turn(decided=decided, calls=calls, refused={}, change=change)
    if calls:
        return Command(update=turn, goto="ask" if needs_approval else _reader_of(step))
    if isinstance(step, a.Calls):
        return Command(update=turn, goto="approve")
    return Command(update=turn, goto=NODE_FOR.get(type(step), "plan"))  # the rest only change the ledger


def _decide(ledger: State, worker: Worker) -> Decision:
    lane = ledger.lanes[worker.lane]
    if step := rules.required_step(ledger, lane):
        return Decision("method", verdicts.in_words(ledger, step))
    if lane.task and lane.task.steps:
        return Decision("task", verdicts.in_words(ledger, rules.scripted_step(lane)))
    decision = worker.planner(ledger, lane)
    step, is_the_planners = copies.routed(ledger, lane, decision.step)
    return (
        replace(decision, step=step)
        if is_the_planners
        else Decision("method", verdicts.in_words(ledger, step))
    )


def _probes_of(ledger: State, step: a.Step) -> list[a.Call]:
    if isinstance(step, a.Measure):
        return [facts.measurement(ledger, server) for server in (step.server, *step.beside)]
    if isinstance(step, a.Calls) and (
        step.facts or registry.probe_for(step.calls[0].tool, step.calls[0].args)
    ):
        return step.calls
    return []


def _reader_of(step: a.Step) -> Literal["probe", "measure"]:
    return "measure" if isinstance(step, a.Measure) else "probe"


def _to_approve(ledger: State, calls: list[a.Call]) -> list[a.Ask]:
    """One approval serves for the whole run, unless the run goes on read-only."""
    granted = set() if ledger.consent == "read_only" else ledger.permitted
    asked = {each.key: each for each in (_as_approved(ledger, call) for call in calls)}
    previews = [
        (call, registry.approval_for(call.tool, call.args))
        for key, call in asked.items()
        if key not in granted
    ]
    return [a.Ask(about=call, preview=preview) for call, preview in previews if preview]


def _as_approved(ledger: State, call: a.Call) -> a.Call:
    """One answer serves for every copy."""
    server = ledger.servers.get(call.server)
    return call.model_copy(update={"server": SUBJECT}) if server and server.role == "copy" else call


def ask(state: Turn, runtime: Runtime[Worker]) -> Command[Literal["plan", "probe", "measure"]]:
    """For a search, and for a probe that runs the user's command or may crash the server."""
    worker, step = runtime.context, state["decided"].step
    if isinstance(step, a.Ask):
        worker.record(worker.world.permit(worker.lane, step))
        return Command(goto="plan")
    with worker.journal.turn(worker.lane) as ledger:
        questions = _to_approve(ledger, state["calls"])
    answers = [worker.record(worker.world.permit(worker.lane, question)) for question in questions]
    refused = {answer.about.key: answer for answer in answers if not answer.granted}
    return Command(update=Turn(refused=refused), goto=_reader_of(step))


def probe(state: Turn, runtime: Runtime[Worker]) -> None:
    worker = runtime.context
    for name, event in zip_longest(_step(state, a.Calls).facts, _run_probes(worker, state)):
        worker.record(event.model_copy(update={"fact": name}))


def measure(state: Turn, runtime: Runtime[Worker]) -> None:
    worker = runtime.context
    for done in _run_probes(worker, state):
        with worker.journal.turn(worker.lane) as ledger:
            passed = baseline.passed(ledger, done.result, done.call.server)
            worker.record(
                e.Measured(
                    call=done.call, result=done.result, error=done.error, seconds=done.seconds, passed=passed
                )
            )


def _run_probes(worker: Worker, turn: Turn) -> list[e.Probed]:
    """In the order asked. One that needs an approval which it did not get is not run."""
    calls = turn["calls"]
    refusals = [turn["refused"].get(_as_approved(worker.journal.state, call).key) for call in calls]
    allowed = [call for call, refused in zip(calls, refusals, strict=True) if refused is None]
    done = iter(worker.world.probe(worker.lane, allowed))
    return [
        _not_run(call, refused) if refused else next(done)
        for call, refused in zip(calls, refusals, strict=True)
    ]


def _not_run(call: a.Call, answer: e.Permission) -> e.Probed:
    why = f"{answer.about.tool} needs an approval, and was not run: {answer.reason}"
    return e.Probed(call=call, error=e.Failure(message=why, by="user"))


def judge(state: Turn, runtime: Runtime[Worker]) -> None:
    worker, verdict = runtime.context, _step(state, a.Judge).verdict
    with worker.journal.turn(worker.lane) as ledger:
        assert ledger.experiment is not None
        about = verdict.names.id if verdict.names else ledger.experiment.spec.hypothesis
        worker.record(e.Judged(hypothesis=about, verdict=verdict))


def approve(state: Turn, runtime: Runtime[Worker]) -> Command[Literal["apply", "plan"]]:
    worker, step = runtime.context, state["decided"].step
    with worker.journal.turn(worker.lane) as ledger:
        call = step.call if isinstance(step, a.Apply) else _step(state, a.Calls).calls[0]
        if isinstance(step, a.Calls) and call.tool == a.RESTART:
            call = restart_from_kept(ledger, [call])
        edits = {change.call.key for change in ledger.read_at_start()}
        loads_edits = ledger.subject.loaded != edits
    prepared = worker.world.prepare(worker.lane, state["change"], call)
    if (preview := prepared.preview) and preview.same_launch and (loads_edits or edits):
        # The tool knows only the launch. That files have changed under it is the ledger's to know.
        why = "to load the changed files" if loads_edits else "again, on the same changed files"
        preview.summary = launch_edit.summary(why, not preview.was_stopped, "base" in call.args)
    prepared = worker.record(prepared)
    if prepared.preview is None or not prepared.preview.needed:
        return Command(goto="plan")
    approval = worker.record(worker.world.approve(worker.lane, worker.change(state)))
    return Command(goto="apply" if approval.granted else "plan")


def apply(state: Turn, runtime: Runtime[Worker]) -> None:
    worker = runtime.context
    change = worker.change(state)
    worker.world.stage(worker.lane, change)
    worker.record(e.Intent(change=change.id))
    worker.record(worker.world.apply(worker.lane, change))


def verify(state: Turn, runtime: Runtime[Worker]) -> Command[Literal["plan", "roll_back"]]:
    worker = runtime.context
    change = worker.change(state)
    if change.is_restart:
        _start_chores(worker)
    check = worker.record(worker.world.verify(worker.lane, change)).check
    if check.ok and check.host_replaced:
        _verify_edits_again(worker)
    # After a failed start, `plan` takes back the edits first: one of them may be the reason.
    is_failed_edit = change.status == "failed" and not change.is_restart
    return Command(goto="roll_back" if is_failed_edit else "plan")


def roll_back(state: Turn, runtime: Runtime[Worker]) -> None:
    worker = runtime.context
    world, lane, change = worker.world, worker.lane, worker.change(state)
    check = world.verify_undo(lane, change) if change.status == "undoing" else None
    if check is None or not check.ok:
        worker.record(e.Intent(change=change.id, undo=True))
        problem = world.undo(lane, change)
        check = world.verify_undo(lane, change)
        if problem and not check.ok:
            check = check.model_copy(update={"detail": problem})
    worker.record(e.Undone(change=change.id, check=check))
    if check.ok and check.host_replaced:
        _verify_edits_again(worker)


def spawn(state: Turn, runtime: Runtime[Worker]) -> None:
    step = _step(state, a.Spawn)
    _start_task(runtime.context, step.task, step.resume)


def join(state: Turn, runtime: Runtime[Worker]) -> None:
    worker, step = runtime.context, _step(state, a.Join)

    def is_over(ledger: State) -> bool:
        lane = ledger.lanes[worker.lane]
        was_spoken_to = lane.heard > (lane.asked_at or state["decided"].seq) and lane.conclusion is None
        return ledger.lanes[step.task].ended or bool(lane.stopping) or was_spoken_to

    worker.world.wait(is_over, step.wait_s)
    worker.record(e.Joined(id=step.task))


def consult(state: Turn, runtime: Runtime[Worker]) -> None:
    worker = runtime.context
    worker.record(worker.world.consult(worker.lane))


def copy(state: Turn, runtime: Runtime[Worker]) -> None:
    worker, step = runtime.context, state["decided"].step
    if not isinstance(step, a.StartCopies):
        worker.world.end_copies(worker.lane)
        return
    for event in worker.world.start_copies(worker.lane, step.starts):
        worker.record(event)


def look(state: Turn, runtime: Runtime[Worker]) -> None:
    worker = runtime.context
    worker.record(worker.world.look(worker.lane))


def wrap_up(state: Turn, runtime: Runtime[Worker]) -> None:
    worker = runtime.context
    with worker.journal.turn(worker.lane) as ledger:
        worker.record(e.Ended(outcome=outcome(ledger) if worker.lane == e.MAIN else None))


def _start_chores(worker: Worker) -> None:
    """The server is starting, which is time to spare."""
    with worker.journal.turn(worker.lane) as ledger:
        chores = ledger.experiment.spec.while_restarting if ledger.experiment else []
        are_done = any(lane.task and lane.task.chore and not lane.cut_short for lane in ledger.lanes.values())
        own = ledger.lanes[worker.lane]
        is_ending = bool(own.stopping or own.conclusion)
    if chores and not are_done and not is_ending:
        steps: list[a.Calls | a.Experiment] = [a.Calls(calls=[call]) for call in chores]
        _start_task(worker, a.Task(title="while restarting", steps=steps, chore=True))


def _start_task(worker: Worker, task: a.Task, id: str | None = None) -> None:
    with worker.journal.turn(worker.lane) as ledger:
        started = worker.record(e.TaskStarted(id=id or f"t{len(ledger.lanes)}", task=task))
    worker.start_lane(started.id)


def _verify_edits_again(worker: Worker) -> None:
    with worker.journal.turn(worker.lane) as ledger:
        edits = ledger.edits()
    for edit in edits:
        worker.record(worker.world.verify(worker.lane, edit))


def _step(state: Turn, kind: type[S]) -> S:
    step = state["decided"].step
    assert isinstance(step, kind)
    return step
