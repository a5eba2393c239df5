"""How a server is asked for its tokens and log-probabilities. The defaults are vLLM's routes."""

from dataclasses import dataclass
from typing import Any

from orchestrator_tools.engines.http import dig
from orchestrator_tools.engines.routes import COMPLETION, Body

Request = tuple[str, Body]
Top = dict[int, float]
"""The likeliest tokens at one position, with their log-probabilities. Empty if the server gave none."""

TOP = 10


@dataclass(frozen=True)
class Written:
    """A greedy continuation."""

    tokens: list[int]
    tops: list[Top]
    cached_tokens: int | None


class Scoring:
    """A reader is given a reply's JSON, and raises LookupError, TypeError or ValueError for another shape."""

    adapter_field = "model"  # of `write`'s body

    def tokenize(self, text: str, *, is_whole_prompt: bool) -> Request:
        """A whole prompt gets the marks that the server adds, such as BOS."""
        return "/tokenize", {"prompt": text, "add_special_tokens": is_whole_prompt}

    def render_chat(self, messages: list[dict[str, str]]) -> Request:
        """The reply has the prompt's `tokens`, or its text as `prompt`."""
        return "/tokenize", {"messages": messages}

    def detokenize(self, tokens: list[int]) -> Request:
        return "/detokenize", {"tokens": tokens}

    def read_text(self, reply: Any) -> str:
        return str(reply["prompt"])

    def write(self, tokens: list[int], count: int, cache: str, *, is_cold: bool) -> Request:
        """Requests with one `cache` share their prefixes. A cold one is the first with its `cache`.

        It may end early. To ignore the end of a text aborts a llama-server whose grammar has run out.
        """
        body = {"prompt": tokens, "max_tokens": count, "temperature": 0}
        return COMPLETION, body | {"logprobs": TOP, "return_tokens_as_token_ids": True, "cache_salt": cache}

    def read_written(self, reply: Any) -> Written:
        found = reply["choices"][0]["logprobs"]
        tops = [{_id(name): value for name, value in (top or {}).items()} for top in found["top_logprobs"]]
        cached = dig(reply, "usage", "prompt_tokens_details", "cached_tokens")
        return Written([_id(name) for name in found["tokens"]], tops, cached)

    def score_prompt(self, tokens: list[int], last: int, cache: str) -> Request | None:
        """One request for the `last` positions of a cold prompt. None if the engine has no such thing.

        It takes memory that the engine has not set aside, and can end a server whose card is full.
        """
        body = {"prompt": tokens, "max_tokens": 1, "temperature": 0}
        return COMPLETION, body | {"prompt_logprobs": TOP, "cache_salt": cache}

    def read_prompt(self, reply: Any) -> list[Top]:
        """Up to the prompt's last token."""
        rows = (row or {} for row in reply["choices"][0]["prompt_logprobs"])
        return [{int(token): each["logprob"] for token, each in row.items()} for row in rows]


def _id(name: str) -> int:
    return int(name.removeprefix("token_id:"))
