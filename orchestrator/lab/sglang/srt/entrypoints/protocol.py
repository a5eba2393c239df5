"""The bodies of the routes that generate and tokenize."""

import time
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from ..managers.io_struct import GenerateReq, TokenOutput
from ..server_args import ServerArgs
from ..tokenizer import apply_chat_template, decode, encode

Json = dict[str, Any]

NATIVE, COMPLETION, CHAT = "/generate", "/v1/completions", "/v1/chat/completions"


def message_text(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content)
    return content or ""


def chat_prompt(body: Json) -> bytes:
    return apply_chat_template([(each["role"], message_text(each["content"])) for each in body["messages"]])


def tokenize(body: Json) -> Json:
    tokens = chat_prompt(body) if "messages" in body else encode(body["prompt"])
    return {"tokens": list(tokens), "count": len(tokens)}


def detokenize(body: Json) -> Json:
    return {"text": decode(bytes(body["tokens"]))}


def parse_request(route: str, body: Json) -> GenerateReq:
    if route == CHAT:
        prompt = chat_prompt(body)
    elif route == NATIVE and "input_ids" in body:
        prompt = bytes(body["input_ids"])
    else:
        prompt = encode(body["text" if route == NATIVE else "prompt"])
    sampling = (body.get("sampling_params") or {}) if route == NATIVE else body
    limits = [sampling.get(key) for key in ("max_new_tokens", "max_completion_tokens", "max_tokens")]
    max_tokens = int(next((n for n in limits if n is not None), 16 if route == COMPLETION else 128))
    temperature = 1.0 if sampling.get("temperature") is None else float(sampling["temperature"])
    if not prompt:
        raise ValueError("The prompt cannot be empty.")
    if max_tokens < 1 or not 0 <= temperature <= 100:
        raise ValueError("max_tokens must be positive, and temperature between 0 and 100.")
    top = int(body.get("top_logprobs_num", 0)) if body.get("return_logprob") else 0
    return GenerateReq(uuid.uuid4().hex, prompt, max_tokens, temperature, body.get("cache_salt"), top)


class Reply:
    """One request's answer, whole or as a stream of events."""

    def __init__(self, route: str, body: Json, req: GenerateReq, server_args: ServerArgs) -> None:
        self.route, self.body, self.req, self.server_args = route, body, req, server_args
        self.tokens = b""
        self.last = TokenOutput(req.rid, b"", finished=False, cached_tokens=0)

    def add(self, output: TokenOutput) -> None:
        self.tokens += output.tokens
        self.last = output

    def whole(self, outputs: Iterable[TokenOutput]) -> Json:
        for output in outputs:
            self.add(output)
        if self.route == NATIVE:
            return self.native()
        return self.openai([self.choice(self.tokens)], usage=self.usage(), **self.extension())

    def events(self, outputs: Iterable[TokenOutput]) -> Iterator[Json]:
        if self.route == CHAT:
            yield self.openai([self.choice(b"")])
        for output in outputs:
            self.add(output)
            yield self.native() if self.route == NATIVE else self.openai([self.choice(output.tokens)])
        if self.route == NATIVE:
            return
        if extension := self.extension():
            yield self.openai([], **extension)
        if (self.body.get("stream_options") or {}).get("include_usage"):
            yield self.openai([], usage=self.usage())

    def native(self) -> Json:
        finished = self.last.finished
        meta_info = {
            "id": self.req.rid,
            "finish_reason": {"type": "length", "length": len(self.tokens)} if finished else None,
            "prompt_tokens": len(self.req.prompt),
            "completion_tokens": len(self.tokens),
            "cached_tokens": self.last.cached_tokens,
            **(self.speculation() if finished else {}),
        }
        if tops := self.last.top_logprobs[: len(self.tokens)]:
            meta_info["output_top_logprobs"] = [[[*each, None] for each in top] for top in tops]
            meta_info["output_token_logprobs"] = [
                [next((value for value, id in top if id == token), None), token, None]
                for top, token in zip(tops, self.tokens, strict=True)
            ]
        return {"text": decode(self.tokens), "output_ids": list(self.tokens), "meta_info": meta_info}

    def openai(self, choices: list[Json], **extra: Any) -> Json:
        chat_object = "chat.completion.chunk" if self.body.get("stream") else "chat.completion"
        return {
            "id": self.req.rid,
            "object": chat_object if self.route == CHAT else "text_completion",
            "created": int(time.time()),
            "model": self.body.get("model", self.server_args.served_model_name),
            "choices": choices,
            "usage": None,
            **extra,
        }

    def choice(self, tokens: bytes) -> Json:
        choice: Json = {"index": 0, "finish_reason": "length" if self.last.finished else None}
        if self.route == COMPLETION:
            return choice | {"text": decode(tokens)}
        key = "delta" if self.body.get("stream") else "message"
        return choice | {key: {"role": "assistant", "content": decode(tokens)}}

    def usage(self) -> Json:
        prompt, completion, cached = len(self.req.prompt), len(self.tokens), self.last.cached_tokens
        return {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "prompt_tokens_details": {"cached_tokens": cached} if cached else None,
        }

    def extension(self) -> Json:
        details = self.body.get("return_spec_tokens_details") and self.speculation()
        return {"sglext": {"spec_tokens_details": details}} if details else {}

    def speculation(self) -> Json:
        histogram = self.last.histogram
        if not (steps := sum(histogram)):
            return {}
        accepted = sum(drafts * count for drafts, count in enumerate(histogram))
        proposed = steps * (self.server_args.speculative_num_draft_tokens - 1)
        return {
            "spec_accept_rate": accepted / max(1, proposed),
            "spec_accept_length": len(self.tokens) / steps,
            "spec_num_correct_drafts": accepted,
            "spec_num_proposed_drafts": proposed,
            "spec_verify_ct": steps,
            "spec_correct_drafts_histogram": histogram,
        }
