"""Covariance, correlation and regression from the nine noisy terms of a pair of values, y and x.

Intervals are by the delta method. Everything here is done after the noise, so nothing can leak.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from dpsql.privacy.range import Range
from dpsql.privacy.reading import COUNTS, FIRST, SECOND, Estimate, Reading, feasible
from dpsql.privacy.statistic import Statistic

_ONE, _T = (1.0, 1.0, 1.0), FIRST[3]
_POWERS = [
    [a * b for a in of_y for b in of_x]
    for of_y, of_x in ((_T, _ONE), (_ONE, _T), (SECOND, _ONE), (_ONE, SECOND), (_T, _T))
]


@dataclass(frozen=True)
class _Moments:
    """The count, the means, and the mean products about them."""

    n: float
    y: float
    x: float
    yy: float
    xx: float
    xy: float


_Formula = Callable[[_Moments], float]


def transposed(reading: Reading) -> Reading:
    """The reading of (x, y), from that of (y, x)."""
    terms = [reading.terms[3 * j + i] for i in range(3) for j in range(3)]
    return replace(reading, terms=terms, axes=reading.axes[::-1])


def of_pair(statistic: Statistic, reading: Reading) -> Estimate | None:
    if statistic is Statistic.REGR_COUNT:
        return feasible(reading.count, reading.margin([1] * 9), COUNTS)
    if reading.count < 0.5 + (statistic is Statistic.COVAR_SAMP):
        return None
    y, x = (axis.values for axis in reading.axes)
    half_y, half_x, n = (y.high - y.low) / 2, (x.high - x.low) / 2, reading.count
    match statistic:
        case Statistic.REGR_AVGY:
            return _estimate(reading, lambda m: m.y, y)
        case Statistic.REGR_AVGX:
            return _estimate(reading, lambda m: m.x, x)
        case Statistic.COVAR_POP:
            return _estimate(reading, lambda m: m.xy, _about_zero(half_y * half_x))
        case Statistic.COVAR_SAMP:
            most = half_y * half_x * n / (n - 1)
            return _estimate(reading, lambda m: m.xy * m.n / (m.n - 1), _about_zero(most))
        case Statistic.REGR_SXY:
            return _estimate(reading, lambda m: m.n * m.xy, _about_zero(n * half_y * half_x))
        case Statistic.REGR_SYY:
            return _estimate(reading, lambda m: m.n * m.yy, Range(0, n * half_y**2))
        case Statistic.REGR_SXX:
            return _estimate(reading, lambda m: m.n * m.xx, Range(0, n * half_x**2))
    return _ratio(statistic, reading, half_y, half_x)


def _ratio(statistic: Statistic, reading: Reading, half_y: float, half_x: float) -> Estimate | None:
    """These divide by a variance: NULL if it is 0, and with no useful interval if it may be."""
    divisors = [_estimate(reading, lambda m: m.xx, Range(0, half_x**2))]
    if statistic in (Statistic.CORR, Statistic.REGR_R2):
        divisors.append(_estimate(reading, lambda m: m.yy, Range(0, half_y**2)))
    if reading.count < 1.5 or not all(divisor.value for divisor in divisors):
        return None
    sure = all(divisor.low for divisor in divisors)
    if statistic is Statistic.REGR_SLOPE:
        return _estimate(reading, lambda m: m.xy / m.xx, Range(), sure=sure)
    if statistic is Statistic.REGR_INTERCEPT:
        return _estimate(reading, lambda m: m.y - m.x * m.xy / m.xx, Range(), sure=sure)
    r = _estimate(reading, _correlation, _about_zero(1), sure=sure)
    if statistic is Statistic.CORR:
        return r
    return Estimate(r.value**2, max(r.low, -r.high, 0) ** 2, max(r.low**2, r.high**2))


def _correlation(m: _Moments) -> float:
    return m.xy / math.sqrt(abs(m.xx)) / math.sqrt(abs(m.yy))


def _estimate(
    reading: Reading, formula: _Formula, possible: Range, *, sure: bool = True
) -> Estimate:
    value = formula(_moments(reading, reading.terms))
    if not sure or reading.may_be_empty:
        return feasible(value, math.inf, possible)
    nudge, slopes = max(reading.scale / 100, reading.count * 1e-10), []
    for i in range(9):
        nudged = [term + nudge * (i == j) for j, term in enumerate(reading.terms)]
        slopes.append((formula(_moments(reading, nudged)) - value) / nudge)
    rounding = reading.count * reading.step * sum(map(abs, slopes))
    return feasible(value, reading.margin(slopes) + rounding, possible)


def _moments(reading: Reading, terms: Sequence[float]) -> _Moments:
    n, (y, x) = sum(terms), reading.axes
    t, s, tt, ss, ts = (sum(w * v for w, v in zip(p, terms, strict=True)) / n for p in _POWERS)
    means = y.offset + y.unit * t, x.offset + x.unit * s
    products = y.unit**2 * (tt - t * t), x.unit**2 * (ss - s * s), y.unit * x.unit * (ts - t * s)
    return _Moments(n, *means, *products)


def _about_zero(most: float) -> Range:
    return Range(-most, most)
