"""Learn a bound that the owner did not declare.

The input is a histogram in which each person is counted once, by the bins of their smallest and
their largest value. Bin 0 holds zero, and bin ±b the magnitudes up to `edge(b)`.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from dpsql.privacy import noise
from dpsql.privacy.range import Range

BINS_PER_OCTAVE = 8
BIN_OF_ONE = 128 * BINS_PER_OCTAVE + 1
LAST_BIN = 2 * BIN_OF_ONE  # all that is too large to be a bound

Histogram = Mapping[tuple[int, int], int]

_PERSON = 2**28  # one person, in the integers that scores are counted in
_HEAD_COUNT_SHARE = Fraction(1, 5)
_NEAR_END_SHARE = Fraction(1, 4)
_SURE = 40  # people × ε below which the prior can outweigh the data


@dataclass(frozen=True)
class Search:
    """The bounds to choose among, as powers of two."""

    lowest: int
    highest: int
    doubt: float  # nats against a bound for each octave that it lies from 1


ROW_LIMITS = Search(0, 30, 0.7)
SUM_LIMITS = Search(-20, 30, 0.35)
INTEGERS = Search(0, 127, 0.25)
NUMBERS = Search(-127, 127, 0.25)


@dataclass(frozen=True)
class Learned:
    values: Range
    sure: bool


def edge(bin_: int) -> float:
    return bin_ and math.copysign(2 ** ((abs(bin_) - BIN_OF_ONE) / BINS_PER_OCTAVE), bin_)


def learn(
    people: Histogram, search: Search, epsilon: Fraction, *, spare: Fraction, both_ends: bool
) -> Learned:
    """A range that holds nearly everybody. ε-DP for adding or removing one count.

    `spare` is how many people are better clipped than paid for with noise. The range is
    symmetric about zero unless `both_ends` are wanted.
    """
    near_end = epsilon * _NEAR_END_SHARE if both_ends else Fraction(0)
    top, sure = _magnitude(people, search, epsilon - near_end, spare)
    low, high = _near_end(people, top, near_end) if near_end else (-top, top)
    return Learned(Range(edge(low), edge(high)), sure)


def magnitude_scores(counts: list[int], spare: int, price: int) -> list[int]:
    """Score each bin as the top of the best window of bins that ends there.

    A window loses a person for everybody below it, one for everybody above it past the first
    `spare`, and `price` for each bin of its width. Without the window's foot, the price alone
    would drive the choice to the lowest bin when people are few.

    A new person is above a window, below it or in it, so they lower its score by at most one
    person and never raise it. The same then holds for the best of several windows.
    """
    scores, below, above, width = [], 0, sum(counts), 0
    for count in counts:
        width = min(below * _PERSON, width + price)
        below, above = below + count, above - count
        scores.append(-width - max(0, above - spare) * _PERSON)
    return scores


def _magnitude(
    people: Histogram, search: Search, epsilon: Fraction, spare: Fraction
) -> tuple[int, bool]:
    first, last = (BIN_OF_ONE + end * BINS_PER_OCTAVE for end in (search.lowest, search.highest))
    bins = range(first, last + 1)
    sizes: Counter[int] = Counter()
    for (low, high), count in people.items():
        if size := max(abs(low), abs(high)):  # zeros fit every bound, so they say nothing
            sizes[max(size, first)] += count
    counts = [sizes[bin_] for bin_ in bins]

    for_heads = epsilon * _HEAD_COUNT_SHARE
    for_choice = epsilon - for_heads
    (heads,) = noise.laplace([sum(counts)], 1, for_heads)
    if heads <= 0 and for_heads >= 10:
        return first, False

    # The prior falls as bound ** -slope: steeply if there are people enough to hold it back.
    evidence = heads * for_choice
    slope = min(max(float(evidence) / 16, 1), 4)
    nat = _PERSON / for_choice
    price = round(nat * Fraction(slope * math.log(2) / BINS_PER_OCTAVE))
    doubt = round(nat * Fraction(search.doubt / BINS_PER_OCTAVE))
    scores = magnitude_scores(counts, min(int(spare), max(heads, 0) // 10), price)
    scores = [s - doubt * abs(bin_ - BIN_OF_ONE) for s, bin_ in zip(scores, bins, strict=True)]
    return bins[noise.noisy_max(scores, _PERSON, for_choice)], evidence >= _SURE


def _near_end(people: Histogram, top: int, epsilon: Fraction) -> tuple[int, int]:
    """Choose among ranges with one end at ±top. A person costs each range that misses them 1."""
    inner = [top - gap for gap in (2, 4, 8) if top - gap > 0]
    ends = [-top, *(-end for end in inner[2:]), 0, *inner]
    ranges = sorted({(end, top) for end in ends} | {(-top, -end) for end in ends})
    scores = []
    for low, high in ranges:
        # A bin is named by its outer edge, so a range's inner end leaves out the bin of its name.
        first, last = low + (low > 0), high - (high < 0)
        missed = sum(n for (least, most), n in people.items() if least < first or most > last)
        nats = math.log((edge(high) - edge(low)) / edge(top))
        scores.append(-missed * _PERSON - round(Fraction(nats) * _PERSON / epsilon))
    return ranges[noise.noisy_max(scores, _PERSON, epsilon)]
