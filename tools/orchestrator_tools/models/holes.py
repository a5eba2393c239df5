"""Finds what a download that was resumed wrongly leaves: a file of the right size, with zeros in its weights.

Sound weights have zeros too, in padding and pruned experts. Those are whole rows, and a hole knows no rows.
"""

import math

from orchestrator_tools.context import Context
from orchestrator_tools.models.comparison import Contents

MOST_SAMPLES = 8192  # however large the model
SHORTEST = 256 << 10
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
            if end - start >= SHORTEST and any(_is_inside_a_row(contents, names, at) for at in (start, end)):
                more = f" and {len(names) - 1} more" if names[1:] else ""
                size = f"{(end - start) / (1 << 20):.1f} MiB"
                found.append(f"{path} has {size} of zeros from byte {start}, in {names[0]}{more}")
    return found


def _is_inside_a_row(contents: Contents, names: list[str], at: int) -> bool:
    for name in names:
        extent, tensor = contents.extents[name], (contents.tensors or {}).get(name)
        if tensor and extent.start < at < extent.start + extent.size:
            row = extent.size // max(1, math.prod(tensor.shape[:-1]))
            return SLACK < (at - extent.start) % max(1, row) < row - SLACK
    return False
