"""Kinds of suspect. A kind names what the search finds, and says what to try first. It limits nothing."""

import re
from typing import Literal

Kind = Literal[
    "unlike-reference",
    "model-files",
    "launch-changed",
    "slow-setting",
    "code-path",
    "launch-setting",
    "local-edit",
    "feature-bug",
    "named-by-error",
    "new-default",
    "new-package",
]

CLAIMS: dict[Kind, str] = {
    "unlike-reference": "The launch differs from the reference's, for the worse.",
    "model-files": "The model's files differ from the reference's, for the worse.",
    "launch-changed": "The launch has changed since it last worked, for the worse.",
    "slow-setting": "A setting turns a fast path off, or moves work to a slower kernel or device.",
    "code-path": "A setting selects a kernel, precision or template that goes wrong here.",
    "launch-setting": "A flag or variable of the launch causes the symptom.",
    "local-edit": "An uncommitted change to the engine's source causes the symptom.",
    "feature-bug": "The symptom is tied to a feature that is on by default, which points to a bug in it.",
    "named-by-error": "A setting that the server's errors name does not suit this use.",
    "new-default": "A default has changed between two builds.",
    "new-package": "A package has changed between two builds.",
}

_BY_NAME: dict[Kind, str] = {
    "slow-setting": r"^--(no|disable)-|nan-detection|deterministic|cache-type|cpu-(mask|range)"
    r"|attention-backend|flash-attn|batch|eager|blocking",
    "code-path": r"backend|^--(nsa|dsa)-|flash-attn|template|dtype|^[a-z]",
}


def kind_of(name: str, likeliest: list[str]) -> Kind:
    """Of a flag or variable. A name can suit several kinds, and the symptom's playbook picks among them."""
    suited = (kind for kind, pattern in _BY_NAME.items() if re.search(pattern, name.lower()))
    return next((kind for kind in suited if kind in likeliest), "launch-setting")
