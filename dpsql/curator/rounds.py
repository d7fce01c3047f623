"""Run the rounds of a noisy table. Only this module and `searches` hold exact results.

Each goes straight from the engine into a mechanism of `dpsql.privacy`. What is kept between
rounds, and all that leaves, has been through one.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from dpsql.analysis.values.domains import Group
from dpsql.curator.columns import Known, keys, noisy_data
from dpsql.curator.notes import notes
from dpsql.curator.searches import Engine, find
from dpsql.privacy import bounds, noise, selection
from dpsql.privacy.range import Range
from dpsql.privacy.tally import Tally, grid
from dpsql.rewrite.measure import with_grids
from dpsql.rewrite.rows import GROUPS
from dpsql.rewrite.steps import (
    FindQuantiles,
    LearnLimits,
    LearnRanges,
    Lesson,
    Measure,
    NoisyTable,
    SelectGroups,
)
from dpsql.sql.data import Data
from dpsql.sql.trees import Expr

# A sum whose limit is learned next is clipped there, so its range need only place the grid.
_ROOM_FOR_SUMS = 64


def run(table: NoisyTable, engine: Engine) -> tuple[Data, list[str]]:
    """The noisy table, and the notes that go with it."""
    known = Known(table.groups or (), dict(table.tallies))

    def measure(sql: Expr, *more: Data) -> list[tuple[Any, ...]]:
        groups = Data(GROUPS, keys(table, known.groups))
        return engine(with_grids(sql, known.tallies), groups, *more)

    for step in table.rounds:
        match step:
            case SelectGroups(sql, ballot):
                chosen = selection.select({row[:-1]: row[-1] for row in measure(sql)}, ballot)
                known.groups = tuple(sorted((k for k in chosen if _allowed(k, table)), key=repr))
            case LearnRanges(sql, lessons):
                for lesson, learned in _learn(measure(sql), lessons, known):
                    n = lesson.tally
                    known.tallies[n] = _with_range(known.tallies[n], learned, lesson)
            case LearnLimits(sql, lessons):
                for lesson, learned in _learn(measure(sql), lessons, known):
                    n = lesson.tally
                    known.tallies[n] = _with_limit(known.tallies[n], learned.high, known)
            case Measure(sql, numbers):
                known.terms |= _add_noise(measure(sql), numbers, known)
            case FindQuantiles(tally=n):
                known.quantiles[n] = find(step, known.tallies[n], known.terms[n], measure)
    return noisy_data(table, known), list(notes(table, known))


def _learn(
    exact: list[tuple[Any, ...]], lessons: Mapping[int, Lesson], known: Known
) -> Iterator[tuple[Lesson, Range]]:
    people: dict[int, dict[tuple[int, int], int]] = defaultdict(dict)
    for n, low, high, count in exact:
        if low is not None:
            people[n][low, high] = count
    for n, lesson in lessons.items():
        # Raising a bound adds noise in every group, and pays only while more people are above it.
        # The range of a quantile adds none.
        tally = known.tallies[lesson.tally]
        free = tally.shape.ranked and not tally.values.finite
        spare = Fraction(0) if free else len(known.groups) / tally.epsilon
        learned = bounds.learn(
            people[n], lesson.search, lesson.epsilon, spare=spare, both_ends=lesson.both_ends
        )
        if not learned.sure and not lesson.within.finite:
            known.unsure.setdefault(lesson.tally, []).append(lesson.declaration)
        yield lesson, lesson.within if lesson.within.finite and not learned.sure else learned.values


def _add_noise(
    exact: list[tuple[Any, ...]], numbers: tuple[int, ...], known: Known
) -> dict[int, list[list[int]]]:
    """One draw for every term of every group, with or without rows."""
    found = {row[0]: row[1:] for row in exact}
    noisy, start = {}, 0
    for n in numbers:
        tally = known.tallies[n]
        width = tally.shape.terms
        terms = [
            found[group][start + term] if group in found else 0
            for group in range(len(known.groups))
            for term in range(width)
        ]
        terms = noise.laplace(terms, grid(tally).limit, tally.epsilon)
        noisy[n] = [terms[i : i + width] for i in range(0, len(terms), width)]
        start += width
    return noisy


def _allowed(key: Group, table: NoisyTable) -> bool:
    return all(tuple(key[i] for i in d.positions) in d.keys for d in table.domains)


def _with_range(tally: Tally, learned: Range, lesson: Lesson) -> Tally:
    room = _ROOM_FOR_SUMS if tally.limits_amount and tally.rows is None else 1
    low, high = learned.low * room, learned.high * room
    whole = lesson.search == bounds.INTEGERS
    found = Range(math.trunc(low), math.trunc(high)) if whole else Range(low, high)
    found = found.within(lesson.within)
    return replace(tally, others=found) if lesson.axis else replace(tally, values=found)


def _with_limit(tally: Tally, rows: float, known: Known) -> Tally:
    if tally.shape.of_people:
        rows = min(rows, max(1, len(known.groups)))
    return replace(tally, rows=rows if tally.limits_amount else math.floor(rows))
