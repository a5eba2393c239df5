"""Masks secrets once, on the way into the transcript, and restores them on the way to a tool.

A secret is found by the name beside it, by its shape, or because it is already known. A value that is
also an ordinary word is masked only beside its name: anywhere else that would wreck code and events.
"""

import hmac
import json
import re
import secrets
import shlex
import string
from collections.abc import Callable, Iterable, Iterator
from threading import RLock
from typing import Any
from urllib.parse import quote

from orchestrator.transcript.secret_copies import Copies
from orchestrator.transcript.secret_cuts import SHORTEST_PIECE, Pieces
from orchestrator.transcript.secret_lines import under_prefixes
from orchestrator.transcript.secret_literals import in_expressions
from orchestrator.transcript.secret_logins import in_logins
from orchestrator.transcript.secret_names import CODE, FLAG, Span, after_names, could_be_another_key
from orchestrator.transcript.secret_names import MASK as MASK
from orchestrator.transcript.secret_shapes import by_shape
from orchestrator_tools.shell.secrecy import is_secret

MASK_LENGTH = len("[secret:000000]")
SHORTEST_SOUGHT = 6
SHORTEST_HALF = 8  # a capped output can end in the middle of a secret
MOST_LEARNED = 200  # from text, which a host controls; each costs a search of every later string

_WORD = r"(?:[A-Z]?[a-z]{1,12}|[A-Z]{1,12})"
_ORDINARY = re.compile(rf"{_WORD}(?:_{_WORD})*|[\d.]{{1,9}}")
_TELLING = re.compile(r"(?i)._(?:secret|key|pass)|(?:secret|pass)_.")
_KEY_BODY = re.compile(r"(?<=PRIVATE KEY-----)(?>(?:(?!-----)[^\"'`]){16,20000})")
_KEY_PIECE = re.compile(r"(?<!\\)[A-Za-z0-9+/=]{16,}+|(?<!\\)[A-Za-z0-9+/=]{4,15}+(?=(?>(?:\s|\\n)*)\Z)")
_KEY_END = re.compile(
    r"(?<![\w+/=])(?P<secret>[A-Za-z0-9+/=]{4,77}+)\r?\n[^\n]{0,8}-----END [A-Z ]*PRIVATE KEY"
)
_KEY_LINES = re.compile(
    r"(?<![\w+/=.])[A-Za-z0-9+/=]{64,77}+(?=\r?$)(?:\r?\n[A-Za-z0-9+/=]{4,63}+(?=\r?$))?", re.MULTILINE
)
_BASE64_AS_X = bytes.maketrans(f"{string.ascii_letters}{string.digits}+/=".encode(), b"x" * 65)
_LONG_RUN = b"x" * 64
_HEADERS = {"authorization", "proxy-authorization", "cookie", "set-cookie"}
_LISTS_OF_LINES = {"lines", "matches"}
# Vendors sign these, and refuse the conversation if one byte changes.
_SIGNATURES = {"thought_signature", "signature"}
_OPAQUE = re.compile(r"[\w+/=-]+")


class Redactor:
    def __init__(self) -> None:
        self._key = secrets.token_bytes(16)  # so that a mask cannot be used to test guesses
        self._values: dict[str, str] = {}
        self._masks: dict[str, str] = {}
        self._sought: list[str] = []
        self._halves: list[str] = []
        self._pieces = Pieces(_is_ordinary)
        self._copies = Copies()
        self._lock = RLock()

    def hide(self, secret: str) -> None:
        """Mask this value from now on, also as a shell, JSON, a URL, base64 or hex would spell it."""
        secret = _encodable(secret)
        self._mask(secret)
        if len(secret) < SHORTEST_SOUGHT or (_ORDINARY.fullmatch(secret) and not _TELLING.search(secret)):
            return
        in_shell = shlex.quote(secret)[1:-1] if "'" in secret else secret
        with self._lock:
            spellings = {secret, in_shell, json.dumps(secret)[1:-1], quote(secret, safe="")}
            self._sought = sorted(spellings.union(self._sought), key=len, reverse=True)
            self._pieces.add(secret)
            self._copies.add(secret)
            half = len(secret) // 2
            ends = [secret[:half], secret[-half:]] if half >= SHORTEST_HALF else []
            self._halves = list(
                dict.fromkeys(self._halves + [end for end in ends if not CODE.fullmatch(end)])
            )

    def redact(self, value: Any) -> Any:
        """Mask a JSON value. The second pass finds bare copies of what the first one learned."""
        known = len(self._masks)
        masked = self._walk(value)
        return self._walk(masked) if len(self._masks) > known else masked

    def reveal(self, value: Any) -> Any:
        """Put the real values back, as far as this process has seen them."""
        if isinstance(value, str):
            return MASK.sub(lambda mask: self._values.get(mask[0], mask[0]), value)
        if isinstance(value, dict):
            return {self.reveal(key): self.reveal(item) for key, item in value.items()}
        return [self.reveal(item) for item in value] if isinstance(value, list) else value

    def _mask(self, secret: str) -> str:
        with self._lock:
            digest = secret.encode()
            while secret not in self._masks:  # two secrets must never share a mask
                digest = hmac.digest(self._key, digest, "sha256")
                if (mask := f"[secret:{digest.hex()[:6]}]") not in self._values:
                    self._values[mask], self._masks[secret] = secret, mask
            return self._masks[secret]

    def _learn(self, secret: str) -> str:
        if MASK.search(secret):
            return secret
        if secret not in self._masks and len(self._sought) < MOST_LEARNED and not CODE.fullmatch(secret):
            self.hide(secret)
        return self._mask(secret)

    def _walk(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            # Kubernetes writes a variable as {name: ..., value: ...}.
            named = {"value": value["name"]} if isinstance(value.get("name"), str) else {}
            return {self._text(key): self._walk(item, named.get(key) or key) for key, item in value.items()}
        if isinstance(value, list):
            if name in _LISTS_OF_LINES:  # read as one text too, to learn a value whose name is a line above
                lines = [item.get("text") if isinstance(item, dict) else item for item in value]
                self._text("\n".join(line for line in lines if isinstance(line, str)))
            value = self._without_logins(value)
            return list(map(self._walk, value, _names_of_items(value, name)))
        if not isinstance(value, str):
            return self._learn(str(value)) if type(value) is int and is_secret(name, str(value)) else value
        if name in _SIGNATURES and _OPAQUE.fullmatch(value):
            return value
        if name.lower() in _HEADERS:
            return self._text(f"{name}: {value}").partition(": ")[2]
        if is_secret(name, value) and not FLAG.fullmatch(value) and not MASK.search(value):
            return self._learn(_encodable(value))
        if name.startswith("-") and ":" in value:
            value = self._without_logins([name, value])[1]
        return self._text(value)

    def _without_logins(self, words: list[Any]) -> list[Any]:
        """In a command's words, it is the option before a login that gives it away."""
        if not all(isinstance(word, str) and "\0" not in word for word in words) or len(words) < 2:
            return words
        command = _encodable("\0".join(words))
        return _masked(command, in_logins(command), self._learn).split("\0")

    def _text(self, text: str) -> str:
        text = _encodable(text)
        if len(text) <= SHORTEST_PIECE:
            return text
        text = self._known(text, self._sought)
        text = self._private_keys(text)
        text = _masked(text, [*self._found_in(text), *under_prefixes(text, self._found_in)], self._learn)
        text = _masked(text, [*self._pieces.at_cuts(text), *self._copies.parts_in(text)], self._mask)
        text = self._known(text, self._copies.encoded)
        return self._known(text, self._halves)  # last, since another secret may begin the same way

    def _found_in(self, text: str) -> list[Span]:
        return [
            *after_names(text, self._masks),
            *in_expressions(text),
            *in_logins(text),
            *by_shape(text, self._masks),
        ]

    def _known(self, text: str, values: list[str]) -> str:
        for secret in values:
            if secret in text:
                pieces = re.split(f"({MASK.pattern})", text)
                pieces[::2] = [piece.replace(secret, self._mask(secret)) for piece in pieces[::2]]
                text = "".join(pieces)
        return text

    def _private_keys(self, text: str) -> str:
        """Line by line, so that a part of a key is masked as the whole is, and line numbers hold."""
        if "PRIVATE KEY-----" in text:
            text = _KEY_BODY.sub(self._key_body, text)
            text = _KEY_END.sub(lambda match: _replaced(match, "secret", self._mask), text)
        return _KEY_LINES.sub(self._key_lines, text) if _LONG_RUN in _classes(text) else text

    def _key_body(self, body: re.Match[str]) -> str:
        header = body.string[max(0, body.start() - 40) : body.start()]
        if "BEGIN" not in header.rpartition("-----")[0].rpartition("-----")[2]:
            return body[0]
        if not any(len(piece) >= 40 for piece in _KEY_PIECE.findall(body[0])):
            return body[0]  # code that only mentions the header
        return _KEY_PIECE.sub(lambda piece: self._mask(piece[0]), body[0])

    def _key_lines(self, lines: re.Match[str]) -> str:
        first = lines[0].split()[0]
        if min(sum(map(str.isupper, first)), sum(map(str.islower, first))) < len(first) // 7:
            return lines[0]  # a digest, a path or a rule
        return re.sub(r"\S+", lambda line: self._mask(line[0]), lines[0])


def _masked(text: str, spans: Iterable[Span], mask: Callable[[str], str]) -> str:
    """Of spans that overlap, the first and longest is masked. One that touches a mask is left."""
    pieces, done = [], 0
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        near = MASK.finditer(text, max(0, start - MASK_LENGTH + 1), end + MASK_LENGTH - 1)
        if start >= done and next(near, None) is None:
            pieces += [text[done:start], mask(text[start:end])]
            done = end
    return "".join([*pieces, text[done:]])


def _is_ordinary(piece: str) -> bool:
    return bool(CODE.fullmatch(piece) or _ORDINARY.fullmatch(piece))


def _names_of_items(items: list[Any], name: str) -> Iterator[str]:
    """In a command's words, each is named by the flag before it. A flag may take several keys."""
    flag, is_first = name, False
    for item in items:
        is_value = is_first or (isinstance(item, str) and could_be_another_key(item))
        flag = flag if is_value else name
        yield flag
        is_first = isinstance(item, str) and bool(FLAG.fullmatch(item))
        flag = item if is_first else flag


def _classes(text: str) -> bytes:
    """Each base64 character as an x: a far quicker way to rule out a key's line than any pattern."""
    return text.encode().translate(_BASE64_AS_X)


def _replaced(match: re.Match[str], group: str, mask: Callable[[str], str]) -> str:
    start, end = match.span(group)
    return match.string[match.start() : start] + mask(match[group]) + match.string[end : match.end()]


def _encodable(text: str) -> str:
    """A byte that is not UTF-8 arrives as a lone surrogate, which no transcript can hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
