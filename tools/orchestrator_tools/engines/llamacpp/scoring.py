"""llama-server scores only what it writes, so a fixed text takes one request for each token."""

from typing import Any

from orchestrator_tools.engines.http import dig
from orchestrator_tools.engines.scoring import TOP, Request, Scoring, Written


class LlamaScoring(Scoring):
    def tokenize(self, text: str, *, is_whole_prompt: bool) -> Request:
        return "/tokenize", {"content": text, "add_special": is_whole_prompt}

    def render_chat(self, messages: list[dict[str, str]]) -> Request:
        return "/apply-template", {"messages": messages}

    def read_text(self, reply: Any) -> str:
        return str(reply["content"])

    def write(self, tokens: list[int], count: int, cache: str, *, is_cold: bool) -> Request:
        body = {"prompt": tokens, "n_predict": count, "temperature": 0}
        return "/completion", body | {
            "n_probs": TOP,
            "post_sampling_probs": False,
            "cache_prompt": not is_cold,
            "return_tokens": True,
            "response_fields": ["tokens", "completion_probabilities", "timings"],
        }

    def read_written(self, reply: Any) -> Written:
        """A drafted token has a log-probability of 0 and no list. Half a character has no entry."""
        rows, tokens = reply.get("completion_probabilities") or [], reply["tokens"]
        tops = []
        for row, token in zip(rows, tokens, strict=False):
            if row["id"] != token:
                break
            tops.append({each["id"]: each["logprob"] for each in row.get("top_logprobs") or []})
        return Written(tokens[: len(tops)], tops, dig(reply, "timings", "cache_n"))

    def score_prompt(self, tokens: list[int], last: int, cache: str) -> None:
        return None
