"""Assembles one reply from whatever an OpenAI-compatible endpoint streams."""

import json
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from orchestrator.transcript.events import Request


class EndpointError(Exception):
    def __init__(self, words: str, status: int | None = None, retry_after_s: float | None = None) -> None:
        super().__init__(words)
        self.status, self.retry_after_s = status, retry_after_s


def error_in(body: Any, status: int | None = None) -> EndpointError | None:
    """Nested, flat (SGLang) or in a list (Gemini); with OpenRouter the real words are in `metadata`."""
    body = body[0] if isinstance(body, list) and body else body
    if not isinstance(body, dict):
        return EndpointError(str(body)[:500], status) if status else None
    error = body.get("error") or (body if status or body.get("object") == "error" else None)
    if not isinstance(error, dict):
        return EndpointError(str(error), status) if error else None
    raw = (error.get("metadata") or {}).get("raw")
    code = error.get("code") if isinstance(error.get("code"), str) else None
    kinds = dict.fromkeys(str(kind) for kind in (error.get("type"), code) if kind)
    said = " ".join(str(part) for part in (error.get("message") or error, raw) if part)
    words = " ".join([said[:1000], *(kind[:100] for kind in kinds)])
    return EndpointError(words, status or (error["code"] if isinstance(error.get("code"), int) else None))


def lines(pieces: Iterable[bytes]) -> Iterator[str]:
    """Split as bytes: the SDK's `iter_lines` also breaks at U+2028, which JSON may hold unescaped."""
    rest = b""
    for piece in pieces:
        *whole, rest = (rest + piece).split(b"\n")
        yield from (line.decode(errors="replace") + "\n" for line in whole)
    yield rest.decode(errors="replace")


@dataclass
class Assembly:
    message: dict[str, Any] = field(default_factory=dict)
    calls: list[dict[str, Any]] = field(default_factory=list)
    usage: dict[str, Any] = field(default_factory=dict)
    finish_reason: str | None = None
    _by_index: dict[int, dict[str, Any]] = field(default_factory=dict)

    def add(self, chunk: Any) -> str:
        """Takes a stream's chunk or a whole completion, and returns its new text."""
        if error := error_in(chunk):
            raise error
        if not isinstance(chunk, dict):
            raise EndpointError(f"it sent {str(chunk)[:100]!r}, which is no chat completion", 400)
        self.usage = chunk.get("usage") or self.usage  # some send running totals, so never add
        choice: dict[str, Any] = next(iter(chunk.get("choices") or []), {})
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        if self.finish_reason == "error":
            raise error_in(choice) or EndpointError("the reply ended in an error")
        delta = dict(choice.get("delta") or choice.get("message") or {})
        for call in delta.pop("tool_calls", None) or []:
            self._add_call(dict(call))
        if isinstance(delta.get("reasoning_details"), list):
            for fragment in delta.pop("reasoning_details"):
                _add_reasoning(self.message.setdefault("reasoning_details", []), fragment)
        delta.pop("role", None)
        _merge(self.message, delta)
        return delta["content"] if isinstance(delta.get("content"), str) else ""

    def _add_call(self, piece: dict[str, Any]) -> None:
        index, function = piece.pop("index", None), dict(piece.pop("function", None) or {})
        call = self._by_index.get(index) if index is not None else next(reversed(self.calls), None)
        another = function.get("name") and (
            index is None or (call and piece.get("id") not in (None, "", call.get("id")))
        )
        if call is None or another:
            call = {"function": {}}
            self.calls.append(call)
        if index is not None:
            self._by_index[index] = call
        call.update({key: value for key, value in piece.items() if value})
        if function.get("name") == call["function"].get("name"):
            function.pop("name", None)  # some repeat it in every piece
        _merge(call["function"], function)

    def finish(self, used_ids: set[str]) -> tuple[dict[str, Any], list[Request]]:
        """The message to send back later, vendor fields and all, and its calls."""
        requests = []
        for call in self.calls:
            if not isinstance(call.get("id"), str) or call["id"] in used_ids:
                call["id"] = f"call_{secrets.token_hex(8)}"
            used_ids.add(call["id"])
            function, given = call["function"], call["function"].get("arguments") or {}
            requests.append(Request(id=call["id"], name=str(function.get("name") or ""), arguments=given))
            call["type"], function["arguments"] = "function", _valid_json(given)
            function.setdefault("name", "")
        calls = {"tool_calls": self.calls} if self.calls else {}
        return {"role": "assistant", "content": "", **self.message, **calls}, requests


def _add_reasoning(blocks: list[Any], fragment: Any) -> None:
    """OpenRouter streams a block in fragments that share an index, and its signature covers the whole."""
    block = next((each for each in reversed(blocks) if _continues(each, fragment)), None)
    if block is None:
        blocks.append(dict(fragment) if isinstance(fragment, dict) else fragment)
        return
    for key, value in fragment.items():
        if key in ("text", "summary", "data") and isinstance(value, str):
            block[key] = (block.get(key) or "") + value
        elif value or key not in block:
            block[key] = value


def _continues(block: Any, fragment: Any) -> bool:
    if not (isinstance(block, dict) and isinstance(fragment, dict)) or fragment.get("index") is None:
        return False
    differs = any(
        block.get(key) and fragment.get(key) and block[key] != fragment[key] for key in ("type", "id")
    )
    return block.get("index") == fragment["index"] and not differs


def _merge(whole: dict[str, Any], piece: dict[str, Any]) -> None:
    for key, value in piece.items():
        if isinstance(value, str | list) and type(whole.get(key)) is type(value):
            whole[key] = whole[key] + value
        elif value is not None and (value or not whole.get(key)):
            whole[key] = value


def _valid_json(arguments: Any) -> str:
    """Broken JSON in the history makes some servers refuse every later request."""
    if not isinstance(arguments, str):
        return json.dumps(arguments if isinstance(arguments, dict) else {})
    try:
        return arguments if isinstance(json.loads(arguments, parse_constant=int), dict) else "{}"
    except (ValueError, RecursionError):  # `int` refuses NaN, as other parsers do
        return "{}"
