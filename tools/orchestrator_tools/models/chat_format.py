"""How a model's files say that a chat is written, and where a reply ends."""

import re
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.host.values import FileInfo
from orchestrator_tools.models.config import section, text_config
from orchestrator_tools.models.files import read_json
from orchestrator_tools.models.headers import Header, vocabulary_digest

GGUF_STOPS = ("eos_token_id", "eot_token_id", "eom_token_id")
_MARK = re.compile(r"<[^<>\s]+>|\[/?[A-Z_]+\]")


class ChatFormat(BaseModel):
    vocabulary: str | None = Field(description="a digest of the tokenizer's tokens, in order")
    chat_template: str | None
    template_marks: list[str] = Field([], description="the marks in it that are tokens of the vocabulary")
    stop_token_ids: list[int]
    stop_tokens: list[str] = Field(description="their texts, where the tokenizer tells")
    generation_config: dict[str, Any] = Field(description="the model's own sampling defaults")


def format_in_folder(context: Context, files: dict[str, FileInfo]) -> ChatFormat:
    generation, tokenizer_config, config = (
        read_json(context, files.get(name))
        for name in ("generation_config.json", "tokenizer_config.json", "config.json")
    )
    digest, texts = _tokens(context, files.get("tokenizer.json"))
    added = section(tokenizer_config, "added_tokens_decoder")
    texts = {int(id): token["content"] for id, token in added.items()} | texts
    end = section(tokenizer_config, "eos_token").get("content") or tokenizer_config.get("eos_token")
    ids = [*_ids(text_config(config).get("eos_token_id")), *_ids(generation.get("eos_token_id"))]
    ids = list(dict.fromkeys([*ids, *(id for id, text in texts.items() if text == end)]))
    template = _template(context, files, tokenizer_config)
    return ChatFormat(
        vocabulary=digest,
        chat_template=template,
        template_marks=_marks(template, texts.values()),
        stop_token_ids=ids,
        stop_tokens=[texts[id] for id in ids if id in texts],
        generation_config=generation,
    )


def format_in_gguf(header: Header) -> ChatFormat:
    tokens, metadata = header.vocabulary or [], header.metadata
    ids = list(dict.fromkeys(id for key in GGUF_STOPS for id in _ids(metadata.get(f"tokenizer.ggml.{key}"))))
    template = metadata.get("tokenizer.chat_template")
    sampling = {
        key.removeprefix("general.sampling."): value
        for key, value in metadata.items()
        if key.startswith("general.sampling.")
    }
    return ChatFormat(
        vocabulary=vocabulary_digest(tokens) if tokens else None,
        chat_template=template,
        template_marks=_marks(template, tokens),
        stop_token_ids=ids,
        stop_tokens=[tokens[id] for id in ids if 0 <= id < len(tokens)],
        generation_config={"temperature" if key == "temp" else key: value for key, value in sampling.items()},
    )


def _marks(template: str | None, tokens: Iterable[str]) -> list[str]:
    return sorted(set(_MARK.findall(template or "")).intersection(tokens))


def _ids(value: Any) -> list[int]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, int)]


def _template(context: Context, files: dict[str, FileInfo], tokenizer_config: dict[str, Any]) -> str | None:
    if own_file := files.get("chat_template.jinja"):
        return context.host.read(own_file.path).decode("utf-8-sig", "replace")
    template = tokenizer_config.get("chat_template")
    template = template or read_json(context, files.get("chat_template.json")).get("chat_template")
    if isinstance(template, list):  # several, each with a name
        template = next((each.get("template") for each in template if each.get("name") == "default"), None)
    return template if isinstance(template, str) else None


def _tokens(context: Context, info: FileInfo | None) -> tuple[str | None, dict[int, str]]:
    """The vocabulary's digest, and the special tokens by id. The file is large, so it is read once."""

    def read() -> tuple[str | None, dict[int, str]]:
        tokenizer = read_json(context, info)
        special = {each["id"]: each["content"] for each in tokenizer.get("added_tokens") or []}
        vocab = section(tokenizer, "model").get("vocab")
        in_order = sorted(vocab, key=vocab.__getitem__) if isinstance(vocab, dict) else vocab
        return vocabulary_digest(in_order) if in_order else None, special

    return context.memory.recall(("vocabulary", info.real_path, info.changed), read) if info else (None, {})
