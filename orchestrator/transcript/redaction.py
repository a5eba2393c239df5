"""Masks secrets once, on the way into the transcript, and restores them on the way to a tool."""

import hmac
import re
import secrets
from threading import RLock
from typing import Any

MASK = re.compile(r"\[secret:[0-9a-f]{6}\]")
SHORTEST_REMEMBERED = 6  # a shorter value would mask innocent text; it is still masked beside its name

_NAME = (
    r"(?:api[-_]?key|access[-_]?key|secret[-_]?key|private[-_]key|secret|password|passwd|passphrase"
    r"|(?:hf|hub|auth|access|api|bearer|session|refresh|github|gitlab)[-_]?token|credentials?)"
)
_VALUE = r"""(?P<secret>(?<=")[^"\n]+(?=")|(?<=')[^'\n]+(?=')|[^\s"'\\,;&)}\]\[\0]+)"""
_OPENING = r"""\[?(?:\\?["'])?(?!\[secret:)"""
_SECRET_KEY = re.compile(rf"(?i:{_NAME})$|^[A-Z0-9_]+_(?:TOKEN|KEY)$")
_SECRET_FLAG = re.compile(rf"--(?:[\w-]*(?:{_NAME})|token)$|-hft$", re.IGNORECASE)
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(?s)(?P<secret>-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z))",
        r"(?m)(?P<secret>(?:^[A-Za-z0-9+/=]{4,80}\r?\n){1,200}-----END [A-Z ]*PRIVATE KEY-----)",
        rf"(?i)(?:--[\w-]{{0,30}}{_NAME}|--token|(?<!\S)-hft)[ \t\0]+(?!-){_OPENING}{_VALUE}",
        rf"""(?i)(?<!\[){_NAME}(?:\\?["'])?[ \t]*[=:](?!=)[ \t]*{_OPENING}{_VALUE}""",
        rf"[A-Z0-9]_(?:TOKEN|KEY)={_OPENING}{_VALUE}",
        r"(?i)(?:\bbearer|authorization: *basic) +(?P<secret>[\w.~+/=-]{8,})",
        r"://[^\s/:@]{0,100}:(?!\[secret:)(?P<secret>[^\s/]{1,200})@",
        r"\b(?P<secret>hf_[A-Za-z0-9]{20,}|sk-[\w-]{16,}|gh[pousr]_[A-Za-z0-9]{30,}|AKIA[A-Z0-9]{16})",
    )
]
_NOT_A_SECRET = re.compile(
    r"(?i)none|null|true|false|str|int|bool|\W*|<?redacted>?|\$\{?\w+\}?|\{.*|.*\(.*"
    r"|(?:self|os|args|server_args|config|envs)\..*|optional|" + _NAME
)
# Vendors sign these, and refuse the conversation if one byte changes.
_SIGNATURES = {"thought_signature", "signature"}


class Redactor:
    def __init__(self) -> None:
        self._key = secrets.token_bytes(16)  # so that a mask cannot be used to test guesses
        self._values: dict[str, str] = {}
        self._everywhere: list[str] = []
        self._lock = RLock()

    def hide(self, secret: str) -> str:
        """Mask this value from now on, wherever it appears."""
        mask = f"[secret:{hmac.digest(self._key, secret.encode(errors='replace'), 'sha256').hex()[:6]}]"
        with self._lock:
            if len(secret) >= SHORTEST_REMEMBERED and secret not in self._everywhere:
                self._everywhere = sorted([*self._everywhere, secret], key=len, reverse=True)
            self._values[mask] = secret
        return mask

    def redact(self, value: Any) -> Any:
        """Mask a JSON value. The second pass finds bare copies of what the first one learned."""
        known = len(self._everywhere)
        masked = self._walk(value)
        return self._walk(masked) if len(self._everywhere) > known else masked

    def reveal(self, value: Any) -> Any:
        """Put the real values back, as far as this process has seen them."""
        if isinstance(value, str):
            return MASK.sub(lambda mask: self._values.get(mask[0], mask[0]), value)
        if isinstance(value, dict):
            return {key: self.reveal(item) for key, item in value.items()}
        return [self.reveal(item) for item in value] if isinstance(value, list) else value

    def _walk(self, value: Any, named_secret: bool = False) -> Any:
        if isinstance(value, str):
            return self._value(value) if named_secret else self._text(value)
        if isinstance(value, dict):
            return {
                self._text(key): item if key in _SIGNATURES else self._walk(item, _names_secret(key))
                for key, item in value.items()
            }
        if isinstance(value, list):
            flagged = [False, *(isinstance(word, str) and _SECRET_FLAG.match(word) for word in value)]
            return [self._walk(item, named_secret or bool(flagged[at])) for at, item in enumerate(value)]
        return value

    def _value(self, text: str) -> str:
        return text if MASK.search(text) or _NOT_A_SECRET.fullmatch(text) else self.hide(text)

    def _text(self, text: str) -> str:
        text = text.encode(errors="replace").decode()
        for secret in self._everywhere:
            if secret in text:
                text = text.replace(secret, self.hide(secret))
        for pattern in _PATTERNS:
            text = pattern.sub(self._mask_match, text)
        return text

    def _mask_match(self, match: re.Match[str]) -> str:
        start, end = match.span("secret")
        whole = match.string
        return whole[match.start() : start] + self._value(match["secret"]) + whole[end : match.end()]


def _names_secret(key: str) -> bool:
    return bool(_SECRET_KEY.search(key))
