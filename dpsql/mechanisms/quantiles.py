"""Find a quantile by a noisy max over buckets (Smith), then again inside the chosen bucket.

Only `choose` sees exact results. All else is made from the query and from released values.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from dpsql.kernel import calibration
from dpsql.kernel.accountant import Accountant
from dpsql.mechanisms.tally import Tally, grid
from dpsql.privacy.accounting import exact
from dpsql.privacy.range import Range
from dpsql.privacy.ruler import Ruler, ruler
from dpsql.privacy.statistic import Quantile

MAX_LEVELS = 5
PARTS = 100  # scores are counted in this many parts of a grid step

_FEWEST_BUCKETS, _MOST_BUCKETS, _BUCKETS_IN_ALL = 128, 2048, 100_000
_QUICKEST_BUCKETS, _PLENTY = 32, 100  # above this ε a row, more levels of fewer buckets save time
_EVIDENCE_FOR_A_LEVEL = 25  # people × ε
_SHARP = 0.05  # a count whose noise has a smaller scale is known to the row


@dataclass(frozen=True)
class Tree:
    """Each level cuts a window of the ruler into buckets, and the last into single marks."""

    ruler: Ruler
    levels: int
    buckets: int

    def width(self, level: int) -> int:
        """The marks in a bucket, at a level counted from 1."""
        return int(self.buckets ** (self.levels - level))


@dataclass(frozen=True)
class Probe:
    """The search for one rank in each group: pivot / PARTS of the group's weight, plus a shift.

    The pivot follows the exact weight, so that the noise in the count hardly moves the rank.
    """

    pivot: int
    shifts: Mapping[int, int]  # by group
    sensitivity: int
    epsilon: Fraction  # for each level


@dataclass(frozen=True)
class Aim:
    """How one quantile is sought, and how far off its rank may be, in rows."""

    probes: tuple[Probe, ...]  # two where it is interpolated
    between: Mapping[int, Fraction]  # by group, how far it lies from the first toward the last
    error: float
    fewest: float  # in a smaller group the noise can outweigh the data
    certain: bool  # the probes all but surely end on the very rows that plain SQL would use


def choose(
    draw: Accountant, weights: Sequence[Mapping[int, int]], buckets: Sequence[int], probe: Probe
) -> list[int]:
    """A bucket for each of the probe's groups, from the weight in each. ε-DP for all together.

    With q the pivot, a person of weight w in a group moves each of its scores by at most
    max(q, 1 − q) × w either way. Their weights in all groups add up to the limit at most.
    """
    each = zip(weights, buckets, probe.shifts.values(), strict=True)
    found = (scores(weight, size, probe.pivot, shift) for weight, size, shift in each)
    return draw.noisy_max_each(found, probe.sensitivity, probe.epsilon)


def band(pivot: int) -> int:
    """The width of the band in which one step of weight moves a group's scores."""
    return 2 * max(pivot, PARTS - pivot)


def scores(weights: Mapping[int, int], buckets: int, pivot: int, shift: int) -> list[int]:
    """Minus the weight between each bucket and the rank. Bucket −1 is all below the window."""
    past = PARTS * weights.get(-1, 0) - pivot * sum(weights.values()) - shift
    found = []
    for bucket in range(buckets):
        below, past = past, past + PARTS * weights.get(bucket, 0)
        found.append(-max(below, -past, 0))
    return found


def tree(tally: Tally, counts: Sequence[float], epsilon: Fraction) -> Tree:
    """As fine a tree as a quantile's ε can use in a typical person's group.

    A level costs ε and a pass over the rows. A bucket costs only time, once in each group.
    """
    per_row = float(epsilon) / (tally.rows or 1)
    evidence = per_row * sum(count**2 for count in counts) / (sum(counts) or 1)
    fewest = _QUICKEST_BUCKETS if per_row > _PLENTY else _FEWEST_BUCKETS
    most = min(max(_BUCKETS_IN_ALL // (len(counts) or 1), fewest), _MOST_BUCKETS)
    useful = max(16 * evidence * max(per_row, 1) ** 2, _FEWEST_BUCKETS)
    needed = math.ceil(math.log(min(useful, ruler(tally.values, tally.spacing).marks), most))
    levels = max(1, min(needed, int(evidence / _EVIDENCE_FOR_A_LEVEL), MAX_LEVELS))
    marks = ruler(tally.values, tally.spacing, min(most**levels - 2, 64 * useful))
    buckets = math.ceil(marks.marks ** (1 / levels))
    return Tree(marks, levels, buckets + (buckets**levels < marks.marks))


def aim(
    quantile: Quantile, tally: Tally, counts: Mapping[int, float], shape: Tree, epsilon: Fraction
) -> Aim:
    """Probes that spend `epsilon` over all levels, in the groups that have these noisy counts.

    All buckets beyond the data score alike, so a rank is kept far enough from the ends to
    outweigh them. That makes MIN and MAX the most extreme ranks that ε can hide.
    """
    steps, pivot = grid(tally), round(quantile.place * PARTS)
    sharp = calibration.scale(steps.limit, tally.epsilon) / steps.row < _SHARP
    sides = (0, 1) if sharp and quantile.smooth and not quantile.extreme else (0,)
    share = epsilon / (len(sides) * shape.levels)
    sensitivity = band(pivot) * steps.limit
    scale = calibration.scale(sensitivity, share) / (PARTS * steps.row)
    sure = scale * (math.log(shape.buckets) + 5)
    margin = max(sure if quantile.extreme else 5 * scale, 0.5)

    def shift(count: float, side: int) -> int:
        rows = _whole(count) if sharp else count
        rank = quantile.index(int(rows)) // 1 + side + 0.5 if sharp else quantile.place * rows
        inside = min(margin, rows / 2)
        return round((PARTS * min(max(rank, inside), rows - inside) - pivot * rows) * steps.row)

    probes = tuple(
        Probe(pivot, {g: shift(count, side) for g, count in counts.items()}, sensitivity, share)
        for side in sides
    )
    between = {group: quantile.index(_whole(count)) % 1 for group, count in counts.items()}
    return Aim(probes, between, margin, 2 * sure, certain=sharp and 2 * sure < 0.5)


def value(marks: Sequence[int], between: Fraction, step: Fraction, values: Range) -> Fraction:
    """A group's answer, from the marks that its probes ended on."""
    return clipped((marks[0] + between * (marks[-1] - marks[0])) * step, values)


def clipped(found: Fraction, values: Range) -> Fraction:
    return min(max(found, exact(values.low)), exact(values.high))


def rounding(step: Fraction, tally: Tally) -> Fraction:
    """How far a value can lie from its mark, with the error of floats in placing it."""
    if step == tally.spacing.finest:
        return Fraction(0)
    return step / 2 + Fraction(tally.values.magnitude) / 2**51


def _whole(count: float) -> int:
    return max(round(count), 1)
