"""Learn a bound that the owner did not declare.

The input is a histogram in which each person is counted once, by the bins of their smallest and
their largest value. Bin 0 holds zero, and bin ±b the magnitudes up to `edge(b)`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate

from dpsql.kernel.accountant import Accountant
from dpsql.privacy.range import Range

BINS_PER_OCTAVE = 8
BIN_OF_ONE = 128 * BINS_PER_OCTAVE + 1
LAST_BIN = 2 * BIN_OF_ONE  # all that is too large to be a bound

Histogram = Mapping[tuple[int, int], int]

_PERSON = 2**28  # one person, in the integers that scores are counted in

# Shares of the most that a lesson may spend. What it does not need goes to the noise.
_HEAD_COUNTS = (Fraction(1, 40), Fraction(1, 10))  # the second if the first finds few people
_LEAST, _USUAL = Fraction(3, 40), Fraction(3, 8)  # for the choice; more if people are few

# Evidence, as people × ε.
_SEEN = 8  # noise alone gives a count this large once in 6,000 times
_FAINT = 12  # below this a bound far too large would be chosen now and then
_SURE = 40  # below this the prior can outweigh the data
_AMPLE = 80

_AGAINST_SIGNS = 2.5  # nats

_TRUSTED = 10  # rows
_LOOSE = 3  # a declared limit is given up only for one that is this many times smaller
_MODEST = 100  # rows, up to which a declared limit stands when there are too few people to test it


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
    heads: int  # a noisy count of the people who are not zero
    spent: Fraction


def edge(bin_: int) -> float:
    return bin_ and math.copysign(2 ** ((abs(bin_) - BIN_OF_ONE) / BINS_PER_OCTAVE), bin_)


def learn(
    draw: Accountant,
    people: Histogram,
    search: Search,
    epsilon: Fraction,
    *,
    spare: Fraction,
    both_ends: bool,
) -> Learned:
    """A range that holds nearly everybody. ε-DP for adding or removing one count.

    `spare` is how many people are better clipped than paid for with noise. The range is
    symmetric about zero unless `both_ends` are wanted and there are people enough. Released
    values alone decide how much of ε is `spent`.
    """
    counts = _magnitudes(people, search)
    (heads,), spent, share = _count_heads(draw, [sum(counts.values())], epsilon)
    if heads <= 0 and share >= 10:
        top = edge(min(counts))
        return Learned(Range(-top, top), False, heads, spent)
    both_ends = both_ends and heads * (epsilon - spent) >= 2 * _FAINT  # else one end takes all
    choice = _to_choose(heads, spare, epsilon, (epsilon - spent) / Fraction(2 + both_ends, 2))
    top, spent = _magnitude(draw, counts, search, heads, choice, spare), spent + choice
    near_end = min(max(choice / 2, epsilon * _LEAST), epsilon - spent) * both_ends
    low, high = _near_end(draw, people, top, heads, near_end) if near_end else (-top, top)
    return Learned(Range(edge(low), edge(high)), can_learn(heads, choice), heads, spent + near_end)


def tighten(
    draw: Accountant,
    people: Histogram,
    search: Search,
    epsilon: Fraction,
    *,
    spare: Fraction,
    declared: float,
) -> Learned:
    """The same for a limit that is declared, which stands unless it proves far too loose."""
    counts = _magnitudes(people, search)
    near = sum(count for bin_, count in counts.items() if edge(bin_) * _LOOSE > declared)
    (far, near), spent, share = _count_heads(draw, [sum(counts.values()) - near, near], epsilon)
    heads = far + near
    if near * share < _SEEN and (heads * share >= _SEEN or declared > _MODEST):
        choice = _to_choose(heads, spare, epsilon, epsilon - spent)
        found, spent = edge(_magnitude(draw, counts, search, heads, choice, spare)), spent + choice
        sure = can_learn(heads, choice)
        found *= 1 if sure else _LOOSE  # an unsure bound tends to be low
        if found * _LOOSE <= declared:
            return Learned(Range(-found, found), sure, heads, spent)
    return Learned(Range(-declared, declared), True, heads, spent)


def again(
    draw: Accountant, people: Histogram, epsilon: Fraction, *, spare: Fraction, heads: int
) -> Learned:
    """Another limit on people whose `heads` have been counted."""
    choice = _to_choose(heads, spare, epsilon, epsilon)
    top = edge(_magnitude(draw, _magnitudes(people, SUM_LIMITS), SUM_LIMITS, heads, choice, spare))
    return Learned(Range(-top, top), can_learn(heads, choice), heads, choice)


def spare_people(groups: int, epsilon: Fraction) -> Fraction:
    """Raising a bound adds noise in every group, and pays only while more people are above it."""
    return 2 * groups / epsilon


def is_trusted(declared: float | None) -> bool:
    """Whether a limit on a person's rows is declared, and too low to be far too loose."""
    return declared is not None and declared <= _TRUSTED


def usual_cost(epsilon: Fraction, *, declared: bool) -> Fraction:
    """About what a lesson spends when people are many, and a declared limit stands."""
    return epsilon * (_HEAD_COUNTS[0] + (0 if declared else _USUAL))


def can_learn(heads: int, epsilon: Fraction) -> bool:
    return heads * epsilon >= _SURE


def magnitude_scores(counts: list[int], spare: int, price: int, free: int) -> list[int]:
    """Score each bin as the top of the best window of bins that ends there.

    A window loses a person for everybody below it, one for everybody above it past the first
    `spare`, and `price` for each bin of its width past the first `free`. Without the window's
    foot, the price alone would drive the choice to the lowest bin when people are few.

    A new person is above a window, below it or in it, so they lower its score by at most one
    person and never raise it. The same then holds for the best of several windows.
    """
    scores, above, width = [], sum(counts), 0
    for count, below in zip(counts, accumulate([0] * (free + 1) + counts), strict=False):
        width, above = min(below * _PERSON, width + price), above - count
        scores.append(-width - max(0, above - spare) * _PERSON)
    return scores


def _magnitudes(people: Histogram, search: Search) -> dict[int, int]:
    """The people in each bin of the search, in order."""
    first, last = (BIN_OF_ONE + end * BINS_PER_OCTAVE for end in (search.lowest, search.highest))
    counts = dict.fromkeys(range(first, last + 1), 0)
    for (low, high), count in people.items():
        if 0 < (size := max(abs(low), abs(high))) <= last:  # zeros fit any bound, so say nothing
            counts[max(size, first)] += count
    return counts


def _count_heads(
    draw: Accountant, counts: list[int], epsilon: Fraction
) -> tuple[list[int], Fraction, Fraction]:
    """Noisy counts of disjoint sets of people, what they cost, and the ε of their noise."""
    spent = Fraction(0)
    for share in (epsilon * part for part in _HEAD_COUNTS):
        noisy, spent = draw.laplace(counts, 1, share), spent + share
        if sum(noisy) * share >= _SEEN * len(counts):
            break
    return noisy, spent, share


def _to_choose(heads: int, spare: Fraction, epsilon: Fraction, most: Fraction) -> Fraction:
    """Enough to find the people, and to tell their tail to within half of those who are spare."""
    for_tail = min(epsilon * _USUAL, 2 / spare) if spare else epsilon * _USUAL
    return min(max(epsilon * _LEAST, for_tail, Fraction(_AMPLE, max(heads, 1))), most)


def _magnitude(
    draw: Accountant,
    counts: Mapping[int, int],
    search: Search,
    heads: int,
    epsilon: Fraction,
    spare: Fraction,
) -> int:
    # The prior falls as bound ** -slope: steeply if there are people enough to hold it back.
    evidence = heads * epsilon
    slope = max(min(evidence / 16, max(Fraction(4), 3 * spare * epsilon)), Fraction(7, 4))
    nat = _PERSON / (epsilon * BINS_PER_OCTAVE)  # for each octave, as a score for each bin
    price = round(nat * slope * Fraction(math.log(2)))
    downward = round(nat * Fraction(search.doubt))
    # A bound that is too low loses the answer at worst, but one too high has no such limit.
    upward = max(downward, round(nat / 2) if evidence < _FAINT else 0)
    free = 2 * BINS_PER_OCTAVE if evidence < _FAINT else 0  # so few could not pay for their spread
    spared = min(int(spare), max(heads, 0) // 10)
    scores = magnitude_scores(list(counts.values()), spared, price, free)
    doubts = (max(upward * (bin_ - BIN_OF_ONE), downward * (BIN_OF_ONE - bin_)) for bin_ in counts)
    scores = [score - doubt for score, doubt in zip(scores, doubts, strict=True)]
    return list(counts)[draw.noisy_max(scores, _PERSON, epsilon)]


def _near_end(
    draw: Accountant, people: Histogram, top: int, heads: int, epsilon: Fraction
) -> tuple[int, int]:
    """Choose among ranges with one end at ±top. A person costs each range that misses them 1.

    Few columns have both signs, so the prior is against that, but by no more than a fiftieth of
    the people would outweigh.
    """
    against_signs = min(_AGAINST_SIGNS, float(heads * epsilon / 50))
    inner = [top - gap for gap in (2, 4, 8) if top - gap > 0]
    ends = [-top, *(-end for end in inner[2:]), 0, *inner]
    ranges = sorted({(end, top) for end in ends} | {(-top, -end) for end in ends})
    scores = []
    for low, high in ranges:
        # A bin is named by its outer edge, so a range's inner end leaves out the bin of its name.
        first, last = low + (low > 0), high - (high < 0)
        missed = sum(n for (least, most), n in people.items() if least < first or most > last)
        nats = math.log((edge(high) - edge(low)) / edge(top)) + against_signs * (low < 0 < high)
        scores.append(-missed * _PERSON - round(Fraction(nats) * _PERSON / epsilon))
    return ranges[draw.noisy_max(scores, _PERSON, epsilon)]
