"""A file of the user's own prompts."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import tee
from pathlib import Path
from typing import Any

from orchestrator.inputs.document import Document
from orchestrator.inputs.prompt_records import is_chat, prompt_of
from orchestrator.inputs.prompt_tables import has_header, table_records
from orchestrator.inputs.text import read_text
from orchestrator_tools.errors import UserError
from orchestrator_tools.measures.own_prompts import OwnPrompt

LARGEST_PROMPTS = 64 << 20
_BETWEEN_VALUES = re.compile(r"(?>(?:[\s,]+|(?:#|//).*)*)")
_OPENS_AS_JSON = re.compile(r'\s*+(?>(?:\[\s*+)*)\{\s*+"|\s*+\[\s*+"')
_LIST_NAMES = ("prompts", "data", "questions", "examples", "requests")


def read_prompts(path: Path) -> list[OwnPrompt]:
    """One a line; or a table, JSON, JSON Lines or YAML."""
    ahead, records = tee(records_in(path))
    if all(is_chat([record]) for _, record in ahead):  # one message a line
        messages = [record for _, record in records]
        records = iter([(str(path), messages)] if messages else [])
    del ahead  # or it would keep every record of a large file
    prompts = [prompt for where, record in records if (prompt := prompt_of(record, where))]
    if not prompts:
        raise UserError(f"{path} holds no prompts. Write one on each line.")
    return prompts


def records_in(path: Path) -> Iterable[tuple[str, Any]]:
    """Each record, after the place that an error would name."""
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        return _listed(Document.parse(read_text(path), str(path)).data, str(path))
    text = read_text(path, LARGEST_PROMPTS)
    if suffix in (".json", ".jsonl", ".ndjson") or _is_json(text):
        return _json_records(text, path)
    if suffix in (".csv", ".tsv") or has_header(text):
        return table_records(text, path)
    return [(f"{path}:{at}", line.strip()) for at, line in enumerate(text.split("\n"), 1) if line.strip()]


def _is_json(text: str) -> bool:
    return bool(_OPENS_AS_JSON.match(text)) and text.rstrip().endswith(("}", "]"))


def _listed(data: Any, where: str) -> list[tuple[str, Any]]:
    if isinstance(data, dict):
        data = next((data[name] for name in _LIST_NAMES if isinstance(data.get(name), list)), data)
    if not isinstance(data, list) or is_chat(data):
        return [(where, data)]
    return [(f"{where}, entry {at}", item) for at, item in enumerate(data, 1)]


def _json_records(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    """One value or many, whatever the file's name says, with comment lines between them."""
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
        yield from _listed(value, f"{path}:{line}")
