"""Host keys. paramiko 5.1's own loader ignores wildcards and fails on `@revoked` and `@cert-authority`."""

import hmac
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from os import urandom
from pathlib import Path

from orchestrator_tools.host.questions import Questions
from orchestrator_tools.host.ssh import refusals
from orchestrator_tools.host.ssh.settings import Settings


@dataclass(frozen=True)
class Entry:
    marker: str
    kind: str
    key: str
    where: str


class KnownHosts:
    """What the known_hosts files say about one host."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        files = settings.paths("userknownhostsfile") + settings.paths("globalknownhostsfile")
        self._entries = [entry for file in files for entry in _entries(file, settings.known_as)]
        self._plain = [entry for entry in self._entries if not entry.marker]
        self.kinds = {entry.kind for entry in self._plain}
        self.has_authority = any(entry.marker == "@cert-authority" for entry in self._entries)

    def check(self, kind: str, key: str, fingerprint: str, questions: Questions) -> None:
        """Return only if the key is known, or the user has accepted it."""
        settings, name = self._settings, self._settings.destination.name
        if any(entry.marker == "@revoked" and entry.key == key for entry in self._entries):
            raise refusals.revoked_key(name)
        if any(entry.key == key for entry in self._plain):
            return
        if self.has_authority:
            raise refusals.NeedsOpensshError("host certificates")
        if self._plain:
            raise refusals.changed_key(name, settings.known_as, self._plain[0].where)
        question = f"The host key of {settings.known_as} is not known: {kind} {fingerprint}. Trust it?"
        if settings.enabled("stricthostkeychecking") or not questions.confirm(question):
            raise refusals.unknown_key(name, settings.remembers_host_keys)
        self._add(kind, key)

    def _add(self, kind: str, key: str) -> None:
        name = self._settings.known_as
        if self._settings.enabled("hashknownhosts"):
            name = _hashed(name, urandom(20))
        for file in self._settings.paths("userknownhostsfile")[:1]:
            with suppress(OSError):  # as with ssh: it is asked about again next time
                file.parent.mkdir(0o700, exist_ok=True)
                unfinished = file.exists() and file.read_bytes()[-1:] not in b"\n"
                with file.open("a") as lines:
                    lines.write("\n" * unfinished + f"{name} {kind} {key}\n")


def _entries(file: Path, name: str) -> Iterator[Entry]:
    with suppress(OSError):
        for number, line in enumerate(file.read_text("utf-8-sig", "replace").splitlines(), 1):
            words = line.split()
            marker = words.pop(0) if words and words[0].startswith("@") else ""
            if len(words) >= 3 and not words[0].startswith("#") and _covers(words[0], name):
                yield Entry(marker, words[1], words[2], f"{file}:{number}")


def _hashed(name: str, salt: bytes) -> str:
    return f"|1|{b64encode(salt).decode()}|{b64encode(hmac.digest(salt, name.encode(), 'sha1')).decode()}"


def _covers(patterns: str, name: str) -> bool:
    if patterns.startswith("|1|"):
        with suppress(ValueError):
            return patterns == _hashed(name, b64decode(patterns.split("|")[2]))
        return False
    matching = [
        pattern
        for pattern in patterns.lower().split(",")
        if re.fullmatch(re.escape(pattern.removeprefix("!")).replace(r"\*", ".*").replace(r"\?", "."), name)
    ]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)
