"""ROLLUP, CUBE and GROUPING SETS."""

from collections import Counter
from decimal import Decimal

import pytest
from support import one_table

SPARSE = "SELECT i % 2 AS a, i % 3 AS b, 2.57::DECIMAL(6, 2) AS x FROM range(600) t(i)"
POLICY = one_table(
    "one_row_per_person = true",
    "a = { min = 0, max = 9 }\nb = { min = 0, max = 99 }\nx = { min = 0, max = 5 }",
)


def test_each_set_has_the_rows_that_duckdb_gives(club):
    sql = """SELECT GROUPING(town, side), town, side, COUNT(*), SUM(age), AVG(credit), STDDEV(age),
            CORR(age, age * age)
        FROM members GROUP BY GROUPING SETS ((town, side), side, (), side) ORDER BY 1, 2, 3"""
    cursor = club.ask(sql)
    assert any("Totals cover the groups shown" in note for note in cursor.notes)
    for got, wanted in zip(cursor.fetchall(), club.plain.sql(sql).fetchall(), strict=True):
        assert got[:5] == wanted[:5]
        assert got[5:] == pytest.approx(wanted[5:], rel=1e-3)


def test_the_empty_set_has_a_row_when_no_group_is_shown(club):
    sql = "SELECT town, COUNT(*), AVG(age) FROM members WHERE id < 0 GROUP BY ROLLUP (town)"
    assert club.rows(sql) == [(None, 0, None)]


@pytest.mark.parametrize("sets", ["ROLLUP (a, b)", "CUBE (a, b)", "GROUPING SETS (a, b)"])
@pytest.mark.parametrize("item", ["COUNT(*)", "SUM(x)", "SUM(-x)", "SUM(x - 2)"])
def test_totals_add_up_exactly_as_shown(make, sets, item):
    sql = f"SELECT a, GROUPING(a, b), {item} FROM t GROUP BY {sets}"
    cursor = make(SPARSE, POLICY).ask(sql, epsilon=1)
    by_set, by_a = Counter(), Counter()
    for (a, level, value), (*_, (low, high)) in zip(
        cursor.fetchall(), cursor.intervals, strict=True
    ):
        assert type(value) in (int, Decimal)
        assert low <= value <= high
        assert value >= 0 or "-" in item
        by_set[level] += value
        by_a[a, level] += value
    assert len(set(by_set.values())) == 1
    assert 0 not in by_set or all(by_a[a, 0] == by_a[a, 1] for a in range(10))


def test_empty_cells_do_not_inflate_a_total_and_its_interval_widens(make):
    """The noise of 1,000 cells has a deviation under 45, so false alarms are under 1e-7.

    Raising each empty cell to 0 would add 425, which the bound rejects.
    """
    sql = "SELECT COUNT(*) FROM t GROUP BY ROLLUP (a, b) HAVING GROUPING(a, b) = 3"
    cursor = make(SPARSE, POLICY).ask(sql, epsilon=1)
    ((total,),), (((low, high),),) = cursor.fetchall(), cursor.intervals
    assert abs(total - 600) < 250
    assert high - low == pytest.approx(2 * 1.96 * 2000**0.5, rel=0.03)


@pytest.mark.parametrize(
    ("item", "tables"),
    [
        ("SUM(fee), CORR(fee, minutes)", 1),
        ("COUNT(DISTINCT id)", 2),
        ("SUM(DISTINCT fee)", 2),
        ("MAX(fee)", 2),
    ],
)
def test_each_set_is_measured_apart_only_where_totals_cannot_be_added_up(club, item, tables):
    assert len(club.plan(f"SELECT {item} FROM visits GROUP BY ROLLUP (room)").tables) == tables
