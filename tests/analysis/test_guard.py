"""No row can make a query fail, whatever allowed function meets whatever extreme value.

`extremes/sweep.py` tries many more combinations.
"""

import duckdb
import pytest
from analysis.extremes import places, steps, trial
from analysis.extremes.trial import try_parts, try_steps
from analysis.extremes.values import extreme_world
from sqlglot import exp
from support import one_table

import dpsql
from dpsql.analysis.rows import workspace
from dpsql.analysis.syntax import allow
from dpsql.analysis.syntax.functions import AGGREGATES, SCALARS, WINDOWS
from dpsql.analysis.syntax.parse import parse

FORMS = steps.OPERATORS | steps.CASTS
# The allowed syntax that is no step on a row's values.
NOT_STEPS = """Select Union Intersect Except Subquery With CTE From Join Table Lateral Values
    TableAlias Where Qualify Exists Any IgnoreNulls Group Rollup Cube GroupingSets Tuple Array
    Window WindowSpec Having Order Ordered Limit Fetch LimitOptions Offset Distinct Alias Star
    Column Identifier Literal Boolean Null Var Anonymous Filter DataType DataTypeParam"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    world = extreme_world(tmp_path_factory.mktemp("extremes"))
    with world.con, world.plain:
        yield world


def test_every_operator_cast_aggregate_and_window_has_a_form():
    assert {node.__name__ for node in allow._ALLOWED.keys() - FORMS} == set(NOT_STEPS.split())
    targets = {
        parse(f"SELECT x::{name}", ()).find(exp.DataType).this.name for name in steps.TARGETS
    }
    allowed = {each.name for each in exp.DataType.Type if allow._CAST_TYPES.fullmatch(each.name)}
    assert allowed - targets <= {"VARCHAR", "TIMESTAMP"}  # read as TEXT and TIMESTAMPNTZ
    named = {form.partition("(")[0] for forms in places.forms().values() for form in forms}
    assert (AGGREGATES | WINDOWS) - named == {"grouping", "grouping_id"}  # these read no value


def test_the_table_has_every_type_of_duckdb(world):
    known = world.plain.sql("SELECT logical_type FROM duckdb_types()").fetchall()
    held = {each.id.upper() for each in world.plain.table("t").types}
    assert {name for (name,) in known} - held <= {"NULL", "TYPE", "TIMESTAMPTZ_NS"}


@pytest.mark.parametrize("name", sorted(SCALARS))
@pytest.mark.long
def test_no_function_fails_on_a_row(world, name):
    found = try_steps(world, steps.calls(name, wide=False))
    assert found.ran
    assert found.failed == []


@pytest.mark.parametrize("node", FORMS, ids=lambda node: node.__name__)
@pytest.mark.long
def test_no_operator_or_cast_fails_on_a_row(world, node):
    for form in FORMS[node]:
        found = try_steps(world, steps.operations(form, wide=False))
        assert found.ran
        assert found.failed == []


@pytest.mark.parametrize("place", places.forms(), ids=lambda place: place.__name__)
@pytest.mark.long
def test_no_aggregate_window_or_union_fails_on_a_row(world, place):
    """Each form on doubles, and on another type that differs from one form to the next."""
    forms, parts = places.forms()[place], []
    for number, form in enumerate(forms):
        listed = places.parts(form, others=False)
        doubles = steps.filled(form, ["double"] * form.count("{}"))
        parts += listed if len(forms) == 1 else [doubles, listed[number % len(listed)]]
    found = try_parts(world, place, parts)
    assert found.failed == []
    assert len(found.ran) > len(parts) / 3
    tried = {part.partition("(")[0] for part in found.ran + found.refused}
    untried = {form.partition("(")[0] for form in forms if "(" in form} - tried
    assert untried <= {"bool_and", "bool_or", "count_if", "countif"}  # which take no double


@pytest.mark.parametrize("form", places.CLAUSES.values(), ids=places.CLAUSES)
def test_no_clause_fails_on_a_row(world, form):
    queries = [form.format("date_0", "moment_1"), form.format("stamp_ns_0", "date_1")]
    found = try_parts(world, places.alone, queries)
    assert found.ran
    assert found.failed == []


@pytest.mark.parametrize(
    "step",
    [
        "time_bucket(INTERVAL '1 month 1 day', stamptz_ns_0)",
        "date_part('year', time_0)",
    ],
)
def test_a_failure_that_try_lets_through_is_refused(world, step):
    with pytest.raises(duckdb.Error):
        world.plain.execute(f"SELECT TRY({step}) FROM t").fetchall()
    with pytest.raises(dpsql.RefusedError):
        world.ask(f"SELECT COUNT({step}) FROM t")


def test_the_trials_catch_a_missing_guard(world, monkeypatch):
    for module in (trial, workspace):
        monkeypatch.setattr(module, "guard", lambda node, _: node.copy())
    unsafe = ["int8_0 * int8_1", "text_0::INT", "date_0 + int32_1", "abs(int64_0)"]
    assert sorted(try_steps(world, [*unsafe, "sign(int8_0)"]).failed) == sorted(unsafe)


def test_a_step_that_fails_is_null(make):
    rows = "SELECT ['1', 'x'][1 + i % 2] AS s FROM range(100) t(i)"
    world = make(rows, one_table("one_row_per_person = true"))
    sql = """SELECT COUNT(s::INT), count_if(s = 1 OR true), SUM(coalesce(s::INT, 3)),
        count_if(NOT s), COUNT(CASE WHEN s = 'x' THEN 1 // 0 ELSE 1 END), COUNT(*) // 0 FROM t"""
    assert world.rows(sql) == [(50, 100, 200, 0, 50, None)]
