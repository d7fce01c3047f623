"""Grouping sets, and columns that name the person only where they are not NULL."""

from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import pytest
from sqlglot import exp
from support import EXACT, one_table

from dpsql.analysis.across.operands import measured
from dpsql.analysis.analyse import analyse
from dpsql.analysis.values.facts import Facts
from dpsql.curator import rounds
from dpsql.policy.model import Declared
from dpsql.privacy.statistic import Statistic
from dpsql.rewrite.tables import noisy_table
from dpsql.sql.data import Field
from dpsql.sql.trees import call, select

ROLLUP, CUBE = ((0, 1), (0,), ()), ((0, 1), (0,), (1,), ())
SPARSE = "SELECT i % 2 AS a, i % 3 AS b, 2.57::DECIMAL(6, 2) AS x FROM range(600) t(i)"
POLICY = one_table(
    "one_row_per_person = true",
    "a = { min = 0, max = 9 }\nb = { min = 0, max = 99 }\nx = { min = 0, max = 5 }",
)


def aggregation_of(world, sql):
    curator = world.curator
    return analyse(sql, [], curator.schema, curator._sandbox).relation.aggregations[0]


def release(world, aggregation, columns, epsilon=EXACT):
    table = noisy_table(aggregation, Fraction(epsilon), Fraction(1, 10**6))
    data, notes = rounds.run(table, world.curator._engine.measure)
    query = select(map(exp.column, columns.split()), data.name).order_by("id")
    return world.curator._sandbox.release(query, data)[1], notes


def totals(world, sql, sets, columns, epsilon=EXACT):
    return release(world, replace(aggregation_of(world, sql), sets=sets), columns, epsilon)


def test_each_set_has_the_rows_that_duckdb_gives(club):
    items = "town, side, COUNT(*), SUM(age), AVG(credit), STDDEV(age), CORR(age, age * age)"
    columns = "key_1 key_2 value_1 value_2 value_3 value_4 value_5 grouping_set"
    sets = {(0, 1): "town, side", (1,): "side", (): ""}
    rows, notes = totals(club, f"SELECT {items} FROM members GROUP BY 1, 2", (*sets, (1,)), columns)
    assert [row[-1] for row in rows] == [0] * 12 + [1] * 3 + [2] + [3] * 3
    assert any("Totals cover the groups shown" in note for note in notes)
    listed = ", ".join(f"({keys})" for keys in (*sets.values(), "side"))
    want = club.plain.sql(f"SELECT {items} FROM members GROUP BY GROUPING SETS ({listed})")
    ordered = (sorted(each, key=lambda r: repr(r[:3])) for each in (rows, want.fetchall()))
    for got, wanted in zip(*ordered, strict=True):
        assert got[:4] == wanted[:4]
        assert got[4:-1] == pytest.approx(wanted[4:], rel=1e-3)


def test_the_empty_set_has_a_row_when_no_group_is_shown(club):
    sql = "SELECT town, COUNT(*), AVG(age) FROM members WHERE id < 0 GROUP BY 1"
    rows, _ = totals(club, sql, ((0,), ()), "key_1 value_1 value_2 grouping_set")
    assert rows == [(None, 0, None, 1)]


@pytest.mark.parametrize("sets", [ROLLUP, CUBE, ((0,), (1,))])
@pytest.mark.parametrize("item", ["COUNT(*)", "SUM(x)", "SUM(-x)", "SUM(x - 2)"])
def test_totals_add_up_exactly_as_shown(make, sets, item):
    sql = f"SELECT a, b, {item} FROM t GROUP BY a, b"
    columns = "key_1 key_2 grouping_set value_1 value_1_low value_1_high"
    rows, _ = totals(make(SPARSE, POLICY), sql, sets, columns, epsilon=1)
    assert all(type(v) in (int, Decimal) and low <= v <= high for *_, v, low, high in rows)
    assert len({sum(row[3] for row in rows if row[2] == n) for n in range(len(sets))}) == 1
    for a, _, n, value, *_ in rows:
        assert value >= 0 or "-" in item
        if sets[n] == (0,):
            assert value == sum(row[3] for row in rows if row[0] == a and row[2] == 0)


def test_empty_cells_do_not_inflate_a_total_and_its_interval_widens(make):
    """The noise of 1,000 cells has a deviation under 45, so false alarms are under 1e-7.

    Raising each empty cell to 0 would add 425, which the bound rejects.
    """
    sql, columns = "SELECT a, b, COUNT(*) FROM t GROUP BY a, b", "value_1 value_1_low value_1_high"
    rows, _ = totals(make(SPARSE, POLICY), sql, ROLLUP, columns, epsilon=1)
    total, low, high = rows[-1]
    assert abs(total - 600) < 250
    assert high - low == pytest.approx(2 * 1.96 * 2000**0.5, rel=0.03)


def test_only_some_aggregates_add_up(club):
    sql = """SELECT SUM(fee), CORR(fee, minutes), COUNT(DISTINCT id), SUM(DISTINCT fee), MAX(fee)
        FROM visits"""
    assert [a.adds_up for a in aggregation_of(club, sql).aggregates] == [True] * 2 + [False] * 3


@pytest.mark.parametrize(("distinct", "count"), [(False, 20), (True, 5)])
def test_a_padded_column_of_people_counts_only_where_it_is_not_null(make, distinct, count):
    rows = "SELECT i % 10 AS id, CASE WHEN id < 5 THEN id END AS padded FROM range(40) t(i)"
    world = make(rows, one_table('unit = "id"'))
    aggregation = aggregation_of(world, "SELECT COUNT(padded) FROM t")
    padded = next(aggregation.aggregates[0].operand.value.find_all(exp.Column)).copy()
    facts = Facts({padded: Declared("padded")}, {padded: "BIGINT"}, (), world.curator._sandbox)
    argument = exp.Distinct(expressions=[padded.copy()]) if distinct else padded
    found = measured(call("count", argument), Field("value_1", "BIGINT"), facts, {padded: True})
    assert (found.statistic is Statistic.PEOPLE) == distinct
    assert release(world, replace(aggregation, aggregates=(found,)), "value_1")[0] == [(count,)]
