"""Run the rounds that learn bounds. Exact histograms go straight into `dpsql.mechanisms.bounds`."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

from dpsql.curator.exact import Exact
from dpsql.curator.known import Known
from dpsql.engines import Reading
from dpsql.kernel.accountant import Accountant
from dpsql.mechanisms import bounds, gaussian
from dpsql.mechanisms.gaussian import LENGTH_SHARE, Converted
from dpsql.mechanisms.tally import COUNT_SHARE, Tally
from dpsql.privacy.range import Range
from dpsql.rewrite.rounds import ChooseNoise, Lesson

# A sum whose limit is learned next is clipped there, so its range need only place the grid.
_ROOM_FOR_SUMS = 64
_CROWD = 2000  # people × ε for each group, past which noise is too slight to spend δ and time on


def learn_ranges(
    draw: Accountant, exact: Exact, lessons: Mapping[int, Lesson], known: Known
) -> None:
    people = _histograms(exact)
    for number, lesson in lessons.items():
        tally = known.tallies[lesson.tally]
        # The range of a quantile adds no noise, so nobody is better clipped.
        spare = Fraction(0) if tally.shape.ranked else _spare(tally.epsilon + lesson.epsilon, known)
        found = bounds.learn(
            draw,
            people[number],
            lesson.search,
            lesson.epsilon,
            spare=spare,
            both_ends=lesson.both_ends,
        )
        values = lesson.within if lesson.within.finite and not found.sure else found.values
        _keep(_with_range(tally, values, lesson), lesson, found, known)


def learn_limits(
    draw: Accountant, exact: Exact, lessons: Mapping[int, Lesson], known: Known
) -> None:
    people = _histograms(exact)
    for n, lesson in lessons.items():
        tally, search, epsilon = known.tallies[n], lesson.search, lesson.epsilon
        spare = _spare(tally.epsilon + epsilon, known)
        if tally.rows is None:
            found = bounds.learn(draw, people[n], search, epsilon, spare=spare, both_ends=False)
        else:
            found = bounds.tighten(
                draw, people[n], search, epsilon, spare=spare, declared=tally.rows
            )
        known.heads[n], rows = found.heads, found.values.high
        if tally.shape.of_people:
            rows = min(rows, max(1, len(known.groups)))
        rows = rows if tally.limits_amount else math.floor(rows)
        _keep(replace(tally, rows=rows), lesson, found, known)


def choose_noise(draw: Accountant, step: ChooseNoise, known: Known, measure: Reading) -> None:
    """Released values alone decide whether lengths are learned, and then which noise is drawn."""
    tallies, groups = {n: known.tallies[n] for n in step.tallies}, len(known.groups)
    best = {n: gaussian.at_best(tallies[n], groups) for n in step.by_length}
    best = {n: tally for n, tally in best.items() if _worth_learning(tally, known.heads[n], groups)}
    if best and gaussian.gain((tallies | best).values(), step.rate) * (1 - LENGTH_SHARE) > 1:
        people = _histograms(measure(step.sql))
        for n, tally in best.items():
            most, spare = tally.epsilon * LENGTH_SHARE, _spare(tally.epsilon, known)
            found = bounds.again(draw, people[n], most, spare=spare, heads=known.heads[n])
            known.tallies[n] = replace(known.tallies[n], epsilon=tally.epsilon - found.spent)
            spread = min(max((tally.rows or 1) / found.values.high, 1), tally.spread)
            tallies[n] = replace(known.tallies[n], spread=spread)
    smaller = groups and gaussian.gain(tallies.values(), step.rate) > 1
    pooled = sum((tally.epsilon for tally in tallies.values()), Fraction(0))
    if smaller and (not isinstance(step.rate, Converted) or draw.buy_rho(pooled, step.rate.delta)):
        known.tallies |= gaussian.with_gaussian_noise(tallies, step.rate)


def _worth_learning(tally: Tally, heads: int, groups: int) -> bool:
    enough = bounds.can_learn(heads, tally.epsilon * LENGTH_SHARE)
    noisy = heads * tally.epsilon < _CROWD * groups
    return enough and noisy and tally.spread >= gaussian.WORTH_LEARNING


def _histograms(exact: Exact) -> Mapping[int, bounds.Histogram]:
    people: dict[int, dict[tuple[int, int], int]] = defaultdict(dict)
    for n, low, high, count in exact:
        if low is not None:
            people[n][low, high] = count
    return people


def _spare(epsilon: Fraction, known: Known) -> Fraction:
    return bounds.spare_people(len(known.groups), epsilon)


def _keep(tally: Tally, lesson: Lesson, found: bounds.Learned, known: Known) -> None:
    """What the lesson has not spent goes to the tally, and in proportion to its quantiles."""
    left = (lesson.epsilon - found.spent) * (COUNT_SHARE if tally.searched else 1)
    known.tallies[lesson.tally] = replace(tally, epsilon=tally.epsilon + left)
    if not found.sure and not lesson.within.finite:
        known.unsure.setdefault(lesson.tally, []).append(lesson.declaration)


def _with_range(tally: Tally, learned: Range, lesson: Lesson) -> Tally:
    room = _ROOM_FOR_SUMS if tally.limits_amount and tally.rows is None else 1
    low, high = learned.low * room, learned.high * room
    whole = lesson.search == bounds.INTEGERS
    found = Range(math.trunc(low), math.trunc(high)) if whole else Range(low, high)
    found = found.within(lesson.within)
    return replace(tally, others=found) if lesson.axis else replace(tally, values=found, room=room)
