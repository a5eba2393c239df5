"""Plans by a playbook: cheap probes, one measurement, and then the likeliest experiment."""

from contextlib import suppress
from typing import Any

from orchestrator.ledger import facts
from orchestrator.ledger.entries import Lane
from orchestrator.ledger.state import State
from orchestrator.planners.playbook.assessment import PROVED, Assessment, applies_to_engine, describe
from orchestrator.playbook import trials
from orchestrator.playbook.expressions import ExpressionError, Scope, UnknownError, sentence, truth
from orchestrator.playbook.schema import Playbook
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator_tools import registry
from orchestrator_tools.errors import ToolError


def next_action(playbook: Playbook, variables: dict[str, Any], state: State, lane: Lane) -> a.Action:
    try:
        return _halt(lane) or _groundwork(playbook, variables, state, lane) or _investigate(playbook, state)
    except (ExpressionError, ToolError) as error:
        return a.Conclude(words=f"The playbook has a mistake: {error}", failure="bad_input")


def _halt(lane: Lane) -> a.Conclude | None:
    """End the run if its last step needs the user, or cannot be taken."""
    for event in reversed(lane.events):
        if isinstance(event, e.Decided | e.Resumed | e.TaskStarted):
            return None
        if isinstance(event, e.Refused):
            return a.Conclude(words=f"The playbook cannot go on: {event.reason}", failure="bad_input")
        error = event.error if isinstance(event, e.Probed | e.Measured) else None
        if error and error.by == "user":
            return a.Conclude(words=error.message, failure="bad_input")
        if error and isinstance(event, e.Measured) and error.by == "planner":
            return a.Conclude(words=f"The symptom could not be measured: {error.message}", failure="stopped")
    return None


def _groundwork(playbook: Playbook, variables: dict[str, Any], state: State, lane: Lane) -> a.Action | None:
    """The facts come first, so that the log is read before we add to it or restart."""
    if state.goal is None or not any(
        isinstance(getattr(event, "step", None), a.SetGoal) for event in lane.events
    ):
        return a.SetGoal(goal=_goal(playbook, variables))
    names = facts.scope(state)
    if probes := facts.missing(state, state.goal.facts, state.config(), names):
        return _as_kept(state, probes)
    for requirement in playbook.requires if not state.restarts else []:
        if truth(requirement.that, names) is False:
            return a.Conclude(
                words=sentence(requirement.otherwise, names) or requirement.otherwise, failure="bad_input"
            )
    new = [
        spec
        for spec in playbook.hypotheses
        if applies_to_engine(spec, names) and spec.id not in state.hypotheses
    ]
    if new:
        return a.Update(findings=[describe(spec, names) for spec in new])
    if state.baseline:
        return None
    if (
        isinstance(lane.last_step, a.Measure)
        and isinstance(lane.events[-1], e.Measured)
        and not lane.events[-1].error
    ):
        return a.Conclude(
            words=f"The symptom could not be measured: {state.trials[-1].error}.", failure="stopped"
        )
    return _as_kept(state, a.Measure())


def _investigate(playbook: Playbook, state: State) -> a.Action:
    names = facts.scope(state)
    assessment = Assessment(playbook, state, names)
    ready = assessment.worth_trying()
    work: a.Action | None = None
    if not assessment.gone and not (ready and ready[0].rank == PROVED):
        costly = {
            name: step.fact for each in assessment.all if each.live for name, step in each.spec.facts.items()
        }
        if probes := facts.missing(state, costly, state.config(), names):
            work = _as_kept(state, probes)
    if work is None and ready and ready[0].next:
        work = ready[0].next.model_copy(update={"while_restarting": trials.chores(playbook, names)})
    if findings := assessment.findings(final=work is None):
        return a.Update(findings=findings)
    return work or _comparison(playbook, state, names) or a.Conclude()


def _as_kept(state: State, action: a.Action) -> a.Action:
    """Facts and baselines describe the host as it would be left, so the last experiment goes first."""
    return action if state.config_in_force() == state.config() else a.PutBack(only_experiments=True)


def _comparison(playbook: Playbook, state: State, names: Scope) -> a.Experiment | None:
    for name, comparison in playbook.comparisons.items():
        if name not in state.compared and truth(comparison.when or "true", names):
            with suppress(UnknownError):
                if changes := trials.calls(comparison.changes, names):
                    return a.Experiment(hypothesis=name, arms=[a.Arm(changes=changes)], report_only=True)
    return None


def _goal(playbook: Playbook, variables: dict[str, Any]) -> a.Goal:
    symptom = playbook.symptom
    return a.Goal(
        measure=symptom.measure.call,
        metric=symptom.metric,
        traits=registry.metrics(symptom.measure.tool)[symptom.metric],
        healthy_if=symptom.healthy_if,
        doubt_if=symptom.doubt_if,
        keep_if=symptom.keep_if,
        notes=[a.Note(say=note.say, when=note.when) for note in playbook.notes],
        vars=variables,
        let=playbook.let,
        facts={name: step.fact for name, step in playbook.facts.items()},
    )
