"""Basic composition: the ε of all queries add up, and so do their δ.

That rule stays valid when the analyst picks each cost after seeing earlier answers.
"""

import math
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from numbers import Real

MAX_EPSILON = 1e6


@dataclass(frozen=True)
class Cost:
    """An amount of privacy. Each float stands for the decimal that it prints as."""

    epsilon: float
    delta: float = 0.0

    def __str__(self) -> str:
        return f"ε = {self.epsilon:.10g}" + (f", δ = {self.delta:.10g}" if self.delta else "")


@dataclass(frozen=True)
class Budget:
    total: Cost
    spent: Cost
    remaining: Cost


@dataclass(frozen=True)
class Spent:
    """A sum of costs, kept exact so that ten queries at 0.1 fit in 1."""

    epsilon: Fraction = Fraction(0)
    delta: Fraction = Fraction(0)

    def plus(self, cost: Cost) -> "Spent":
        return Spent(self.epsilon + exact(cost.epsilon), self.delta + exact(cost.delta))

    def fits(self, total: Cost) -> bool:
        return self.epsilon <= exact(total.epsilon) and self.delta <= exact(total.delta)

    def out_of(self, total: Cost) -> Budget:
        left = exact(total.epsilon) - self.epsilon, exact(total.delta) - self.delta
        spent = Cost(float(self.epsilon), float(self.delta))
        return Budget(total, spent, Cost(*map(_affordable, left)))


def exact(amount: float) -> Fraction:
    return Fraction(repr(amount))


def valid_epsilon(value: object, most: float = MAX_EPSILON) -> float:
    if not 0 < (epsilon := _number(value)) <= most:
        raise ValueError(f"epsilon must be a number above 0 and at most {most:g}, not {value!r}")
    return epsilon


def valid_delta(value: object) -> float:
    if not 0 <= (delta := _number(value)) < 1:
        raise ValueError(f"delta must be a number from 0 to below 1, not {value!r}")
    return delta


def _number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        return math.nan
    try:
        return float(value)
    except (OverflowError, ValueError):
        return math.nan


def _affordable(left: Fraction) -> float:
    """Round down, so that a query may ask for all that is said to remain."""
    amount = float(max(left, Fraction(0)))
    return math.nextafter(amount, 0) if exact(amount) > left else amount
