"""Names the kind of an error that has already been found. A wrong name costs more than none."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator_tools.logs.kinds import KINDS, Kind
from orchestrator_tools.logs.symptoms import REFUSED_SETTINGS, SYMPTOMS

UNKNOWN_REMEDY = "This error is not a known one. Read the log around this line."
_BY_CAUSE = {kind.cause: kind for kind in KINDS}
_PLACES_A_WEIGHT = re.compile(r"weight_loader|^_?load_(?:weights?|w13|w2|\w+_weight)$")
_CHECKS_SETTINGS = re.compile(r"(?:server_args|arg_utils|cli_args)\.py$|/arg_groups/|vllm/config/(?!model)")
_OWN_CHECK = re.compile(r"(?:ValueError|AssertionError): \S")
_READS_THE_CONFIG = re.compile(
    r"(?:vllm/config(?:/model)?|transformers_utils/config|configs/model_config)\.py$"
)
_LACKS_A_KEY = re.compile(r"KeyError: '\w+'$|AttributeError: '\w+Config' object has no")
_DOES_NOT_FIT = re.compile(r"KeyError|AssertionError:?$")


@dataclass(frozen=True)
class Named:
    kind: Kind
    parts: dict[str, str]

    @property
    def remedy(self) -> str:
        return self.kind.remedy.format_map(self.parts)


def name(message: str, details: str = "", frames: Sequence[re.Match[str]] = ()) -> Named | None:
    """Where a message says too little, its further lines count, and then the place that raised it."""
    first = _match(message)
    if first and not first.kind.vague:
        return first
    further = _match(details) if details else None
    if further and (not further.kind.vague or first is None or first.kind.cause == "nccl"):
        return further
    return (_by_place(message, first, frames[-1]) if frames else None) or first


def _match(text: str) -> Named | None:
    for kind in (*KINDS, *SYMPTOMS):
        for pattern in kind.patterns:
            if match := pattern.search(text):
                return Named(kind, match.groupdict())
    return None


def _by_place(message: str, named: Named | None, innermost: re.Match[str]) -> Named | None:
    does_not_fit = named.kind.cause == "shape-mismatch" if named else _DOES_NOT_FIT.match(message)
    if does_not_fit and _PLACES_A_WEIGHT.search(innermost["function"] or ""):
        return Named(_BY_CAUSE["weights-mismatch"], {})
    if message.startswith("KeyError") and innermost["path"].endswith("auto/configuration_auto.py"):
        return Named(_BY_CAUSE["unknown-architecture"], {})
    if _LACKS_A_KEY.match(message) and _READS_THE_CONFIG.search(innermost["path"]):
        return Named(_BY_CAUSE["model-config"], {})
    if named is None and _OWN_CHECK.match(message) and _CHECKS_SETTINGS.search(innermost["path"]):
        return Named(REFUSED_SETTINGS, {})
    return None
