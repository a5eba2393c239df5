"""Takes out of a remedy what the log shows to be in force already."""

import re

from orchestrator_tools.logs.advice import as_flag, flags_in
from orchestrator_tools.logs.lines import Line
from orchestrator_tools.logs.values import Advice, LogError

_ECHOES_THE_LAUNCH = re.compile(
    r"server_args=|non-default args: |args: Namespace\(|engine .{0,40}with config: "
)
_SETTING = re.compile(r"""\b([a-z][a-z\d_]+)(?:=|': )['"]?(?:torch\.)?([\w.-]+)""")
_VARIABLE = re.compile(r"^(?:export )?([A-Z][A-Z\d_]+)=(\w+)$|\b([A-Z][A-Z\d_]+) set by environment to (\w+)")
_ADVISED_VARIABLE = re.compile(r"\b([A-Z][A-Z\d_]+)=(\w+)")
_TAKES_AWAY = re.compile(r"(?i)\b(?:remove|without|lower|compare) ")
# Our remedies say these in words, since each engine spells them differently.
_IN_WORDS = {
    "without CUDA graphs": {"--enforce-eager": "True", "--disable-cuda-graph": "True"},
    "bfloat16 in place": {"--dtype": "bfloat16"},
}


def without_what_was_tried(error: LogError, process: list[Line]) -> LogError:
    settings = _settings(process)
    kept, tried = [], []
    for sentence in re.split(r"(?<=\.) ", error.remedy):
        in_force = [name for name, value in _advised(sentence).items() if settings.get(name) == value]
        tried += in_force
        if not in_force:
            kept.append(sentence)
    if tried:
        kept.append(f"The log shows that {', '.join(tried)} is set already, and that was not enough.")
    advice = error.advice and _not_yet_followed(error.advice, settings)
    return error.model_copy(update={"remedy": " ".join(kept), "advice": advice})


def _settings(process: list[Line]) -> dict[str, str]:
    settings: dict[str, str] = {}
    for line in process:
        if _ECHOES_THE_LAUNCH.search(line.text):
            settings |= {as_flag(name): value for name, value in _SETTING.findall(line.text)}
        elif variable := _VARIABLE.search(line.text):
            name, value = filter(None, variable.groups())
            settings[name] = value
    return settings


def _advised(sentence: str) -> dict[str, str]:
    advised = dict(_ADVISED_VARIABLE.findall(sentence))
    if not _TAKES_AWAY.search(sentence):
        advised |= {flag: str(value) for flag, value in flags_in(sentence).items()}
    for words, settings in _IN_WORDS.items():
        if words in sentence:
            advised |= settings
    return advised


def _not_yet_followed(advice: Advice, settings: dict[str, str]) -> Advice | None:
    rest = Advice(
        set={flag: value for flag, value in advice.set.items() if settings.get(flag) != str(value)},
        unset=advice.unset,
        env={name: value for name, value in advice.env.items() if settings.get(name) != value},
    )
    return rest if rest.set or rest.unset or rest.env else None
