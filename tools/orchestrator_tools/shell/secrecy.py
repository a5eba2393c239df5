"""Which names hold secrets, and which values are too ordinary to be one."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

from orchestrator_tools.context import Context
from orchestrator_tools.errors import ToolError

NAME = (
    r"(?:(?:api|access|secret|private)[-_]?keys?|secret|password|passwd|passphrase|credentials?"
    r"|(?:hf|hub|auth|access|api|bearer|session|refresh|github|gitlab)[-_]?token)"
)
# These are matched against a name's words, in lower case and joined by `_`.
_WHICH_ONE = (
    r"(?:_?\d+|_(?:prod|production|dev|test|staging|stage|old|new|next|backup|primary|secondary|[ab]))*"
)
_SURE_NAME = re.compile(rf"(?:{NAME}|client_key_data|sshpass|_pwd(?<!old_pwd)){_WHICH_ONE}$")
_SURE_FLAGS = ("--token", "-hft")
_LIKELY_NAME = re.compile(  # but also EOS_TOKEN, so the value must look random
    rf"{NAME}|(?:^|_)(?:token|pass|pw|auth|creds|jwt|pat|cookie|session_?id)\d*(?:_|$)|_keys?\d*(?:_|$)"
    r"|(?:^|_)(?:tokens|session|sid)$"
)
_PASSWORD_VARIABLE = re.compile(r"[A-Z\d_]*(?:PASS|PW)")  # but also FUSION_PASS=1
_TYPED_PASSWORD = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[^\s$]{6,}")
_NOT_TYPED = re.compile(r"\s|^[$%<{\[]|://|\\[a-z]")
_LOGIN = re.compile(r"[\w.@-]+:[^\s$/{<][^\s/]{3,}")
_ABOUT_A_SECRET = re.compile(
    r"_(?:file|path|dir|url|uri|endpoint|name|ids?|env|var|header|type|mode|format|method|ref|len|length|size"
    r"|count|limit|ttl|timeout|version|revision|commit|sha|hash|digest|model|sock|prefix|backend|dtype"
    r"|host|port|addr|user|username|region)$"
    r"(?<!session_id)|(?:^|_)(?:cache|public|pub|host|gpg|sort|routing|idempotency|extra)_key"
)
_WORD_BREAK = re.compile(r"[-.]|(?<=[a-z])(?=[A-Z])")
_RANDOM = re.compile(r"[\w+=-][\w+/=.~%:-]{11,}")
_PLACE = re.compile(r"://|/[\w-]{1,80}\.[a-z]{2,5}$")
_CAMEL_WORD = re.compile(r"[A-Z][a-z]{2,}")
_SNAKE_CASE = re.compile(r"[a-z]{1,12}(?:[_.][a-z\d]{1,12}){2,}")
_CASE_FLIP = re.compile(r"[a-z][A-Z]")
_IDENTIFIER = re.compile(r"(?i)(?>(?:[a-z]*+\d{0,2}+[a-z]?+(?:[._]|$))+)")
_PLACEHOLDER = re.compile(
    r"(?i:none|null|true|false|<?redacted>?)|\W*|<[\w -]+>|\$(?:[A-Z_][A-Z\d_]*|[a-z_]+)"
    r"|%\(?\w*\)?s|\$?\{.*\}|\$\(.*|[/~][\w./-]*\.\w{2,5}"
)
_BASE64_LINE = re.compile(r"[A-Za-z0-9+/]{6,76}={0,2}")
_KEY_FILE = re.compile(
    r"(?i)(?:(?<![a-z])(?:api)?(?:keys?|token|secret|password|passwd)(?:\.txt)?|/secrets/[^/]+)$"
)
LARGEST_KEY_FILE = 16 << 10


@lru_cache(maxsize=4096)
def _certainty(name: str) -> Literal["sure", "likely", "no"]:
    words = _WORD_BREAK.sub("_", name[-60:]).lower()
    if name in _SURE_FLAGS or _SURE_NAME.search(words):
        return "sure"
    is_likely = name == "KEY" or _LIKELY_NAME.search(words)
    return "likely" if is_likely and not _ABOUT_A_SECRET.search(words) else "no"


def names_secret(name: str) -> bool:
    return _certainty(name) != "no"


def is_secret(name: str, value: str) -> bool:
    if _certainty(name) == "sure":
        return not _PLACEHOLDER.fullmatch(value)
    if names_secret(name) and _PASSWORD_VARIABLE.fullmatch(name) and _TYPED_PASSWORD.fullmatch(value):
        return True
    if names_secret(name) and name.lower().endswith(("auth", "creds")) and _LOGIN.fullmatch(value):
        return not value.rpartition(":")[2].isdigit()  # a host and its port
    # Engines' code is full of `token_to_kv_pool: MHATokenToKVPool`. Variables and flags are not code.
    may_be_code = not name.isupper() and not name.startswith("-")
    return names_secret(name) and looks_random(value) and not (may_be_code and _is_made_of_words(value))


def _is_made_of_words(value: str) -> bool:
    in_words, letters = sum(map(len, _CAMEL_WORD.findall(value))), sum(map(str.isalpha, value))
    return in_words > 0.65 * letters or bool(_SNAKE_CASE.fullmatch(value))


def looks_random(value: str) -> bool:
    if not _RANDOM.fullmatch(value) or _PLACE.search(value):
        return False
    has_digit, has_letter = re.search(r"\d", value), re.search("[A-Za-z]", value)
    if has_digit and has_letter and not _IDENTIFIER.fullmatch(value):
        return True
    # Among random letters, about one in four is a capital after a small one.
    return len(_CASE_FLIP.findall(value)) * 6 > len(value) and not _is_made_of_words(value)


def looks_typed(value: str) -> bool:
    """Like a password that a person chose: letters, with a digit or a sign that no name has."""
    has_letter, has_other = re.search("[A-Za-z]", value), re.search(r"[\d!@#^&*]", value)
    return len(value) >= 6 and bool(has_letter and has_other) and not _NOT_TYPED.search(value)


def secrets_among(named: Mapping[str, Any]) -> list[str]:
    """Of flags or variables. An engine may take several keys, as words or in one word."""
    found: list[str] = []
    for name, value in named.items():
        for each in map(str, value if isinstance(value, list) else [value]):
            parts = dict.fromkeys([each, *re.split(r"[,\s]+", each)])
            found += [part for part in parts if is_secret(name, part)]
    return found


def hide_keys_behind(context: Context, lines: Iterable[tuple[str, str]]) -> None:
    """Given paths with a line of each: only its file tells a bare key, or a private key's last line."""
    lines = list(lines)
    for path, line in lines:
        if _KEY_FILE.search(path) and looks_random(line.strip()):
            context.hide(line.strip())
    for path in list({path for path, line in lines if _BASE64_LINE.fullmatch(line.strip())})[:20]:
        with suppress(ToolError):
            text = context.host.read(path, 0, LARGEST_KEY_FILE).decode(errors="replace")
            for last_line in re.findall(r"(?m)^(\S+)\s+-----END [A-Z ]*PRIVATE KEY", text):
                context.hide(last_line)
