"""No row can make a query fail, whatever allowed function meets whatever extreme value."""

import itertools
import random
from contextlib import suppress

import duckdb
import pytest
from support import build, one_table

import dpsql
from dpsql.analysis.syntax.functions import SCALARS

EXTREMES = {
    "i": ("INTEGER", "-2147483648|2147483647|0|-1|3"),
    "b": ("BIGINT", "-9223372036854775808|9223372036854775807|0|2"),
    "f": ("DOUBLE", "nan|inf|-inf|1e308|5e-324|-0.0|2.5|9.3e18"),
    "n": ("DECIMAL(38, 10)", f"{'9' * 28}.5|-{'9' * 28}.5|0|1.5"),
    "s": ("VARCHAR", "|a|\\|(|é😀|2020-13-45|infinity|1e999|2020-01-01 10:00:00 Mars/Olympus"),
    "d": ("DATE", "infinity|-infinity|5881580-07-10|5877642-06-25 (BC)|2020-02-29"),
    "t": ("TIMESTAMP", "infinity|294247-01-10 04:00:54|290309-12-22 (BC)|2020-02-29 01:02:03"),
    "z": ("TIMESTAMPTZ", "infinity|294246-12-10 04:00:54+00|2020-02-29 01:02:03+00"),
    "v": ("INTERVAL", "0 days|1 month 1 day|178956970 years|1000 hours"),
}
ARGUMENTS = [
    "",
    *(
        "{a}",
        "{a}, {a}2",
        "{a}, b2",
        "{a}, v2",
        "v2, {a}",
        "INTERVAL 1 DAY, {a}, s",
        "{a}, 2",
        "{a}, '%Y'",
        "INTERVAL 1 MONTH, {a}",
    ),
    *(
        "'month', {a}",
        "'month', {a}, {a}2",
        "'UTC', {a}",
        "{a}, b, b2",
        "{a}, s2, b",
        "{a}, 9, 'x'",
    ),
    *(
        "{a}, 'a', 'b'",
        "{a}, s2, '\\'",
        "{a}, 'a!', '!'",
        "{a}, 'a!%', '!'",
        "{a}, '%Y-%m-%d %H:%M:%S %Z'",
        "{a}, i, i2, i, i2, f",
    ),
]
OPERATORS = ["+", "-", "*", "/", "//", "%", "||", "=", "<", "LIKE", "AND", "IS DISTINCT FROM"]
FORMS = ["{} IN ({}, NULL)", "CASE WHEN i > 0 THEN {} ELSE {} END", "CASE {} WHEN {} THEN 1 END"]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    rng, columns = random.Random(3), []
    for (name, (type_, texts)), suffix in itertools.product(EXTREMES.items(), ("", "2")):
        values = rng.choices([*(f"'{text}'" for text in texts.split("|")), "NULL"], k=150)
        columns.append(f"unnest([{', '.join(values)}])::{type_} AS {name}{suffix}")
    tables = {"t": f"SELECT {', '.join(columns)}"}
    world = build(
        tmp_path_factory.mktemp("extremes"), tables, one_table("one_row_per_person = true")
    )
    world.plain.execute("CREATE TABLE empty AS FROM t LIMIT 0")
    with world.con:
        yield world


def survive(world, expressions):
    """Run those that are valid and allowed. Failing on a row would raise OperationalError."""
    valid = []
    for expression in expressions:
        with suppress(duckdb.Error):
            world.plain.sql(f"SELECT {expression} FROM empty")
            valid.append(expression)
    batches, ran = [valid[i : i + 40] for i in range(0, len(valid), 40)], 0
    while batches:
        batch = batches.pop()
        texts = ", ".join(f"({expression})::VARCHAR" for expression in batch)
        try:
            world.ask(f"SELECT COUNT(concat({texts})) FROM t")
            ran += len(batch)
        except dpsql.RefusedError:
            batches += [batch[::2], batch[1::2]] if len(batch) > 1 else []
    return ran


@pytest.mark.parametrize("name", sorted(SCALARS))
def test_no_function_fails_on_a_row(world, name):
    calls = {f"{name}({arguments.format(a=a)})" for arguments in ARGUMENTS for a in EXTREMES}
    assert survive(world, sorted(calls)) > 0


@pytest.mark.parametrize("form", [*(f"{{}} {operator} {{}}" for operator in OPERATORS), *FORMS])
def test_no_operator_fails_on_a_row(world, form):
    assert survive(world, [form.format(a, f"{b}2") for a in EXTREMES for b in EXTREMES]) > 0


def test_no_cast_fails_on_a_row(world):
    types = [type_ for type_, _ in EXTREMES.values()] + ["BOOLEAN", "UUID", "TIME", "BLOB", "FLOAT"]
    assert survive(world, [f"{a}::{type_}" for a in EXTREMES for type_ in types]) > 100


def test_the_same_rows_make_plain_duckdb_fail(world):
    for expression in ("i * i2", "s::INT", "s = i", "d + i", "abs(b)"):
        with pytest.raises(duckdb.Error):
            world.plain.execute(f"SELECT COUNT({expression}) FROM t")


def test_a_step_that_fails_is_null(make):
    rows = "SELECT ['1', 'x'][1 + i % 2] AS s FROM range(100) t(i)"
    world = make(rows, one_table("one_row_per_person = true"))
    sql = """SELECT COUNT(s::INT), count_if(s = 1 OR true), SUM(coalesce(s::INT, 3)),
        count_if(NOT s), COUNT(CASE WHEN s = 'x' THEN 1 // 0 ELSE 1 END), COUNT(*) // 0 FROM t"""
    assert world.rows(sql) == [(50, 100, 200, 0, 50, None)]
