"""From a playbook's name or path, and `--var` words, to a checked playbook and its variables."""

import json
import math
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from orchestrator.inputs.document import Document
from orchestrator.inputs.prompts import read_prompts
from orchestrator.inputs.text import read_text
from orchestrator.playbook.checks import Checker
from orchestrator.playbook.schema import KEYS, Playbook, Variable
from orchestrator.transcript.redaction import MASK
from orchestrator_tools.errors import UserError, did_you_mean

SHIPPED = Path(__file__).parents[1] / "playbooks"
_FLAGS = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}


def read(name: str) -> tuple[str, Playbook]:
    """The text and meaning of a playbook given by path, or by the name of one that is shipped."""
    path = Path(name).expanduser()
    if not path.is_file() and path.parent in (Path(), Path("playbooks")):
        if path.stem in shipped():
            path = shipped()[path.stem]
        elif not path.suffix or "mean" in did_you_mean(path.stem, shipped()):
            raise UserError(f"There is no playbook {name!r}.{did_you_mean(path.stem, shipped())}")
    text = read_text(path)
    document = Document.parse(text, str(path))
    playbook = document.validated(Playbook, KEYS)
    Checker(playbook, document).check()
    return text, playbook


@lru_cache(maxsize=16)
def parse(text: str) -> Playbook:
    """A playbook that was checked when its run began, as the transcript holds it."""
    # To YAML a mask's brackets are a list, so each is read as a plain word and then put back.
    document = Document.parse(MASK.sub(lambda mask: f"MASK.{mask[0][1:-1]}", text), "the run's playbook")
    document.data = json.loads(re.sub(r"MASK\.(secret:\w{6})", r"[\1]", json.dumps(document.data)))
    return document.validated(Playbook, KEYS)


def split_assignments(words: list[str]) -> dict[str, str]:
    for word in words:
        if "=" not in word:
            raise UserError(f"--var takes NAME=VALUE, and {word!r} has no `=`.")
    return {name.strip(): value for name, _, value in (word.partition("=") for word in words)}


def bind(playbook: Playbook, given: dict[str, str]) -> dict[str, Any]:
    """Every variable's value. Files are read now, so that the transcript holds all that the run used."""
    for name in given.keys() - playbook.vars.keys():
        raise UserError(f"{playbook.name} has no variable {name!r}.{did_you_mean(name, playbook.vars)}")
    return {
        name: _convert(name, variable, given[name])
        if given.get(name, "").strip()
        else _default(name, variable)
        for name, variable in playbook.vars.items()
    }


def _default(name: str, variable: Variable) -> Any:
    spelled_out = isinstance(variable.default, str) and variable.type in ("number", "numbers", "flag")
    return _convert(name, variable, variable.default) if spelled_out else variable.default


def _convert(name: str, variable: Variable, text: str) -> Any:
    default = variable.default
    by_default = {bool: "flag", int: "number", float: "number", str: "text"}.get(type(default))
    match variable.type or by_default:
        case "number":
            return _number(name, text)
        case "numbers":
            return [_number(name, word) for word in re.split(r"[\s,;]+", text.strip("[]() ")) if word]
        case "flag" if text.strip().lower() in _FLAGS:
            return _FLAGS[text.strip().lower()]
        case "flag":
            raise UserError(f"--var {name} takes true or false, not {text!r}.")
        case "prompts_file":
            return read_prompts(Path(text))
        case "yaml_file":
            return Document.parse(read_text(Path(text)), text).data
        case "text":
            return text
    return Document.parse(text, f"--var {name}").data


def _number(name: str, text: str) -> float:
    try:
        number = float(text.strip().removesuffix("%")) / (100 if text.strip().endswith("%") else 1)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise UserError(f"--var {name} takes a number such as 2 or 0.5, not {text!r}.")
    return int(number) if number.is_integer() else number
