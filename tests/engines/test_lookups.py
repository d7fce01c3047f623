import duckdb
import pytest

from dpsql.engines.duckdb.lookups import drop_needless_distinct
from dpsql.engines.duckdb.steps import SharedSteps
from dpsql.sql.trees import template, to_sql

ORDERS = "SELECT i AS order_id, i % 50 AS id FROM range(100) t(i)"
POLICY = """
[tables.orders]
source = "orders.parquet"
unit = "id"
[tables.items]
source = "items.parquet"
unit = { via = "order_id", references = "orders.order_id" }
"""


def test_a_key_that_comes_to_be_listed_twice_doubles_no_row(make):
    world = make(
        {"orders": ORDERS, "items": "SELECT i % 100 AS order_id FROM range(300) t(i)"}, POLICY
    )
    assert world.rows("SELECT COUNT(*) FROM items") == [(300,)]
    twice = duckdb.sql(f"{ORDERS} UNION ALL {ORDERS} WHERE i < 9")
    twice.write_parquet(str(world.policy.with_name("orders.parquet")))
    assert world.rows("SELECT COUNT(*) FROM items") == [(300,)]


def test_a_key_that_is_doubled_while_a_query_runs_doubles_no_row(make, monkeypatch):
    world = make({"orders": ORDERS, "items": "SELECT i AS order_id FROM range(100) t(i)"}, POLICY)
    world.rows("SELECT COUNT(*) FROM items")
    twice, rows = [duckdb.sql(f"{ORDERS} UNION ALL {ORDERS}")], SharedSteps.rows

    def rewriting(*arguments):
        while twice:
            twice.pop().write_parquet(str(world.policy.with_name("orders.parquet")))
        return rows(*arguments)

    monkeypatch.setattr(SharedSteps, "rows", rewriting)
    assert world.rows("SELECT COUNT(*) FROM items") == [(100,)]


def test_a_file_that_arrives_during_a_query_is_tested_by_the_next(make, monkeypatch):
    items = "SELECT i AS order_id FROM range(100) t(i)"
    world = make({"orders": ORDERS, "items": items}, POLICY.replace("orders.parq", "orders*.parq"))
    bind = world.curator._bind

    def arriving(plan):
        if not (file := world.policy.with_name("orders-2.parquet")).exists():
            duckdb.sql(ORDERS).write_parquet(str(file))
        bind(plan)

    monkeypatch.setattr(world.curator, "_bind", arriving)
    assert [world.rows("SELECT COUNT(*) FROM items") for _ in range(2)] == [[(100,)]] * 2


@pytest.mark.parametrize(
    ("sql", "dropped"),
    [
        ("SELECT DISTINCT a.key AS id, a.x FROM source.t AS a WHERE a.x > 1", True),
        ("SELECT DISTINCT a.key FROM source.t AS a", True),
        ("SELECT DISTINCT a.x, a.key FROM source.t AS a", True),
        ("SELECT DISTINCT a.x FROM source.t AS a", False),
        ("SELECT DISTINCT a.key // 2 FROM source.t AS a", False),
        ("SELECT DISTINCT outside.key FROM source.t AS a", False),
        ("SELECT DISTINCT a.key FROM t AS a", False),
        ("SELECT DISTINCT a.key FROM source.t AS a, source.t AS b", False),
        ("SELECT DISTINCT a.key FROM (source.t AS a CROSS JOIN source.t AS b)", False),
        ("SELECT DISTINCT a.key FROM source.t AS a GROUP BY ROLLUP (a.key, a.x)", False),
        ("SELECT DISTINCT ON (a.x) a.key FROM source.t AS a", False),
        ("SELECT COUNT(DISTINCT a.key) FROM source.t AS a", False),
    ],
)
def test_distinct_is_dropped_only_where_it_can_remove_no_row(sql, dropped):
    drop_needless_distinct(query := template(sql), lambda t, names: t == "t" and "key" in names)
    assert ("DISTINCT" not in to_sql(query)) is dropped
