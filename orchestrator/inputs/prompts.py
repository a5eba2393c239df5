"""A file of the user's own prompts."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from orchestrator.inputs.document import Document
from orchestrator.inputs.text import read_text
from orchestrator_tools.errors import UserError

LARGEST_PROMPTS = 4 << 20
_BETWEEN_VALUES = re.compile(r"(?:[\s,]+|(?:#|//).*)*+")


def read_prompts(path: Path) -> list[str]:
    """One a line; or JSON, JSON Lines or YAML, holding strings or objects with a prompt."""
    text, suffix = read_text(path, LARGEST_PROMPTS), path.suffix.lower()
    lines = [(f"{path}:{at}", line.strip()) for at, line in enumerate(text.split("\n"), 1) if line.strip()]
    items: Sequence[tuple[str, Any]] = lines
    if suffix in (".yaml", ".yml"):
        items = _listed(Document.parse(read_text(path), str(path)).data, path)
    elif suffix in (".json", ".jsonl", ".ndjson") or all(line.startswith('{"') for _, line in lines):
        items = _json_items(text, path)
    prompts = [_prompt(item, where) for where, item in items]
    if not prompts:
        raise UserError(f"{path} holds no prompts. Write one on each line.")
    return prompts


def _listed(data: Any, path: Path) -> list[tuple[str, Any]]:
    data = data.get("prompts", data) if isinstance(data, dict) else data
    items = data if isinstance(data, list) else [data]
    return [(f"{path}, entry {at}", item) for at, item in enumerate(items, 1)]


def _json_items(text: str, path: Path) -> list[tuple[str, Any]]:
    """One value or many, whatever the file's name says, with comment lines between them."""
    items: list[tuple[str, Any]] = []
    decoder, line, end, previous = json.JSONDecoder(), 1, 0, 0
    while (start := _BETWEEN_VALUES.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, previous = line + text.count("\n", previous, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            advice = "Use straight double quotes, and no comma before a closing bracket."
            raise UserError(f"{path}:{error.lineno}: this is not JSON: {error.msg}. {advice}") from None
        except (RecursionError, ValueError):
            raise UserError(f"{path}:{line}: this is nested too deeply, or too long a number.") from None
        several = isinstance(value, list) or (isinstance(value, dict) and "prompts" in value)
        items += _listed(value, path) if several else [(f"{path}:{line}", value)]
    return items


def _prompt(item: Any, where: str) -> str:
    if isinstance(item, dict):
        item = item.get("prompt") or item.get("text") or _last_said(item.get("messages"))
    if not isinstance(item, str) or not item.strip():
        raise UserError(
            f"{where}: this is no prompt. Give a string, or an object with `prompt`, `text`, "
            "or `messages` of which one has the role `user`."
        )
    return item


def _last_said(messages: Any) -> Any:
    for message in reversed(messages if isinstance(messages, list) else []):
        if isinstance(message, dict) and str(message.get("role")).strip().lower() == "user":
            content = message.get("content")
            if isinstance(content, list):
                return "\n".join(
                    str(part["text"]) for part in content if isinstance(part, dict) and "text" in part
                )
            return content
    return None
