"""What a row adds to a sum, and the bounds on what a person adds.

Each row's value is put on a grid and clipped, which gives one to nine integer terms. A person's
*vector* is their terms in all groups. One whose L1 norm is over `Grid.l1` is scaled down to it, so
that is the L1 sensitivity, whatever the range and the data were. For Gaussian noise a vector may be
scaled further, until its L2 norm is `Grid.l2` at most.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from fractions import Fraction

from dpsql.kernel.faults import require
from dpsql.privacy.range import Range
from dpsql.sql.trees import Expr

STEPS = 2**30
LEAST_BOUND = 2**-20  # on a person's sum, in rows at their largest
_MOST_ROOM = 2**10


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
class Vector:
    """What is added up. It decides the form of the SQL, and `Bounds` the numbers in it."""

    shape: Shape
    values: tuple[Expr, ...] = ()  # two for a pair, else one
    whole: bool = False  # the values are integers, so no finer grid is needed
    signed: bool = True  # the range may reach below 0
    scaled: bool = True  # a statement refuses False unless no person can pass the bound
    gaps: bool = False  # a last term is 1 for a row with no value, so that all add up to COUNT(*)
    distinct: Expr | None = None  # rows of a group count once where this is equal

    def __post_init__(self) -> None:
        can_count = self.shape in (Shape.LINEAR, Shape.QUADRATIC) and self.distinct is None
        require(can_count or not self.gaps, "a term was added that the bound does not count")

    @property
    def terms(self) -> int:
        return self.shape.terms + self.gaps

    def axes(self, n: int) -> list[str]:
        """What ends the SQL names that belong to each value of the vector numbered n."""
        return [str(n), f"{n}x"] if self.shape is Shape.PAIR else [str(n)]


@dataclass(frozen=True)
class Bounds:
    ranges: tuple[Range, ...]  # to which each value is clipped
    l1: float | None  # the L1 contribution bound, in rows at their largest; None if not yet known
    spread: float = 1.0  # the L1 bound over the L2 bound
    room: int = 1  # how many times finer the grid is, for a range that is wider than the values


@dataclass(frozen=True)
class Grid:
    """A value takes round((value − offset) × factor) steps, clipped to low..high."""

    offset: float
    factor: float
    low: int
    high: int
    l1: int
    l2: int

    @property
    def row(self) -> int:
        """The most that one row's terms add up to."""
        return max(abs(self.low), abs(self.high), 1)


def has_range(vector: Vector, bounds: Bounds) -> bool:
    return vector.shape.counts or all(values.finite for values in bounds.ranges)


def grids(vector: Vector, bounds: Bounds) -> list[Grid]:
    """A grid for each value, with about 2³⁰ steps to a row. Terms are in steps of the first.

    The SQL and the noise both get their numbers from here, so they cannot disagree.
    """
    is_sum, rows = vector.shape is Shape.SUM, bounds.l1 or 1
    require(has_range(vector, bounds), "a value was to be clipped to no range")
    least = LEAST_BOUND if is_sum and vector.scaled else 1
    require(rows >= least and bounds.spread >= 1, "a bound was less than one person can add")
    require(bounds.spread <= STEPS, "an L2 bound was too fine for 128 bits")
    is_covered = vector.signed or not is_sum or bounds.ranges[0].low >= 0
    require(is_covered, "a bound did not count the values below 0")
    require(1 <= bounds.room <= (_MOST_ROOM if is_sum else 1), "a grid was too fine for 64 bits")
    return [_grid(vector, bounds, Range(1, 1) if vector.shape.counts else r) for r in bounds.ranges]


def slots(vectors: Mapping[int, Vector], bounds: Mapping[int, Bounds]) -> dict[str, object]:
    """The value of each `$name` in the SQL of these vectors."""
    found: dict[str, object] = {}
    for n, vector in vectors.items():
        for axis, grid in zip(vector.axes(n), grids(vector, bounds[n]), strict=True):
            numbers = {"offset": grid.offset, "factor": grid.factor, "row": grid.row}
            numbers |= {"low": grid.low, "high": grid.high, "limit": grid.l1}
            numbers |= {"rows": bounds[n].l1 or 1, "spread": bounds[n].spread}
            found |= {f"{name}_{axis}": number for name, number in numbers.items()}
    return found


def without_l1(bounds: Mapping[int, Bounds]) -> dict[int, Bounds]:
    """For estimating the L1 bounds: a huge declared one would make a grid coarse."""
    return {n: replace(each, l1=None) for n, each in bounds.items()}


def _grid(vector: Vector, bounds: Bounds, values: Range) -> Grid:
    """The factor is a power of two, so integers lie on the grid. Where nobody is scaled they are
    the grid, which makes the noise on a count or an integer sum the discrete Laplace optimum."""
    require(values.low <= values.high, "a value was to be clipped to an empty range")
    offset = values.low if vector.shape.terms > 1 else 0.0
    span = Range(values.low - offset, values.high - offset)
    rows = bounds.l1 or 1
    # One grid serves any bound of 2²⁶ to 2⁴⁰ steps, so estimating and applying it can share rows.
    usual = STEPS * bounds.room
    wanted = STEPS / rows if usual * rows < 2**26 else min(usual, 2**40 / rows)
    factor = 2.0 ** math.floor(math.log2(wanted / max(span.magnitude or 2**-30, 1e-100)))
    if vector.shape.terms == 1 and not vector.scaled and (vector.whole or vector.shape.counts):
        factor = min(factor, 1)
    low, high = round(span.low * factor), round(span.high * factor)
    if vector.shape.terms > 1:
        # Terms are rounded down, which takes fine steps even where a range is one point.
        high = max(high, math.ceil(wanted / 2**10))
    l1 = max(1, math.ceil(rows * max(abs(low), abs(high))))
    return Grid(offset, factor, low, high, l1, math.ceil(l1 / Fraction(bounds.spread)))
