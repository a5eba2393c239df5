"""Finds a playbook's mistakes without a host. A misspelt name would otherwise be unknown for ever."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

from pydantic import ValidationError

from orchestrator.inputs.document import Document, Where
from orchestrator.playbook import expressions, kinds
from orchestrator.playbook.inference import Inference
from orchestrator.playbook.kinds import Kind
from orchestrator.playbook.schema import Bisect, Hypothesis, Playbook, Step, Sweep, Variable
from orchestrator.transcript.actions import Call, Status
from orchestrator.transcript.events import Outcome
from orchestrator_tools import registry
from orchestrator_tools.contract import Probe
from orchestrator_tools.engines import ENGINES
from orchestrator_tools.errors import ToolError, UserError, did_you_mean
from orchestrator_tools.files.shell_exec import ExecResult
from orchestrator_tools.shell.quoting import fill

CONDITIONS = ("when", "proves_if", "suspect_if", "ruled_out_if")
_LOOKS_TYPED = re.compile(r"(?i)-?\d{1,6}([.,]\d+)?%?|yes|no|on|off|true|false")
_VARIABLE_KINDS = {
    "number": kinds.NUMBER,
    "flag": kinds.NUMBER,
    "text": kinds.TEXT,
    "pattern": kinds.TEXT,
    "numbers": kinds.list_of(kinds.NUMBER),
}
_NO_ENGINE = "no fact tells the engine. Add `server: {tool: server_inspect}` to `facts`."


class Checker:
    """In its methods, `local` holds the names that exist only in that place, such as `item`."""

    def __init__(self, playbook: Playbook, document: Document) -> None:
        self.playbook, self.document = playbook, document
        self.warnings: list[str] = []
        # The search adds hypotheses of its own.
        self.ids = kinds.one_of((each.id for each in playbook.hypotheses), is_open=bool(playbook.search))
        self.built_in = {
            "engine": kinds.one_of(ENGINES),
            "restarted": kinds.NUMBER,
            "confirmed": Kind("mapping", keys=self.ids, item=kinds.NUMBER),
        }
        variables = {name: _kind_of(variable) for name, variable in playbook.vars.items()}
        of_the_run = {
            "read_only": kinds.NUMBER,
            "mended": kinds.list_of(kinds.TEXT),
            "tried": kinds.list_of(kinds.TEXT),
            "against": kinds.UNKNOWN,
        }
        self.names = of_the_run | variables | self.built_in
        self.own_names = set(playbook.vars)
        self.measured = kinds.UNKNOWN
        self.knows_engine = False

    def warn(self, where: Where, message: str) -> None:
        warning = f"{self.document.place(where)}: {message}"
        if warning not in self.warnings:
            self.warnings.append(warning)

    def check(self) -> list[str]:
        """Fails at the first mistake. Returns warnings, which do not keep a playbook from running."""
        playbook, symptom = self.playbook, self.playbook.symptom
        self._check_defaults()
        self._learn_names()
        self.step(symptom.measure, ("symptom", "measure"), changes=False)
        if symptom.otherwise:
            self.step(symptom.otherwise, ("symptom", "otherwise"), changes=False)
        for key in ("healthy_if", "doubt_if", "cannot_tell_if", "keep_if"):
            self.expression(getattr(symptom, key), ("symptom", key), before=self._all_names())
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
            self.expression(note.when, ("notes", at, "when"), **self._closing_names())
            self.template(note.say, ("notes", at, "say"), **self._closing_names())
        if playbook.search:
            self.expression(playbook.search.when, ("search", "when"))
            self.template(playbook.search.earlier, ("search", "earlier"))
        return self.warnings

    def _all_names(self) -> Kind:
        return replace(kinds.record(self.names), is_declared=True)

    def _closing_names(self) -> dict[str, Kind]:
        measured = replace(self.measured, is_declared=False)
        return {
            "now": self._all_names(),
            "trials_as_found": kinds.list_of(measured),
            "compared": kinds.record(dict.fromkeys(self.playbook.comparisons, measured)),
            "status": Kind("mapping", keys=self.ids, item=kinds.one_of(get_args(Status))),
            "unsettled": kinds.list_of(self.ids),
            "too_close_to_tell": kinds.NUMBER,
            "outcome": kinds.one_of(get_args(Outcome)),
        }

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
        self.measured = self._result(symptom.measure, ("symptom", "measure"))
        fields = {name: self.measured.field(name) or kinds.UNKNOWN for name in self.measured.fields or {}}
        self.names = fields | self.names
        for name in playbook.vars:
            if name in self.built_in:
                self.warn(("vars", name), f"the built-in name {name!r} hides this variable. Rename it.")
            elif name in fields and name not in symptom.measure.call.args:  # a result may echo its argument
                self.warn(("vars", name), _hides(name))
        for where, step in self._facts():
            self._define(where, self._result(step, where))
        self.knows_engine = any(self.names[name].field("engine") for name in playbook.facts)
        for name, expression in playbook.let.items():
            self._define(("let", name), self.expression(expression, ("let", name)))

    def _result(self, step: Step, where: Where) -> Kind:
        tool = self.tool(step, where)
        return kinds.of_result(tool.result if isinstance(tool, Probe) else ExecResult)

    def _define(self, where: Where, kind: Kind) -> None:
        name = str(where[-1])
        if name in self.own_names or name in self.built_in or name == self.playbook.symptom.metric:
            self.document.fail(where, f"the name {name!r} is already in use. Choose another.")
        if name in self.names:  # no error, since a measurement may gain fields after a playbook is written
            self.warn(where, _hides(name))
        self.own_names.add(name)
        self.names[name] = kind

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
        self.expression(hypothesis.gone_if, (*where, "gone_if"), before=self._all_names())
        for key in ("claim", "evidence", "because", "cleared_because", "skipped_because", "remedy"):
            text = getattr(hypothesis, key)
            if key == "evidence" or text != hypothesis.evidence:  # which stands in for the two after it
                self.template(text, (*where, key))
        self.expression(hypothesis.doctor.fine_if, (*where, "doctor", "fine_if"))
        self.template(hypothesis.doctor.model_dump(exclude={"fine_if"}), (*where, "doctor"))
        for name, step in hypothesis.facts.items():
            self.step(step, (*where, "facts", name), changes=False)
        if hypothesis.engines and not self.knows_engine:
            self.warn((*where, "engines"), f"`engines` is ignored, since {_NO_ENGINE}")
        for at, example in enumerate(hypothesis.examples):
            self._given(example.given, self._all_names(), "this playbook", (*where, "examples", at, "given"))
        if observe := hypothesis.observe:
            self.steps(observe.changes, (*where, "observe", "changes"))
            for name, step in observe.facts.items():
                self.step(step, (*where, "observe", "facts", name), changes=False)
        if (design := hypothesis.experiment) is None:
            return
        self.steps(design.compare or [], (*where, "experiment", "compare"))
        for key, plan in (("sweep", design.sweep), ("bisect", design.bisect)):
            if plan:
                self._trials(plan, (*where, "experiment", key))

    def _trials(self, plan: Sweep | Bisect, where: Where) -> None:
        over = self.template(plan.over, (*where, "over"))
        if over.shape not in ("list", "unknown"):
            self.warn((*where, "over"), "`over` must give a list.")
        item = over.item or kinds.UNKNOWN
        if "label" in plan.model_fields_set:
            self.template(plan.label, (*where, "label"), item=item)
        self.steps(plan.changes, (*where, "changes"), item=item, removed=kinds.list_of(item))
        if not isinstance(plan, Bisect):
            self.template(plan.remedy, (*where, "remedy"), item=item)
            return
        self.steps(plan.fix or [], (*where, "fix"), item=item)
        if "diff" in plan.model_fields_set:
            try:
                self.template(plan.diff, (*where, "diff"), item=item, removed=kinds.list_of(item))
            except UserError as error:  # the diff is only shown, so the playbook runs without it
                self.warnings.append(str(error))

    def _given(self, value: Any, kind: Kind, words: str, where: Where) -> None:
        """An example with a misspelt fact would test nothing."""
        if isinstance(value, list):
            for at, item in enumerate(value):
                self._given(item, kind.item or kinds.UNKNOWN, words, (*where, at))
        elif isinstance(value, dict) and kind.fields is not None:
            for dotted, item in value.items():
                inference, inner, name = Inference({}), kind, words
                try:
                    for part in dotted.split("."):
                        inner, name = inference.member(inner, part, name), part
                except expressions.ExpressionError as error:
                    self.document.fail((*where, dotted), str(error))
                for doubt in inference.doubts:
                    self.warn((*where, dotted), doubt)
                self._given(item, inner, name, (*where, dotted))

    def tool(self, step: Step, where: Where) -> Any:
        try:
            return registry.find(step.tool)
        except ToolError as error:
            self.document.fail((*where, "tool"), str(error))

    def steps(self, steps: list[Step], where: Where, changes: bool | None = True, **local: Kind) -> None:
        for at, step in enumerate(steps):
            self.step(step, (*where, at), changes, **local)

    def step(self, step: Step, where: Where, changes: bool | None, **local: Kind) -> None:
        tool, args = self.tool(step, where), step.call.args
        self.expression(step.when, (*where, "when"), **local)
        if step.engines and not self.knows_engine:
            self.warn((*where, "engines"), f"this step never runs, since {_NO_ENGINE}")
        for name, value in args.items():
            self.template(value, (*where, name), **local)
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

    def template(self, value: Any, where: Where, **local: Kind) -> Kind:
        if isinstance(value, dict):
            for key in value:
                self.template(key, (*where, key), **local)
            fields = {key: self.template(item, (*where, key), **local) for key, item in value.items()}
            return kinds.UNKNOWN if any("{{" in key for key in value) else kinds.record(fields)
        if isinstance(value, list):
            items = [self.template(item, (*where, at), **local) for at, item in enumerate(value)]
            return kinds.list_of(kinds.either(items))
        if not isinstance(value, str):
            return kinds.of_value(value)
        parts, holes = expressions.split(value)
        if any("{{" in part or "{%" in part for part in parts):
            self.document.fail(where, "only `{{ expression }}` is filled in, and each `{{` needs its `}}`.")
        filled = [self.expression(hole, where, **local) for hole in holes]
        if parts == ["", ""]:
            return replace(filled[0], is_declared=False)
        return kinds.TEXT if holes else kinds.of_value(value)

    def expression(self, expression: str | None, where: Where, **local: Kind) -> Kind:
        if not expression:
            return kinds.UNKNOWN
        if expression.strip().startswith("{{"):
            self.document.fail(where, "this is already an expression. Leave out the {{ }}.")
        inference = Inference(self.names | local)
        try:
            kind = inference.kind(expressions.parse(expression))
        except expressions.ExpressionError as error:
            message = str(error)
            self.document.fail(where, message if message.endswith((".", "?")) else f"{message}.")
        for doubt in inference.doubts:
            self.warn(where, doubt)
        read = {path[0] for path in expressions.paths(expression)}
        for name in sorted(read & local.keys() & self.own_names):
            self.warn(
                where, f"here {name!r} is a built-in name, which hides the playbook's own. Rename that."
            )
        if "engine" in read and not self.knows_engine:
            self.warn(where, f"`engine` is always unknown, since {_NO_ENGINE}")
        return kind


def _kind_of(variable: Variable) -> Kind:
    if variable.type:
        return _VARIABLE_KINDS.get(variable.type, kinds.UNKNOWN)
    is_single = isinstance(variable.default, str | int | float)
    return Kind(kinds.of_value(variable.default).shape) if is_single else kinds.UNKNOWN


def _hides(name: str) -> str:
    return f"this hides the measurement's own {name!r}, which no condition can then see. Rename it."
