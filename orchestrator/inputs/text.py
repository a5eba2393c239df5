"""A saved file as clean text, whatever its encoding, line ends and wrapping."""

import re
from pathlib import Path

import chardet

from orchestrator_tools.errors import UserError, did_you_mean

LARGEST_YAML = 128 << 10
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_INVISIBLE = "\u200b\ufeff\u2060\x1a"


def read_text(path: Path, largest: int = LARGEST_YAML) -> str:
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(largest + 1)
    except OSError as error:
        nearby = [each.name for each in path.parent.glob("*")][:200] if not path.exists() else []
        hint = did_you_mean(path.name, nearby) if nearby else ""
        raise UserError(
            f"Cannot read {path}: {error.strerror}.{hint * ('mean' in hint) or ' Check the path.'}"
        ) from None
    if len(data) > largest:
        limit = f"{largest >> 20} MB" if largest >> 20 else f"{largest >> 10} KB"
        raise UserError(f"{path} is larger than the limit of {limit}. Is it the right file?")
    text = _decode(data).replace("\r\n", "\n").replace("\r", "\n")
    for character in _INVISIBLE:
        text = text.replace(character, "")
    if "\0" in text:
        raise UserError(f"{path} is not a text file. Save it as UTF-8.")
    return _unfenced(text)


def _unfenced(text: str) -> str:
    """Text pasted from a chat comes inside a Markdown fence. Its lines keep their numbers."""
    if not re.match(r"\s*```\w*[^\S\n]*\n", text):
        return text
    rest = text.strip().partition("\n")[2]
    if rest.endswith("```") and rest.count("\n```") == 1:
        return text[: text.index("```")] + "\n" + rest[:-3]
    return text


def _decode(data: bytes) -> str:
    # It names no encoding for text with control characters, such as a pasted colour code.
    encoding = chardet.detect(data, include_encodings=ENCODINGS, max_bytes=len(data) + 1)["encoding"]
    return data.decode(encoding or "utf-8", errors="replace")
