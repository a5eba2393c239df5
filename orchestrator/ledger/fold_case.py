"""The part of the fold that tracks a case: its goal, facts and measurements."""

from dataclasses import replace

from orchestrator.ledger import fold_hypotheses
from orchestrator.ledger.case import Case
from orchestrator.ledger.entries import Lane, Running, Trial
from orchestrator.ledger.state import State
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator_tools.context import SUBJECT


def fold(state: State, lane: Lane, event: e.Event) -> None:
    match event:
        case e.Probed() | e.Measured() if event.error and event.error.by == "interruption":
            pass
        case e.Probed(fact=None):
            lane.outcomes.append(event.error is None)
        case e.Probed(error=e.Failure(by="user")):
            pass  # not a fact about the host: it is asked again once the user has acted
        case e.Probed(fact=str(name)):
            testing = state.experiment is not None and state.experiment.spec.design != "observe"
            config = state.config_of(event.call.server) if testing else state.config()
            state.case.facts.setdefault(config, {})[name] = event
        case e.Measured() if state.servers[event.call.server].role == "reference":
            state.case.reference_trials.append(replace(_trial(state, event), config=()))
        case e.Measured():
            _measured(state, lane, event)
        case e.Decided(step=a.SetGoal(goal=goal)):
            _open_case(state, lane, goal, event.seq)
        case e.Decided(step=a.Update(findings=findings)):
            fold_hypotheses.update(state, findings, event.by)
        case e.Decided(step=a.Experiment() as spec) if state.baseline:
            by_playbook = event.by == "playbook"
            state.experiment = Running(spec, lane.id, event.seq, state.baseline, by_playbook)
            if state.hypothesis(spec.hypothesis) and spec.design != "search":
                fold_hypotheses.entry(state, spec.hypothesis)
        case e.Decided(step=a.Apply(trial=list(trial))) if state.experiment:
            state.experiment.wanted = trial
        case e.Permission() if state.experiment and event.about.tool == a.SEARCH:
            state.experiment.permission = event
        case e.Permission() if state.experiment and event.about.tool == a.KEEP_BUILD:
            state.experiment.may_keep_build = event
        case e.Decided(step=a.Conclude()) if lane.id == e.MAIN or (lane.task and lane.task.playbook):
            fold_hypotheses.drop_provisional_fixes(state)
        case e.Judged() if state.experiment:
            running, state.experiment = state.experiment, None
            fold_hypotheses.judged(state, running, event.verdict)
            lane.outcomes.append(True)


def _open_case(state: State, lane: Lane, goal: a.Goal, opened: int) -> None:
    earlier = state.case
    title = lane.task.title if lane.task and lane.task.playbook else ""
    case = Case(goal, title, opened)
    # What a person or a model has listed, and nothing has tested, is still worth testing.
    for id, each in list(earlier.hypotheses.items()):
        is_waiting = not each.by_playbook and not each.tested and each.status in ("open", "suspected")
        if is_waiting or earlier.goal is None:
            case.hypotheses[id] = earlier.hypotheses.pop(id)
    if earlier.goal is None:
        state.cases.pop()
    state.cases.append(case)


def _measured(state: State, lane: Lane, event: e.Measured) -> None:
    case, before = state.case, state.baseline
    trial = _trial(state, event)
    last = next((each for each in reversed(case.trials) if each.server == trial.server), None)
    is_repeat = isinstance(lane.last_step, a.Measure) and lane.last_step.again
    if is_repeat and last and last.result is not None and trial.result is not None:
        _pool(last, trial)
        return
    if before and before.server != SUBJECT == trial.server and state.lanes[e.MAIN].conclusion is None:
        # Only a copy that lacks the symptom sends us to the subject, and from here on the case is about that.
        case.healthy_copy, case.trials, before = before, [], None
    case.trials.append(trial)
    if before and before.value is not None and trial is state.baseline and trial.value is not None:
        has_moved = abs(trial.value - before.value) > state.rules.min_gain * before.value
        if has_moved and not case.is_check:  # a restart alone did it
            case.facts.pop(state.config(), None)
            case.baseline_number += 1


def _trial(state: State, event: e.Measured) -> Trial:
    server = state.servers[event.call.server]
    trial = Trial(
        event.seq, state.config_of(server.name), None, server.start, server.name, seconds=event.seconds
    )
    result = event.result or {}
    figure = result.get(state.goal.metric) if state.goal else None
    if event.error:
        trial.problem, trial.detail = "failed", event.error.message
    elif state.experiment and result.get("from_log"):
        trial.problem = "live_traffic"
    elif event.passed is not None:
        trial.result, trial.passes = result, [event.passed]
    elif figure is not None and not state.case.is_check:
        trial.result, trial.figures = result, [float(figure)]
    else:
        trial.problem = "no_figure"
    trial.failure = result.get("failure")
    return trial


def _pool(trial: Trial, repeat: Trial) -> None:
    """A check's first failure stands for the whole trial, since that is the run worth reading."""
    if all(trial.passes):
        trial.result, trial.failure = repeat.result, repeat.failure
    trial.passes += repeat.passes
    trial.figures += repeat.figures
    trial.seconds += repeat.seconds
