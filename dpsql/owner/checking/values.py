"""Count the values that are outside what the policy declares, in one scan of a table."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from dpsql.owner.checking.asker import Asker
from dpsql.owner.checking.finding import Finding, Topic, counted, such_as
from dpsql.policy.model import today
from dpsql.policy.schema import Column, TableSchema, as_number, in_days
from dpsql.sql.trees import Expr, call, column, literal, select, template, try_cast
from dpsql.sql.types import Kind, kind
from dpsql.sql.views import source_table

_CONTINUOUS = (Kind.FLOAT, Kind.DECIMAL)  # whose range lists no groups
_CLIPPED = "An aggregate clips it, and it is in no listed group. Correct the data or the bound."
_UNLISTED = "It is in no group. Correct the data, or list the value if it is public knowledge."
_NOT_LISTED = "NOT $cell IS NULL AND NOT coalesce($listed, false)"  # a value may not fit the type
_NULL = "It is in no group. Add nullable = true to make NULL one."


@dataclass(frozen=True)
class _Test:
    topic: Topic
    column: Column
    fails: Expr
    problem: str
    fix: str


def check_values(asker: Asker, entry: TableSchema) -> tuple[int, list[Finding]]:
    """The number of rows too."""
    name, visible = entry.table.name, entry.visible.values()
    tests = [test for found in visible for test in _tests(found)]
    items = [template("count(*)")]
    for test in tests:
        cell = column(test.column.name)
        least = template("min($cell) FILTER (WHERE $fails)", cell=cell, fails=test.fails)
        items.append(template("count(*) FILTER (WHERE $fails)", fails=test.fails))
        items.append(asker.text(least, test.column.type))
    if asker.policy.url:  # so that a column that fails shows. On DuckDB every cell has been read.
        items += (call("count", column(found.name)) for found in visible)
    [(rows, *results)] = asker.rows(select(items, source_table(name)))
    findings = []
    for test, count, example in zip(tests, results[::2], results[1::2], strict=False):
        if count:
            problem = f"{counted(count, 'row has', 'rows have')} {test.problem}{such_as(example)}."
            findings.append(Finding(test.topic, problem, test.fix, name, test.column.name, count))
    return rows, findings


def _tests(found: Column) -> Iterator[_Test]:
    declared = found.declared
    cell: Expr = column(found.name)
    for key, side, bound in (("min", "below", declared.min), ("max", "above", declared.max)):
        if bound is None:
            continue
        seen, limit = cell, literal(bound)
        if type(bound) is dt.date:  # as a `max`, it includes its whole day
            seen = try_cast(cell, "DATE")
        elif kind(found.type) is Kind.FLOAT:  # 0.1 as a FLOAT is above 0.1 as a DOUBLE
            seen = template("CASE WHEN NOT isnan($cell) THEN $cell END", cell=cell)
            limit = try_cast(limit, found.type)
        elif not isinstance(bound, dt.date):
            seen, limit = try_cast(cell, "DOUBLE"), literal(float(bound))
        beyond = template("$a < $b" if key == "min" else "$a > $b", a=seen, b=limit)
        problem, fix = f"a value {side} {key} = {bound}", _CLIPPED
        if key == "max" and declared.upper == "today":
            problem = f"a value after today, {bound}"
        elif key == "max" and isinstance(bound, dt.date) and as_number(bound) < in_days(today()):
            fix += ' If new rows keep arriving, write max = "today".'
        yield _Test(Topic.OUT_OF_BOUNDS, found, beyond, problem, fix)
    if declared.values:
        groups = [literal(str(value)) for value in declared.values]
        if found.type != "VARCHAR":
            groups = [try_cast(group, found.type) for group in groups]
        listed = exp.In(this=cell.copy(), expressions=groups)
        unlisted = template(_NOT_LISTED, listed=listed, cell=cell)
        problem = "a value that is not among the `values`"
        yield _Test(Topic.OUT_OF_DOMAIN, found, unlisted, problem, _UNLISTED)
    has_range = None not in (declared.min, declared.max)
    is_listed = declared.values or (has_range and kind(found.type) not in _CONTINUOUS)
    if is_listed and not declared.nullable:
        null = template("$cell IS NULL", cell=cell)
        yield _Test(Topic.OUT_OF_DOMAIN, found, null, "NULL", _NULL)
