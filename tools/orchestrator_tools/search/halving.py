"""Finds the smallest part of a list that still has some effect, in few trials."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

T = TypeVar("T")
FEW = 4  # so few items seldom hold two that are needed

Works = Callable[[list[T]], bool | None]
"""Whether these items are enough. None means that the trial went wrong in some other way."""


def smallest(items: Sequence[T], works: Works[T], *, too_few: int = 0) -> list[T]:
    """A part of `items` that works, and from which nothing can be left out. It keeps their order.

    All of `items` must be known to work, and the first `too_few` of them known not to. One needed item
    among n takes about log2(n) trials or one more, of which the last is that item alone.
    Put the likeliest first.
    """

    @cache
    def works_at(*positions: int) -> bool | None:
        return works([items[at] for at in positions])

    def trial(positions: list[int]) -> bool | None:
        return works_at(*sorted(positions))

    needed: list[int] = []
    doubtful: list[int] = []
    enough = len(items)
    without: bool | None = False
    while enough:
        # With what is needed so far, the first `enough` items work and the first `too_few` do not.
        while enough - too_few > 1:
            if enough - too_few == 2 and not needed and len(items) <= FEW:
                # Trying the last two alone saves a trial if one item is enough, and wastes one if not.
                alone = next((at for at in (too_few, too_few + 1) if trial([at])), None)
                if alone is not None:
                    return [items[alone]]
            middle = (too_few + enough) // 2
            if result := trial([*range(middle), *needed]):
                enough = middle
            else:
                too_few, without = middle, result
        enough -= 1
        needed.append(enough)
        if without is None:
            doubtful.append(enough)
        if not enough or (without := trial(needed)):
            break
        too_few = 0

    # An item may only have seemed needed, because the trial without it broke for another reason.
    for position in doubtful:
        rest = [at for at in needed if at != position]
        if rest and trial(rest):
            needed = rest
    return [items[at] for at in sorted(needed)]
