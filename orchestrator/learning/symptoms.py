"""The head of a learned playbook: what it extends, and how it measures."""

import re
from dataclasses import dataclass, field
from typing import Any

from orchestrator.learning import portable
from orchestrator.learning.causes import Symptom
from orchestrator.playbook import expressions, library, loader
from orchestrator.playbook.schema import Playbook
from orchestrator.transcript.actions import Goal

# For a symptom that a model or an agent stated: the shipped playbook, and its variable for the threshold.
BY_METRIC = {
    ("benchmark", "accept_length"): ("low_accept_length", "min_accept_length"),
    ("benchmark", "tok_s"): ("throughput_regression", "baseline"),
    ("recall_test", "recall"): ("long_context_recall", "min_recall"),
    ("start_check", "started"): ("startup_failure", None),
}
CHECKS = "failing_check"
OF_ONE_SERVER = ("earlier", "builds", "good", "base", "suspects", "depths", "compare_off")


@dataclass
class Head:
    parent: str | None
    vars: dict[str, Any] = field(default_factory=dict)  # their values
    sections: dict[str, Any] = field(default_factory=dict)


def head(symptom: Symptom, values: portable.Values) -> Head:
    if symptom.playbook is None:
        return _stated(symptom.goal, values)
    followed = loader.parse(symptom.playbook)
    given = {name: value for name, value in symptom.goal.vars.items() if name not in OF_ONE_SERVER}
    if "baseline" in given and given["baseline"] is None:  # it came from an earlier run, or an old commit
        given["baseline"] = symptom.names.get("reference")
    if followed.name in library.available():
        parent = loader.read(str(library.available()[followed.name]))[1]
        if (parent.symptom.measure.tool, parent.symptom.metric) == (
            followed.symptom.measure.tool,
            followed.symptom.metric,
        ):
            defaults = loader.bind(parent, {})
            changed = {
                name: value for name, value in given.items() if value not in (None, defaults.get(name, value))
            }
            return Head(followed.name, changed)
    return _of_its_own(followed, symptom.goal, given, values)


def _of_its_own(followed: Playbook, goal: Goal, given: dict[str, Any], values: portable.Values) -> Head:
    """The run's playbook is nowhere to extend, so all that its symptom needs is copied."""
    symptom = followed.symptom.model_dump(exclude_defaults=True)
    needed = set(re.findall(r"\w+", str(symptom)))
    sources = {name: str(fact.args) + (fact.when or "") for name, fact in goal.facts.items()} | goal.let
    while (
        more := {word for name in needed & sources.keys() for word in re.findall(r"\w+", sources[name])}
        - needed
    ):
        needed |= more
    facts = {
        name: step.model_dump(exclude_defaults=True)
        for name, step in followed.facts.items()
        if name in needed
    }
    sections = {
        "symptom": _without_obstacles(symptom, values),
        "facts": _without_obstacles(facts, values) | {"server": {"tool": "server_inspect"}},
        "let": {name: expression for name, expression in goal.let.items() if name in needed},
        "search": True,
    }
    return Head(None, {name: given.get(name) for name in followed.vars if name in needed}, sections)


def _without_obstacles(section: dict[str, Any], values: portable.Values) -> dict[str, Any]:
    """Its texts are templates already, so only those that may not be stored are touched."""
    cleaned = {}
    for key, value in section.items():
        if isinstance(value, dict):
            cleaned[key] = _without_obstacles(value, values)
        else:
            cleaned[key] = values.template(value, key) if portable.obstacle(value) else value
    return cleaned


def _stated(goal: Goal, values: portable.Values) -> Head:
    tool = goal.measure.tool
    args = {name: goal.vars.get(f"given_{name}", value) for name, value in goal.measure.args.items()}
    parent, threshold = BY_METRIC.get((tool, goal.metric), (None, None))
    variables: dict[str, Any] = {}
    measure: dict[str, Any] = {"tool": tool}
    if tool == "command_check":
        parent, variables["check"] = CHECKS, args.pop("command")
        measure["command"] = "{{ check }}"
    elif tool == "server_request":
        parent, variables["request"] = CHECKS, {"path": args.pop("path"), "body": args.pop("body")}
        measure |= {"path": "{{ request.path }}", "body": "{{ request.body }}"}
    elif tool == "benchmark" and parent:
        variables = {name: args.pop(name) for name in ("prompts", "concurrency") if args.get(name)}
        measure |= {name: f"{{{{ {name} }}}}" for name in variables}
    measure |= values.template(args, tool)

    healthy_if = goal.healthy_if
    if threshold and (least := re.fullmatch(rf"{goal.metric} >= ([\d.e+]+)", healthy_if)):
        variables[threshold], healthy_if = float(least[1]), f"{goal.metric} >= {threshold}"
        variables |= {"tolerance": 0} if threshold == "baseline" else {}
    elif threshold:
        parent = None  # its hypotheses rest on a threshold, and this symptom has none
    symptom = {"measure": measure, "metric": goal.metric or None, "healthy_if": healthy_if}
    if parent == CHECKS:
        symptom["otherwise"] = None
    if parent is not None:
        return Head(parent, variables, {"symptom": symptom})
    facts = {
        name: {"tool": fact.tool, **values.template(fact.args, name)} for name, fact in goal.facts.items()
    }
    read = {path[0] for path in expressions.paths(healthy_if)}
    facts = {name: step for name, step in facts.items() if name in read}
    sections = {"include": ["running-server"], "symptom": symptom, "facts": facts, "search": True}
    return Head(None, variables, sections)
