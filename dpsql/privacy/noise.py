"""Every random draw in dpsql. All noise is made by OpenDP's exact samplers, on integers."""

import math
import operator
import secrets
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import cache
from types import FunctionType
from typing import Any

from dpsql import deadline

_INT64 = 2**63 - 1
_MAX_SCALE = 2.0**200


def laplace(values: Sequence[int], sensitivity: int, epsilon: Fraction) -> list[int]:
    """Add discrete Laplace noise to each value.

    ε-DP if one person moves the values by at most `sensitivity` in total (L1).
    """
    return list(_laplace(sensitivity, epsilon)(_fitted(values, sensitivity / epsilon)))


def bounded_laplace(
    values: Sequence[int], sensitivity: int, epsilon: Fraction, most: int
) -> list[int]:
    """The same, with a draw made again until it is within ±`most`, which is at least its scale.

    Draws past 64 bits would pile up at that end, so a `most` near it gives zeros instead.
    """
    if most > _INT64 // 2:
        return [0] * len(values)
    mechanism, draws = _laplace(sensitivity, epsilon), list[int]()
    while missing := len(values) - len(draws):
        draws += [draw for draw in mechanism([0] * missing) if abs(draw) <= most]
    return [value + draw for value, draw in zip(values, draws, strict=True)]


def gaussian(values: Sequence[int], sensitivity: int, rho: Fraction) -> list[int]:
    """Add discrete Gaussian noise to each value (Canonne, Kamath and Steinke).

    ρ-zCDP if one person moves the values by at most `sensitivity` in length (L2).
    """
    from opendp.measurements import make_gaussian
    from opendp.metrics import l2_distance

    sigma = deviation(sensitivity, rho)
    mechanism = _opted_in(make_gaussian)(_vectors(), l2_distance(T="f64"), sigma)
    return list(mechanism(_fitted(values, sigma)))


def noisy_max(scores: Sequence[int], sensitivity: int, epsilon: Fraction) -> int:
    """The index of a high score, by permute-and-flip (McKenna and Sheldon).

    ε-DP if one person moves each score by at most `sensitivity`, and all the same way.
    """
    return _noisy_max(sensitivity, epsilon)(scores)


def noisy_max_each(
    groups: Iterable[Sequence[int]], sensitivity: int, epsilon: Fraction
) -> list[int]:
    """The same in each group, with independent noise.

    Adding a constant to a group's scores changes nothing. So this is ε-DP if one person moves each
    group's scores within a band, and the widths of those bands add up to at most `sensitivity`.
    """
    return list(map(_noisy_max(sensitivity, epsilon), groups))


def secret_key() -> str:
    """For a hash whose results nobody can foresee."""
    return secrets.token_hex(16)


def _laplace(sensitivity: int, epsilon: Fraction) -> Any:
    from opendp.measurements import make_laplace
    from opendp.metrics import l1_distance

    return _opted_in(make_laplace)(_vectors(), l1_distance(T="i64"), scale(sensitivity, epsilon))


def _noisy_max(sensitivity: int, epsilon: Fraction) -> Callable[[Sequence[int]], int]:
    from opendp.measurements import make_noisy_max
    from opendp.measures import max_divergence
    from opendp.metrics import linf_distance

    space = (_vectors(), linf_distance(T="i64", monotonic=True))
    mechanism = _opted_in(make_noisy_max)(*space, max_divergence(), scale(sensitivity, epsilon))
    return lambda scores: int(mechanism(_fitted(scores, sensitivity / epsilon)))


def scale(sensitivity: int, epsilon: Fraction) -> float:
    """sensitivity / ε, rounded up."""
    needed = min(sensitivity / epsilon, Fraction(_MAX_SCALE))
    nearest = float(needed)
    return nearest if nearest >= needed else math.nextafter(nearest, math.inf)


def deviation(sensitivity: int, rho: Fraction) -> float:
    """sensitivity / √(2ρ), rounded up."""
    variance = min(sensitivity**2 / (2 * rho), Fraction(_MAX_SCALE**2))
    found = math.sqrt(variance)
    while Fraction(found) ** 2 < variance:
        found = math.nextafter(found, math.inf)
    return found


def _fitted(values: Sequence[int], needed_scale: Fraction | float) -> Any:
    """Clamping to 64 bits brings no two values further apart, so sensitivity is kept.

    OpenDP takes an array as it is, but checks a list value by value, which is slower than a draw.
    """
    import numpy as np

    deadline.check()
    if needed_scale >= _MAX_SCALE:  # an ε too small to scale noise for buys no data
        return np.zeros(len(values), np.int64)
    exact = np.array([*map(operator.index, values)], object)
    return np.clip(exact, -_INT64, _INT64).astype(np.int64)


@cache
def _opted_in(constructor: Any) -> Any:
    """A copy of an OpenDP constructor that does not ask whether the feature "contrib" is enabled.

    That switch is one for the whole process, and the program's own: it may turn it off at any time.
    """
    scope = constructor.__globals__ | {"assert_features": lambda *_: None}
    return FunctionType(constructor.__code__, scope, argdefs=constructor.__defaults__)


@cache
def _vectors() -> Any:
    from opendp.domains import atom_domain, vector_domain

    return vector_domain(atom_domain(T="i64"))
