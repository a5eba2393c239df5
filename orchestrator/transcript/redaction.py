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
from collections.abc import Callable
from threading import RLock
from typing import Any
from urllib.parse import quote

from orchestrator_tools.secrecy import NAME, is_secret, names_secret

MASK = re.compile(r"\[secret:[0-9a-f]{6}\]")
SHORTEST_SOUGHT = 6
SHORTEST_HALF = 8  # a capped output can end in the middle of a secret
MOST_LEARNED = 200  # from text, which a host controls; each costs a search of every later string

_WORD = r"(?:[A-Z]?[a-z]{1,12}|[A-Z]{1,12})"
_ORDINARY = re.compile(rf"{_WORD}(?:_{_WORD})*|[\d.]{{1,9}}")
_TELLING = re.compile(r"(?i)._(?:secret|key|pass)|(?:secret|pass)_.")
_CODE = re.compile(r"_*(?:[A-Z]?[a-z]{1,14}(?:[A-Z][a-z]{2,14})*|[A-Z]{1,14})(?:[._]\w[A-Za-z]{0,24}\d?)*")
_CODE_WORD = re.compile(rf"(?i)[\w.]*{NAME}|str|bytes|int|bool|any|secretstr|key|token|value|(?:self|os)\..*")

_NAME_ENDS = re.compile(
    r"(?:key|KEY|Key|token|TOKEN|Token|secret|SECRET|Secret|pass|PASS|Pass|cred|CRED|Cred|-hft)[a-zA-Z]{0,7}+"
    r"""(?P<link>(?:\\?["'])?[ \t]{0,40}[=:][ \t]{0,40}|[ \t\0]{1,40}|["'],\s{0,40}(?=["']))(?![=>-])"""
)
_NAME_BACKWARDS = re.compile(r"[\w-]+")
_VALUE = re.compile(
    r"""(?!\[secret:)\[?(?:(?P<quote>\\?["'])(?P<quoted>(?:(?!(?P=quote))[^\n]){1,300}+)(?=(?P=quote))"""
    r"""|["']?(?P<bare>[^\s"'`\\,;&(){}\[\]\0]{1,2000}+)(?![(\[]))"""
)
_ARGUMENT_ENDS = re.compile(r"[ \t]*(?:$|[\r\n\0\"'\\|>&]|-)")
_LINE_ENDS = re.compile(r"[ \t]*(?:$|[\r\n\0#]|\\n)")
_SHAPES = [  # the text in lower case must hold one of the cues, which is far quicker to test
    (
        ("bearer ", "authorization"),
        re.compile(r"(?i)(?:\bbearer|authorization\W{1,4}basic) +(?P<secret>[\w.~+/=-]{8,})"),
    ),
    (("hf_",), re.compile(r"\b(?P<secret>hf_[A-Za-z0-9]{30,})")),
    (("sk-",), re.compile(r"(?<![\w-])(?P<secret>sk-[\w-]{16,})")),
    (("ghp_", "gho_", "ghs_", "ghu_"), re.compile(r"\b(?P<secret>gh[posu]_[A-Za-z0-9]{30,})")),
    (("akia",), re.compile(r"\b(?P<secret>AKIA[A-Z0-9]{16})\b")),
]
_URL_PASSWORD = re.compile(r"""://[^\s/:@"'\[]{0,100}:(?P<secret>[^\s/"']{1,200})@(?=[\w\[{$])""")
_KEY_BODY = re.compile(r"(?<=PRIVATE KEY-----)(?:(?!-----)[^\"'`]){16,20000}+")
_KEY_PIECE = re.compile(r"(?<!\\)[A-Za-z0-9+/=]{16,}+|(?<!\\)[A-Za-z0-9+/=]{4,15}+(?=(?:\s|\\n)*+\Z)")
_KEY_END = re.compile(
    r"(?<![\w+/=])(?P<secret>[A-Za-z0-9+/=]{4,77}+)\r?\n[^\n]{0,8}-----END [A-Z ]*PRIVATE KEY"
)
_KEY_LINES = re.compile(
    r"(?<![\w+/=.])[A-Za-z0-9+/=]{64,77}+(?=\r?$)(?:\r?\n[A-Za-z0-9+/=]{4,63}+(?=\r?$))?", re.MULTILINE
)
_BASE64_AS_X = bytes.maketrans(f"{string.ascii_letters}{string.digits}+/=".encode(), b"x" * 65)
_LONG_RUN = b"x" * 64
_FLAG = re.compile(r"--[\w-]+|-hft")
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
        self._lock = RLock()

    def hide(self, secret: str) -> None:
        """Mask this value from now on, also as a shell, JSON or a URL would spell it."""
        secret = _encodable(secret)
        self._mask(secret)
        if len(secret) < SHORTEST_SOUGHT or (_ORDINARY.fullmatch(secret) and not _TELLING.search(secret)):
            return
        in_shell = shlex.quote(secret)[1:-1] if "'" in secret else secret
        with self._lock:
            spellings = {secret, in_shell, json.dumps(secret)[1:-1], quote(secret, safe="")}
            self._sought = sorted(spellings.union(self._sought), key=len, reverse=True)
            half = len(secret) // 2
            ends = [secret[:half], secret[-half:]] if half >= SHORTEST_HALF else []
            self._halves = list(
                dict.fromkeys(self._halves + [end for end in ends if not _CODE.fullmatch(end)])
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
        if secret not in self._masks and len(self._sought) < MOST_LEARNED and not _CODE.fullmatch(secret):
            self.hide(secret)
        return self._mask(secret)

    def _walk(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {self._text(key): self._walk(item, key) for key, item in value.items()}
        if isinstance(value, list):
            flags = [word if isinstance(word, str) and _FLAG.fullmatch(word) else name for word in value]
            return [self._walk(item, flag) for item, flag in zip(value, [name, *flags], strict=False)]
        if not isinstance(value, str):
            return self._learn(str(value)) if type(value) is int and is_secret(name, str(value)) else value
        if name in _SIGNATURES and _OPAQUE.fullmatch(value):
            return value
        if is_secret(name, value) and not _FLAG.fullmatch(value) and not MASK.search(value):
            return self._learn(_encodable(value))
        return self._text(value)

    def _text(self, text: str) -> str:
        text = _encodable(text)
        if len(text) < SHORTEST_SOUGHT:
            return text
        text = self._known(text, self._sought)
        lower, text = text.lower(), self._named(self._private_keys(text))
        for cues, shape in _SHAPES:
            if any(cue in lower for cue in cues):
                text = shape.sub(self._shaped, text)
        text = _URL_PASSWORD.sub(self._in_url, text) if "@" in text else text
        return self._known(text, self._halves)  # last, since another secret may begin the same way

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

    def _named(self, text: str) -> str:
        """Mask the values that stand after a secret's name."""
        pieces, done = [], 0
        for found in _NAME_ENDS.finditer(text):
            at, link = found.start("link"), found["link"]
            backwards = _NAME_BACKWARDS.match(text[max(0, at - 60) : at][::-1])
            name = backwards[0][::-1] if backwards else ""
            in_mask = text.startswith("[secret:", max(0, found.start() - 1))
            if at < done or in_mask or not (_assigns(link) or _FLAG.fullmatch(name)):
                continue
            if names_secret(name) and (match := _VALUE.match(text, found.end())):
                group = "quoted" if match["quoted"] else "bare"
                value = match[group]
                if is_secret(name, value) and (value in self._masks or not _is_code(name, link, match)):
                    pieces += [text[done : match.start(group)], self._learn(value)]
                    done = match.end(group)
        return "".join([*pieces, text[done:]])

    def _shaped(self, match: re.Match[str]) -> str:
        innocent = _CODE.fullmatch(match["secret"]) and match["secret"] not in self._masks
        return match[0] if innocent else _replaced(match, "secret", self._learn)

    def _in_url(self, match: re.Match[str]) -> str:
        return _replaced(match, "secret", self._learn) if is_secret("password", match["secret"]) else match[0]


def _classes(text: str) -> bytes:
    """Each base64 character as an x: a far quicker way to rule out a key's line than any pattern."""
    return text.encode().translate(_BASE64_AS_X)


def _assigns(link: str) -> bool:
    return "=" in link or ":" in link


def _is_code(name: str, link: str, match: re.Match[str]) -> bool:
    """`password: hunter` is a setting; `api_key=key,` and `pass --api-key to the server` are not."""
    text, value = match.string, match["quoted"] or match["bare"]
    if match["quoted"]:
        return value[0] in " ,)" or bool(_CODE.fullmatch(value) and _CODE_WORD.fullmatch(value))
    if not _CODE.fullmatch(value.rstrip(".:")):
        return False
    if _CODE_WORD.fullmatch(value):
        return True
    if not _assigns(link):
        return not _ARGUMENT_ENDS.match(text, match.end()) or value.endswith((".", ":"))
    begins = match.start() - len(link) - len(name)
    before = text[max(0, begins - 40) : begins].rpartition("\n")[2].lstrip("+-")
    if link == "=":  # a keyword argument has a comma or a bracket beside it
        in_call = before.endswith((", ", "(")) or text.startswith((",", ")"), match.end())
        return in_call and not name.isupper()
    return bool(before.strip() if ":" in link else before) or not _LINE_ENDS.match(text, match.end())


def _replaced(match: re.Match[str], group: str, mask: Callable[[str], str]) -> str:
    start, end = match.span(group)
    return match.string[match.start() : start] + mask(match[group]) + match.string[end : match.end()]


def _encodable(text: str) -> str:
    """A byte that is not UTF-8 arrives as a lone surrogate, which no transcript can hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
