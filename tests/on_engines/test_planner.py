"""What an engine's planner may do to a query neither unclips a person nor lets a row fail it."""

import pytest
from support import one_table

import dpsql
from dpsql.engines.spark.steps import Checkpoints, whole

CROWD = "SELECT i // 2 AS id, i AS n, true AS f FROM range(2000) t(i)"
PADDED = (
    "SELECT COUNT(*) FROM (SELECT 1 FROM t GROUP BY ROLLUP (CASE WHEN TRUE THEN id END), id, n)"
)


def test_a_key_that_simplifies_to_the_id_does_not_pad_the_person(server, make):
    rows = f"{CROWD} UNION ALL SELECT -1, i, true FROM range(5000) t(i)"
    world = make(rows, one_table('unit = "id"\nmax_rows = 2'), server=server)
    assert world.rows(PADDED) == [(2 * 2 * 1001,)]  # rows, sets and people


def test_columns_that_each_repeat_the_last_are_not_written_out_in_full(server, make):
    query = "SELECT id, f, n AS a FROM t"
    for _ in range(14):
        query = f"SELECT id, f, CASE WHEN f THEN a WHEN NOT f THEN a ELSE a END a FROM ({query})"
    world = make(CROWD, one_table('unit = "id"'), server=server)
    assert world.rows(f"SELECT COUNT(a) FROM ({query})") == [(2000,)]


@pytest.mark.parametrize(
    "test",
    [
        "n > c::VARCHAR::DOUBLE",
        "n > length(substring(w, 3, CASE WHEN c::VARCHAR = 'z' THEN 1 ELSE k END))",
    ],
)
def test_a_subquery_that_parallel_workers_compute_first_cannot_fail(postgres, make, test):
    with postgres.as_owner() as owner:
        owner.execute("CREATE ROLE eager LOGIN PASSWORD 'p' IN ROLE reader")
        for name in ("parallel_setup_cost", "parallel_tuple_cost", "min_parallel_table_scan_size"):
            owner.execute(f"ALTER ROLE eager SET {name} = 0")
    usual, postgres.url = postgres.url, f"postgresql://eager:p@127.0.0.1:{postgres.port}/postgres"
    try:
        world = make(CROWD, one_table('unit = "id"'), server=postgres)
        constants = f"DATE '2020-01-01' AS c, 'abcdef' AS w, {2**63 - 1} AS k"
        query = f"SELECT COUNT(*) FROM (SELECT id, n, {constants} FROM t) WHERE {test}"
        assert world.rows(query) == [(0,)]
        world.con.close()
    finally:
        postgres.url = usual
        with postgres.as_owner() as owner:
            owner.execute("DROP ROLE eager")


def _layered(layers):
    query = "SELECT id, max(n::VARCHAR) AS a FROM t WHERE id = 7 GROUP BY id"
    steps = [f"c0 AS ({query})"]
    steps += (
        f"c{i + 1} AS (SELECT id, {'lower(' * 10}a || ')))'{')' * 10} AS a FROM c{i})"
        for i in range(layers)
    )
    return f"WITH {', '.join(steps)} SELECT COUNT(a) FROM c{layers}"


def test_spark_is_given_no_expression_too_deep_to_compile_for_a_row(spark, make):
    world = make(CROWD, one_table('unit = "id"\nmax_rows = 2'), server=spark)
    assert world.rows(_layered(3)) == [(1,)]
    with pytest.raises(dpsql.RefusedError, match="too deeply"):
        world.ask(_layered(4))


def _lowered(text):
    return f"{'lower(' * 20}{text}{')' * 20}"


def test_depth_adds_up_through_lateral_subqueries_that_name_one_another(spark, make):
    world = make(CROWD, one_table('unit = "id"\nmax_rows = 2'), server=spark)
    query = (
        f"SELECT COUNT(b) FROM t, LATERAL (SELECT {_lowered('n::VARCHAR')} AS a), "
        f"LATERAL (SELECT {_lowered('{}')} AS b)"
    )
    assert world.rows(query.format("id::VARCHAR")) == [(2000,)]
    with pytest.raises(dpsql.RefusedError, match="too deeply to be safe"):
        world.ask(query.format("a"))


def test_depth_is_counted_below_rows_that_are_numbered(spark, make):
    world = make(CROWD, one_table("one_row_per_person = true"), server=spark)
    rows = f"SELECT {_lowered('a')} AS b FROM (SELECT {_lowered('n::VARCHAR')} AS a FROM t)"
    with pytest.raises(dpsql.RefusedError, match="too deeply to be safe"):
        world.ask(f"SELECT COUNT(b) FROM ({rows}), (VALUES (1), (2)) v(k)")


def test_a_pattern_with_many_gaps_is_not_tried_in_every_way(server, make):
    world = make(CROWD, one_table('unit = "id"\nmax_rows = 2'), server=server)
    padded = "lpad(n::VARCHAR, 200, 'a')"
    assert world.rows(f"SELECT COUNT(*) FROM t WHERE {padded} LIKE '{'%a' * 20}%7'") == [(200,)]


def test_spark_broadcasts_groups_but_no_private_value(spark, make, monkeypatch):
    tables = {"t": CROWD, "p": "SELECT i AS k FROM range(9) t(i)"}
    policy = (
        one_table('unit = "id"\nmax_rows = 2') + '[tables.p]\nsource = "p.parquet"\npublic = true'
    )
    world, plans, rows = make(tables, policy, server=spark), [], Checkpoints.rows

    def planned(self, statement, sources):
        frame = self._spark.sql(whole(statement.result, statement.steps, sources))
        plans.append(frame._jdf.queryExecution().executedPlan().toString())
        return rows(self, statement, sources)

    monkeypatch.setattr(Checkpoints, "rows", planned)
    world.ask("SELECT COUNT(*) FROM t WHERE id >= (SELECT MAX(k) FROM p WHERE k = n)")
    world.ask("SELECT f, COUNT(*) FROM t GROUP BY f")
    assert ["BroadcastHashJoin" in plan for plan in plans] == [False, True]
    assert plans[0].count("- BroadcastExchange") == 1  # the constant row before a lateral subquery
