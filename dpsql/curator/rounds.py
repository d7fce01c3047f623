"""Run the rounds of a noisy table. This is the only place that holds exact results.

Each goes straight from the engine into a mechanism of `dpsql.privacy`. What is kept between
rounds, and all that leaves, has been through one.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from dpsql.analysis.domains import Group
from dpsql.curator.notes import notes
from dpsql.privacy import bounds, noise, selection
from dpsql.privacy.estimators import estimate
from dpsql.privacy.range import Range
from dpsql.privacy.tally import Shape, Tally, grid
from dpsql.rewrite.measure import GROUPS, with_grids
from dpsql.rewrite.steps import (
    LearnLimits,
    LearnRanges,
    Lesson,
    Measure,
    NoisyTable,
    SelectGroups,
    interval_ends,
)
from dpsql.sql.data import Data, DataColumn
from dpsql.sql.trees import Expr

Engine = Callable[..., list[tuple[Any, ...]]]

# A sum whose limit is learned next is clipped there, so its range need only place the grid.
_ROOM_FOR_SUMS = 64


@dataclass
class _Released:
    """What the rounds so far have made public."""

    groups: tuple[Group, ...]
    tallies: dict[int, Tally]
    terms: dict[int, list[list[int]]] = field(default_factory=dict)  # by tally, then by group
    unsure: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))


def run(table: NoisyTable, engine: Engine) -> tuple[Data, list[str]]:
    """The noisy table, and the notes that go with it."""
    known = _Released(table.groups or (), dict(table.tallies))

    def measure(sql: Expr) -> list[tuple[Any, ...]]:
        groups = Data(GROUPS, _keys(table, known.groups))
        return engine(with_grids(sql, known.tallies), groups)

    for step in table.rounds:
        match step:
            case SelectGroups(sql, ballot):
                chosen = selection.select({row[:-1]: row[-1] for row in measure(sql)}, ballot)
                known.groups = tuple(sorted((k for k in chosen if _allowed(k, table)), key=repr))
            case LearnRanges(sql, lessons):
                for n, learned in _learn(measure(sql), lessons, known):
                    known.tallies[n] = _with_range(known.tallies[n], learned, lessons[n].within)
            case LearnLimits(sql, lessons):
                for n, learned in _learn(measure(sql), lessons, known):
                    known.tallies[n] = _with_limit(known.tallies[n], learned.high, known)
            case Measure(sql):
                known.terms = _add_noise(measure(sql), known)
    noisy = Data(table.name, [*_keys(table, known.groups), *_values(table, known)])
    return noisy, list(notes(table, known.tallies, known.unsure))


def _learn(
    exact: list[tuple[Any, ...]], lessons: Mapping[int, Lesson], known: _Released
) -> Iterator[tuple[int, Range]]:
    people: dict[int, dict[tuple[int, int], int]] = defaultdict(dict)
    for n, low, high, count in exact:
        if low is not None:
            people[n][low, high] = count
    for n, lesson in lessons.items():
        # Raising a bound adds noise in every group, and pays only while more people are above it.
        spare = len(known.groups) / known.tallies[n].epsilon
        learned = bounds.learn(
            people[n], lesson.search, lesson.epsilon, spare=spare, both_ends=lesson.both_ends
        )
        if not learned.sure and not lesson.within.finite:
            known.unsure[n].append(lesson.declaration)
        yield n, lesson.within if lesson.within.finite and not learned.sure else learned.values


def _add_noise(exact: list[tuple[Any, ...]], known: _Released) -> dict[int, list[list[int]]]:
    """One draw for every term of every group, with or without rows."""
    found = {row[0]: row[1:] for row in exact}
    noisy, start = {}, 0
    for n, tally in known.tallies.items():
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


def _with_range(tally: Tally, learned: Range, within: Range) -> Tally:
    room = _ROOM_FOR_SUMS if tally.shape is Shape.SUM and tally.rows is None else 1
    low, high = learned.low * room, learned.high * room
    found = Range(math.trunc(low), math.trunc(high)) if tally.whole else Range(low, high)
    return replace(tally, values=found.within(within))


def _with_limit(tally: Tally, rows: float, known: _Released) -> Tally:
    if tally.shape is Shape.PEOPLE:
        rows = min(rows, max(1, len(known.groups)))
    return replace(tally, rows=rows if tally.shape is Shape.SUM else math.floor(rows))


def _keys(table: NoisyTable, groups: tuple[Group, ...]) -> list[DataColumn]:
    keys = [
        DataColumn(f.name, f.type, [key[i] for key in groups]) for i, f in enumerate(table.keys)
    ]
    return [DataColumn("id", "INTEGER", range(len(groups))), *keys]


def _values(table: NoisyTable, known: _Released) -> Iterator[DataColumn]:
    for output in table.outputs:
        found = estimate(output.statistic, known.tallies[output.tally], known.terms[output.tally])
        names = (output.field.name, *interval_ends(output.field.name))
        for name, part in zip(names, ("value", "low", "high"), strict=True):
            yield DataColumn(name, output.field.type, [getattr(each, part, None) for each in found])
