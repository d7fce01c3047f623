"""A query that is too much for an engine, or for its translation, is refused before its charge."""

import inspect
import sys
from functools import reduce

import pytest
from sqlglot import exp
from support import one_table

import dpsql
from dpsql.kernel.rows import with_steps
from dpsql.sql.trees import combine, template

ROWS = "SELECT i // 2 AS id, (i % 7)::DOUBLE AS x, (i % 5)::DOUBLE AS y FROM range(400) t(i)"
POLICY = one_table('unit = "id"')


def test_a_statement_with_a_part_for_each_of_many_aggregates_is_translated(postgres, make):
    many = range(600)
    over = combine(exp.Or, (template("n = $n", n=n) for n in many))
    arms = [template("SELECT $n AS n", n=n) for n in many]
    union = reduce(lambda a, b: exp.Union(this=a, expression=b, distinct=False), arms)
    query = template("SELECT SUM(n) FROM arms").where(over, copy=False)
    world = make(ROWS, POLICY, server=postgres)
    assert world.measure(with_steps(query, arms=union)) == [(sum(many),)]


def test_more_terms_than_postgresql_has_columns_are_refused_for_free(postgres, make):
    world = make(ROWS, POLICY, server=postgres)
    with pytest.raises(dpsql.RefusedError, match="too large for PostgreSQL"):
        world.ask(f"SELECT {', '.join(f'corr(x + {n}, y)' for n in range(200))} FROM t")
    assert world.con.budget().spent.epsilon == 0


def test_every_kind_of_statement_passes_its_rehearsal(server, make, monkeypatch):
    monkeypatch.setattr("dpsql.curator.rehearsal._FEW_TERMS", -1)
    world = make(ROWS, POLICY, server=server)
    for sql in (
        "SELECT x, corr(x, y), MEDIAN(y), MAX(y), mad(y), COUNT(DISTINCT y) FROM t GROUP BY 1",
        "SELECT x FROM t GROUP BY 1 ORDER BY SUM(y) DESC LIMIT 2",
        "SELECT MODE(y) FROM t",
    ):
        assert world.rows(f"EXPLAIN {sql}", epsilon=1)


def test_however_little_stack_is_left_no_charge_is_lost(postgres, make):
    world, limit = make(ROWS, POLICY, server=postgres), sys.getrecursionlimit()
    sql = f"SELECT x > 3, AVG(y), MEDIAN(y) FROM {'(FROM ' * 10}t{' WHERE x > 0)' * 10} GROUP BY 1"
    world.ask(sql)
    for frames in range(150, limit, 10):
        sys.setrecursionlimit(len(inspect.stack(0)) + frames)
        try:
            world.ask(sql)
            break
        except dpsql.RefusedError:
            continue
        finally:
            sys.setrecursionlimit(limit)
    assert 150 < frames < limit - 10


def test_a_listed_group_that_cannot_be_sent_is_refused_for_free(postgres, make):
    tables = {
        "t": "SELECT i AS id, i % 2 AS n FROM range(400) t(i)",
        "eras": "SELECT i AS n, DATE '9999-12-31' + i::INT AS day FROM range(2) t(i)",
    }
    public = '[tables.eras]\nsource = "eras.parquet"\npublic = true\n'
    world = make(tables, POLICY + public, server=postgres)
    with pytest.raises(dpsql.RefusedError, match="outside the years"):
        world.ask("SELECT day, COUNT(*) FROM t JOIN eras USING (n) GROUP BY 1", delta=0)
