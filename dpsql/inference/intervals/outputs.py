"""The values of a noisy table, each with the draws of noise that it has in common with others."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dpsql.analysis.aggregation import GROUPING_SET
from dpsql.inference.cells import units
from dpsql.inference.columns import noisy_data
from dpsql.inference.intervals.spreads import Spread, between
from dpsql.mechanisms.table import NoisyTable, Output, Released, interval_ends
from dpsql.sql.data import Cell, Data

Figures = tuple[float, float, float]  # a value and the ends of its interval

_MAX_GROUPS_TO_FOLLOW = 1000  # in one total of a grouping set
_NUDGE_BITS = 20


@dataclass
class ReleasedOutput:
    """One output of a noisy table."""

    table: NoisyTable
    released: Released
    data: Data
    output: Output

    @cached_property
    def figures(self) -> list[Figures | None]:
        """For each row, unless it has no interval or is no number."""
        return _figures(self.data, self.output)

    @cached_property
    def doubtful(self) -> int:
        """Of a count: in how many rows it may be zero and may not."""
        return sum(not each or each[1] < 0.5 <= each[2] for each in self.figures)

    @cached_property
    def ends(self) -> list[tuple[float, float] | None]:
        """Each row's interval, in steps of the value's type."""
        if steps := units(self.output.field.type):
            return [
                each and (round(each[1] * steps) / steps, round(each[2] * steps) / steps)
                for each in self.figures
            ]
        return [each and each[1:] for each in self.figures]

    def spread(self, row: int) -> Spread:
        """A lopsided interval is of a value that was clipped to what is feasible, or curved. Either
        biases it, and biases add up in full, so the difference of the two sides is slack."""
        if not (figures := self.figures[row]) or not (ends := self.ends[row]):
            raise ValueError("this value has no interval")
        value, low, high = figures
        if self.output.field in self.released.found or not (draws := self._draws(row)):
            return between(*ends)
        shorter, longer = sorted((value - low, high - value))
        unit = shorter / math.hypot(*draws.values())
        slopes = {draw: slope * unit for draw, slope in draws.items()}
        return Spread(value, slopes, longer - shorter + shorter * self._bias(row), *ends)

    def _draws(self, row: int) -> dict[Hashable, float]:
        """The value's slope in each draw, up to a common factor. All have one scale."""
        groups = [row] if self.table.sets is None else self._members[row]
        if len(groups) > _MAX_GROUPS_TO_FOLLOW:
            return {}
        return {
            (self.table.name, self.output.quantity, group, term): slope
            for term, moves in enumerate(self._moves)
            if (slope := moves[row][0])
            for group in groups
        }

    def _bias(self, row: int) -> float:
        """About the most that a mean or a variance is biased by, as a share of its margin.

        Dividing by a noisy count moves the value and its margin together. The bias is the
        covariance of the value with the margin's logarithm, and a margin is two deviations.
        """
        if self.output.statistic.additive:
            return 0
        of_value, of_margin = zip(*(moves[row] for moves in self._moves), strict=True)
        return math.hypot(*of_margin) / math.hypot(*of_value) / 4

    @cached_property
    def _moves(self) -> list[list[tuple[float, float]]]:
        """By term and row, how far the interval moves and widens when that term is nudged."""
        quantity = self.output.quantity
        assert quantity is not None
        is_alone = sum(output.quantity == quantity for output in self.table.outputs) == 1
        if is_alone and self.output.statistic.additive:
            return [[(1, 0)] * len(self.figures)]
        table, groups = replace(self.table, outputs=(self.output,)), self.released.terms[quantity]
        moves = []
        for term in range(len(groups[0]) if groups else 0):
            terms = {quantity: [_nudged(each, term) for each in groups]}
            after = _figures(noisy_data(table, replace(self.released, terms=terms)), self.output)
            moves.append(list(map(_move, self.figures, after)))
        return moves

    @cached_property
    def _members(self) -> list[list[int]]:
        """The groups that are added up in each row of a table with grouping sets."""
        members: dict[tuple[Cell, ...], list[int]] = defaultdict(list)
        for number, positions in enumerate(self.table.sets or ()):
            for n, group in enumerate(self.released.groups):
                key = (text if i in positions else None for i, text in enumerate(group))
                members[number, *key].append(n)
        names = (GROUPING_SET, *(key.name for key in self.table.keys))
        return [members[row] for row in zip(*_columns(self.data, names), strict=True)]


def _nudged(terms: Sequence[int], term: int) -> list[int]:
    step = max(1, max(map(abs, terms)) >> _NUDGE_BITS)
    return [value + step * (i == term) for i, value in enumerate(terms)]


def _move(before: Figures | None, after: Figures | None) -> tuple[float, float]:
    if not (before and after):
        return 0, 0
    low, high = after[1] - before[1], after[2] - before[2]
    return high + low, high - low


def _figures(data: Data, output: Output) -> list[Figures | None]:
    names = (output.field.name, *interval_ends(output.field.name))
    return list(map(_numbers, *_columns(data, names)))


def _columns(data: Data, names: Sequence[str]) -> list[Sequence[Cell]]:
    columns = {column.name: column.values for column in data.columns}
    return [columns[name] for name in names]


def _numbers(value: Cell, low: Cell, high: Cell) -> Figures | None:
    if value is None or low is None or high is None:
        return None
    try:
        figures = float(value), float(low), float(high)
    except ValueError:  # a date
        return None
    return figures if math.isfinite(sum(figures)) else None
