"""Which names hold secrets, and which values are too ordinary to be one."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from orchestrator_tools.context import Context
from orchestrator_tools.errors import ToolError

NAME = (
    r"(?:(?:api|access|secret|private)[-_]?keys?|secret|password|passwd|passphrase|credentials?"
    r"|(?:hf|hub|auth|access|api|bearer|session|refresh|github|gitlab)[-_]?token)"
)
_SURE_NAME = re.compile(rf"(?i)(?:{NAME}|^--token|^-hft)$")
_LIKELY_NAME = re.compile(r"[A-Z0-9]_(?:TOKEN|KEY|PASS)$|^--[\w-]+-token$")  # but also EOS_TOKEN
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-][\w+/=.~-]{11,}")
_IDENTIFIER = re.compile(r"(?i)(?:[a-z]*+\d{0,2}+[a-z]?+(?:[._]|$))++")
_PLACEHOLDER = re.compile(
    r"(?i:none|null|true|false|<?redacted>?)|\W*|<[\w -]+>|\$(?:[A-Z_][A-Z\d_]*|[a-z_]+)"
    r"|%\(?\w*\)?s|\$?\{.*\}|\$\(.*|[/~][\w./-]*\.\w{2,5}"
)
_BASE64_LINE = re.compile(r"[A-Za-z0-9+/]{6,76}={0,2}")
LARGEST_KEY_FILE = 16 << 10


@lru_cache(maxsize=4096)
def names_secret(name: str) -> bool:
    return bool(_SURE_NAME.search(name[-40:]) or _LIKELY_NAME.search(name[-60:]))


def is_secret(name: str, value: str) -> bool:
    if not names_secret(name):
        return False
    if _SURE_NAME.search(name[-40:]):
        return not _PLACEHOLDER.fullmatch(value)
    return bool(_RANDOM.fullmatch(value) and not _IDENTIFIER.fullmatch(value))


def secrets_among(named: Mapping[str, Any]) -> list[str]:
    """Of flags or variables. An engine may take several keys, as words or with commas between them."""
    found: list[str] = []
    for name, value in named.items():
        for each in map(str, value if isinstance(value, list) else [value]):
            found += dict.fromkeys([each, *each.split(",")]) if is_secret(name, each) else []
    return found


def hide_keys_behind(context: Context, lines: Iterable[tuple[str, str]]) -> None:
    """Given paths with a line of each: a private key's short last line is known only by its file."""
    for path in list({path for path, line in lines if _BASE64_LINE.fullmatch(line.strip())})[:20]:
        with suppress(ToolError):
            text = context.host.read(path, 0, LARGEST_KEY_FILE).decode(errors="replace")
            for last_line in re.findall(r"(?m)^(\S+)\s+-----END [A-Z ]*PRIVATE KEY", text):
                context.hide(last_line)
