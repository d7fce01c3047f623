import itertools
import math
from dataclasses import replace
from fractions import Fraction

import pytest
from scipy import stats
from support import ample

from dpsql.mechanisms import radius
from dpsql.mechanisms.tally import Shape, Tally
from dpsql.privacy.range import Range
from dpsql.privacy.ruler import Ruler
from dpsql.privacy.statistic import Quantile

FALSE_ALARM = 1e-9
TALLY = Tally("x", Shape.RANKS, Range(0, 1), True, 1, False, Fraction(1))


def reach(fraction, groups, rows, epsilon):
    counts = dict.fromkeys(range(groups), rows)
    return radius.reach(Quantile(Fraction(fraction), False), TALLY, counts, Fraction(epsilon))


def radii(weights, search, room):
    centres = dict.fromkeys(search.targets, 0)
    each = dict.fromkeys(search.targets, weights)
    ends = radius.choose(ample(), each, centres, Ruler(Fraction(1), -room, room), search)
    return [last for _, last in ends.values()]


@pytest.mark.parametrize("fraction", ["0.05", "0.5", "0.99"])
def test_a_person_moves_the_scores_within_their_band_and_can_fill_it(fraction):
    search, widest, rings = reach(fraction, 1, 1e6, 5), 0, (-9, -3, 0, 3, 9)
    for counts in itertools.product((0, 3, 500), repeat=5):
        weights = dict(zip(rings, counts, strict=True))
        before = radius.scores(weights, search.targets[0], (5, 9), search)
        assert max(before) == 0
        for ring in rings:
            more = weights | {ring: weights[ring] + 1}
            after = radius.scores(more, search.targets[0], (5, 9), search)
            widest = max(widest, *(abs(a - b) for a, b in zip(after, before, strict=True)))
    assert 2 * widest == search.sensitivity


@pytest.mark.parametrize(("fraction", "band"), [("0.5", 1), ("0.9", 1.8)])
def test_the_choice_has_the_noise_that_its_sensitivity_needs(fraction, band):
    """Of two radii, permute-and-flip takes the worse with probability exp(−gap / scale) / 2."""
    groups, rows, scale = 12000, 150, 100 * band
    search = replace(reach(fraction, groups, 1e6, "0.01"), margin=0)
    found = radii({3: round(rows / float(fraction))}, search, room=1)

    def plausible(factor):
        chance = math.exp(-rows / (scale * factor) - radius._PRIOR) / 2
        low, high = stats.binom.interval(1 - FALSE_ALARM, groups, chance)
        return low <= found.count(0) <= high

    assert plausible(1)
    assert not plausible(0.7)
    assert not plausible(1.3)


def test_the_margin_holds_where_every_shorter_radius_only_just_misses():
    """The worst case: the centre lies in a wide gap, and the quantile is at its far edge."""
    groups, far = 1200, {-60: 10**6 - 1, 60: 10**6 + 1}
    search = reach("0.5", groups, 2e6, "0.01")
    most = stats.binom.isf(FALSE_ALARM, groups, 0.05)

    def misses(search):
        return sum(found < 2**20 - 1 for found in radii(far, search, room=2**21))

    assert misses(search) <= most
    assert misses(replace(search, margin=search.margin // 2)) > most


def test_a_side_with_too_few_rows_is_left_open():
    (target,) = reach("0.99", 1, 1000, "0.2").targets.values()
    assert (target.below, target.above) == (True, False)
    assert reach("0.5", 1, 20, "0.2") is None
