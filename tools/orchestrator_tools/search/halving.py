"""Finds the smallest part of a list that still has some effect, in few trials."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
FEW = 4  # so few items seldom hold two that are needed

Works = Callable[[list[T]], bool | None]
"""Whether these items are enough. None means that the trial went wrong in some other way."""


def boundary(too_few: int, enough: int, works: Callable[[int], bool | None]) -> tuple[int, int]:
    """Halves the gap between a count that does not work and one that does. Returns the closest two.

    They are neighbours, unless every trial between them went wrong.
    """
    between = list(range(too_few + 1, enough))
    while between:
        middle = between.pop((len(between) - 1) // 2)
        result = works(middle)
        if result:
            enough = middle
        elif result is not None:
            too_few = middle
        between = [count for count in between if too_few < count < enough]
    return too_few, enough


def smallest(items: Sequence[T], works: Works[T], *, too_few: int = 0) -> list[T]:
    """A part of `items` that works, and from which nothing can be left out. It keeps their order.

    All of `items` must be known to work, and the first `too_few` of them known not to. One needed item
    among n takes about log2(n) trials or one more, of which the last is that item alone.
    Put the likeliest first.
    """
    results: dict[frozenset[int], bool | None] = {}

    def trial(positions: list[int]) -> bool | None:
        if (key := frozenset(positions)) not in results:
            results[key] = works([items[at] for at in sorted(positions)])
        return results[key]

    needed: list[int] = []
    doubtful: list[int] = []
    enough = len(items)

    def works_with_first(count: int) -> bool:
        return bool(trial([*range(count), *needed]))

    if enough <= FEW and enough - too_few > 2:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if works_with_first(middle) else (middle, enough)
    if len(items) <= FEW and enough - too_few == 2:
        # Trying the last two alone saves a trial if one item is enough, and wastes one if not.
        for at in (too_few, too_few + 1):
            if trial([at]):
                return [items[at]]

    while enough:
        # With what is needed so far, the first `enough` items work and the first `too_few` do not.
        _, enough = boundary(too_few, enough, works_with_first)
        enough -= 1
        if results.get(frozenset([*range(enough), *needed]), False) is None:
            doubtful.append(enough)
        needed.append(enough)
        if not enough or trial(needed):
            break
        too_few = 0

    # An item may only have seemed needed, because the trial without it broke for another reason.
    for position in doubtful:
        rest = [at for at in needed if at != position]
        if rest and trial(rest):
            needed = rest
    return [items[at] for at in sorted(needed)]
