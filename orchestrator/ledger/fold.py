"""Events in, state out. Live runs, resume, undo and every view go through here."""

from collections.abc import Iterable

from orchestrator.ledger import fold_case as fold_case
from orchestrator.ledger import fold_changes, fold_copies
from orchestrator.ledger.entries import Exchange, Lane
from orchestrator.ledger.servers import Server
from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator_tools.context import REFERENCE


def fold_all(events: Iterable[e.Event]) -> State:
    state = State()
    for event in events:
        fold(state, event)
    return state


def as_each_case_ended(state: State) -> list[State]:
    """The run as it stood at the end of each case but the current one."""
    ends = [case.opened for case in state.cases[1:]]
    earlier = [fold_all(event for event in state.events.values() if event.seq < end) for end in ends]
    for each in earlier:  # a fix that was proved on a copy counts only if the subject got it in the end
        each.copies.proved = [call for call in each.copies.proved if call.key in state.config()]
    return earlier


def fold(state: State, event: e.Event) -> None:
    state.events[event.seq] = event
    state.seq, state.now = event.seq, event.time
    lane = state.lanes.get(event.lane) or state.lanes.setdefault(event.lane, Lane(event.lane))
    lane.events.append(event)
    _fold_exchanges(state, lane, event)
    _fold_lanes(state, lane, event)
    fold_changes.fold(state, lane, event)
    fold_case.fold(state, lane, event)
    fold_copies.fold(state, lane, event)


def _fold_exchanges(state: State, lane: Lane, event: e.Event) -> None:
    match event:
        case e.Requested(request=request):
            lane.exchanges[request.id] = Exchange(request, event.seq, "outside")
        case e.Replied():
            lane.consulted = True
            state.tokens += event.prompt_tokens + event.completion_tokens
            lane.exchanges |= {asked.id: Exchange(asked, event.seq, "model") for asked in event.requests}
        case e.Decided() | e.Refused() if event.by != "method":
            lane.answering = [lane.exchanges[id] for id in event.requests if id in lane.exchanges]
            for exchange in lane.answering:
                exchange.taken = True
    if isinstance(event, e.Probed) and len(lane.answering) > 1:  # results come in the order asked
        unanswered = [each for each in lane.answering if not isinstance(each.events[-1], e.Probed)]
        for exchange in unanswered[:1]:
            exchange.events.append(event)
    elif not isinstance(event, e.Requested | e.Said):
        for exchange in lane.answering:
            exchange.events.append(event)


def _fold_lanes(state: State, lane: Lane, event: e.Event) -> None:
    match event:
        case e.Started():
            state.started, state.consent, state.model = event, event.consent, event.model
            names = [*event.references, *([REFERENCE] if event.against else [])]
            state.servers |= {name: Server(name, "reference") for name in names}
            state.chatting = event.mode in ("chat", "mcp")
        case e.Resumed():
            _resume(state, event)
        case e.StopAsked() if lane.conclusion is None:
            lane.stopping = event
            if not event.turn_only:
                _stop_tasks(state, event.reason, parent=lane.id)
            elif lane.joining and lane.joining.task in state.lanes:
                _stop(state, state.lanes[lane.joining.task], event.reason)
        case e.StopAsked() if not event.turn_only:
            _stop_tasks(state, event.reason, parent=lane.id)
        case e.Decided(step=step):
            lane.last_step = step
            lane.putting_back &= event.by == "method"
            _fold_step(state, lane, step)
        case e.Permission(granted=True):
            state.permitted.add(event.about.key)
        case e.Refused():
            lane.outcomes.append(False)
        case e.TaskStarted():
            task = state.lanes.setdefault(event.id, Lane(event.id, event.task, lane.id))
            task.ended, task.conclusion, task.stopping, task.outcomes = False, None, None, []
            task.events.append(event)
            if isinstance(lane.last_step, a.Spawn) and lane.last_step.wait_s != 0:
                lane.joining = a.Join(task=event.id, wait_s=lane.last_step.wait_s)
        case e.Said() | e.Requested():
            lane.heard = event.seq
        case e.AmongReplicas():
            lane.checkup = [*event.findings, *(lane.checkup or [])]
        case e.Joined():
            lane.joining = None
        case e.Ended():
            lane.ended, lane.answering = True, []
            parent = state.lanes.get(lane.parent or "")
            if parent and not (parent.joining and parent.joining.task == lane.id):
                parent.events.append(event)  # news for its planner


def _fold_step(state: State, lane: Lane, step: a.Step) -> None:
    match step:
        case a.Cancel(task=task) if task in state.lanes:
            _stop(state, state.lanes[task], "cancelled")
        case a.Checkup(findings=findings):
            lane.checkup = findings
        case a.Join():
            lane.joining = step
        case a.Pause():
            if lane.stopping:
                for exchange in lane.waiting():
                    exchange.taken = True
            lane.stopping, lane.answering, lane.joining, lane.putting_back = None, [], None, False
        case a.Conclude():
            lane.conclusion, lane.stopping, lane.joining = step, None, None
            for task_lane in state.running_tasks(lane.id):
                if step.failure or not (task_lane.task and task_lane.task.chore):
                    _stop(state, task_lane, "its parent ended")


def _stop(state: State, lane: Lane, reason: str) -> None:
    if lane.conclusion is None:
        lane.stopping = e.StopAsked(reason=reason)
    _stop_tasks(state, reason, parent=lane.id)


def _stop_tasks(state: State, reason: str, parent: str) -> None:
    for lane in state.running_tasks(parent):
        _stop(state, lane, reason)


def _resume(state: State, event: e.Resumed) -> None:
    state.consent, state.model = event.consent, event.model or state.model
    state.undoing = event.purpose == "undo" or (state.undoing and event.purpose == "resume")
    state.chatting |= event.purpose == "chat"
    main = state.lanes[e.MAIN]
    main.ended, main.stopping = False, None
    if state.undoing:
        main.conclusion = main.conclusion or a.Conclude(failure="stopped", words="Undone before its end.")
        _stop_tasks(state, "the run is being undone", parent=e.MAIN)
    elif event.purpose == "chat" or (main.conclusion and main.conclusion.failure):
        main.conclusion = None
