"""Choose the groups with the highest scores, and release nothing else of the scores.

A score is a total to which each person adds a weight of 0 or more. Noisy totals need noise for a
person's weight in all groups together, their *limit*. A noisy max needs it for their weight in any
one group, their *cap*, but once for each place.
"""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

from dpsql.kernel.accountant import Accountant

Scores = Mapping[int, int]  # by group
Standings = dict[int, int]  # of the winners: at least 1, and larger where the score seems larger

WIDER_FOR_TOTALS = 1.3  # than `margin`, as Laplace noise can also lower the leader

_NOBODY = -1
_FEW_PLACES = 10  # with more, the bar is likely to end a noisy max early
_ROUNDS_AWAY = 0.1  # a scale at which noisy counts are nearly exact, and so also show ties
_WRONG = 0.05
_DEVIATIONS = 3


def by_noisy_max(
    draw: Accountant,
    races: Sequence[Scores],
    places: int,
    cap: int,
    epsilon: Fraction,
    bar: int | None,
) -> Standings:
    """Fill each place with a noisy max among the groups that are left (Bhaskar et al.).

    ε-DP if a new person moves all scores the same way, and their largest moves in each race add up
    to `cap` at most. The bar is one more score, which nobody moves. It ends a race by winning.
    """
    running = [{**race, **({} if bar is None else {_NOBODY: bar})} for race in races]
    standings: Standings = {}
    for standing in range(places, 0, -1):
        running = [race for race in running if race]
        scores = [list(race.values()) for race in running]
        chosen = draw.noisy_max_each(scores, cap, epsilon / places)
        for race, index in zip(running, chosen, strict=True):
            if (group := list(race)[index]) == _NOBODY:
                race.clear()
            else:
                standings[group] = standing
                del race[group]
    return standings


def noisy_totals(draw: Accountant, scores: Scores, limit: int, epsilon: Fraction) -> dict[int, int]:
    """ε-DP if one person moves the scores by at most `limit` in total."""
    return dict(zip(scores, draw.laplace(list(scores.values()), limit, epsilon), strict=True))


def not_empty(noisy: Scores, bar: int, scale: float) -> Scores:
    """Those over the bar, or all over 0 if the rest add up to more than empty groups would."""
    rest = [total for total in noisy.values() if total <= bar]
    least = 0 if sum(rest) > _DEVIATIONS * scale * math.sqrt(2 * len(rest)) else bar
    return {group: total for group, total in noisy.items() if total > least}


def ranked(noisy: Scores, places: int, step: int) -> Standings:
    """The first of some totals, rounded to `step`. Groups that tie for the last place all stay."""
    totals = {group: round(Fraction(total, step)) for group, total in noisy.items()}
    best = sorted(set(sorted(totals.values(), reverse=True)[:places]))
    return {group: best.index(total) + 1 for group, total in totals.items() if total in best}


def max_is_better(places: int, cap: float, limit: float) -> bool:
    """For several places it must have clearly less noise, as totals tell empty groups better."""
    return places == 1 or 3 * places * cap <= (2 if places <= _FEW_PLACES else 1) * limit


def rounds_away(limit: float, epsilon: Fraction) -> bool:
    return limit < _ROUNDS_AWAY * epsilon


def margin(scale: float, groups: int) -> float:
    """A lead that the noise of a noisy max overturns, in any of these groups, 1 time in 20 at most.

    Each does so with probability exp(−lead / scale) / 2, as the difference of two exponential draws
    is a Laplace draw. So this is also how far the noisy totals of empty groups reach.
    """
    return scale * math.log(max(groups, 1) / (2 * _WRONG))
