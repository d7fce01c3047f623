"""Find groups whose keys are not public, by noisy votes (Korolova et al.; Wilson et al.)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeVar

from dpsql.privacy import noise

Key = TypeVar("Key")


@dataclass(frozen=True)
class Ballot:
    votes: int  # the most groups that one person votes for, once each
    epsilon: Fraction
    delta: Fraction

    @property
    def threshold(self) -> int:
        """The least noisy vote that shows a group.

        A group that one person alone votes for passes with probability pᵗ⁻¹ / (1 + p), where
        p = exp(−1 / scale). This t keeps that under δ / votes, with a margin for rounding.
        """
        scale = noise.scale(self.votes, self.epsilon)
        log_delta = math.log(self.delta.numerator) - math.log(self.delta.denominator)
        nats = math.log(self.votes) - log_delta - math.log1p(math.exp(-1 / scale))
        return 1 + max(1, math.ceil(scale * (nats + 1e-9) * (1 + 1e-9)))


def ballot(epsilon: Fraction, delta: Fraction, max_rows: int | None) -> Ballot:
    """One vote each gives the lowest threshold, until ε is so large that more cost nothing."""
    return Ballot(max(1, min(int(epsilon / 100), max_rows or 1000, 1000)), epsilon, delta)


def select(votes: Mapping[Key, int], rules: Ballot) -> set[Key]:
    """(ε, δ)-DP: groups that others vote for are covered by the noise, and the rest by δ."""
    noisy, threshold = (
        noise.laplace(list(votes.values()), rules.votes, rules.epsilon),
        rules.threshold,
    )
    return {key for key, count in zip(votes, noisy, strict=True) if count >= threshold}
