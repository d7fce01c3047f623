"""Faults that are planted outside the kernel are stopped at run time, with nothing released."""

import pytest
from support import BOUNDLESS, ZCDP, one_table

import dpsql
from dpsql.rewrite import planner

ROWS = "SELECT i % 200 AS id, i % 3 AS g, 'k' || i % 2 AS k, i % 90 AS x FROM range(2000) t(i)"
COLUMNS = "g = { min = 0, max = 2 }\nx = { min = 0, max = 100 }"


def stopped(world, sql, fault):
    with pytest.raises(dpsql.InternalError, match=fault):
        world.ask(sql, epsilon=1)
    (entry,) = world.curator.ledger.entries()
    assert not entry.answered


@pytest.mark.parametrize("budget", [BOUNDLESS, ZCDP], ids=["basic", "zcdp"])
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT COUNT(*) FROM t",
        "SELECT k FROM t GROUP BY k",
        "SELECT MEDIAN(x) FROM t",
        "SELECT skewness(x) FROM t",
        "SELECT g FROM t GROUP BY g ORDER BY COUNT(*) DESC LIMIT 1",
    ],
)
def test_a_share_that_is_too_large(make, monkeypatch, budget, sql):
    def generous(aggregation, epsilon, *rest, real=planner.noisy_table):
        return real(aggregation, 10 * epsilon, *rest)

    monkeypatch.setattr(planner, "noisy_table", generous)
    world = make(ROWS, one_table('unit = "id"', COLUMNS), budget)
    stopped(world, sql, "more [ερ] than was charged")


def test_a_share_of_delta_that_is_too_large(make, monkeypatch):
    def generous(aggregation, epsilon, delta, *rest, real=planner.noisy_table):
        return real(aggregation, epsilon, 10 * delta, *rest)

    monkeypatch.setattr(planner, "noisy_table", generous)
    world = make(ROWS, one_table('unit = "id"', COLUMNS))
    stopped(world, "SELECT k FROM t GROUP BY k", "more δ than was charged")
