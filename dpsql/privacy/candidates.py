"""The round numbers among which a quantile is sought."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import count

from dpsql.privacy.accounting import exact
from dpsql.privacy.range import Range

SECOND = Fraction(1, 86400)  # moments are counted in days
_SECONDS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200)


@dataclass(frozen=True)
class Spacing:
    """What a value's type says of the values that it can have."""

    finest: Fraction = Fraction(0)  # each is a multiple of this, unless it is 0
    days: bool = False  # it is a moment, so parts of 1 are round as hours, minutes and seconds


@dataclass(frozen=True)
class CandidateGrid:
    """Marks at the multiples of `step`, from first × step to last × step."""

    step: Fraction
    first: int
    last: int

    @property
    def marks(self) -> int:
        return self.last - self.first + 1


def candidate_grid(values: Range, spacing: Spacing, most: float = math.inf) -> CandidateGrid:
    """The finest grid over the values with about `most` marks or fewer, each exact in a float."""
    least = max((values.high - values.low) / most, (values.magnitude or 1) / 2**52, 1e-100)
    needed = max(exact(least), spacing.finest)
    step = next(step for step in _steps(needed, spacing) if step >= needed)
    return CandidateGrid(step, round(exact(values.low) / step), round(exact(values.high) / step))


def _steps(near: Fraction, spacing: Spacing) -> Iterator[Fraction]:
    """Round steps in rising order, from one that is at most `near`."""
    if spacing.days and near < 1:
        yield from (digit * SECOND / 10**power for power in range(6, 0, -1) for digit in (1, 2, 5))
        yield from (seconds * SECOND for seconds in _SECONDS)
        near = Fraction(1)
    for power in count(math.floor(math.log10(near))):
        yield from (digit * Fraction(10) ** power for digit in (1, 2, 5))
