"""Finds a known secret after a command has encoded it, or has kept only a part of it."""

import re
from base64 import b64encode
from collections.abc import Iterator

from orchestrator.transcript.secret_names import Span
from orchestrator_tools.shell.secrecy import looks_random

SHORTEST = 8
_RUN = re.compile(rf"[A-Za-z0-9]{{{SHORTEST},}}")
_WORDS_AND_A_NUMBER = re.compile(r"(?:[A-Z]?[a-z]{3,}|[A-Z]{3,})+\d*|\d+")


class Copies:
    def __init__(self) -> None:
        self.encoded: list[str] = []
        self._random = ""  # the secrets whose parts mean nothing else, one a line

    def add(self, secret: str) -> None:
        if len(secret) >= SHORTEST:
            self.encoded = list(dict.fromkeys([*self.encoded, secret.encode().hex(), *_in_base64(secret)]))
        if looks_random(secret):
            self._random += f"{secret}\n"

    def parts_in(self, text: str) -> Iterator[Span]:
        for run in _RUN.finditer(text) if self._random else ():
            if run[0] in self._random and not _WORDS_AND_A_NUMBER.fullmatch(run[0]):
                yield run.span()


def _in_base64(secret: str) -> Iterator[str]:
    """Base64 takes three bytes at a time, so the spelling depends on how many stand before the secret."""
    data = secret.encode()
    for before in range(3):
        spelled = b64encode(bytes(before) + data).decode()
        # The characters at either end also hold bits of the secret's neighbours.
        yield spelled[(before * 8 + 5) // 6 : (before + len(data)) * 8 // 6]
