"""Plans by a playbook: cheap probes, one measurement, and then the likeliest experiment."""

from contextlib import suppress
from typing import Any

from orchestrator.ledger import facts
from orchestrator.ledger.entries import Lane
from orchestrator.ledger.state import State
from orchestrator.planners import builds, search
from orchestrator.planners.playbook.assessment import PROVED, Assessed, Assessment, describe
from orchestrator.planners.playbook.one_restart import with_the_others
from orchestrator.playbook import trials
from orchestrator.playbook.expressions import ExpressionError, Scope, UnknownError, paths, sentence, truth
from orchestrator.playbook.probes import applies_to_engine
from orchestrator.playbook.schema import Playbook
from orchestrator.transcript import actions as a
from orchestrator.transcript import events as e
from orchestrator.views.figures import problem_words
from orchestrator_tools import registry
from orchestrator_tools.context import REFERENCE
from orchestrator_tools.contract import Metric
from orchestrator_tools.errors import ToolError


def next_action(playbook: Playbook, variables: dict[str, Any], state: State, lane: Lane) -> a.Action:
    try:
        return (
            _halt(state, lane)
            or _groundwork(playbook, variables, state, lane)
            or _investigate(playbook, state, lane)
        )
    except (ExpressionError, ToolError) as error:
        return a.Conclude(words=f"The playbook has a mistake: {error}", failure="bad_input")


def _halt(state: State, lane: Lane) -> a.Conclude | None:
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
            if event.call.server != REFERENCE:
                return a.Conclude(
                    words=f"The symptom could not be measured: {error.message}", failure="stopped"
                )
            if state.started.references:  # an earlier run need not have this figure
                return a.Conclude(
                    words=f"The reference could not be measured: {error.message}", failure="stopped"
                )
    return None


def _groundwork(playbook: Playbook, variables: dict[str, Any], state: State, lane: Lane) -> a.Action | None:
    """The facts come first, so that the log is read before we add to it or restart."""
    if state.goal is None or not any(
        isinstance(getattr(event, "step", None), a.SetGoal) for event in lane.events
    ):
        goal, own = _goal(playbook, variables), {spec.id for spec in playbook.hypotheses}
        goal.mended = [
            fix
            for fix in _proved_by_the_check_up(lane)
            if fix.id in own and all(call.key in state.config() for call in fix.changes)
        ]
        return a.SetGoal(goal=goal)
    names = facts.scope(state)
    if probes := facts.missing(state, state.goal.facts, state.config(), names):
        return _as_kept(state, probes)
    is_as_found = not state.has_restarted_in_this_case
    for requirement in playbook.requires if is_as_found else []:
        if truth(requirement.that, names) is False:
            return a.Conclude(
                words=sentence(requirement.otherwise, names) or requirement.otherwise, failure="bad_input"
            )
    new = [
        spec
        for spec in playbook.hypotheses
        if applies_to_engine(spec, names) and spec.id not in state.case.hypotheses
    ]
    if new:
        return a.Update(findings=[describe(spec, names) for spec in new])
    if state.baseline:
        return a.Measure(server=REFERENCE) if _wants_the_references_figure(playbook, state) else None
    if (
        isinstance(lane.last_step, a.Measure)
        and isinstance(lane.events[-1], e.Measured)
        and not lane.events[-1].error
    ):
        last = state.case.trials[-1]
        words = f"The symptom could not be measured: {problem_words(last.problem, last.detail)}."
        return a.Conclude(words=words, failure="stopped")
    return _as_kept(state, a.Measure())


def _wants_the_references_figure(playbook: Playbook, state: State) -> bool:
    """Only a playbook that reads `against` makes the reference work. Another's measure might crash it."""
    against = state.started.against
    if not (against and against.is_given) or state.case.reference_trials:
        return False
    expressions = [playbook.symptom.healthy_if, *playbook.let.values()]
    return any(path[0] == "against" for expression in expressions for path in paths(expression))


def _proved_by_the_check_up(lane: Lane) -> list[a.ProvedFix]:
    return lane.task.proved if lane.task else []


def _investigate(playbook: Playbook, state: State, lane: Lane) -> a.Action:
    names, refusal = facts.scope(state), lane.refusal_of_all
    assessment = Assessment(playbook, state, names, refusal)
    if refusal is None:
        work = _next_work(playbook, assessment, _proved_by_the_check_up(lane))
    else:  # a read-only run may still ask questions. Whoever said "no to all" wants an end.
        work = _costly_facts(assessment) if state.consent == "read_only" else None
    if findings := assessment.findings(final=work is None):
        return a.Update(findings=findings)
    return work or (None if refusal else _comparison(playbook, state, names)) or a.Conclude()


def _next_work(playbook: Playbook, assessment: Assessment, elsewhere: list[a.ProvedFix]) -> a.Action | None:
    state, ready = assessment.state, assessment.worth_trying()
    if assessment.may_search and (step := builds.search(state)):  # most regressions come with one
        return _as_kept(state, step)
    if not (ready and ready[0].rank == PROVED) and (probes := _costly_facts(assessment)):
        return probes
    if experiment := _next_experiment(assessment, ready, elsewhere):
        if experiment.design != "search":
            return experiment.model_copy(
                update={"while_restarting": trials.chores(playbook, assessment.names)}
            )
        # A search takes edits out and puts them back, so nothing else may touch the source meanwhile.
        probes = search.unread_additions(state)
        return _as_kept(state, probes) if probes else experiment
    return builds.way_back(state) if assessment.may_search and not assessment.cure_was_put_back else None


def _costly_facts(assessment: Assessment) -> a.Action | None:
    state, live = assessment.state, [each for each in assessment.all if each.live and not assessment.gone]
    costly = {name: step.fact for each in live for name, step in each.spec.facts.items()}
    probes = facts.missing(state, costly, state.config(), assessment.names)
    return _as_kept(state, probes) if probes else None


def _next_experiment(
    assessment: Assessment, ready: list[Assessed], elsewhere: list[a.ProvedFix]
) -> a.Experiment | None:
    """What we know comes first. Then the search, which takes the mere guesses along."""
    if proved := [each.next for each in ready if each.proved and each.next]:
        return with_the_others(assessment.state, proved, elsewhere)
    guesses = [each.next for each in ready if each.is_plain_guess and each.next]
    the_search = search.experiment(assessment.state, guesses) if assessment.wants_search else None
    if the_search and not the_search.arms and assessment.explained:
        the_search = None
    # A mere restart is worth a try of its own only as the first. After a search it is also the way back.
    has_restarted = assessment.state.has_restarted_in_this_case
    can_wait = [each for each in ready if each.is_plain_guess or (each.is_guess and has_restarted)]
    singly = [each.next for each in ready if not (the_search and each in can_wait)]
    return singly[0] if singly else the_search


def _as_kept(state: State, action: a.Action) -> a.Action:
    """Facts and baselines describe the host as it would be left, so the last experiment goes first."""
    return a.PutBack(only_experiments=True) if state.is_on_an_experiment else action


def _comparison(playbook: Playbook, state: State, names: Scope) -> a.Experiment | None:
    for name, comparison in playbook.comparisons.items():
        if name not in state.case.compared and truth(comparison.when or "true", names):
            with suppress(UnknownError):
                if changes := trials.calls(comparison.changes, names):
                    return a.Experiment(hypothesis=name, arms=[a.Arm(changes=changes)], report_only=True)
    return None


def _goal(playbook: Playbook, variables: dict[str, Any]) -> a.Goal:
    symptom = playbook.symptom
    is_passed_over = symptom.otherwise and not truth(symptom.measure.when or "true", variables)
    measure = symptom.otherwise if symptom.otherwise and is_passed_over else symptom.measure
    traits = registry.metrics(measure.tool)[symptom.metric] if symptom.metric else Metric(kind="yes_no")
    wanted = {name: step.fact for name, step in playbook.facts.items()}
    if playbook.search:
        earlier = playbook.search.earlier
        if isinstance(earlier, str) and earlier.endswith("}}"):  # an unknown must not hold the fact back
            earlier = f"{{{{ ({earlier.strip('{} ')}) | default(none) }}}}"
        wanted[search.FACT] = search.suspects_fact(measure.tool, traits, playbook.search.likeliest, earlier)
    return a.Goal(
        measure=measure.call,
        metric=symptom.metric,
        traits=traits,
        healthy_if=symptom.healthy_if,
        doubt_if=symptom.doubt_if,
        cannot_tell_if=symptom.cannot_tell_if,
        keep_if=symptom.keep_if,
        notes=[a.Note(say=note.say, when=note.when) for note in playbook.notes],
        vars=variables,
        let=playbook.let,
        facts=wanted,
    )
