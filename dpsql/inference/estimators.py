"""From a quantity's noisy terms to feasible answers with 95% intervals.

Everything here is done after the noise, so nothing here can leak.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dpsql.inference.noisy import (
    FIRST,
    MOST_ROWS,
    SECOND,
    Array,
    Axis,
    Estimate,
    NoisyTerms,
    feasible,
)
from dpsql.inference.pairs import of_pair, transposed
from dpsql.kernel.vectors import grids
from dpsql.mechanisms.table import Quantity
from dpsql.privacy.range import Range
from dpsql.privacy.statistic import Statistic


@np.errstate(all="ignore")  # groups that are NULL go through the same arithmetic
def estimate(
    statistic: Statistic,
    quantity: Quantity,
    terms: Sequence[Sequence[int]],
    draws: Sequence[int] | None = None,
    *,
    swapped: bool = False,
    threshold: int = 0,
) -> Estimate:
    """An estimate for each group. `terms` has, for each noisy term, its value in each group.

    `draws` says how many groups' terms were added up to make each, if not one. With a `threshold`
    the terms are the votes that selected the groups, so none is under it.
    """
    noisy = _in_rows(quantity, terms, draws)
    if statistic.paired:
        return of_pair(statistic, transposed(noisy) if swapped else noisy)
    if threshold:
        return _votes(noisy, threshold)
    return _ESTIMATORS[statistic](noisy)


def unbiased(
    statistic: Statistic, quantity: Quantity, terms: Sequence[Sequence[int]]
) -> tuple[list[float], Range]:
    """Each group's count or sum before it is made feasible, and the signs that it can have."""
    noisy = _in_rows(quantity, terms, None)
    if statistic is Statistic.SUM:
        return noisy.dot(_sum_weights(noisy)).tolist(), _signs(quantity.values)
    return noisy.count.tolist(), Range(0, MOST_ROWS)


@np.errstate(all="ignore")
def expected_margin(statistic: Statistic, quantity: Quantity, terms: int) -> float:
    """The 95% margin of a count or a sum. Of a mean or a variance, the most it can be × n."""
    noisy = _in_rows(quantity, [[0]] * terms, None)
    if statistic is Statistic.SUM:
        return noisy.margin(_sum_weights(noisy)).item()
    if statistic.additive or statistic is Statistic.PEOPLE:
        return noisy.margin([1] * terms).item()
    power = 1 if statistic is Statistic.MEAN else 2
    return noisy.margin([1]).item() * noisy.axes[0].unit ** power


def _in_rows(
    quantity: Quantity, terms: Sequence[Sequence[int]], draws: Sequence[int] | None
) -> NoisyTerms:
    found, ranges = grids(quantity.vector, quantity.bounds), quantity.bounds.ranges
    axes = [Axis(g.offset, g.row / g.factor, r) for g, r in zip(found, ranges, strict=True)]
    row = found[0].row
    in_rows = [np.array(term, float) / float(row) for term in terms]
    sizes = np.ones(len(terms[0])) if draws is None else np.array(draws, float)
    return NoisyTerms(in_rows, quantity.scale / row, sizes, 1 / row, axes, bool(quantity.rho))


def _count(noisy: NoisyTerms) -> Estimate:
    return feasible(noisy.count, noisy.margin([1] * len(noisy.terms)), 0, MOST_ROWS)


def _votes(noisy: NoisyTerms, threshold: int) -> Estimate:
    """A count just past the threshold may be that of a tiny group, which only luck has shown."""
    found, draws = _count(noisy), noisy.draws
    return replace(found, low=np.where(found.low < float(threshold) * draws, draws, found.low))


def _sum(noisy: NoisyTerms) -> Estimate:
    weights, signs = _sum_weights(noisy), _signs(noisy.axes[0].values)
    return feasible(noisy.dot(weights), noisy.margin(weights), signs.low, signs.high)


def _sum_weights(noisy: NoisyTerms) -> list[float]:
    (axis,) = noisy.axes
    return [axis.offset + axis.unit * t for t in FIRST[len(noisy.terms)]]


def _signs(values: Range) -> Range:
    return Range(0 if values.low >= 0 else -math.inf, 0 if values.high <= 0 else math.inf)


def _mean(noisy: NoisyTerms) -> Estimate:
    """A row's terms add up to exactly 1, so their total gives the count for nothing (Kulesza,
    Suresh and Wang)."""
    weights, (axis,) = FIRST[len(noisy.terms)], noisy.axes
    mean = _mean_of(noisy, weights)
    margin = axis.unit * _ratio_margin(noisy, [weight - mean for weight in weights])
    found = feasible(axis.offset + axis.unit * mean, margin, axis.values.low, axis.values.high)
    return found.unless(noisy.count < 0.5)


def _variance(noisy: NoisyTerms, *, sample: bool) -> Estimate:
    first, second = _mean_of(noisy, FIRST[3]), _mean_of(noisy, SECOND)
    slopes = [b - second - 2 * first * (a - first) for a, b in zip(FIRST[3], SECOND, strict=True)]
    # The slopes alone miss the square of the mean's error, which matters when people are few.
    squared = np.minimum(1, _ratio_margin(noisy, [a - first for a in FIRST[3]])) ** 2
    margin = _ratio_margin(noisy, slopes) + squared
    count, (axis,) = noisy.count, noisy.axes
    bessel = count / (count - 1) if sample else 1
    factor = bessel * axis.unit**2
    widest = bessel * (axis.values.high - axis.values.low) ** 2 / 4
    found = feasible(factor * (second - first**2), factor * margin, 0, widest)
    return found.unless(count < 0.5 + sample)


def _deviation(noisy: NoisyTerms, *, sample: bool) -> Estimate:
    variance = _variance(noisy, sample=sample)
    return Estimate(*map(np.sqrt, (variance.value, variance.low, variance.high)))


def _mean_of(noisy: NoisyTerms, weights: Sequence[float]) -> Array:
    return np.clip(noisy.dot(weights) / noisy.count, 0, 1)


def _ratio_margin(noisy: NoisyTerms, slopes: Sequence[Array]) -> Array:
    """The margin of a function of the terms' shares, by its slopes, plus a step for rounding."""
    margin = noisy.margin(slopes) / noisy.count + noisy.step
    return np.where(noisy.may_be_empty, math.inf, margin)


_ESTIMATORS: dict[Statistic, Callable[[NoisyTerms], Estimate]] = {
    Statistic.COUNT: _count,
    Statistic.PEOPLE: _count,
    Statistic.SUM: _sum,
    Statistic.MEAN: _mean,
    Statistic.VAR_POP: partial(_variance, sample=False),
    Statistic.VAR_SAMP: partial(_variance, sample=True),
    Statistic.STDDEV_POP: partial(_deviation, sample=False),
    Statistic.STDDEV_SAMP: partial(_deviation, sample=True),
}
