"""What a launch says about the template, RoPE and sampling, over the word of the model's own files."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import BaseModel, Field

from orchestrator_tools.engines.common import number
from orchestrator_tools.values.launch import Launch

SHORT_REPLY_TOKENS = 100
_TEMPLATE = r"chat-template(-file)?"
_ROPE = r"rope-.*|yarn-.*"
_EDITS_CONFIG = r"override-kv|hf-overrides|json-model-override-args"
_HOLDS_SAMPLING = r"override-generation-config|preferred-sampling-params"
_REPLY_LIMIT = r"n|predict|n-predict|max-new-tokens"
# Each sampling default, by its spellings, with the values that no model is meant to run at.
_HARMFUL: dict[str, Callable[[float], bool]] = {
    "temp|temperature": lambda value: value > 1.5,
    "top-k": lambda value: value == 1,
    "top-p|typical|typical-p": lambda value: value <= 0.1,
    "min-p": lambda value: value >= 0.7,
    "repeat-penalty|repetition-penalty": lambda value: not 0.8 <= value <= 1.5,
    "presence-penalty|frequency-penalty": lambda value: abs(value) > 2,
    "ignore-eos": bool,
    _REPLY_LIMIT: lambda value: 0 <= value < SHORT_REPLY_TOKENS,
}


class Override(BaseModel):
    words: str = Field(description="as launched")
    unset: list[str] = Field(description="with env, what takes it out of the launch")
    env: dict[str, None]


class Overrides(BaseModel):
    template: Override | None = None
    rope: Override | None = None
    sampling: Override | None = Field(None, description="only harmful values")


def overrides_in(launch: Launch, seen_to_harm: Sequence[str] = ()) -> Overrides:
    """`seen_to_harm` are sampling settings as a request names them. Each stands for its sampler's flags."""
    samplers = {name.partition("_")[0] for name in seen_to_harm}
    return Overrides(
        template=_find(launch, _is_template),
        rope=_find(launch, lambda name, value: _is_about(name, value, _ROPE, "rope")),
        sampling=_find(
            launch, lambda name, value: _is_harmful(name, value) or name.split("-")[0] in samplers
        ),
    )


def template_values(launch: Launch) -> list[str]:
    """What the launch gives in place of the model's own template."""
    return [str(value) for flag, value in launch.requested().items() if _is_template(flag.lstrip("-"), value)]


def harmful_defaults(defaults: dict[str, Any]) -> str | None:
    """In words, such as `temperature 3, top_k 1`."""
    harmful = [name for name, value in defaults.items() if _is_harmful(name.replace("_", "-"), value)]
    return ", ".join(f"{name} {defaults[name]}" for name in harmful) or None


def limits_replies(launch: Launch, defaults: dict[str, Any]) -> bool:
    """Whether the launch or the model's defaults name a limit that most replies would reach."""
    given = {name.lstrip("-").replace("_", "-"): v for name, v in (defaults | launch.requested()).items()}
    return any(re.fullmatch(_REPLY_LIMIT, name) and _is_harmful(name, v) for name, v in given.items())


def _find(launch: Launch, wanted: Callable[[str, Any], bool]) -> Override | None:
    flags = {flag: value for flag, value in launch.requested().items() if wanted(flag.lstrip("-"), value)}
    variables, from_variables = {}, set()
    for name, text in (launch.env or {}).items():
        flag = launch.adapter.flag_of_variable(name)
        if flag and wanted(flag.lstrip("-"), text):
            variables[name] = text
            from_variables.add(flag)
    words = [f"{name}={value[:80]}" for name, value in variables.items()]
    words += [
        flag if value is True else f"{flag} {str(value)[:80]}"
        for flag, value in flags.items()
        if flag not in from_variables or str(value) not in variables.values()
    ]
    return Override(words=" ".join(words), unset=list(flags), env=dict.fromkeys(variables)) if words else None


def _is_template(name: str, value: Any) -> bool:
    return _is_about(name, value, _TEMPLATE, "chat_template")


def _is_about(name: str, value: Any, flags: str, key: str) -> bool:
    edits_that_key = re.fullmatch(_EDITS_CONFIG, name.partition(".")[0]) and key in f"{name} {value}"
    return bool(re.fullmatch(flags, name) or edits_that_key)


def _is_harmful(name: str, value: Any) -> bool:
    if re.fullmatch(_HOLDS_SAMPLING, name):
        try:
            held = json.loads(value) if isinstance(value, str) else value
        except ValueError:
            return False
        return isinstance(held, dict) and bool(harmful_defaults(held))
    figure = float(value) if isinstance(value, bool) else number(value)
    tests = (test for spellings, test in _HARMFUL.items() if re.fullmatch(spellings, name))
    return figure is not None and any(test(figure) for test in tests)
