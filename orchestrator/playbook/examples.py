"""Runs a hypothesis's `examples`: made-up facts, and what the playbook must make of them."""

from copy import deepcopy
from typing import Any

from orchestrator.inputs.document import Document
from orchestrator.playbook import trials
from orchestrator.playbook.expressions import ExpressionError, Scope, sentence
from orchestrator.playbook.names import with_let
from orchestrator.playbook.probes import Reading, applies_to_engine, what_probes_say
from orchestrator.playbook.schema import Example, Hypothesis, Playbook
from orchestrator.transcript.actions import Arm
from orchestrator_tools import registry
from orchestrator_tools.errors import ToolError


def run_all(playbook: Playbook, defaults: Scope, document: Document) -> None:
    for at, hypothesis in enumerate(playbook.hypotheses):
        for number, example in enumerate(hypothesis.examples):
            try:
                problem = _problem(hypothesis, example, _names(playbook, defaults, example))
            except (ExpressionError, ToolError) as error:
                problem = str(error)
            if problem:
                where = ("hypotheses", at, "examples", number)
                document.fail(where, f"this example of {hypothesis.id} fails: {problem}")


def _names(playbook: Playbook, defaults: Scope, example: Example) -> Scope:
    """What is not given is unknown, as a probe that failed would leave it."""
    names: dict[str, Any] = {**deepcopy(dict(defaults)), "restarted": False, "confirmed": {}}
    for dotted, value in example.given.items():
        *parents, last = dotted.split(".")
        holder = names
        for parent in parents:
            if not isinstance(holder.get(parent), dict):
                holder[parent] = {}
            holder = holder[parent]
        holder[last] = deepcopy(value)
    reports = [names[fact] for fact in playbook.facts if isinstance(names.get(fact), dict)]
    names.setdefault("engine", next((report["engine"] for report in reports if "engine" in report), None))
    return with_let(names, {name: each for name, each in playbook.let.items() if name not in names})


def _problem(hypothesis: Hypothesis, example: Example, names: Scope) -> str | None:
    applies = applies_to_engine(hypothesis, names)
    reading = what_probes_say(hypothesis, names) if applies else Reading("skipped")
    found = "proved" if reading.proved else reading.status
    if example.status not in (found, reading.status):
        by = f", by `{' '.join(reading.deciding.split())}`" if reading.deciding else ""
        return f"it should be {example.status}, and is {found}{by}."

    if example.says is not None:
        templates = [hypothesis.because, hypothesis.remedy]
        if reading.status == "ruled_out":
            templates = [hypothesis.cleared_because]
        elif reading.status == "skipped":
            templates = [hypothesis.skipped_because, *templates]
        said = " ".join(sentence(template, names) or "" for template in templates).strip()
        if example.says not in said:
            return f"it should say {example.says!r}, and says {said!r}."

    if example.sets is None and example.unsets is None and example.tries is None:
        return None
    experiment = trials.experiment(hypothesis, names, reading.proved)
    return _problem_with_trials(example, experiment.arms if experiment else [])


def _problem_with_trials(example: Example, arms: list[Arm]) -> str | None:
    labels = [arm.label for arm in arms]
    if example.tries is not None and example.tries != labels:
        return f"it should try {example.tries}, and tries {labels}."
    if example.sets is None and example.unsets is None:
        return None
    if not arms:
        return "it has nothing to try, since no step applies or one needs a value that is not given."
    sets: dict[str, Any] = {}
    unsets: list[str] = []
    for call in arms[0].changes:
        registry.parse(call.tool, call.args)
        for argument in ("settings", "set", "env", "config"):
            sets |= call.args.get(argument, {})
        unsets += call.args.get("unset", [])
    if example.sets is not None and not example.sets.items() <= sets.items():
        return f"it should set {example.sets}, and sets {sets}."
    if example.unsets is not None and example.unsets != unsets:
        return f"it should unset {example.unsets}, and unsets {unsets}."
    return None
