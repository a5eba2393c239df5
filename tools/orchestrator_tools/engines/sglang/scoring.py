"""SGLang's own route takes and gives token ids. Its values are the model's own only at temperature 0."""

from typing import Any

from orchestrator_tools.engines.scoring import TOP, Request, Scoring, Top, Written


class SGLangScoring(Scoring):
    adapter_field = "lora_path"

    def detokenize(self, tokens: list[int]) -> Request:
        return "/detokenize", {"tokens": tokens, "skip_special_tokens": False}

    def read_text(self, reply: Any) -> str:
        return str(reply["text"])

    def write(self, tokens: list[int], count: int, cache: str, *, is_cold: bool) -> Request:
        sampling = {"temperature": 0, "max_new_tokens": count}
        body = {"input_ids": tokens, "sampling_params": sampling, "cache_salt": cache}
        return "/generate", body | {"return_logprob": True, "top_logprobs_num": TOP}

    def read_written(self, reply: Any) -> Written:
        found = reply["meta_info"]
        tokens = [token for _, token, _ in found["output_token_logprobs"]]
        return Written(tokens, _tops(found["output_top_logprobs"]), found.get("cached_tokens"))

    def score_prompt(self, tokens: list[int], last: int, cache: str) -> Request:
        route, body = self.write(tokens, 1, cache, is_cold=True)
        return route, body | {"logprob_start_len": len(tokens) - last - 1}  # its first entry is empty

    def read_prompt(self, reply: Any) -> list[Top]:
        return _tops(reply["meta_info"]["input_top_logprobs"])


def _tops(rows: list[Any]) -> list[Top]:
    return [{token: value for value, token, _ in row or []} for row in rows]
