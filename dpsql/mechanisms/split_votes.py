"""Find groups by votes that a person splits among all of theirs (Gopi et al., weighted Gaussian).

A person in k groups gives each 1 / √k of a vote, where a single vote would reach each one time in
k. The threshold is about twice as high, so this pays where most people are in many groups.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

from dpsql.kernel.accountant import Accountant
from dpsql.kernel.calibration import MOST_GROUPS, VOTE, GaussianThreshold, LaplaceThreshold
from dpsql.mechanisms.gaussian import Concentrated, Converted

_POLL_SHARE = Fraction(1, 20)  # of the ε for selection
_CLEAR = 4  # noise scales by which a poll must favour split votes
_LEAST_DELTA = 1e-290  # so that its shares are floats with all their digits


@dataclass(frozen=True)
class Split:
    """The choice between single and split votes, and the rules of the latter."""

    poll: Fraction  # the ε of the choice; 0 if split votes are the better for everybody
    many: int  # the groups from which they are the better for a person
    rules: GaussianThreshold
    conversion: Fraction  # the δ for which ρ is bought; 0 under zCDP


def offer(
    single: LaplaceThreshold, rate: Concentrated | None, max_rows: int | None
) -> tuple[LaplaceThreshold, Split | None]:
    """Both ways to spend what `single` would, or that alone if split votes cannot be better."""
    if single.votes > 1 or max_rows == 1 or single.delta < _LEAST_DELTA:
        return single, None
    delta = single.delta if rate else single.delta / 2
    poll = Fraction(0) if rate else single.epsilon * _POLL_SHARE
    left = replace(single, epsilon=single.epsilon - poll)
    if not (rho := (rate or Converted(delta)).rho(left.epsilon)):
        return single, None
    split = Split(poll, 1, GaussianThreshold(rho, delta), Fraction(0) if rate else delta)
    ratio = split.rules.threshold / VOTE / left.threshold
    many = math.ceil(min(ratio, MOST_GROUPS) ** 2) + 1 if poll else 1
    useless = many > min(max_rows or 32, 32) or (rate and ratio > 1)
    return (single, None) if useless else (left, replace(split, many=many))


def is_better(draw: Accountant, people: int, in_many: int, split: Split) -> bool:
    """Whether clearly most people are in many groups. A person moves the lead by 1."""
    (lead,) = draw.laplace([in_many - (people - in_many)], 1, split.poll)
    return lead * split.poll > _CLEAR
