"""Lay out what the mechanisms released as a noisy table."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from dpsql.analysis.aggregation import GROUPING_SET
from dpsql.inference.cells import cell, found_cells, units
from dpsql.inference.estimators import estimate, unbiased
from dpsql.inference.noisy import Array
from dpsql.inference.totals import reconciled
from dpsql.kernel.rows import Group, key_columns
from dpsql.mechanisms.table import VOTES, NoisyTable, Output, Quantity, Released, interval_ends
from dpsql.privacy.range import Range
from dpsql.privacy.statistic import Statistic
from dpsql.sql.data import Cell, Data, DataColumn


def noisy_data(table: NoisyTable, released: Released) -> Data:
    """A row for each group, or with grouping sets the rows of each set in turn."""
    if table.sets is None:
        columns = key_columns(table.keys, released.groups) + _in_place_of_score(
            table, released.standings
        )
        members = None
    else:
        parts = [_merged(released.groups, positions, len(table.keys)) for positions in table.sets]
        columns = key_columns(table.keys, [key for part in parts for key in part])
        numbers = [number for number, part in enumerate(parts) for _ in part]
        columns.append(DataColumn(GROUPING_SET, "INTEGER", numbers))
        members = [groups for part in parts for groups in part.values()]
    for output in table.outputs:
        names = (output.field.name, *interval_ends(output.field.name))
        for name, cells in zip(names, _cells(table, released, output, members), strict=True):
            columns.append(DataColumn(name, output.field.type, cells))
    return Data(table.name, columns)


def without_rows(table: NoisyTable) -> Data:
    """A table with the columns that this one will have."""
    values = [DataColumn(each.field.name, each.field.type, []) for each in table.outputs]
    values += _in_place_of_score(table, ())
    return Data(
        table.name, [*key_columns(table.keys, []), DataColumn(GROUPING_SET, "INTEGER", []), *values]
    )


def without_values(table: NoisyTable) -> Data:
    """The same with a row for each listed group, unless the top k are chosen among those."""
    groups = () if table.ranked else table.groups or ()
    listed = {column.name: column for column in key_columns(table.keys, groups)}
    nulls = (replace(c, values=[None] * len(groups)) for c in without_rows(table).columns)
    return Data(table.name, [listed.get(column.name, column) for column in nulls])


def without_intervals(table: NoisyTable, data: Data) -> Data:
    """The columns that SQL reads."""
    ends = {name for each in table.outputs for name in interval_ends(each.field.name)}
    return Data(data.name, [column for column in data.columns if column.name not in ends])


def _in_place_of_score(table: NoisyTable, standings: Sequence[int]) -> list[DataColumn]:
    return [DataColumn(name, "BIGINT", standings) for name in table.ranked]


def _merged(
    groups: Sequence[Group], positions: Sequence[int], width: int
) -> dict[Group, list[int]]:
    """The groups in each row of a grouping set. The empty set has a row even with no groups."""
    rows: dict[Group, list[int]] = {} if positions else {(None,) * width: []}
    for number, group in enumerate(groups):
        key = tuple(text if i in positions else None for i, text in enumerate(group))
        rows.setdefault(key, []).append(number)
    return rows


def _cells(
    table: NoisyTable, released: Released, output: Output, members: list[list[int]] | None
) -> list[list[Cell]]:
    """The rows' values, and the two ends of their intervals. Without `members` a row is a group."""
    type_ = output.field.type
    if chosen := released.found.get(output.field):
        groups = range(len(released.groups)) if members is None else [only for (only,) in members]
        rows = [found_cells(chosen, group, type_) for group in groups]
        return [[row[i] for row in rows] for i in range(3)]
    (quantity, terms), draws = _terms(released, output), None
    threshold = released.threshold if output.quantity == VOTES else 0
    if members is not None:
        terms = [[sum(term[group] for group in row) for row in members] for term in terms]
        draws = [len(row) for row in members]
    found = estimate(
        output.statistic, quantity, terms, draws, swapped=output.swapped, threshold=threshold
    )
    if released.left_out and (output.statistic.additive or quantity.shape.of_people):
        each = _of_one_person(quantity, output.statistic)  # who could be in any group
        down, up = (float(released.left_out) * end for end in (each.low, each.high))
        found = replace(found, low=found.low + down, high=found.high + up)
    if members and output.statistic.additive:
        shares, steps = _shares(table, released, output), units(type_) or 1
        totals = [Fraction(sum(shares[group] for group in row)) / steps for row in members]
        near = np.array(totals, float)
        ends = np.minimum(found.low, near), np.maximum(found.high, near)
        return [[cell(total, type_) for total in totals], *map(_listed, ends)]
    bounded = np.isfinite(found.low) & np.isfinite(found.high)
    low, high = (np.where(bounded, end, np.nan) for end in (found.low, found.high))
    return [_listed(found.value), _listed(low), _listed(high)]


def _of_one_person(quantity: Quantity, statistic: Statistic) -> Range:
    """What someone within the bounds adds to a count or a sum."""
    rows = 1 if quantity.shape.of_people else quantity.bounds.l1 or 1
    values = quantity.values if statistic is Statistic.SUM else Range(1, 1)
    return Range(rows * min(values.low, 0), rows * max(values.high, 0))


def _listed(numbers: Array) -> list[Cell]:
    cells = numbers.astype(object)
    cells[np.isnan(numbers)] = None
    return list(cells)


def _terms(released: Released, output: Output) -> tuple[Quantity, list[list[int]]]:
    """An output's quantity, and its noisy sums by term and then by group."""
    assert output.quantity is not None
    quantity, groups = released.quantities[output.quantity], released.terms[output.quantity]
    width = quantity.vector.terms if output.all_rows else quantity.shape.terms
    return quantity, [[group[term] for group in groups] for term in range(width)]


def _shares(table: NoisyTable, released: Released, output: Output) -> list[float]:
    """Each group's count or sum, in its type's smallest steps, such that totals are unbiased."""
    chain: list[tuple[int, ...]] = [()]
    for positions in sorted(table.sets or (), key=len):
        if set(positions) > set(chain[-1]):
            chain.append(positions)
    levels = [list(_merged(released.groups, each, len(table.keys)).values()) for each in chain[1:]]
    steps = units(output.field.type)
    values, possible = unbiased(output.statistic, *_terms(released, output))
    scaled = [value * (steps or 1) for value in values]
    return reconciled(scaled, levels, possible, whole=steps is not None)
