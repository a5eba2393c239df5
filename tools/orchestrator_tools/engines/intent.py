"""Which flags and variables say what the owner wants of the answers, and so may be why the server exists.

It goes by the words in a name, so that it also holds for flags and variables that we have never seen.
"""

import json
import re
from collections.abc import Mapping
from typing import Any, Literal

from orchestrator_tools.engines.names import words_of

Intent = Literal["grammar", "schema", "logit bias", "adapter", "system prompt"]

_LAST_WORDS: dict[Intent, str] = {
    "grammar": r"grammar|[eg]bnf|regex|guided-choice|outputs\.choice|structural-tag",
    "schema": r"schema|guided-json|outputs\.json|response-format",
    "logit bias": r"(logit|sequence)-bias(es)?|logits-processors?|bad-words(-ids)?|allowed-token-ids"
    r"|suppress-tokens",
    "adapter": r"^loras?|^lora-modules|mm-loras|adapters?|(control|steering)-vectors?(-layer-range)?",
    "system prompt": r"system-(prompt|message|instruction)s?|kwargs\.system",
}
_HOW_IT_IS_GIVEN = r"(-(files?|paths?|scaled))?"
_TUNES_OR_ALLOWS = re.compile(r"(no|enable|disable|max|allow)-")
# llama-server's, for when its --help cannot be asked for the long spelling
_SHORT_FLAGS: dict[str, Intent] = {"-j": "schema", "-jf": "schema", "-l": "logit bias"}


def owners_intent(settings: Mapping[str, Any]) -> dict[str, Intent]:
    """The owner's intent among a launch's flags and variables. A key of a JSON flag is named `--flag.key`."""
    found: dict[str, Intent] = {}
    for name, value in settings.items():
        if kind := _kind(name):
            found[name] = kind
        else:
            found |= owners_intent({f"{name}.{key}": each for key, each in _keys(value).items()})
    return found


def _kind(name: str) -> Intent | None:
    if name in _SHORT_FLAGS:
        return _SHORT_FLAGS[name]
    words = words_of(name)
    if _TUNES_OR_ALLOWS.match(words):
        return None
    for kind, last_words in _LAST_WORDS.items():
        if re.search(rf"\b({last_words}){_HOW_IT_IS_GIVEN}$", words):
            return kind
    return None


def _keys(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except ValueError:
            return {}
    return value if isinstance(value, dict) else {}
