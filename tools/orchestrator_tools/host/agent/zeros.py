"""Finds long runs of zeros in a large file, from evenly spread samples."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor

from .base import existing
from .reading import open_regular

PIECE = 4096
MOST_RUNS = 16


def runs(path: str, stride: int) -> list[tuple[int, int]] | None:
    """Where each begins and ends. None if there are so many that zeros are what the file holds."""
    with open_regular(existing(path)) as file:
        size = os.fstat(file.fileno()).st_size

        def piece(at: int) -> bytes:
            return os.pread(file.fileno(), PIECE, at)

        def is_zero(at: int) -> bool:
            return 0 <= at < size and not piece(at).strip(b"\0")

        def last_zero(inside: int, outside: int) -> int:
            """The piece at the run's edge, by halving."""
            while abs(outside - inside) > PIECE:
                middle = (inside + outside) // 2 // PIECE * PIECE
                inside, outside = (middle, outside) if is_zero(middle) else (inside, middle)
            return inside

        starts = range(0, size, stride)
        with ThreadPoolExecutor(16) as pool:  # each may be a seek on a slow or distant disk
            hits = {at for at, zero in zip(starts, pool.map(is_zero, starts)) if zero}
        firsts = sorted(at for at in hits if at - stride not in hits)
        lasts = sorted(at for at in hits if at + stride not in hits)
        if len(firsts) > MOST_RUNS:
            return None
        found = []
        for first, last in zip(firsts, lasts):
            start, end = last_zero(first, first - stride), last_zero(last, last + stride) + PIECE
            before, after = piece(start - PIECE) if start else b"", piece(end)
            start -= len(before) - len(before.rstrip(b"\0"))
            found.append((start, min(size, end + len(after) - len(after.lstrip(b"\0")))))
        return found
