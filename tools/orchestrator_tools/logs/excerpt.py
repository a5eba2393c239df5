"""The blocks of a log that are worth reading. A small log is kept whole."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

BLOCK_BYTES = 128 << 10
KEPT = 6  # blocks from each of: the start, the first trouble, the last trouble and the end
# Each word costs a pass over the whole log, and a long word a quicker one.
_TROUBLE = (b"Traceback (most", b"GGML_ASSERT", b" error: ", b"terminate called", b"Watchdog ")
_DEATH = (b"hit an exception", b"a fatal error", b"failed to start", b"GGML_ASSERT", b"terminate called")
_START = (b"server_args=", b"API server version", b"non-default args", b"system_info: n_threads")


class Block(NamedTuple):
    first_line: int
    offset: int
    data: bytes


def excerpt(chunks: Iterable[bytes]) -> list[Block]:
    """Errors repeat after their cause, so the latest start's first trouble and first death are kept."""
    opening: list[Block] = []
    first_trouble: list[Block] = []
    first_death: list[Block] = []
    last_trouble: deque[Block] = deque(maxlen=KEPT)
    end: deque[Block] = deque(maxlen=KEPT)
    follows_trouble = False
    for block in _whole_lines(chunks):
        if first_trouble and any(word in block.data for word in _START):
            opening, first_trouble, first_death = [], [], []
        if len(opening) < KEPT:
            opening.append(block)
        troubled = any(word in block.data for word in _TROUBLE)
        if troubled or follows_trouble:  # a traceback may run on into the next block
            last_trouble.append(block)
            if len(first_trouble) < KEPT:
                first_trouble.append(block)
            if len(first_death) < 2 and (first_death or any(word in block.data for word in _DEATH)):
                first_death.append(block)
        follows_trouble = troubled
        end.append(block)
    kept = {block.offset: block for block in (*opening, *first_trouble, *first_death, *last_trouble, *end)}
    return [kept[offset] for offset in sorted(kept)]


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[Block]:
    number, offset, rest = 1, 0, b""
    for chunk in chunks:
        data = rest + chunk
        cut = data.rfind(b"\n") + 1 or len(data)
        data, rest = data[:cut], data[cut:]
        yield Block(number, offset, data)
        number += data.count(b"\n")
        offset += cut
    if rest:
        yield Block(number, offset, rest)
