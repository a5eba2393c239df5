"""The routes that a request may be sent to, and what its body may hold. No listed route changes a server."""

import re
from collections.abc import Iterator
from typing import Any

from orchestrator_tools.errors import did_you_mean

Body = dict[str, Any]

CHAT, COMPLETION = "/v1/chat/completions", "/v1/completions"
EMBEDDINGS, RERANK = "/v1/embeddings", "/v1/rerank"

# Each generating route, with the field that limits its reply. A dot leads into an object.
GENERATING = {
    CHAT: "max_tokens",
    COMPLETION: "max_tokens",
    "/chat/completions": "max_tokens",
    "/v1/messages": "max_tokens",
    "/v1/responses": "max_output_tokens",
    "/responses": "max_output_tokens",
    "/completion": "n_predict",
    "/completions": "n_predict",
    "/infill": "n_predict",
    "/generate": "sampling_params.max_new_tokens",
    "/inference/v1/generate": "sampling_params.max_tokens",
}
SCORING = (
    *(EMBEDDINGS, "/embeddings", "/embedding", "/v2/embed", "/encode", "/pooling"),
    *(RERANK, "/rerank", "/v2/rerank", "/v1/reranking", "/reranking"),
    *("/v1/score", "/score", "/v1/classify", "/classify"),
)
TOKENIZING = (
    *("/tokenize", "/v1/tokenize", "/detokenize", "/v1/detokenize"),
    *("/apply-template", "/v1/messages/count_tokens"),
)
ROUTES = (*GENERATING, *SCORING, *TOKENIZING)

MOST_TOKENS = 2048
MOST_REPLIES = 16
LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "n_predict")
_REPLY_COUNTS = ("n", "n_cmpl", "best_of")
_REFUSED_FIELDS = {
    "loads an adapter": r"lora(_\w+)?|adapters?(_\w+)?",
    "runs code in the server": r"custom_logit_processor|logits_processors",
    "makes the server call another machine": r"(kv|ec)_transfer_params|bootstrap_host|mcp_servers",
    "leaves work running after the reply": r"background",
}
_LOCATION = re.compile(r"(\w+_)?urls?|(image|audio|video)s?(_data|_path)?|input_audio\.data|file_id")
_INLINE = re.compile(r"data:.*|(/9j/|[A-Za-z0-9+])[A-Za-z0-9+/=\s]{60,}", re.DOTALL)
_SCHEMAS = ("parameters", "input_schema", "schema", "json_schema", "guided_json", "chat_template_kwargs")


def check_request(path: str, body: Body) -> None:
    """Raises ValueError for a request that could do more than ask the model."""
    if path not in ROUTES:
        raise ValueError(
            f"{path!r} is not a route that generates, embeds or tokenizes.{did_you_mean(path, ROUTES)}"
        )
    for settings in _settings_of(body):
        for name, value in settings.items():
            for harm, pattern in _REFUSED_FIELDS.items():
                if value and re.fullmatch(pattern, name):
                    raise ValueError(f"the field {name!r} {harm}. Remove it")
            if name in _REPLY_COUNTS and isinstance(value, int | float) and value > MOST_REPLIES:
                raise ValueError(f"{name!r} asks for {value} replies, and the limit is {MOST_REPLIES}")
    tools = body.get("tools")
    for tool in tools if isinstance(tools, list) else []:
        if isinstance(tool, dict) and tool.get("type") not in (None, "function", "custom"):
            raise ValueError(f"a tool of type {tool['type']!r} would be run by the server. Remove it")
    for name, text in _strings(body, ""):
        names_a_location = _LOCATION.fullmatch(name) or _LOCATION.fullmatch(name.rpartition(".")[2])
        if names_a_location and text and not _INLINE.fullmatch(text):
            raise ValueError(
                f"the field {name!r} makes the server fetch a file or URL. Put the content in a data: URL"
            )


def has_limit(body: Body) -> bool:
    return any(settings.get(name) is not None for settings in _settings_of(body) for name in LIMITS)


def with_limit(path: str, body: Body) -> Body:
    outer, _, name = GENERATING[path].rpartition(".")
    if not outer:
        return body | {name: MOST_TOKENS}
    inner = body.get(outer) or {}
    return body | {outer: inner | {name: MOST_TOKENS}} if isinstance(inner, dict) else body


def with_limits_lowered(body: Body) -> Body:
    """A negative limit means none to llama-server, so it is lowered too."""
    lowered = dict(body)
    for name, value in body.items():
        if name in (*LIMITS, "min_tokens", "min_new_tokens") and not _is_within_limit(value):
            lowered[name] = MOST_TOKENS
        elif name == "sampling_params" and isinstance(value, dict):
            lowered[name] = with_limits_lowered(value)
        elif name == "sampling_params" and isinstance(value, list):
            lowered[name] = [with_limits_lowered(each) if isinstance(each, dict) else each for each in value]
    return lowered


def route_for(body: Body) -> str | None:
    """The route that a body of this shape is meant for."""
    generates = has_limit(body) or bool({"temperature", "instructions", "tools", "stream"} & body.keys())
    if "messages" in body:
        return "/v1/messages" if {"system", "stop_sequences"} & body.keys() else CHAT
    if "input_prefix" in body or "input_suffix" in body:
        return "/infill"
    if "prompt" in body:
        return "/completion" if "n_predict" in body else COMPLETION
    if "query" in body and ("documents" in body or "texts" in body):
        return RERANK
    if "text_1" in body or ("query" in body and "items" in body):
        return "/v1/score"
    if "input" in body:
        return "/v1/responses" if generates else EMBEDDINGS
    if "text" in body or "input_ids" in body:
        return "/generate"
    if "content" in body:
        return "/tokenize"
    return "/detokenize" if "tokens" in body else None


def _is_within_limit(value: Any) -> bool:
    try:
        return 0 <= float(value) <= MOST_TOKENS
    except (TypeError, ValueError):
        return True  # no number: the server will say so


def _settings_of(body: Body) -> list[Body]:
    """The body, and the sampling settings that native routes keep one level down."""
    inner = body.get("sampling_params")
    return [
        body,
        *(each for each in (inner if isinstance(inner, list) else [inner]) if isinstance(each, dict)),
    ]


def _strings(value: Any, name: str) -> Iterator[tuple[str, str]]:
    """Every string with the two keys that lead to it. A schema only describes data, so it is left out."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, name)
    elif isinstance(value, dict) and value.get("type") != "tool_use":
        parent = name.rpartition(".")[2]
        for key, item in value.items():
            if key not in _SCHEMAS:
                yield from _strings(item, f"{parent}.{key}" if parent else str(key))
