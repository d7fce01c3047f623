"""A 95% interval for a quantile: a noisy max over radii around the value that was found.

Only `choose` sees exact results. All else is made from the query and from released values.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from dpsql.kernel import calibration
from dpsql.kernel.accountant import Accountant
from dpsql.mechanisms.quantiles import PARTS, band
from dpsql.mechanisms.tally import Tally, grid
from dpsql.privacy.ruler import Ruler
from dpsql.privacy.statistic import Quantile

SHARE = Fraction(1, 5)  # of a quantile's ε
RINGS_PER_OCTAVE = 3  # a value d marks from the centre is in ring ±ceil(this × log2(d + 1))

# Each radius in marks, with the outermost ring that it holds.
_RADII = list(
    {int(2 ** (n / RINGS_PER_OCTAVE)) - 1: n for n in range(56 * RINGS_PER_OCTAVE)}.items()
)
_PRIOR = 0.15  # nats by which each radius is favoured over the one inside it
# Radii that miss the quantile lie inside the best one, so their priors add up to 1 / (e^prior − 1)
# of its own at most. One that is g noise scales behind it wins with probability e^−g / 2 at most.
_MARGIN = math.log(1 / math.expm1(_PRIOR) / 2 / 0.05)
_ROOM = 2  # noise scales of rows that a side needs beyond the margin, to be worth bounding


@dataclass(frozen=True)
class Target:
    """In one group, the rank is pivot / PARTS of its weight, plus the shift."""

    shift: int
    below: bool  # whether this side is bounded, or left at the end of the range
    above: bool


@dataclass(frozen=True)
class Reach:
    """The search for the least radius that passes the rank by a margin on each bounded side."""

    pivot: int
    targets: Mapping[int, Target]  # by group
    margin: int
    sensitivity: int
    epsilon: Fraction


def reach(
    quantile: Quantile, tally: Tally, counts: Mapping[int, float], epsilon: Fraction
) -> Reach | None:
    """The search in those groups whose noisy counts promise a bound, or None if there are none."""
    steps, pivot, place = grid(tally), round(quantile.place * PARTS), float(quantile.place)
    sensitivity, row = band(pivot) * steps.limit, PARTS * steps.row
    scale = calibration.scale(sensitivity, epsilon) / row
    margin = _MARGIN * scale + quantile.smooth  # interpolation can draw on one more row
    needed = margin + _ROOM * scale
    targets = {
        group: Target(
            round((place - pivot / PARTS) * count * row),
            below=place * count > needed,
            above=(1 - place) * count > needed,
        )
        for group, count in counts.items()
        if max(place, 1 - place) * count > needed
    }
    return Reach(pivot, targets, math.ceil(margin * row), sensitivity, epsilon) if targets else None


def choose(
    draw: Accountant,
    weights: Mapping[int, Mapping[int, int]],
    centres: Mapping[int, int],
    ruler: Ruler,
    search: Reach,
) -> dict[int, tuple[int, int]]:
    """Each group's first and last mark, from the weight in each ring. ε-DP for all together.

    With q the pivot, a person of weight w in a group moves each of its scores by at most
    max(q, 1 − q) × w either way. Their weights in all groups add up to the limit at most.
    """
    nudge, found = round(_PRIOR * calibration.scale(search.sensitivity, search.epsilon)), []
    for group, target in search.targets.items():
        room = (centres[group] - ruler.first, ruler.last - centres[group])
        each = scores(weights[group], target, room, search)
        found.append([score + i * nudge for i, score in enumerate(each)])
    chosen, ends = draw.noisy_max_each(found, search.sensitivity, search.epsilon), {}
    for (group, target), i in zip(search.targets.items(), chosen, strict=True):
        first, last = centres[group] - _RADII[i][0], centres[group] + _RADII[i][0]
        ends[group] = first if target.below else ruler.first, last if target.above else ruler.last
    return ends


def scores(
    weights: Mapping[int, int], target: Target, room: tuple[int, int], search: Reach
) -> list[int]:
    """Minus the weight by which a radius is too short, or the one inside it is long enough.

    `room` is the marks to each end of the range. A side that reaches its end is never too short,
    and the last radius reaches both. Hence the best score is always 0.
    """
    rank, spare = search.pivot * sum(weights.values()) + target.shift, []
    for radius, ring in _RADII:
        sides = []
        if target.below and radius < room[0]:
            sides.append(rank - PARTS * sum(w for at, w in weights.items() if at < -ring))
        if target.above and radius < room[1]:
            sides.append(PARTS * sum(w for at, w in weights.items() if at <= ring) - rank)
        if not sides:
            break
        spare.append(min(sides) - search.margin)
    return [-max(inner, -own, 0) for inner, own in zip([0, *spare], [*spare, 0], strict=True)]
