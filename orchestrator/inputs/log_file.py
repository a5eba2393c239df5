"""A log of any size as chunks of UTF-8, from a file or standard input, compressed or not."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from orchestrator_tools.errors import UserError
from orchestrator_tools.logs.excerpt import BLOCK_BYTES

_OTHER_FORMATS = {b"PK\3\4": "a zip archive", b"\x28\xb5\x2f\xfd": "compressed with zstd"}


def chunks_of(name: str) -> Iterator[bytes]:
    """`-` is standard input."""
    shown = "Standard input" if name == "-" else name
    try:
        with open(sys.stdin.fileno() if name == "-" else Path(name).expanduser(), "rb") as file:
            yield from _as_utf8(_unpacked(file, shown), shown)
    except (OSError, lzma.LZMAError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise UserError(
            f"Cannot read {shown}: {reason}. Give the path of a log, or - to paste one."
        ) from None


def _unpacked(file: io.BufferedReader, shown: str) -> Iterator[bytes]:
    magic = file.peek(6)
    if magic[:4] in _OTHER_FORMATS:
        raise UserError(f"{shown} is {_OTHER_FORMATS[magic[:4]]}. Unpack it, and pipe it to `explain -`.")
    stream: io.BufferedIOBase = file
    if magic.startswith(b"\x1f\x8b"):
        stream = gzip.GzipFile(fileobj=file)
    elif magic.startswith(b"\xfd7zXZ"):
        stream = lzma.LZMAFile(file)  # noqa: SIM115 (closing `file` is enough)
    elif magic.startswith(b"BZh") and magic[4:6] == b"1A":
        stream = bz2.BZ2File(file)
    pending = b""
    with suppress(EOFError):  # an archive that was cut short still holds the log up to there
        while piece := stream.read1(BLOCK_BYTES):
            pending += piece
            if len(pending) >= BLOCK_BYTES:
                yield pending
                pending = b""
    yield pending


def _as_utf8(chunks: Iterator[bytes], shown: str) -> Iterator[bytes]:
    first = next(chunks)
    chunks = chain([first], chunks)
    if encoding := _wide_encoding(first):
        chunks = (text.encode() for text in codecs.iterdecode(chunks, encoding, errors="replace"))
    elif _is_binary(first):
        raise UserError(f"{shown} is not a text file. Give the server's log.")
    ends_lines_with_cr = b"\r" in first and b"\n" not in first
    for chunk in chunks:
        yield chunk.replace(b"\r", b"\n") if ends_lines_with_cr else chunk


def _wide_encoding(head: bytes) -> str | None:
    """PowerShell's `>` writes UTF-16."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = head[0:16:2], head[1:16:2]
    if len(odd) == 8 and not any(odd) and all(even):
        return "utf-16-le"
    if len(odd) == 8 and not any(even) and all(odd):
        return "utf-16-be"
    return None


def _is_binary(head: bytes) -> bool:
    """Runs of NUL are no sign: a log that was truncated under its writer begins with one."""
    sample = head.lstrip(b"\0")[:4096]
    controls = sum(byte < 7 or 14 <= byte < 27 for byte in sample.rstrip(b"\0"))
    return controls > max(8, len(sample) // 20)
