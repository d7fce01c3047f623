"""Covariance, correlation and regression from the nine noisy terms of a pair of values, y and x.

Intervals are by the delta method. Everything here is done after the noise, so nothing can leak.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dpsql.inference.noisy import (
    FIRST,
    MOST_ROWS,
    SECOND,
    Array,
    Estimate,
    NoisyTerms,
    Numbers,
    feasible,
)
from dpsql.privacy.statistic import Statistic

_ONE, _T = (1.0, 1.0, 1.0), FIRST[3]
_POWERS = [
    [a * b for a in of_y for b in of_x]
    for of_y, of_x in ((_T, _ONE), (_ONE, _T), (SECOND, _ONE), (_ONE, SECOND), (_T, _T))
]


@dataclass(frozen=True)
class _Moments:
    """The count, the means, and the mean products about them."""

    n: Array
    y: Array
    x: Array
    yy: Array
    xx: Array
    xy: Array


_Formula = Callable[[_Moments], Array]


def transposed(noisy: NoisyTerms) -> NoisyTerms:
    """The terms of (x, y), from those of (y, x)."""
    terms = [noisy.terms[3 * j + i] for i in range(3) for j in range(3)]
    return replace(noisy, terms=terms, axes=noisy.axes[::-1])


def of_pair(statistic: Statistic, noisy: NoisyTerms) -> Estimate:
    if statistic is Statistic.REGR_COUNT:
        return feasible(noisy.count, noisy.margin([1] * 9), 0, MOST_ROWS)
    too_few = noisy.count < 0.5 + (statistic is Statistic.COVAR_SAMP)
    return _of_moments(statistic, noisy).unless(too_few)


def _of_moments(statistic: Statistic, noisy: NoisyTerms) -> Estimate:
    y, x = (axis.values for axis in noisy.axes)
    half_y, half_x, n = (y.high - y.low) / 2, (x.high - x.low) / 2, noisy.count
    match statistic:
        case Statistic.REGR_AVGY:
            return _estimate(noisy, lambda m: m.y, y.low, y.high)
        case Statistic.REGR_AVGX:
            return _estimate(noisy, lambda m: m.x, x.low, x.high)
        case Statistic.COVAR_POP:
            return _estimate(noisy, lambda m: m.xy, *_about_zero(half_y * half_x))
        case Statistic.COVAR_SAMP:
            most = half_y * half_x * n / (n - 1)
            return _estimate(noisy, lambda m: m.xy * m.n / (m.n - 1), *_about_zero(most))
        case Statistic.REGR_SXY:
            return _estimate(noisy, lambda m: m.n * m.xy, *_about_zero(n * half_y * half_x))
        case Statistic.REGR_SYY:
            return _estimate(noisy, lambda m: m.n * m.yy, 0, n * half_y**2)
        case Statistic.REGR_SXX:
            return _estimate(noisy, lambda m: m.n * m.xx, 0, n * half_x**2)
    return _ratio(statistic, noisy, half_y, half_x)


def _ratio(statistic: Statistic, noisy: NoisyTerms, half_y: float, half_x: float) -> Estimate:
    """These divide by a variance: NULL if it is 0, and with no useful interval if it may be."""
    divisors = [_estimate(noisy, lambda m: m.xx, 0, half_x**2)]
    if statistic in (Statistic.CORR, Statistic.REGR_R2):
        divisors.append(_estimate(noisy, lambda m: m.yy, 0, half_y**2))
    null = (noisy.count < 1.5) | ~np.all([divisor.value for divisor in divisors], axis=0)
    unsure = ~np.all([divisor.low for divisor in divisors], axis=0)
    if statistic is Statistic.REGR_SLOPE:
        return _estimate(noisy, lambda m: m.xy / m.xx, unsure=unsure).unless(null)
    if statistic is Statistic.REGR_INTERCEPT:
        return _estimate(noisy, lambda m: m.y - m.x * m.xy / m.xx, unsure=unsure).unless(null)
    r = _estimate(noisy, _correlation, -1, 1, unsure=unsure).unless(null)
    if statistic is Statistic.CORR:
        return r
    nearest = np.maximum(np.maximum(r.low, -r.high), 0)
    return Estimate(r.value**2, nearest**2, np.maximum(r.low**2, r.high**2))


def _correlation(m: _Moments) -> Array:
    return m.xy / np.sqrt(abs(m.xx)) / np.sqrt(abs(m.yy))


def _estimate(
    noisy: NoisyTerms,
    formula: _Formula,
    low: Numbers = -math.inf,
    high: Numbers = math.inf,
    *,
    unsure: NDArray[np.bool_] | bool = False,
) -> Estimate:
    value = formula(_moments(noisy))
    nudge, slopes = np.maximum(noisy.scale / 100, noisy.count * 1e-10), []
    for i in range(9):
        nudged = [term + nudge if i == j else term for j, term in enumerate(noisy.terms)]
        slopes.append((formula(_moments(replace(noisy, terms=nudged))) - value) / nudge)
    rounding = noisy.count * noisy.step * sum(map(np.abs, slopes))
    margin = np.where(unsure | noisy.may_be_empty, math.inf, noisy.margin(slopes) + rounding)
    return feasible(value, margin, low, high)


def _moments(noisy: NoisyTerms) -> _Moments:
    n, (y, x) = noisy.count, noisy.axes
    t, s, tt, ss, ts = (noisy.dot(weights) / n for weights in _POWERS)
    means = y.offset + y.unit * t, x.offset + x.unit * s
    products = y.unit**2 * (tt - t * t), x.unit**2 * (ss - s * s), y.unit * x.unit * (ts - t * s)
    return _Moments(n, *means, *products)


def _about_zero(most: Numbers) -> tuple[Numbers, Numbers]:
    return -most, most
