"""Random queries, answered by dpsql with next to no noise and by plain DuckDB.

DPSQL_QUERIES=5000 DPSQL_SEED=100 pytest tests/differential runs more, or others.
"""

import os
from contextlib import closing
from dataclasses import replace

import pytest
from differential.compare import MismatchError, Result, check, compare
from differential.model import Output, Query
from differential.queries import generate
from differential.run import cases
from differential.world import bookshop

FIRST = int(os.environ.get("DPSQL_SEED", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("DPSQL_QUERIES", 100)))


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    world = bookshop(tmp_path_factory.mktemp("bookshop"), 0)
    with world.con:
        yield world.plain


@pytest.mark.parametrize(
    "seeds", [SEEDS[:30], pytest.param(SEEDS[30:], marks=pytest.mark.long)], ids=["first", "rest"]
)
def test_random_queries_agree_with_duckdb(tmp_path, seeds):
    with closing(cases(tmp_path, seeds)) as drawn:
        for seed, world, query in drawn:
            try:
                check(world, query)
            except Exception as error:
                error.add_note(f"DPSQL_SEED={seed} DPSQL_QUERIES=1\n{query.sql}")
                raise


def test_a_seed_fixes_its_query():
    assert generate(7) == generate(7) != generate(8)


def test_most_queries_have_something_to_get_wrong(plain):
    answers = [plain.execute(generate(seed).sql).fetchall() for seed in range(60)]
    assert sum(any(row[-1] for row in rows) for rows in answers) >= 50


ROWS = "(VALUES ('a', 40, 50.0::DOUBLE, 30, false), ('b', 1, 7, 9, true)) t(k, n, s, m, tiny)"
QUERY = Query(
    f"SELECT k, n, s, m FROM {ROWS} ORDER BY k",
    (Output("k", "key"), Output("n", "count"), Output("s", "sum"), Output("m", "quantile", 60)),
    ordered=True,
    may_add=True,
    reference=f"SELECT k, n, s, m, NULL, NULL, NULL, range(2 * m), tiny FROM {ROWS} ORDER BY k",
)
A, B, EMPTY = ("a", 40, 50.0, 30), ("b", 1, 7.0, 9), ("c", 0, 0.0001, None)


def result(*rows, notes=(), names="knsm", interval=None):
    return Result(list(names), list(rows), [[interval] * 4 for _ in rows], list(notes))


@pytest.mark.parametrize(
    "answer",
    [result(("a", 40, 50.001, 32), B), result(A, B, EMPTY), result(A, notes=["some are withheld"])],
)
def test_the_differences_that_privacy_needs_are_accepted(plain, answer):
    compare(plain, QUERY, answer)


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        ("names", result(A, B, names="knsx")),
        ("type", result(("a", 40.0, 50.0, 30), B)),
        ("wrong count", result(("a", 41, 50.0, 30), B)),
        ("wrong sum", result(("a", 40, 50.2, 30), B)),
        ("wrong sum", result(("a", 40, 60.0, 30), B, interval=(0, 100))),
        ("wrong sum", result(("a", 40, None, 30), B)),
        ("wrong sum", result(("a", 40, float("nan"), 30), B)),
        ("wrong quantile", result(("a", 40, 50.0, 40), B)),
        ("missing row", result(A)),
        ("missing row", result(B, notes=["some are withheld"])),
        ("extra row", result(A, B, ("c", 1, 0.0, None))),
        ("extra row", result(A, B, EMPTY, EMPTY)),
        ("order", result(B, A)),
    ],
)
def test_a_wrong_answer_is_rejected(plain, kind, answer):
    with pytest.raises(MismatchError, match=f"^{kind}:"):
        compare(plain, QUERY, answer)


def test_an_empty_group_is_rejected_where_none_can_appear(plain):
    with pytest.raises(MismatchError, match="extra row"):
        compare(plain, replace(QUERY, may_add=False), result(A, B, EMPTY))
