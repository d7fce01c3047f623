"""The groups' noisy terms, and the 95% margin of what is made from them.

An array has a number for each group, and NaN where SQL would give NULL.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from dpsql.privacy.range import Range

Array = NDArray[np.float64]
Numbers = Array | float  # a float stands for the same in each group

# The mean of t and of t² over the rows is the mean of these weights over the terms.
FIRST = {1: (1.0,), 2: (0.0, 1.0), 3: (0.0, 0.5, 1.0)}
SECOND = (0.0, 0.0, 1.0)
MOST_ROWS = 2**62


@dataclass(frozen=True)
class Estimate:
    value: Array
    low: Array
    high: Array

    def unless(self, null: NDArray[np.bool_]) -> "Estimate":
        return Estimate(*(np.where(null, np.nan, x) for x in (self.value, self.low, self.high)))


@dataclass(frozen=True)
class Axis:
    """A value is offset + unit × t."""

    offset: float
    unit: float
    values: Range


@dataclass(frozen=True)
class NoisyTerms:
    """Noisy terms. A row at its largest adds 1 to their total."""

    terms: Sequence[Array]
    scale: float  # of each draw of noise
    draws: Array  # in each term: more than one where groups are added up
    step: float  # of the grid
    axes: Sequence[Axis]
    gaussian: bool = False

    @property
    def count(self) -> Array:
        return np.asarray(sum(self.terms))

    @property
    def may_be_empty(self) -> NDArray[np.bool_]:
        return self.count <= self.margin([1] * len(self.terms))

    def dot(self, weights: Sequence[float]) -> Array:
        return np.asarray(sum(w * term for w, term in zip(weights, self.terms, strict=True)))

    def margin(self, weights: Sequence[Numbers]) -> Array:
        """The 95% margin of the noise in `dot(weights)`.

        For one Laplace draw it is 2.12 standard deviations, and for more it falls with their
        kurtosis: the line below is within 2% of the exact figure.
        """
        size = reduce(np.hypot, weights, np.zeros_like(self.draws))
        if self.gaussian:
            return 1.96 * np.sqrt(self.draws) * size * self.scale
        kurtosis = sum(np.square(np.square(weight / size)) for weight in weights) / self.draws
        margin = (1.99 + 0.13 * kurtosis) * np.sqrt(2 * self.draws) * size * self.scale
        return np.where((size == 0) | (self.draws == 0), 0.0, margin)


def feasible(
    value: Array, margin: Array, low: Numbers = -math.inf, high: Numbers = math.inf
) -> Estimate:
    """An interval that would lie outside what is possible is not shrunk to a point."""
    centre = np.clip(value, low - margin / 2, high + margin / 2)
    return Estimate(*(np.clip(x, low, high) for x in (value, centre - margin, centre + margin)))
