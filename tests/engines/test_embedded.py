import math

import pytest

from dpsql.engines.embedded import connect, inlined, session
from dpsql.sql.data import Data, DataColumn
from dpsql.sql.trees import template

COLUMNS = {
    "VARCHAR": ["it's", '"\\u0027\\', "\0😀", "null", "", None],
    "BIGINT": [0.5, 1.5, 2.5, -0.5, 1e30, None],
    "HUGEINT": [2**100, "7", -1, 2.5, "x", None],
    "DECIMAL(38, 2)": [0.285, 1.005, 1e22, 123456789012345.67, math.inf, None],
    "DOUBLE": [0.1, 5e-324, 1.7e308, math.inf, -math.inf, None],
    "DATE": [None] * 6,
}


def read(table, sql="SELECT * FROM t"):
    text, long = inlined(template(sql), [table])
    with connect() as database, session(database, *long) as cursor:
        return cursor.execute(text).fetchall()


@pytest.mark.parametrize(("type_", "cells"), COLUMNS.items())
def test_short_and_long_tables_hold_the_same_values(type_, cells):
    short, long = (read(Data("t", [DataColumn('a "b"', type_, cells * n)])) for n in (1, 500))
    assert long == short * 500
    if type_ in ("VARCHAR", "DOUBLE", "DATE"):
        assert [value for (value,) in short] == cells


@pytest.mark.parametrize("length", [0, 2, 500])
@pytest.mark.parametrize("steps", ["WITH", "WITH RECURSIVE"])
def test_the_steps_of_a_query_can_read_a_table(steps, length):
    table = Data("t", [DataColumn("id", "INTEGER", range(length))])
    assert read(table, f"{steps} u AS (SELECT id FROM t) SELECT COUNT(*) FROM u") == [(length,)]
