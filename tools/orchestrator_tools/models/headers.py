"""Reads tensor names, shapes and places from safetensors and GGUF headers."""

import hashlib
import json
import math
import struct
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from orchestrator_tools.errors import ToolError
from orchestrator_tools.host.client import Host

LARGEST_HEADER = 100 << 20
FIRST_READ = 1 << 17
SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
STRING, _ARRAY = 8, 9
# ggml's type number: its name, and the bytes that a block of so many values takes.
_GGML = {
    0: ("F32", 4, 1), 1: ("F16", 2, 1), 2: ("Q4_0", 18, 32), 3: ("Q4_1", 20, 32), 6: ("Q5_0", 22, 32),
    7: ("Q5_1", 24, 32), 8: ("Q8_0", 34, 32), 10: ("Q2_K", 84, 256), 11: ("Q3_K", 110, 256),
    12: ("Q4_K", 144, 256), 13: ("Q5_K", 176, 256), 14: ("Q6_K", 210, 256), 15: ("Q8_K", 292, 256),
    16: ("IQ2_XXS", 66, 256), 17: ("IQ2_XS", 74, 256), 18: ("IQ3_XXS", 98, 256), 19: ("IQ1_S", 50, 256),
    20: ("IQ4_NL", 18, 32), 21: ("IQ3_S", 110, 256), 22: ("IQ2_S", 82, 256), 23: ("IQ4_XS", 136, 256),
    24: ("I8", 1, 1), 25: ("I16", 2, 1), 26: ("I32", 4, 1), 27: ("I64", 8, 1), 28: ("F64", 8, 1),
    29: ("IQ1_M", 56, 256), 30: ("BF16", 2, 1), 34: ("TQ1_0", 54, 256), 35: ("TQ2_0", 66, 256),
    39: ("MXFP4", 17, 32), 40: ("NVFP4", 36, 64), 41: ("Q1_0", 18, 128),
}  # fmt: skip


class Tensor(BaseModel):
    shape: list[int]
    dtype: str


@dataclass(frozen=True)
class Place:
    """Where a GGUF key and its value lie in the file."""

    start: int
    end: int
    kind: int


@dataclass(frozen=True)
class Extent:
    """Where a tensor's values lie."""

    path: str
    start: int
    size: int


@dataclass
class Header:
    tensors: dict[str, Tensor] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    size: int = 0  # the least that the file must hold
    vocabulary: list[str] | None = None
    places: dict[str, Place] = field(default_factory=dict)
    extents: dict[str, Extent] = field(default_factory=dict)
    length: int = 0  # of a GGUF header, without its padding


class _Cursor:
    """Reads on through a file on the host, in ever larger pieces."""

    def __init__(self, host: Host, path: str) -> None:
        self._host, self.path, self._data = host, path, b""
        self.at = 0

    def take(self, count: int) -> bytes:
        if self.at + count > LARGEST_HEADER:
            raise ValueError(f"its header claims more than {LARGEST_HEADER >> 20} MB")
        while len(self._data) < self.at + count:
            wanted = max(FIRST_READ, 4 * len(self._data), self.at + count - len(self._data))
            if not (more := self._host.read(self.path, len(self._data), min(wanted, 8 << 20))):
                raise ValueError("it ends inside its header")
            self._data += more
        self.at += count
        return self._data[self.at - count : self.at]

    def number(self, code: str) -> Any:
        return struct.unpack(f"<{code}", self.take(struct.calcsize(code)))[0]

    def string(self) -> str:
        return self.take(self.number("Q")).decode(errors="replace")

    def value(self, kind: int) -> Any:
        if kind == _ARRAY:
            item = self.number("I")
            return [self.value(item) for _ in range(self.number("Q"))]
        return self.string() if kind == STRING else self.number(SCALARS[kind])


def read_header(host: Host, path: str) -> Header:
    cursor = _Cursor(host, path)
    try:
        return _safetensors(cursor) if path.endswith(".safetensors") else _gguf(cursor)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ToolError(f"{path} is damaged, or is no safetensors or GGUF file: {error}.") from None


def _safetensors(cursor: _Cursor) -> Header:
    entries = json.loads(cursor.take(cursor.number("Q")))
    entries.pop("__metadata__", None)
    tensors = {name: Tensor(shape=entry["shape"], dtype=entry["dtype"]) for name, entry in entries.items()}
    offsets = {name: entry["data_offsets"] for name, entry in entries.items()}
    extents = {
        name: Extent(cursor.path, cursor.at + start, end - start) for name, (start, end) in offsets.items()
    }
    return Header(
        tensors, size=cursor.at + max((end for _, end in offsets.values()), default=0), extents=extents
    )


def _gguf(cursor: _Cursor) -> Header:
    if cursor.take(4) != b"GGUF" or cursor.number("I") not in (2, 3):
        raise ValueError("it does not begin as GGUF version 2 or 3")
    tensor_count, key_count = cursor.number("Q"), cursor.number("Q")
    metadata, places = {}, {}
    for _ in range(key_count):
        start, key, kind = cursor.at, cursor.string(), cursor.number("I")
        metadata[key] = cursor.value(kind)
        places[key] = Place(start, cursor.at, kind)
    header, end = Header(vocabulary=metadata.get("tokenizer.ggml.tokens"), places=places), 0
    header.metadata = {k: v for k, v in metadata.items() if not isinstance(v, list) or len(v) <= 16}
    spans = {}
    for _ in range(tensor_count):
        name, shape = cursor.string(), [cursor.number("Q") for _ in range(cursor.number("I"))]
        kind, offset = cursor.number("I"), cursor.number("Q")
        dtype, block_bytes, block = _GGML.get(kind, (f"ggml type {kind}", 0, 1))
        header.tensors[name] = Tensor(shape=shape[::-1], dtype=dtype)  # GGUF lists the fastest axis first
        size = math.prod(shape) // block * block_bytes
        end = max(end, offset + size)
        spans[name] = offset, size or math.prod(shape) // 8  # no type has under a bit a value
    header.size, header.length = cursor.at + end, cursor.at
    first = cursor.at + -cursor.at % (metadata.get("general.alignment") or 32)
    header.extents = {
        name: Extent(cursor.path, first + offset, size) for name, (offset, size) in spans.items()
    }
    return header


def vocabulary_digest(tokens: list[str]) -> str:
    return hashlib.sha256(json.dumps(tokens).encode()).hexdigest()[:16]
