"""A saved file as clean text, whatever its encoding, line ends and wrapping."""

import codecs
import re
from pathlib import Path

from orchestrator_tools.errors import UserError, did_you_mean

LARGEST_YAML = 128 << 10
_INVISIBLE = str.maketrans({"\u200b": "", "\ufeff": "", "\u2060": "", "\x1a": ""})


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
        raise UserError(f"{path} is larger than the limit of {largest >> 10} KB. Is it the right file?")
    text = _decode(data).replace("\r\n", "\n").replace("\r", "\n").translate(_INVISIBLE)
    if "\0" in text:
        raise UserError(f"{path} is not a text file. Save it as UTF-8.")
    return _unfenced(text)


def _unfenced(text: str) -> str:
    """Text pasted from a chat comes inside a Markdown fence. Its lines keep their numbers."""
    body = text.strip()
    opening, _, rest = body.partition("\n")
    if re.fullmatch(r"```\w*\s*", opening) and rest.endswith("```") and rest.count("\n```") == 1:
        return text[: text.index("```")] + "\n" + rest[:-3]
    return text


def _decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    if len(data) > 3 and 0 in data[:2] and 0 in data[2:4]:
        return data.decode("utf-16-le" if data[0] else "utf-16-be", errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")
