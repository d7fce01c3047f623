"""Lay out what the rounds released as a noisy table. Nothing here sees an exact result."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from dpsql.analysis.aggregation import GROUPING_SET
from dpsql.analysis.values.domains import Group
from dpsql.curator import winners
from dpsql.curator.cells import cell, found_cells, units
from dpsql.curator.searches import Found
from dpsql.privacy.estimators import estimate, unbiased
from dpsql.privacy.statistic import Quantile
from dpsql.privacy.tally import Tally
from dpsql.privacy.totals import reconciled
from dpsql.rewrite.steps import NoisyTable, Output, interval_ends
from dpsql.rewrite.winners import ChooseWinners
from dpsql.sql.data import Cell, Data, DataColumn


@dataclass
class Known:
    """What the rounds so far have made public, by tally."""

    groups: tuple[Group, ...]
    tallies: dict[int, Tally]
    threshold: int = 0  # the votes that a selected group needed
    terms: dict[int, list[list[int]]] = field(default_factory=dict)  # then by group
    quantiles: dict[int, dict[Quantile, Found]] = field(default_factory=dict)
    unsure: dict[int, list[str | None]] = field(default_factory=dict)  # what could be declared
    heads: dict[int, int] = field(default_factory=dict)  # people, where a limit was learned
    chosen: winners.Chosen | None = None


def noisy_data(table: NoisyTable, known: Known) -> Data:
    """A row for each group, or with grouping sets the rows of each set in turn."""
    if table.sets is None:
        columns = keys(table, known.groups) + (known.chosen.columns if known.chosen else [])
        members = [[group] for group in range(len(known.groups))]
    else:
        parts = [_merged(known.groups, positions, len(table.keys)) for positions in table.sets]
        columns = keys(table, [key for part in parts for key in part])
        numbers = [number for number, part in enumerate(parts) for _ in part]
        columns.append(DataColumn(GROUPING_SET, "INTEGER", numbers))
        members = [groups for part in parts for groups in part.values()]
    for output in table.outputs:
        names = (output.field.name, *interval_ends(output.field.name))
        rows = list(_rows(table, known, output, members))
        for i, name in enumerate(names):
            columns.append(DataColumn(name, output.field.type, [row[i] for row in rows]))
    return Data(table.name, columns)


def without_rows(table: NoisyTable) -> Data:
    """A table with the columns that this one will have."""
    values = [DataColumn(each.field.name, each.field.type, []) for each in table.outputs]
    values += [c for r in table.rounds if isinstance(r, ChooseWinners) for c in winners.columns(r)]
    return Data(table.name, [*keys(table, []), DataColumn(GROUPING_SET, "INTEGER", []), *values])


def without_intervals(table: NoisyTable, data: Data) -> Data:
    """The columns that SQL reads."""
    ends = {name for each in table.outputs for name in interval_ends(each.field.name)}
    return Data(data.name, [column for column in data.columns if column.name not in ends])


def keys(table: NoisyTable, groups: Sequence[Group]) -> list[DataColumn]:
    found = [
        DataColumn(f.name, f.type, [key[i] for key in groups]) for i, f in enumerate(table.keys)
    ]
    return [DataColumn("id", "INTEGER", range(len(groups))), *found]


def _merged(
    groups: Sequence[Group], positions: Sequence[int], width: int
) -> dict[Group, list[int]]:
    """The groups in each row of a grouping set. The empty set has a row even with no groups."""
    rows: dict[Group, list[int]] = {} if positions else {(None,) * width: []}
    for number, group in enumerate(groups):
        key = tuple(text if i in positions else None for i, text in enumerate(group))
        rows.setdefault(key, []).append(number)
    return rows


def _rows(
    table: NoisyTable, known: Known, output: Output, members: list[list[int]]
) -> Iterator[tuple[Cell, Cell, Cell]]:
    """Each row's value and the ends of its interval."""
    type_ = output.field.type
    if output.quantile:
        for (group,) in members:
            yield found_cells(known.quantiles[output.tally][output.quantile], group, type_)
        return
    tally, terms = known.tallies[output.tally], known.terms[output.tally]
    width = _width(tally, output)
    summed = [[sum(terms[g][i] for g in row) for i in range(width)] for row in members]
    draws = [len(row) for row in members]
    found = estimate(output.statistic, tally, summed, draws, swapped=output.swapped)
    shares = _shares(table, known, output) if table.sets and output.statistic.additive else None
    for each, row in zip(found, members, strict=True):
        if each is None:
            yield None, None, None
        elif shares is not None:
            value = Fraction(sum(shares[group] for group in row)) / (units(type_) or 1)
            yield cell(value, type_), min(each.low, float(value)), max(each.high, float(value))
        elif math.isinf(each.high - each.low):
            yield each.value, None, None
        else:
            yield each.value, each.low, each.high


def _width(tally: Tally, output: Output) -> int:
    return tally.terms if output.all_rows else tally.shape.terms


def _shares(table: NoisyTable, known: Known, output: Output) -> list[float]:
    """Each group's count or sum, in its type's smallest steps, such that totals are unbiased."""
    chain: list[tuple[int, ...]] = [()]
    for positions in sorted(table.sets or (), key=len):
        if set(positions) > set(chain[-1]):
            chain.append(positions)
    levels = [list(_merged(known.groups, each, len(table.keys)).values()) for each in chain[1:]]
    tally, steps = known.tallies[output.tally], units(output.field.type)
    terms = [each[: _width(tally, output)] for each in known.terms[output.tally]]
    values, possible = unbiased(output.statistic, tally, terms)
    scaled = [value * (steps or 1) for value in values]
    return reconciled(scaled, levels, possible, whole=steps is not None)
