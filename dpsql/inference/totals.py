"""Make noisy counts and sums add up to their totals. Done after the noise, so it cannot leak."""

import math
from collections.abc import Sequence
from itertools import accumulate

from dpsql.privacy.range import Range

Partition = Sequence[Sequence[int]]  # the cells in each part


def reconciled(
    cells: Sequence[float], levels: Sequence[Partition], possible: Range, *, whole: bool
) -> list[float]:
    """Cells of a possible sign that add up to the noisy total, which is unbiased.

    Raising each negative cell to 0 would inflate the total. Instead the total is shared out from
    the top down, through `levels`, each of which cuts up the parts of the one before.
    """
    if possible.high <= 0 and possible.low < 0:
        return [-x for x in reconciled([-x for x in cells], levels, Range(low=0), whole=whole)]
    total = max(math.fsum(cells), possible.low)
    shares: list[float] = [round(total) if whole else total]
    parent = dict.fromkeys(range(len(cells)), 0)
    for parts in (*levels, [[cell] for cell in range(len(cells))]):
        children: dict[int, list[int]] = {}
        for number, part in enumerate(parts):
            if part:
                children.setdefault(parent[part[0]], []).append(number)
        above, shares = shares, [0] * len(parts)
        for owner, numbers in children.items():
            sums = [math.fsum(cells[cell] for cell in parts[number]) for number in numbers]
            found = _projected(sums, above[owner], signed=possible.low < 0)
            found = _rounded(found, int(above[owner])) if whole else found
            for number, share in zip(numbers, found, strict=True):
                shares[number] = share
        parent = {cell: number for number, part in enumerate(parts) for cell in part}
    return shares


def _projected(values: list[float], total: float, *, signed: bool) -> list[float]:
    """The nearest values that add up to the total, and unless `signed` are not negative."""
    if signed:
        excess = (math.fsum(values) - total) / len(values)
        return [value - excess for value in values]
    tops = accumulate(sorted(values, reverse=True))
    excess = max((top - total) / size for size, top in enumerate(tops, 1))
    return [max(value - excess, 0) for value in values]


def _rounded(values: list[float], total: int) -> list[float]:
    """Integers that add up to the total, by largest remainder."""
    found: list[float] = [math.floor(value) for value in values]
    order = sorted(range(len(values)), key=lambda i: found[i] - values[i])
    for i in order[: max(total - int(sum(found)), 0)]:
        found[i] += 1
    # Floats beyond 2⁵³ miss the total by more than their remainders.
    found[max(order, key=lambda i: abs(found[i]))] += total - sum(found)
    return found
