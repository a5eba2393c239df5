"""From a playbook's name or path, and `--var` words, to a checked playbook and its variables."""

import io
import json
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from ruamel.yaml import YAML

from orchestrator.inputs.document import Document
from orchestrator.inputs.text import read_text
from orchestrator.playbook import composition, examples, library
from orchestrator.playbook.checks import Checker
from orchestrator.playbook.library import shipped as shipped
from orchestrator.playbook.schema import Playbook, Variable
from orchestrator.playbook.variables import TYPES
from orchestrator.transcript.redaction import MASK
from orchestrator_tools.errors import UserError, did_you_mean
from orchestrator_tools.measures.own_prompts import DRAWN, drawn


@dataclass(frozen=True)
class Checked:
    source: str | dict[str, Any]  # its data, if that is no longer what its file says
    playbook: Playbook
    warnings: list[str]
    own: list[str]  # the ids of the hypotheses that it does not take from a shipped file

    @cached_property
    def text(self) -> str:
        """Flat and without examples, as a transcript holds it."""
        return self.source if isinstance(self.source, str) else as_yaml(self.source)


def read(name: str) -> tuple[str, Playbook]:
    """The flat text and the meaning of a playbook given by path or by name."""
    checked = check(name, with_examples=False)
    return checked.text, checked.playbook


def check(name: str, with_examples: bool = True) -> Checked:
    path = library.locate(name)
    text = read_text(path)
    document = Document.parse(text, str(path))
    composed = composition.is_composed(document)
    if composed:
        document = composition.flatten(document, path, with_examples)
    playbook = document.validated(Playbook, composition.KEYS)
    warnings = Checker(playbook, document).check()
    if not path.is_relative_to(library.SHIPPED):  # what a user leaves out of ours is no mistake of theirs
        warnings = [warning for warning in warnings if not warning.startswith(str(library.SHIPPED))]
    elif (namesake := library.the_teams().get(name)) and namesake.read_bytes() != path.read_bytes():
        warnings.append(
            f"{namesake} has a shipped playbook's name, so it is used only when given by its path."
        )
    if with_examples:
        examples.run_all(playbook, bind(playbook, {}), document)
    source: str | dict[str, Any] = text
    if composed or any(hypothesis.examples for hypothesis in playbook.hypotheses):
        for hypothesis in document.data.get("hypotheses") or []:
            hypothesis.pop("examples", None)
        source = document.data
    places = {
        each.id: document.place(("hypotheses", at, "claim")) for at, each in enumerate(playbook.hypotheses)
    }
    own = [id for id, place in places.items() if not place.startswith(str(library.SHIPPED))]
    return Checked(source, playbook, warnings, own)


def as_yaml(data: Any) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = False
    yaml.width = 10_000  # a folded line could part a secret from the name that gives it away
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(data, text)
    return text.getvalue()


@lru_cache(maxsize=16)
def parse(text: str) -> Playbook:
    """A playbook that was checked when its run began, as the transcript holds it."""
    # To YAML a mask's brackets are a list, so each is read as a plain word and then put back.
    document = Document.parse(MASK.sub(lambda mask: f"MASK.{mask[0][1:-1]}", text), "the run's playbook")
    document.data = json.loads(re.sub(r"MASK\.(secret:\w{6})", r"[\1]", json.dumps(document.data)))
    return document.validated(Playbook)


def split_assignments(words: list[str]) -> dict[str, str]:
    given: dict[str, str] = {}
    for word in words:
        name, equals, value = word.partition("=")
        name = name.strip()
        if not equals:
            raise UserError(f"--var takes NAME=VALUE, and {word!r} has no `=`.")
        if name in given:
            raise UserError(f"The variable {name} is given twice, and it takes one value. Give it once.")
        given[name] = value
    return given


def bind(playbook: Playbook, given: dict[str, str]) -> dict[str, Any]:
    """Every variable's value. Files are read now, so that the transcript holds all that the run used."""
    for name in given.keys() - playbook.vars.keys():
        raise UserError(f"{playbook.name} has no variable {name!r}.{did_you_mean(name, playbook.vars)}")
    values = {
        name: _convert(name, variable, given[name])
        if given.get(name, "").strip()
        else _default(name, variable)
        for name, variable in playbook.vars.items()
    }
    for name, variable in playbook.vars.items():
        if variable.type == "prompts_file" and isinstance(values[name], list):
            values[name] = drawn(values[name], _prompts_sent(playbook, values))
    return values


def _prompts_sent(playbook: Playbook, values: dict[str, Any]) -> int:
    """How many different prompts a measurement sends. The rest of the user's file is never stored."""
    measure = playbook.symptom.measure.call.args if playbook.symptom else {}

    def asked(name: str) -> int:
        numbers = [each for each in (measure.get(name), values.get(name)) if isinstance(each, int)]
        return numbers[0] if numbers else 0

    return max(asked("requests"), 0) or max(asked("concurrency"), DRAWN)


def _default(name: str, variable: Variable) -> Any:
    spelled_out = isinstance(variable.default, str) and variable.type in (
        "number",
        "numbers",
        "flag",
        "texts",
    )
    return _convert(name, variable, variable.default) if spelled_out else variable.default


def _convert(name: str, variable: Variable, text: str) -> Any:
    by_default = {bool: "flag", int: "number", float: "number", str: "text"}.get(type(variable.default))
    kind = variable.type or by_default
    return TYPES[kind](name, text) if kind else Document.parse(text, f"--var {name}").data
