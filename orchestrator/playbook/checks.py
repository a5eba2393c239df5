"""Finds a playbook's mistakes without a host. A misspelt name would otherwise be unknown for ever."""

import re
from collections.abc import Iterator
from types import UnionType
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from orchestrator.inputs.document import Document, Where
from orchestrator.playbook import expressions
from orchestrator.playbook.schema import Hypothesis, Playbook, Step
from orchestrator.transcript.actions import Call
from orchestrator_tools import registry
from orchestrator_tools.contract import Probe
from orchestrator_tools.errors import ToolError, did_you_mean
from orchestrator_tools.shell.quoting import fill
from orchestrator_tools.shell_exec import ExecResult

Names = dict[str, Any]  # each name's type, or None where it is not known
CONDITIONS = ("when", "proves_if", "suspect_if", "ruled_out_if")
CLOSING_NAMES = ("now", "compared", "status", "unsettled", "outcome")
_LOOKS_TYPED = re.compile(r"(?i)-?\d{1,6}([.,]\d+)?%?|yes|no|on|off|true|false")


class Checker:
    def __init__(self, playbook: Playbook, document: Document) -> None:
        self.playbook, self.document = playbook, document
        self.names: Names = dict.fromkeys([*playbook.vars, "engine", "restarted", "confirmed"])
        self.warnings: list[str] = []

    def check(self) -> list[str]:
        """Fails at the first mistake. Returns warnings, which do not keep a playbook from running."""
        playbook, symptom = self.playbook, self.playbook.symptom
        self._check_defaults()
        self._learn_names()
        self.step(symptom.measure, ("symptom", "measure"), changes=False)
        for key in ("healthy_if", "doubt_if", "keep_if"):
            self.expression(getattr(symptom, key), ("symptom", key), "before")
        for name, step in playbook.facts.items():
            self.step(step, ("facts", name), changes=False)
        for at, requirement in enumerate(playbook.requires):
            self.expression(requirement.that, ("requires", at, "that"))
            self.template(requirement.otherwise, ("requires", at, "otherwise"))
        for at, hypothesis in enumerate(playbook.hypotheses):
            if any(other.id == hypothesis.id for other in playbook.hypotheses[:at]):
                self.document.fail(
                    ("hypotheses", at, "id"), f"the id {hypothesis.id!r} is taken. Choose another."
                )
            self.hypothesis(hypothesis, ("hypotheses", at))
        self.steps(playbook.while_restarting, ("while_restarting",), changes=None)
        for name, comparison in playbook.comparisons.items():
            self.expression(comparison.when, ("comparisons", name, "when"))
            self.steps(comparison.changes, ("comparisons", name, "changes"))
        for at, note in enumerate(playbook.notes):
            self.expression(note.when, ("notes", at, "when"), *CLOSING_NAMES)
            self.template(note.say, ("notes", at, "say"), *CLOSING_NAMES)
        if playbook.search:
            self.template(playbook.search.earlier, ("search", "earlier"))
        return self.warnings

    def _check_defaults(self) -> None:
        """As text, "2.5" would compare with no number, and `no` would count as true."""
        for name, variable in self.playbook.vars.items():
            default = variable.default
            if variable.type is None and isinstance(default, str) and _LOOKS_TYPED.fullmatch(default):
                self.document.fail(
                    ("vars", name, "default"),
                    f"{default!r} is text here. Write a number without quotes, or true or false; "
                    "if text is meant, add `type: text`.",
                )

    def _learn_names(self) -> None:
        playbook, symptom = self.playbook, self.playbook.symptom
        measure = self.tool(symptom.measure, ("symptom", "measure"))
        metrics = registry.metrics(measure.name)
        if symptom.metric and not metrics:
            measuring = [name for name in registry.TOOLS if registry.metrics(name)]
            self.document.fail(
                ("symptom", "measure"),
                f"{measure.name} has no metrics. Leave out `metric`, or use {' or '.join(measuring)}.",
            )
        if symptom.metric and symptom.metric not in metrics:
            hint = did_you_mean(symptom.metric, metrics)
            self.document.fail(
                ("symptom", "metric"), f"{measure.name} has no metric {symptom.metric!r}.{hint}"
            )
        result = measure.result if isinstance(measure, Probe) else ExecResult
        self.names = {name: field.annotation for name, field in result.model_fields.items()} | self.names
        for where, step in self._facts():
            tool = self.tool(step, where)
            self._define(where, tool.result if isinstance(tool, Probe) else ExecResult)
        for name, expression in playbook.let.items():
            kinds = self.expression(expression, ("let", name))
            self._define(
                ("let", name), kinds[0] if expression.replace(".", "_").isidentifier() and kinds else None
            )

    def _define(self, where: Where, kind: Any) -> None:
        if where[-1] in self.names:
            self.document.fail(where, f"the name {where[-1]!r} is already in use. Choose another.")
        self.names[str(where[-1])] = kind

    def _facts(self) -> Iterator[tuple[Where, Step]]:
        yield from ((("facts", name), step) for name, step in self.playbook.facts.items())
        for at, hypothesis in enumerate(self.playbook.hypotheses):
            yield from ((("hypotheses", at, "facts", name), step) for name, step in hypothesis.facts.items())
            observed = hypothesis.observe.facts if hypothesis.observe else {}
            yield from (
                (("hypotheses", at, "observe", "facts", name), step) for name, step in observed.items()
            )

    def hypothesis(self, hypothesis: Hypothesis, where: Where) -> None:
        for key in CONDITIONS:
            self.expression(getattr(hypothesis, key), (*where, key))
        self.expression(hypothesis.gone_if, (*where, "gone_if"), "before")
        for key in ("claim", "because", "cleared_because", "remedy"):
            self.template(getattr(hypothesis, key), (*where, key))
        for name, step in hypothesis.facts.items():
            self.step(step, (*where, "facts", name), changes=False)
        for at, example in enumerate(hypothesis.examples):
            for dotted in example.given:
                try:
                    self._type(dotted.split("."), ())
                except expressions.ExpressionError as error:
                    self.document.fail((*where, "examples", at, "given", dotted), str(error))
        if observe := hypothesis.observe:
            self.steps(observe.changes, (*where, "observe", "changes"))
            for name, step in observe.facts.items():
                self.step(step, (*where, "observe", "facts", name), changes=False)
        if (design := hypothesis.experiment) is None:
            return
        self.steps(design.compare or [], (*where, "experiment", "compare"))
        for key, plan in (("sweep", design.sweep), ("bisect", design.bisect)):
            if plan:
                self.template(plan.over, (*where, "experiment", key, "over"))
                self.template(plan.label, (*where, "experiment", key, "label"), "item")
                self.steps(plan.changes, (*where, "experiment", key, "changes"), "item", "removed")
                self.steps(getattr(plan, "fix", None) or [], (*where, "experiment", key, "fix"), "item")

    def tool(self, step: Step, where: Where) -> Any:
        try:
            return registry.find(step.tool)
        except ToolError as error:
            self.document.fail((*where, "tool"), str(error))

    def steps(self, steps: list[Step], where: Where, *extra: str, changes: bool | None = True) -> None:
        for at, step in enumerate(steps):
            self.step(step, (*where, at), *extra, changes=changes)

    def step(self, step: Step, where: Where, *extra: str, changes: bool | None) -> None:
        tool, args = self.tool(step, where), step.call.args
        self.expression(step.when, (*where, "when"), *extra)
        for name, value in args.items():
            self.template(value, (*where, name), *extra)
        try:
            tool.args.model_validate(args)
        except ValidationError as error:
            for problem in error.errors():
                name = str(problem["loc"][0]) if problem["loc"] else ""
                if problem["type"] == "extra_forbidden" or "{{" not in str(args.get(name)):
                    self.document.fail(
                        (*where, name), f"{step.tool}: {registry.explain([problem], tool.args)}"
                    )
        reads = isinstance(tool, Probe) or self._command_reads(step.call, where)
        if changes is not None and reads == changes:
            what = (
                "only reads, so it cannot be a change"
                if reads
                else "may change the host, so it cannot be a fact"
            )
            self.document.fail((*where, "tool"), f"this {step.tool} {what}.")
        if changes and "undo" in tool.args.model_fields and not {"undo", "verify", "expect"} <= set(args):
            self.document.fail(where, f"in an experiment, {step.tool} needs `verify`, `expect` and `undo`.")

    def _command_reads(self, call: Call, where: Where) -> bool:
        shell = {}
        for name in registry.shell_arguments(call.tool) & set(call.args):
            parts, holes = expressions.split(call.args[name])
            try:
                shell[name] = fill(parts, ["1"] * len(holes))
            except ToolError as error:
                self.document.fail((*where, name), str(error))
        return bool(shell) and registry.probe_for(call.tool, shell) is not None

    def template(self, value: Any, where: Where, *extra: str) -> None:
        if isinstance(value, dict):
            for key, item in value.items():
                self.template([key, item], (*where, key), *extra)
        elif isinstance(value, list):
            for at, item in enumerate(value):
                self.template(item, (*where, at), *extra)
        elif isinstance(value, str):
            parts, holes = expressions.split(value)
            if any("{{" in part or "{%" in part for part in parts):
                self.document.fail(
                    where, "only `{{ expression }}` is filled in, and each `{{` needs its `}}`."
                )
            for hole in holes:
                self.expression(hole, where, *extra)

    def expression(self, expression: str | None, where: Where, *extra: str) -> list[Any]:
        """Returns the types of the names that it reads."""
        if expression is not None and expression.strip().startswith("{{"):
            self.document.fail(where, "this is already an expression. Leave out the {{ }}.")
        try:
            for path, literal in expressions.compared_constants(expression or "true"):
                _check_comparable(".".join(path), self._type(path, extra), literal)
            return [self._type(path, extra) for path in expressions.paths(expression or "true")]
        except expressions.ExpressionError as error:
            self.document.fail(where, str(error).rstrip(".") + "." * (not str(error).endswith("?")))

    def _type(self, path: list[str], extra: tuple[str, ...]) -> Any:
        if path[0] in extra:
            return self._type(path[1:], ()) if path[0] in ("before", "now") and path[1:] else None
        if path[0] not in self.names:
            raise expressions.ExpressionError(
                f"{path[0]!r} is not defined.{did_you_mean(path[0], self.names)}"
            )
        kind = self.names[path[0]]
        for at, attribute in enumerate(path[1:], 1):
            options = get_args(kind) if isinstance(kind, UnionType) else [kind]
            model = next((o for o in options if isinstance(o, type) and issubclass(o, BaseModel)), None)
            if model is None:
                return None
            if attribute not in model.model_fields:
                hint = did_you_mean(attribute, model.model_fields)
                raise expressions.ExpressionError(f"{'.'.join(path[:at])} has no field {attribute!r}.{hint}")
            kind = model.model_fields[attribute].annotation
        return kind


def _check_comparable(name: str, kind: Any, literal: Any) -> None:
    """Text never equals a number or a flag, and the condition would be false for ever."""
    kinds = set(get_args(kind) if isinstance(kind, UnionType) else [kind]) - {type(None)}
    if isinstance(literal, str) and kinds <= {bool, int, float}:
        raise expressions.ExpressionError(f"{name} is not text, so write {literal} without quotes")
    if isinstance(literal, int | float) and kinds == {str}:
        raise expressions.ExpressionError(f"{name} is text, so put {literal} in quotes")
