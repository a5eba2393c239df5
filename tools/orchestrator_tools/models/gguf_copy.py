"""A copy of a GGUF file with other metadata. The host pieces it together, so no weight crosses the link."""

import json
import math
import shlex
import struct
from typing import Any

from pydantic import BaseModel

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Preview, Verification
from orchestrator_tools.engines.shards import all_shards
from orchestrator_tools.errors import ToolError, did_you_mean
from orchestrator_tools.host.values import FileInfo
from orchestrator_tools.models.headers import SCALARS, STRING, Header, read_header

UINT32, FLOAT32, BOOL = 4, 6, 7
KEY_COUNT_AT, FIRST_KEY_AT = 16, 24
MOST_NEW_BYTES = 24_000  # they are written into one command, at four characters a byte
COPY_TIMEOUT_S = 3600
HUGGING_FACE_NAMES = {"rope_theta": "rope.freq_base", "max_position_embeddings": "context_length"}


class GgufCopy(BaseModel):
    pieces: list[tuple[int, int] | str]  # a range of the source, or new bytes in hexadecimal
    metadata: dict[str, Any]  # what is changed; null is removed
    size: int


def plan(context: Context, source: FileInfo, to: str, wanted: dict[str, Any]) -> tuple[Preview, GgufCopy]:
    if len(all_shards(source.path.rpartition("/")[2])) > 1:
        raise ToolError(f"{source.path} is one part of a split GGUF. Merge the parts with llama-gguf-split.")
    header = read_header(context.host, source.path)
    if not header.places:
        raise ToolError(f"{source.path} is no GGUF file. Give the model's folder.")
    metadata = {_key(header, name): value for name, value in wanted.items()}
    if "general.alignment" in metadata:
        raise ToolError("general.alignment says where the weights lie, so it cannot be changed.")
    pieces = _pieces(header, metadata, source.size)
    size = sum(map(_length, pieces))
    if sum(_length(piece) for piece in pieces if isinstance(piece, str)) > MOST_NEW_BYTES:
        raise ToolError(f"The new values may take {MOST_NEW_BYTES} bytes at most.")
    if context.host.free_bytes(to) < 1.1 * size:
        raise ToolError(f"The disk of {to} has no room for {size >> 20} MB. Name a place on another disk.")
    lines = []
    for key, value in metadata.items():
        lines += [f"- {key} = {json.dumps(header.metadata.get(key))}"] if key in header.places else []
        lines += [] if value is None else [f"+ {key} = {json.dumps(value)}"]
    preview = Preview(
        summary=f"Copy {source.path} to {to} ({size >> 20} MB) with other metadata",
        diff="\n".join(lines),
        touches=[to],
    )
    return preview, GgufCopy(pieces=pieces, metadata=metadata, size=size)


def _key(header: Header, name: str) -> str:
    """A key may be given as model_inspect shows it. A new one must be given in full."""
    architecture = header.metadata.get("general.architecture")
    forms = [name, f"{architecture}.{HUGGING_FACE_NAMES.get(name, name)}", f"tokenizer.ggml.{name}"]
    if known := next((form for form in forms if form in header.places), None):
        return known
    if name.startswith((f"{architecture}.", "tokenizer.", "general.")):
        return name
    raise ToolError(f"The file has no key {name!r}.{did_you_mean(forms[1], header.places)}")


def _pieces(header: Header, metadata: dict[str, Any], size: int) -> list[tuple[int, int] | str]:
    """Tensors are placed from the end of the padded header, so the header may change its length."""
    keys = {*header.places, *metadata} - {key for key, value in metadata.items() if value is None}
    pieces: list[tuple[int, int] | str] = [(0, KEY_COUNT_AT), struct.pack("<Q", len(keys)).hex()]
    at = FIRST_KEY_AT
    for key, place in header.places.items():
        if key in metadata:
            pieces += [(at, place.start), _entry(key, metadata[key], place.kind)]
            at = place.end
    keys_end = max(place.end for place in header.places.values())
    added = [_entry(key, value, None) for key, value in metadata.items() if key not in header.places]
    pieces += [(at, keys_end), *added, (keys_end, header.length)]
    alignment = header.metadata.get("general.alignment", 32)
    padding = -sum(map(_length, pieces)) % alignment
    weights_at = header.length + -header.length % alignment
    pieces += ["00" * padding, (weights_at, size)]
    return [piece for piece in pieces if _length(piece) > 0]


def _length(piece: tuple[int, int] | str) -> int:
    return len(piece) // 2 if isinstance(piece, str) else piece[1] - piece[0]


def _entry(key: str, value: Any, kind: int | None) -> str:
    """A key keeps its type, since llama.cpp refuses any other."""
    if value is None:
        return ""
    if kind is None:
        kind = {bool: BOOL, int: UINT32, float: FLOAT32, str: STRING}.get(type(value), -1)
    if kind == STRING and isinstance(value, str):
        return (_string(key) + struct.pack("<I", kind) + _string(value)).hex()
    if kind in SCALARS and isinstance(value, int | float) and isinstance(value, bool) == (kind == BOOL):
        is_whole = SCALARS[kind] not in "fd" and float(value).is_integer()
        try:
            return (
                _string(key) + struct.pack(f"<I{SCALARS[kind]}", kind, int(value) if is_whole else value)
            ).hex()
        except (struct.error, OverflowError):
            pass
    raise ToolError(
        f"{key} cannot take {value!r}. Give a number, truth value or text of the kind that it has."
    )


def _string(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def write(context: Context, source: str, to: str, copy: GgufCopy) -> None:
    steps = []
    for piece in copy.pieces:
        if isinstance(piece, str):
            steps.append("printf '" + "".join(f"\\{byte:03o}" for byte in bytes.fromhex(piece)) + "'")
        else:
            steps.append(f'head -c {piece[1]} "$1" | tail -c +{piece[0] + 1}')
    script = f'set -eC; mkdir -p "$(dirname "$2")"; {{ {"; ".join(steps)}; }} > "$3"; mv -n "$3" "$2"'
    command = ["sh", "-c", script, "sh", source, to, _unfinished(to)]
    done = context.host.run(command, timeout_s=COPY_TIMEOUT_S, repeatable=False)
    if done.code != 0:
        raise ToolError(f"The copy failed: {done.stderr.strip()[-300:]}")


def check(context: Context, to: str, copy: GgufCopy) -> Verification:
    info = context.host.stat(to)
    if info is None or info.size != copy.size:
        return Verification(ok=False, detail=f"{to} is missing, or is not {copy.size} bytes long.")
    found = read_header(context.host, to).metadata
    for key, value in copy.metadata.items():
        is_close = isinstance(found.get(key), float) and math.isclose(found[key], value, rel_tol=1e-6)
        if found.get(key) != value and not is_close:
            return Verification(ok=False, detail=f"In {to}, {key} is {found.get(key)!r}.")
    return Verification(ok=True, detail="The copy has the new metadata, and the original is untouched.")


def remove(context: Context, to: str, copy: GgufCopy) -> None:
    if context.host.stat(to) and not check(context, to, copy).ok:
        raise ToolError(f"{to} was changed by someone else since, so it was left alone.")
    context.host.run(shlex.join(["rm", "-f", "--", to, _unfinished(to)]))


def _unfinished(to: str) -> str:
    return f"{to}.orchestrator-part"
