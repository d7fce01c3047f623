"""From a tally's noisy terms to feasible answers with 95% intervals.

Everything here is done after the noise, so nothing here can leak.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

from dpsql.privacy import noise
from dpsql.privacy.range import Range
from dpsql.privacy.statistic import Statistic
from dpsql.privacy.tally import Shape, Tally, grid


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class _Reading:
    """One group's noisy terms. A row at its largest adds 1 to their total."""

    terms: Sequence[float]
    scale: float  # of the noise on each term
    step: float  # of the grid
    offset: float
    unit: float  # the value that a term of 1 stands for
    values: Range

    @property
    def count(self) -> float:
        return sum(self.terms)

    def dot(self, weights: Sequence[float]) -> float:
        return sum(weight * term for weight, term in zip(weights, self.terms, strict=True))

    def margin(self, weights: Sequence[float]) -> float:
        """The 95% margin of the noise in `dot(weights)`.

        For one Laplace draw it is 2.12 standard deviations, and for more it falls with their
        kurtosis: the line below is within 1% of the exact figure for up to three.
        """
        if not (size := math.hypot(*weights)):
            return 0.0
        kurtosis = sum((weight / size) ** 4 for weight in weights)
        return (1.99 + 0.13 * kurtosis) * math.sqrt(2) * size * self.scale


# The mean of t and of t² over the rows is the mean of these weights over the terms.
_FIRST = {1: (1.0,), 2: (0.0, 1.0), 3: (0.0, 0.5, 1.0)}
_SECOND = (0.0, 0.0, 1.0)


def shape_for(statistics: Collection[Statistic]) -> Shape:
    """The one tally from which all these statistics of a value follow, and so agree."""
    wanted = set(statistics)
    alone = {Statistic.COUNT: Shape.ROWS, Statistic.PEOPLE: Shape.PEOPLE, Statistic.SUM: Shape.SUM}
    if len(wanted) == 1 and wanted <= alone.keys():
        return alone[wanted.pop()]
    linear = wanted <= {Statistic.COUNT, Statistic.SUM, Statistic.MEAN}
    return Shape.LINEAR if linear else Shape.QUADRATIC


def estimate(
    statistic: Statistic, tally: Tally, groups: Sequence[Sequence[int]]
) -> list[Estimate | None]:
    """An estimate from each group's noisy terms, or None where SQL would give NULL."""
    steps = grid(tally)
    scale = noise.scale(steps.limit, tally.epsilon) / steps.row
    rest = (scale, 1 / steps.row, steps.offset, steps.row / steps.factor, tally.values)
    estimator = _ESTIMATORS[statistic]
    return [estimator(_Reading([term / steps.row for term in terms], *rest)) for terms in groups]


def _count(reading: _Reading) -> Estimate:
    return _feasible(reading.count, reading.margin([1] * len(reading.terms)), Range(0, 2**62))


def _sum(reading: _Reading) -> Estimate:
    weights = [reading.offset + reading.unit * t for t in _FIRST[len(reading.terms)]]
    low, high = reading.values.low, reading.values.high
    signs = Range(0 if low >= 0 else -math.inf, 0 if high <= 0 else math.inf)
    return _feasible(reading.dot(weights), reading.margin(weights), signs)


def _mean(reading: _Reading) -> Estimate | None:
    """A row's terms add up to exactly 1, so their total gives the count for nothing (Kulesza,
    Suresh and Wang)."""
    if reading.count < 0.5:
        return None
    weights = _FIRST[len(reading.terms)]
    mean = _mean_of(reading, weights)
    margin = _ratio_margin(reading, [weight - mean for weight in weights])
    return _feasible(reading.offset + reading.unit * mean, reading.unit * margin, reading.values)


def _variance(reading: _Reading, *, sample: bool) -> Estimate | None:
    if reading.count < 0.5 + sample:
        return None
    first, second = _mean_of(reading, _FIRST[3]), _mean_of(reading, _SECOND)
    slopes = [b - second - 2 * first * (a - first) for a, b in zip(_FIRST[3], _SECOND, strict=True)]
    # The slopes alone miss the square of the mean's error, which matters when people are few.
    squared = min(1, _ratio_margin(reading, [a - first for a in _FIRST[3]])) ** 2
    margin = _ratio_margin(reading, slopes) + squared
    bessel = reading.count / (reading.count - 1) if sample else 1
    factor = bessel * reading.unit**2
    widest = bessel * (reading.values.high - reading.values.low) ** 2 / 4
    return _feasible(factor * (second - first**2), factor * margin, Range(0, widest))


def _deviation(reading: _Reading, *, sample: bool) -> Estimate | None:
    variance = _variance(reading, sample=sample)
    return variance and Estimate(*map(math.sqrt, (variance.value, variance.low, variance.high)))


def _mean_of(reading: _Reading, weights: Sequence[float]) -> float:
    return min(max(reading.dot(weights) / reading.count, 0), 1)


def _ratio_margin(reading: _Reading, slopes: Sequence[float]) -> float:
    """The margin of a function of the terms' shares, by its slopes, plus a step for rounding."""
    if _count(reading).low == 0:
        return math.inf
    return reading.margin(slopes) / reading.count + reading.step


def _feasible(value: float, margin: float, feasible: Range) -> Estimate:
    interval = Range(value - margin, value + margin).within(feasible)
    return Estimate(Range(value, value).within(feasible).low, interval.low, interval.high)


_ESTIMATORS: dict[Statistic, Callable[[_Reading], Estimate | None]] = {
    Statistic.COUNT: _count,
    Statistic.PEOPLE: _count,
    Statistic.SUM: _sum,
    Statistic.MEAN: _mean,
    Statistic.VAR_POP: partial(_variance, sample=False),
    Statistic.VAR_SAMP: partial(_variance, sample=True),
    Statistic.STDDEV_POP: partial(_deviation, sample=False),
    Statistic.STDDEV_SAMP: partial(_deviation, sample=True),
}
