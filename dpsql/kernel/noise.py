"""The samplers: every random draw in dpsql. Only the accountant calls them, after a debit.

All noise is made by OpenDP's exact samplers, on integers.
"""

import operator
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cache
from types import FunctionType
from typing import Any, TypeVar

from dpsql import deadline
from dpsql.kernel.calibration import (
    MAX_SCALE,
    VOTE,
    GaussianThreshold,
    LaplaceThreshold,
    deviation,
    scale,
)

_INT64 = 2**63 - 1

Key = TypeVar("Key")


def laplace(values: Sequence[int], sensitivity: int, epsilon: Fraction) -> list[int]:
    """Add discrete Laplace noise to each value.

    ε-DP if one person moves the values by at most `sensitivity` in L1 norm.
    """
    return list(_laplace(sensitivity, epsilon)(_fitted(values, sensitivity / epsilon)))


def parallel_laplace(values: Sequence[int], sensitivity: int, epsilon: Fraction) -> list[int]:
    """The same under a name of its own, so that an audit can tell it from draws that add up."""
    return laplace(values, sensitivity, epsilon)


def gaussian(values: Sequence[int], sensitivity: int, rho: Fraction) -> list[int]:
    """Add discrete Gaussian noise to each value (Canonne, Kamath and Steinke).

    ρ-zCDP if one person moves the values by at most `sensitivity` in L2 norm.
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

    Adding a constant to a group's scores changes nothing. So this is ε-DP if one person moves
    each group's scores within a band, and the bands' widths add up to at most `sensitivity`.
    """
    return list(map(_noisy_max(sensitivity, epsilon), groups))


def laplace_threshold(votes: Mapping[Key, int], rules: LaplaceThreshold) -> dict[Key, int]:
    """The keys to show, with their noisy votes. (ε, δ)-DP.

    One more vote shifts the noise by 1, which costs ε / votes except at its very edge, and that
    has probability δ / votes. A key with no votes could not pass, so it need not be known.
    """
    threshold = rules.threshold
    noisy = _truncated_laplace(list(votes.values()), rules.votes, rules.epsilon, threshold - 1)
    return {key: count for key, count in zip(votes, noisy, strict=True) if count >= threshold}


def gaussian_threshold(votes: Mapping[Key, int], rules: GaussianThreshold) -> list[Key]:
    """The keys to show. δ-approximately ρ-zCDP if a person in k groups gives each `VOTE` / √k."""
    noisy, threshold = gaussian(list(votes.values()), VOTE, rules.rho), rules.threshold
    return [key for key, count in zip(votes, noisy, strict=True) if count >= threshold]


def secret_key() -> str:
    """For a hash whose results nobody can foresee."""
    return secrets.token_hex(16)


def _truncated_laplace(
    values: Sequence[int], sensitivity: int, epsilon: Fraction, most: int
) -> list[int]:
    """Each draw is made again until it is within ±`most`, which is at least its scale.

    Draws past 64 bits would pile up at that end, so a `most` near it gives zeros instead.
    """
    if most > _INT64 // 2:
        return [0] * len(values)
    mechanism, draws = _laplace(sensitivity, epsilon), list[int]()
    while missing := len(values) - len(draws):
        draws += [draw for draw in mechanism([0] * missing) if abs(draw) <= most]
    return [value + draw for value, draw in zip(values, draws, strict=True)]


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


def _fitted(values: Sequence[int], needed_scale: Fraction | float) -> Any:
    """Clamping to 64 bits brings no two values further apart, so sensitivity is kept.

    OpenDP takes an array as it is, but checks a list value by value, which is slower than a draw.
    """
    import numpy as np

    deadline.check()
    if needed_scale >= MAX_SCALE:  # an ε too small to scale noise for buys no data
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
