"""Turns a hypothesis's `experiment` or `observe` into an experiment with every template filled."""

from contextlib import suppress

from orchestrator.playbook.calls import fill
from orchestrator.playbook.expressions import ExpressionError, Scope, UnknownError, render, sentence, truth
from orchestrator.playbook.schema import Design, Hypothesis, Playbook, Step
from orchestrator.transcript.actions import Arm, Call, Experiment

MOST_ARMS = 2000


def calls(steps: list[Step], names: Scope) -> list[Call]:
    """Raises UnknownError if a change needs a value that no probe could see."""
    chosen = [step for step in steps if step.fact.when is None or truth(step.fact.when, names)]
    return [fill(step.call, names) for step in chosen]


def chores(playbook: Playbook, names: Scope) -> list[Call]:
    ready: list[Call] = []
    for step in playbook.while_restarting:
        with suppress(UnknownError):
            ready += calls([step], names)
    return ready


def experiment(hypothesis: Hypothesis, names: Scope, proved: bool) -> Experiment | None:
    """None if there is nothing to try here."""
    design = hypothesis.experiment
    try:
        arms = _arms(design, names) if design else []
    except UnknownError:
        return None
    if design is None or not arms or not all(arm.changes for arm in arms):
        return None
    return Experiment(
        hypothesis=hypothesis.id,
        design="sweep" if design.sweep else "bisect" if design.bisect else "compare",
        arms=arms,
        gone_if=hypothesis.gone_if or f"not ({hypothesis.proves_if})" if proved else None,
        first_healthy=bool(design.sweep and design.sweep.first_healthy),
    )


def observation(hypothesis: Hypothesis, names: Scope) -> Experiment | None:
    if hypothesis.observe is None:
        return None
    try:
        changes = calls(hypothesis.observe.changes, names)
    except UnknownError:
        return None
    facts = {name: step.fact for name, step in hypothesis.observe.facts.items()}
    return (
        Experiment(hypothesis=hypothesis.id, design="observe", arms=[Arm(changes=changes)], facts=facts)
        if changes
        else None
    )


def _arms(design: Design, names: Scope) -> list[Arm]:
    plan = design.sweep or design.bisect
    if plan is None:
        return [Arm(changes=calls(design.compare or [], names))]
    items = render(plan.over, names)
    if not isinstance(items, list) or len(items) > MOST_ARMS:
        raise ExpressionError(f"`over` must give a list of at most {MOST_ARMS} items")
    arms: list[Arm] = []
    for at, item in enumerate(items):
        scope = {**names, "item": item, "removed": items[: at + 1]}
        arm = Arm(label=sentence(plan.label, scope) or str(item), changes=calls(plan.changes, scope))
        if design.sweep:
            arm.remedy = sentence(design.sweep.remedy, scope) or ""
        if design.bisect:
            arm.detail = sentence(design.bisect.diff, scope) or ""
            arm.fix = calls(design.bisect.fix, scope) if design.bisect.fix else None
        if all(arm.changes != other.changes for other in arms):
            arms.append(arm)
    return arms
