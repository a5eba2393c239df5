"""Asks one server for tokens and log-probabilities."""

import re
import secrets
from collections.abc import Callable
from statistics import median
from typing import Any, TypeVar

from orchestrator_tools.engines.http import json_body
from orchestrator_tools.engines.scoring import Request, Top, Written
from orchestrator_tools.errors import ToolError
from orchestrator_tools.server.api import Api

T = TypeVar("T")
TIMEOUT_S = 300
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
# Many templates tell the model the date, and yesterday's fingerprint must still be comparable.
TODAY = re.compile(
    rf"(?:[A-Z][a-z]+day,? )?(?:\d\d? {_MONTH},? 20\d\d|{_MONTH} \d\d?,? 20\d\d|20\d\d-\d\d-\d\d)"
    r"(?:[ T]\d\d:\d\d(?::\d\d)?)?"
)
ANY_DAY = "1 March 2025"


class NotGivenError(ToolError):
    """The server is up, and does not give what was asked for."""


class FailedError(NotGivenError):
    """It tried, and failed: HTTP 500."""


class NoAnswerError(ToolError):
    """The server has crashed or hangs."""


class Asker:
    def __init__(self, api: Api) -> None:
        self.api, self.scoring = api, api.engine.scoring
        self.seconds = 0.0  # that a request of the last batch took

    def tokens(self, text: str, *, is_whole_prompt: bool = True) -> list[int]:
        request = self.scoring.tokenize(text, is_whole_prompt=is_whole_prompt)
        return self._ask([request], lambda reply: [int(token) for token in reply["tokens"]])[0]

    def texts(self, pieces: list[list[int]]) -> list[str]:
        return self._ask([self.scoring.detokenize(piece) for piece in pieces], self.scoring.read_text)

    def chat(self, messages: list[dict[str, str]]) -> tuple[str, list[int]]:
        """The prompt that these become, and its tokens."""
        reply = self._ask([self.scoring.render_chat(messages)], dict)[0]
        tokens = reply.get("tokens") or self.tokens(str(reply.get("prompt")))
        text = self.texts([tokens])[0]
        if (undated := TODAY.sub(ANY_DAY, text)) == text:
            return text, tokens
        return undated, self.tokens(undated, is_whole_prompt=False)

    def cold(self, prefix: list[int]) -> tuple[Top, str]:
        """What follows a prefix that was computed anew, and the name of the cache that now holds it."""
        cache = secrets.token_hex(8)
        request = self.scoring.write(prefix, 1, cache, is_cold=True)
        written = self._ask([request], self.scoring.read_written)[0]
        return {} if written.cached_tokens else _first(written), cache

    def step_by_step(self, prefixes: list[list[int]], cache: str) -> list[Top]:
        requests = [self.scoring.write(prefix, 1, cache, is_cold=False) for prefix in prefixes]
        return [_first(each) for each in self._ask(requests, self.scoring.read_written)]

    def write(self, prefix: list[int], count: int, cache: str) -> Written:
        return self.written([self.scoring.write(prefix, count, cache, is_cold=False)])[0]

    def written(self, requests: list[Request], concurrency: int = 1) -> list[Written]:
        return self._ask(requests, self.scoring.read_written, concurrency)

    def at_once(self, tokens: list[int], last: int) -> list[Top]:
        """For each of a cold prompt's `last` tokens. Only for a server with memory to spare."""
        request = self.scoring.score_prompt(tokens, last, secrets.token_hex(8))
        try:
            return self._ask([request], self.scoring.read_prompt)[0][-last:] if request else []
        except NotGivenError:
            return []

    def _ask(self, requests: list[Request], read: Callable[[Any], T], concurrency: int = 1) -> list[T]:
        if self.api.engine.traits.is_standard_only:
            raise NotGivenError("its engine is unknown, and no standard route scores a given text")
        name = self.api.serving.model_name
        named = [(route, ({"model": name} if name else {}) | body) for route, body in requests]
        replies, answers = self.api.post(named, concurrency, TIMEOUT_S), []
        self.seconds = median([reply.seconds for reply in replies] or [0])
        for (route, _), reply in zip(requests, replies, strict=True):
            if reply.status == 0:
                raise NoAnswerError(f"The server did not answer {route}: {reply.text}. Check its log.")
            if reply.status != 200:
                kind = FailedError if reply.status == 500 else NotGivenError
                raise kind(f"{route} answers HTTP {reply.status}: {reply.text[:200]}")
            try:
                answers.append(read(json_body(reply)))
            except (LookupError, TypeError, ValueError, AttributeError):
                raise NotGivenError(f"{route} does not give the tokens or log-probabilities") from None
        return answers


def _first(written: Written) -> Top:
    return written.tops[0] if written.tops else {}
