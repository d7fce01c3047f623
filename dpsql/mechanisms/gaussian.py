"""When Gaussian noise beats Laplace noise, and what it may spend.

Laplace noise follows the sum of a person's terms, and Gaussian noise their length. So the Gaussian
gains by the root of the number of cells that a person is spread over, in groups and in tallies,
and must make up for a factor of about 4 that it pays to δ.
"""

import math
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from dpsql.mechanisms.tally import Tally
from dpsql.privacy.concentrated import rho_within

LENGTH_SHARE = Fraction(1, 4)  # the most of a tally's ε that may go to learning an L2 limit
WORTH_LEARNING = 1.5  # a spread that may repay the ε and the time of learning it

_MEAN_SIZE = math.sqrt(2 / math.pi)  # of a Gaussian draw of scale 1; a Laplace draw's is 1


@dataclass(frozen=True)
class Converted:
    """Under basic accounting, a share of ε and δ buys the ρ that implies it."""

    delta: Fraction

    def rho(self, epsilon: Fraction) -> Fraction:
        return rho_within(epsilon, self.delta)


@dataclass(frozen=True)
class Concentrated:
    """Under zCDP a query has ρ = ε²/2, and a share of its ε buys that share of ρ.

    A mechanism that is ε-DP for its share costs no more than that.
    """

    whole: Fraction

    def rho(self, epsilon: Fraction) -> Fraction:
        return epsilon * self.whole / 2


Rate = Converted | Concentrated


def gain(tallies: Iterable[Tally], rate: Rate) -> float:
    """How many times smaller the mean error is with Gaussian noise, as a geometric mean."""
    shares, spreads = zip(*((each.epsilon, each.spread) for each in tallies), strict=True)
    worth = 2 * rate.rho(sum(shares, Fraction(0))) / sum(share**2 for share in shares)
    return statistics.geometric_mean(spreads) * math.sqrt(min(worth, 10**100)) / _MEAN_SIZE


def with_gaussian_noise(tallies: Mapping[int, Tally], rate: Rate) -> dict[int, Tally]:
    """The tallies pool their ε for one ρ, which adds up over them. Each gains alike."""
    shares = [tally.epsilon for tally in tallies.values()]
    each = rate.rho(sum(shares, Fraction(0))) / sum(share**2 for share in shares)
    return {n: replace(tally, rho=each * tally.epsilon**2) for n, tally in tallies.items()}


def at_best(tally: Tally, groups: float) -> Tally:
    """The tally as if each person's rows were spread over as many groups as they can be."""
    rows = math.inf if tally.rows is None or tally.limits_amount else tally.rows
    return replace(tally, spread=math.sqrt(max(1, min(rows, groups))))
