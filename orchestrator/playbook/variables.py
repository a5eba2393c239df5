"""The types of a playbook's variables: how the text of `--var NAME=TEXT` becomes a value."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from orchestrator.inputs.document import Document
from orchestrator.inputs.prompts import read_prompts
from orchestrator.inputs.questions import read_questions
from orchestrator.inputs.request import read_request
from orchestrator.inputs.text import read_text
from orchestrator_tools.errors import ToolError, UserError
from orchestrator_tools.host.output import pattern_of


def _number(name: str, text: str) -> float:
    try:
        number = float(text.strip().removesuffix("%")) / (100 if text.strip().endswith("%") else 1)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise UserError(f"--var {name} takes a number such as 2 or 0.5, not {text!r}.")
    return int(number) if number.is_integer() else number


def _numbers(name: str, text: str) -> list[float]:
    return [_number(name, word) for word in re.split(r"[\s,;]+", text.strip("[]() ")) if word]


def _texts(name: str, text: str) -> list[str]:
    """A comma in brackets parts nothing, as in `sglang[srt,openai]==0.5.9`."""
    words = (word.strip() for word in re.findall(r"(?:\[[^\]]*\]|[^,])+", text))
    return list(dict.fromkeys(filter(None, words)))


def _flag(name: str, text: str) -> bool:
    word = text.strip().lower()
    if word in ("true", "yes", "on", "1"):
        return True
    if word in ("false", "no", "off", "0"):
        return False
    raise UserError(f"--var {name} takes true or false, not {text!r}.")


def _pattern(name: str, text: str) -> str:
    try:
        return pattern_of(text).pattern
    except ToolError as error:
        raise UserError(f"--var {name}: {error}") from None


# A type whose name ends in `_file` reads the user's machine, so no model or agent may set it.
TYPES: dict[str, Callable[[str, str], Any]] = {
    "number": _number,
    "numbers": _numbers,
    "flag": _flag,
    "text": lambda name, text: text,
    "pattern": _pattern,
    "texts": _texts,
    "prompts_file": lambda name, text: read_prompts(Path(text)),
    "questions_file": lambda name, text: read_questions(Path(text)),
    "request_file": lambda name, text: read_request(Path(text)),
    "yaml_file": lambda name, text: Document.parse(read_text(Path(text)), text).data,
}
