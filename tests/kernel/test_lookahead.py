"""Totals that are measured ahead are exactly those of the statement that they stand in for."""

import pytest
from support import one_table

from dpsql.engines.duckdb.engine import DuckDBEngine
from dpsql.kernel import sums

# A long tail of rows a person, so that a learned limit always leaves some people above it.
ROWS = """
    SELECT id, (hash(id, j) % 3)::INT AS k,
        CASE WHEN j % 7 < 6 THEN hash(j, id) % 999 / 7 - 40 END AS x
    FROM range(4000) t(id), range(1 + 900 // (id + 3)) u(j)"""
COLUMNS = "k = { values = [0, 1, 2] }\nx = { min = -40, max = 110, nullable = true }"


@pytest.fixture
def compared(monkeypatch):
    """For each `Sums`: what was found ahead, if anything, and what its own statement gives."""
    monkeypatch.setattr(DuckDBEngine, "keeps_steps", False)
    found, looked_ahead, exact = [], sums.looked_ahead, sums.Sums._exact

    def noted(*given):
        rows = exact(*given)
        found[-1].append(rows)
        return rows

    monkeypatch.setattr(sums, "looked_ahead", lambda *given: found.append([looked_ahead(*given)]))
    monkeypatch.setattr(sums.Sums, "_exact", noted)
    return found


@pytest.mark.parametrize("limit", ["", "max_rows = 40"])
@pytest.mark.parametrize(
    "items",
    ["COUNT(*)", "SUM(x), COUNT(*), AVG(x * x)", "VARIANCE(x), CORR(x, k), COUNT(DISTINCT id)"],
)
@pytest.mark.long
def test_totals_measured_ahead_are_those_of_the_statement(make, compared, limit, items):
    world = make(ROWS, one_table(f'unit = "id"\n{limit}', COLUMNS))
    for _ in range(4):  # now and then a limit is learned that was not tried
        world.ask(f"SELECT k, {items} FROM t GROUP BY 1", epsilon=5, delta=0)
    served = [(early, exact) for early, exact in compared if early]
    assert served
    assert all(sorted(early) == sorted(exact) for early, exact in served)


def test_people_are_scaled_in_what_is_measured_ahead(make, compared):
    world = make(ROWS, one_table('unit = "id"\nmax_rows = 40', COLUMNS))
    world.ask("SELECT COUNT(*) FROM t", epsilon=5)
    [([(_, steps)], _)] = compared
    (table,) = world.plan("SELECT COUNT(*) FROM t").tables
    held = world.plain.sql("SELECT SUM(n) FROM (SELECT least(COUNT(*), 40) n FROM t GROUP BY id)")
    assert steps == held.fetchall()[0][0] * table.quantities[1].grid.row


@pytest.mark.parametrize(("limit", "is_tried"), [("", False), ("max_rows = 11", True)])
def test_a_limit_that_many_pass_is_tried_only_if_declared(
    make, compared, monkeypatch, limit, is_tried
):
    monkeypatch.setattr("dpsql.kernel.lookahead._MOST_HEAVY", 1)
    rows = "SELECT CASE WHEN i < 40000 THEN i // 20 ELSE -1 END AS id FROM range(90000) t(i)"
    make(rows, one_table(f'unit = "id"\n{limit}')).ask("SELECT COUNT(*) FROM t", epsilon=1)
    [(early, exact)] = compared
    assert early == (exact if is_tried else None)
    assert exact
