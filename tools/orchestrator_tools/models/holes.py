"""Finds what a download that was resumed wrongly leaves: a file of the right size, with zeros in its weights.

Sound weights have zeros too, in padding and pruned experts. Those are whole rows or columns, and a hole
knows neither.
"""

import math

from orchestrator_tools.context import Context
from orchestrator_tools.models.comparison import Contents

MOST_SAMPLES = 8192  # however large the model
SHORTEST = 256 << 10
PADDED = 0.9  # of the bytes. Half are zero in 32-bit weights that were made from 16.
MINUS = 0x80  # the upper byte of -0.0, which is what a weight times zero may be
SLACK = 8  # bytes beside a row of zeros that may be zero by chance


def holes_in(context: Context, contents: Contents) -> list[str]:
    total = sum(extent.size for extent in contents.extents.values())
    stride = SHORTEST * max(1, math.ceil(total / MOST_SAMPLES / SHORTEST))
    found = []
    for path in sorted({extent.path for extent in contents.extents.values()}):
        for start, end in context.host.runs_of_zeros(path, stride) or []:
            names = [
                name
                for name, each in contents.extents.items()
                if each.path == path and each.start < end and start < each.start + each.size
            ]
            edges = (_cuts_a_row(context, contents, names, at, begins=at == start) for at in (start, end))
            if end - start >= SHORTEST and any(edges):
                more = f" and {len(names) - 1} more" if names[1:] else ""
                size = f"{(end - start) / (1 << 20):.1f} MiB"
                found.append(f"{path} has {size} of zeros from byte {start}, in {names[0]}{more}")
    return found


def _cuts_a_row(context: Context, contents: Contents, names: list[str], at: int, *, begins: bool) -> bool:
    """Where the nearest whole row has weights. Padded columns are zero there too."""
    for name in names:
        extent, tensor = contents.extents[name], (contents.tensors or {}).get(name)
        if tensor and extent.start < at < extent.start + extent.size:
            row = max(1, extent.size // max(1, math.prod(tensor.shape[:-1])))
            into = (at - extent.start) % row
            start, length = (at - row, row - into) if begins else (at - into + row, into)
            if not (SLACK < into < row - SLACK and 0 <= start - extent.start <= extent.size - length):
                return False
            beside = context.host.read(extent.path, start, length)
            return beside.count(0) + beside.count(MINUS) < PADDED * length
    return False
