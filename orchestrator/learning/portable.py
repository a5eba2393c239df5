"""Makes a run's values fit to share: no secret, no path of the host, and no text that acts as a template."""

import re
from typing import Any

from orchestrator.transcript.redaction import MASK
from orchestrator.views.anonymity import PUBLIC_DOMAINS
from orchestrator_tools.engines.routes import ROUTES

_OF_EVERY_HOST = r"(?:v\d|dev|proc|sys|bin|usr/bin)/|chat/completions"  # routes, and what any Linux has
_PATH = re.compile(rf"""(?<![\w.)}}/<*\\])(?:~|\$HOME|/(?!{_OF_EVERY_HOST})[\w.@+-]+)(?:/[\w.@+=-]+)+/?""")
_BARE_PATH = re.compile(r"/[\w@.+-]+/?|\.\.?/\S+")
_PUBLIC_SITE = rf"(?:[\w-]+\.)*(?:{PUBLIC_DOMAINS})(?![\w.:-])"
_URL = rf"\w+://(?!{_PUBLIC_SITE})[^\s/'\"]+"
# With no port, four numbers may be a package's version, unless they are in a private range.
_IP = r"\d+(?:\.\d+){3}:\d+|(?:(?:10|127|100)\.\d+|192\.168|172\.\d+)\.\d+\.\d+"
_ADDRESS = re.compile(rf"\b(?:{_URL}|localhost:\d+|{_IP})")
_OPENS_A_TEMPLATE = re.compile(r"\{(?=[{%])")


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return [text for item in value for text in _texts(item)]
    return [value] if isinstance(value, str) else []


def _is_bare_path(text: str) -> bool:
    return _BARE_PATH.fullmatch(text) is not None and text not in ROUTES


def obstacle(value: Any) -> str | None:
    """What a value holds that may not be stored."""
    texts = _texts(value)
    if any(map(MASK.search, texts)):
        return "a secret"
    if any(_PATH.search(text) or _is_bare_path(text) for text in texts):
        return "a path of that host"
    return "an address" if any(map(_ADDRESS.search, texts)) else None


def literal(value: Any) -> Any:
    """The template that gives this very value."""
    if isinstance(value, dict):
        return {literal(key): literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    return _OPENS_A_TEMPLATE.sub("{{ '{' }}", value) if isinstance(value, str) else value


def prose(text: str) -> str:
    """A claim or a remedy, with each path cut to its last name."""
    text = _PATH.sub(lambda path: path[0].rstrip("/").rpartition("/")[2], MASK.sub("a secret", text))
    return str(literal(" ".join(_ADDRESS.sub("the server", text).split())))


class Values:
    """Turns the arguments of a fix into templates. What no fact can tell becomes a variable."""

    def __init__(self) -> None:
        self.places: dict[str, str] = {}  # a path of that host, and the template that finds it on another
        self.variables: dict[str, dict[str, str]] = {}

    def template(self, value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {literal(key): self.template(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.template(item, name) for item in value]
        for place in sorted(self.places, key=len, reverse=True):
            if isinstance(value, str) and f"{value}/".startswith(f"{place}/") and not MASK.search(value):
                return self.places[place] + literal(value.removeprefix(place))
        if not (why := obstacle(value)):
            return literal(value)
        variable = base = "your_" + re.sub(r"\W+", "_", name).strip("_").lower()
        while variable in self.variables:
            variable = f"{base}_{len(self.variables) + 1}"
        self.variables[variable] = {"type": "text", "help": f"The fix's {name}, which held {why}."}
        return f"{{{{ {variable} }}}}"
