"""A tally is one quantity measured in every group, as integers that share one noise scale.

Each row's value is put on a grid and clipped, which gives one to nine integer terms. A person
whose terms add up to more than `Grid.limit` in absolute value, over all groups, is scaled down to
it. That limit is the tally's L1 sensitivity, whatever the range and the data were. For Gaussian
noise a person may be scaled further, until the length of their terms is `Grid.length` at most.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from fractions import Fraction

from dpsql.errors import InternalError
from dpsql.kernel import calibration
from dpsql.kernel.accountant import Accountant
from dpsql.privacy.range import Range
from dpsql.privacy.ruler import Spacing

STEPS = 2**30
COUNT_SHARE = Fraction(1, 5)  # of the ε of quantiles, for the count that their search starts from


class Shape(Enum):
    """The terms of a row, where t is its value's place in the range, from 0 to 1."""

    ROWS = "1"
    PEOPLE = "1 for each person in a group"
    SUM = "the value"
    LINEAR = "1 − t and t"
    QUADRATIC = "(1 − t)², 2t(1 − t) and t²"
    PAIR = "the nine products of (1 − t)², 2t(1 − t) and t² for two values"
    RANKS = "1 for each value"
    EXTREMES = "1 for each person with a value in a group"

    @property
    def terms(self) -> int:
        return {Shape.LINEAR: 2, Shape.QUADRATIC: 3, Shape.PAIR: 9}.get(self, 1)

    @property
    def counts(self) -> bool:
        return self.ranked or self in (Shape.ROWS, Shape.PEOPLE)

    @property
    def ranked(self) -> bool:
        return self in (Shape.RANKS, Shape.EXTREMES)

    @property
    def of_people(self) -> bool:
        return self in (Shape.PEOPLE, Shape.EXTREMES)

    @property
    def needs_range(self) -> bool:
        return self.ranked or not self.counts


@dataclass(frozen=True)
class Tally:
    label: str  # what the analyst wrote
    shape: Shape
    values: Range  # learned first, unless finite
    whole: bool  # every value is an integer
    rows: float | None  # the limit on a person, in rows at their largest; None until learned
    scaled: bool  # False only where no person can pass the limit
    epsilon: Fraction  # for the noise alone
    distinct: bool = False  # a row is a distinct value in a group, and a person offers `rows`
    others: Range | None = None  # the second values of a pair
    spacing: Spacing = field(default_factory=Spacing)
    searched: bool = False  # it is the count that searches start from, and has a fifth of their ε
    gaps: bool = False  # a last term is 1 for a row with no value, so that all add up to COUNT(*)
    threshold: int = 0  # it is the votes that selected the groups, so none is seen under this
    rho: Fraction = Fraction(0)  # unless 0, the noise is Gaussian and costs this in place of ε
    spread: float = 1.0  # the L1 limit over the L2 limit
    room: int = 1  # how many times wider `values` is than the range that was learned

    @property
    def terms(self) -> int:
        return self.shape.terms + self.gaps

    @property
    def ranges(self) -> tuple[Range, ...]:
        return (self.values, self.others) if self.others else (self.values,)

    @property
    def has_range(self) -> bool:
        return self.shape.counts or all(values.finite for values in self.ranges)

    @property
    def limits_amount(self) -> bool:
        """Whether the limit is on the size of a person's values, and not on their number."""
        return self.shape is Shape.SUM and not self.distinct


@dataclass(frozen=True)
class Grid:
    """A value takes round((value − offset) × factor) steps, clipped to low..high."""

    offset: float
    factor: float
    low: int
    high: int
    limit: int  # on the sum of a person's terms in absolute value
    length: int  # on the root of the sum of their squares

    @property
    def row(self) -> int:
        """The most that one row's terms add up to."""
        return max(abs(self.low), abs(self.high), 1)


def with_noise(draw: Accountant, tally: Tally, terms: Sequence[int]) -> list[int]:
    """Every term of every group, each with its own draw."""
    if tally.rho:
        return draw.gaussian(terms, grid(tally).length, tally.rho)
    return draw.laplace(terms, grid(tally).limit, tally.epsilon)


def noise_scale(tally: Tally) -> float:
    """The scale of those draws, in steps of the grid."""
    if tally.rho:
        return calibration.deviation(grid(tally).length, tally.rho)
    return calibration.scale(grid(tally).limit, tally.epsilon)


def grid(tally: Tally) -> Grid:
    """The grid of a tally whose range is known, with about 2³⁰ steps to a row.

    The factor is a power of two, so integers lie on the grid. Where nobody is scaled they are the
    grid, which makes the noise on a count or an integer sum the discrete Laplace optimum.
    """
    return grids(tally)[0]


def grids(tally: Tally) -> list[Grid]:
    """A grid for each value. The terms of a pair are in steps of the first."""
    return [_grid(tally, Range(1, 1) if tally.shape.counts else each) for each in tally.ranges]


def _grid(tally: Tally, values: Range) -> Grid:
    if not values.low <= values.high:
        raise InternalError(f"The range of {tally.label} is empty, so it cannot be clipped to.")
    offset = values.low if tally.shape.terms > 1 else 0.0
    span = Range(values.low - offset, values.high - offset)
    rows = tally.rows or 1
    # One grid serves any limit of 2²⁶ to 2⁴⁰ steps, so the rounds before and after can share rows.
    usual = STEPS * tally.room
    wanted = STEPS / rows if usual * rows < 2**26 else min(usual, 2**40 / rows)
    factor = 2.0 ** math.floor(math.log2(wanted / max(span.magnitude or 2**-30, 1e-100)))
    if tally.shape.terms == 1 and not tally.scaled and (tally.whole or tally.shape.counts):
        factor = min(factor, 1)
    low, high = round(span.low * factor), round(span.high * factor)
    if tally.shape.terms > 1:
        # Terms are rounded down, which takes fine steps even where a range is one point.
        high = max(high, math.ceil(wanted / 2**10))
    limit = max(1, math.ceil(rows * max(abs(low), abs(high))))
    return Grid(offset, factor, low, high, limit, math.ceil(limit / Fraction(tally.spread)))
