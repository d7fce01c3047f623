"""Sample and aggregate (Nissim, Raskhodnikova and Smith): a private median of buckets' values.

A group's people are split into buckets, and the engine computes a statistic in each. Only `median`
sees those values. All else is made from the query and from released values.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from dpsql.kernel import calibration
from dpsql.kernel.accountant import Accountant
from dpsql.mechanisms.tally import Tally
from dpsql.privacy.statistic import Statistic

BAND = 2  # a person changes one bucket of a group, which moves its scores by 1 either way
MAX_LEVELS = 4
LARGEST = 1e38  # values are clipped here, so that their powers fit in a float

_BUCKET = 2**20  # one bucket, in the integers that scores are counted in
_FEWEST_PEOPLE = 6  # in a bucket on average; kurtosis needs four rows
_PEOPLE_FOR_A_LEVEL = 50  # in a bucket, as each level takes as many buckets again
_FEWEST_CHOICES, _MOST_CHOICES, _CHOICES_IN_ALL = 512, 2048, 100_000
_FAINT_DOUBT = 0.7  # where buckets are too few to tell one order of magnitude from all the others
_SURE = 7  # nats by which the median is to outweigh all the rungs beyond the buckets' values


@dataclass(frozen=True)
class Ladder:
    """Rungs at even steps of asinh(value / unit), so that no range need be learned."""

    unit: float
    low: float
    high: float
    doubt: float = 0  # nats against a rung for each 1 of that asinh from `centre`
    centre: float = 0  # a height

    def height(self, value: float) -> float:
        return math.asinh(min(max(value, self.low), self.high) / self.unit)

    @property
    def span(self) -> float:
        return self.height(self.high) - self.height(self.low)


@dataclass(frozen=True)
class Design:
    """Each level chooses among `choices` runs of rungs, and the last among single rungs."""

    ladder: Ladder
    levels: int
    choices: int
    groups: int  # that a person is kept in
    epsilon: Fraction  # for each level
    wanted: int  # with fewer buckets the noise can outweigh the data
    buckets: Mapping[int, int]  # by group

    @property
    def step(self) -> float:
        return self.ladder.span / (int(self.choices**self.levels) - 2)

    def rung(self, value: float) -> int:
        return round(self.ladder.height(value) / self.step)


def design(
    statistic: Statistic, tally: Tally, people: Mapping[int, float], epsilon: Fraction
) -> Design:
    """As few buckets as hide a person, since larger ones estimate better. `people` is noisy."""
    ladder = _ladder(statistic, tally)
    groups = max(1, min(int(tally.rows or 1), len(people)))
    choices = min(max(_CHOICES_IN_ALL // (len(people) or 1), _FEWEST_CHOICES), _MOST_CHOICES)
    typical = sum(count**2 for count in people.values()) / (sum(people.values()) or 1)

    def wanted(levels: int) -> int:
        scale = calibration.scale(BAND * groups, epsilon / levels)
        return 2 * math.ceil(scale * (math.log(choices) + _SURE)) - 1

    def pays(levels: int) -> bool:
        """Whether one more level is free, or rounding is worse than the error of sampling."""
        coarse = ladder.span / choices**levels * math.sqrt(typical) > 6
        more = wanted(levels + 1)
        return more == 1 or (coarse and typical / more >= _PEOPLE_FOR_A_LEVEL)

    levels = next((n for n in range(1, MAX_LEVELS) if not pays(n)), MAX_LEVELS)
    buckets = {g: min(wanted(levels), int(n / _FEWEST_PEOPLE) | 1) for g, n in people.items()}
    return Design(ladder, levels, choices, groups, epsilon / levels, wanted(levels), buckets)


def median(
    draw: Accountant, values: Mapping[int, Sequence[float]], plan: Design
) -> dict[int, Fraction]:
    """Each group's median, or none where most of its buckets seem to have no value.

    ε-DP over all levels if a person changes, adds or removes the value of one bucket in each of
    at most `plan.groups` groups.
    """
    rungs = {group: sorted(map(plan.rung, values.get(group, ()))) for group in plan.buckets}
    starts = dict.fromkeys(rungs, plan.rung(plan.ladder.low))
    sensitivity = BAND * plan.groups * _BUCKET
    nat, centre = calibration.scale(sensitivity, plan.epsilon), plan.ladder.centre / plan.step
    for level in range(1, plan.levels + 1):
        width, found = plan.choices ** (plan.levels - level), []
        for group, start in starts.items():
            edges = range(start, start + (plan.choices + 1) * width, width)
            *depths, null = scores(rungs[group], edges, plan.buckets[group])
            faint = plan.buckets[group] < plan.wanted
            doubt = max(plan.ladder.doubt, _FAINT_DOUBT * faint * bool(centre)) * plan.step * nat
            away = (abs(at - centre) for at in edges)
            nudged = [d - round(doubt * far) for d, far in zip(depths, away, strict=False)]
            found.append([*nudged, null] if level == 1 else nudged)
        chosen = zip(starts, draw.noisy_max_each(found, sensitivity, plan.epsilon), strict=True)
        starts = {group: starts[group] + i * width for group, i in chosen if i < plan.choices}
    return {group: _roundest(rung, plan) for group, rung in starts.items()}


def scores(rungs: Sequence[int], edges: Sequence[int], buckets: int) -> list[int]:
    """The depth of each run of rungs between two edges, and last the score of NULL.

    A depth is the lesser of the buckets in or below the run and those in or above it. NULL draws
    level with the median when half of the buckets have no value.
    """
    below = [bisect_left(rungs, edge) for edge in edges]
    depths = [min(below[i + 1], len(rungs) - below[i]) for i in range(len(edges) - 1)]
    return [score * _BUCKET for score in (*depths, buckets - len(rungs) - buckets // 4)]


def _ladder(statistic: Statistic, tally: Tally) -> Ladder:
    if statistic is Statistic.SKEWNESS:
        return Ladder(1, -1e5, 1e5, doubt=1)  # that of n rows is at most √n
    if statistic is not Statistic.MAD:
        return Ladder(1, -6, 1e10, doubt=1)  # and their kurtosis at most n
    widest = (tally.values.high - tally.values.low) / 2
    if not 0 < widest < LARGEST:
        unit = float(tally.spacing.finest) or 1e-20
        return Ladder(unit, 0, LARGEST, centre=math.asinh(1 / unit))
    return Ladder(max(widest / 1e6, 1e-100), 0, max(widest, 1e-100))


def _roundest(rung: int, plan: Design) -> Fraction:
    """The number of fewest digits on a rung, so that a MAD of 17 is not given as 17.02."""
    ladder = plan.ladder
    value = min(max(math.sinh(rung * plan.step) * ladder.unit, ladder.low), ladder.high)
    texts = (f"{value:.{digits}e}" for digits in range(17))
    fits = (text for text in texts if plan.rung(float(text)) == plan.rung(value))
    return Fraction(next(text for text in fits if ladder.low <= float(text) <= ladder.high))
