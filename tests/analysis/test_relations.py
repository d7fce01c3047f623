"""What joins and subqueries cost, read and tell, beside their answers."""

import pytest
from support import one_table

import dpsql
from dpsql.kernel.rows import Rows
from dpsql.sql.trees import template, to_sql

SHARE = "SELECT room, COUNT(*) / (SELECT COUNT(*) FROM visits) FROM visits GROUP BY 1"


@pytest.mark.parametrize(
    ("sql", "tables"),
    [
        ("SELECT AVG(n) FROM (SELECT COUNT(*) n FROM visits GROUP BY id)", 1),
        ("WITH t AS (SELECT AVG(age) a FROM members) SELECT * FROM t, t u, (FROM t)", 1),
        ("WITH unused AS (SELECT AVG(age) FROM members) SELECT COUNT(*) FROM visits", 1),
        (f"{SHARE} HAVING COUNT(*) < (SELECT COUNT(*) FROM visits)", 2),
        (
            """WITH old AS (FROM members WHERE age > (SELECT AVG(age) FROM members))
            SELECT COUNT(*) FROM old UNION ALL SELECT SUM(credit) FROM old""",
            3,
        ),
    ],
)
def test_an_aggregate_across_people_is_released_once(club, sql, tables):
    assert len(club.plan(sql).tables) == tables
    assert club.ask(sql, epsilon=0.5).cost.epsilon == 0.5


def test_a_query_that_only_names_private_rows_in_an_unused_cte_is_free(club):
    cursor = club.ask("WITH unused AS (FROM members) SELECT COUNT(*) FROM rooms")
    assert (cursor.fetchall(), cursor.cost.epsilon) == ([(3,)], 0)


@pytest.mark.parametrize(
    ("rows", "lookups"),
    [
        ("snacks", 1),
        ("snacks JOIN visits USING (visit_id)", 0),
        ("visits LEFT JOIN snacks USING (visit_id)", 0),
        ("snacks a JOIN snacks b USING (visit_id)", 1),
        ("visits v WHERE EXISTS (FROM snacks WHERE visit_id = v.visit_id)", 0),
    ],
)
def test_a_person_is_looked_up_only_where_the_query_does_not_bring_them(club, rows, lookups):
    (table,) = club.plan(f"SELECT COUNT(*) FROM {rows}").tables
    (step,) = (
        step for step in table.mechanisms[-1].statement.template.ctes if step.alias == "input"
    )
    assert to_sql(step).count("SELECT DISTINCT") == lookups


@pytest.mark.parametrize(
    ("rows", "limit"),
    [
        ("(SELECT id FROM visits GROUP BY id)", 1),
        ("members JOIN rooms ON age = places", 1),
        ("members JOIN rooms ON age = level", 2),
        ("poll, rooms", 3),
        ("(SELECT id FROM members UNION ALL SELECT id FROM members)", 2),
        ("members JOIN visits USING (id)", None),
    ],
)
def test_the_limit_on_a_person_follows_the_joins(club, rows, limit):
    assert club.plan(f"SELECT COUNT(*) FROM {rows}").tables[0].quantities[1].bounds.l1 == limit


def test_a_row_with_no_id_is_scaled_once_a_join_can_repeat_it(club):
    assert (
        not club.plan("SELECT COUNT(*) FROM (FROM poll WHERE mark > 1)")
        .tables[0]
        .quantities[1]
        .vector.scaled
    )
    assert club.plan("SELECT COUNT(*) FROM poll, rooms").tables[0].quantities[1].vector.scaled


@pytest.mark.parametrize(
    ("sql", "groups"),
    [
        ("SELECT level, r.room, COUNT(*) FROM visits JOIN rooms r USING (room) GROUP BY ALL", 3),
        (
            "SELECT fee, COUNT(*) FROM visits JOIN rooms ON fee = places GROUP BY 1",
            None,
        ),
        (
            "SELECT pieces, COUNT(*) FROM snacks, rooms WHERE pieces = level GROUP BY 1",
            2,
        ),
        (
            """SELECT pieces, COUNT(*) FROM snacks
            WHERE pieces IN (SELECT level FROM rooms) GROUP BY 1""",
            2,
        ),
        ("FROM (SELECT pieces, COUNT(*) FROM snacks GROUP BY 1) JOIN rooms ON pieces = places", 3),
        ("SELECT level, COUNT(*) FROM visits LEFT JOIN rooms USING (room) GROUP BY 1", 3),
        (
            """SELECT tier, COUNT(*)
            FROM (SELECT tier FROM members UNION ALL SELECT 'x' FROM visits) GROUP BY 1""",
            5,
        ),
        (
            """SELECT least(n, 4), COUNT(*)
            FROM (SELECT COUNT(*) n FROM visits GROUP BY id) GROUP BY 1""",
            4,
        ),
        (
            """SELECT a.room, b.room, COUNT(*) FROM visits, rooms a, rooms b
            WHERE a.level < b.level GROUP BY ALL""",
            2,
        ),
    ],
)
def test_groups_follow_equalities_to_public_tables(club, sql, groups):
    found = club.plan(sql).tables[0].groups
    assert (found and len(found)) == groups


def test_groups_borrowed_for_a_cte_that_is_also_used_whole_come_with_a_note(club):
    cursor = club.ask(
        """WITH t AS (SELECT pieces, COUNT(*) n FROM snacks GROUP BY 1)
        SELECT n / (SELECT SUM(n) FROM t) FROM t JOIN rooms ON pieces = level""",
        delta=0,
    )
    assert "are the values of rooms.level" in cursor.notes[0]


def test_intervals_pass_through_subqueries_and_unions(club):
    cursor = club.ask(
        """WITH t AS (SELECT COUNT(*) AS n FROM members)
        SELECT 2 * n, (SELECT n FROM t), n / (SELECT COUNT(*) FROM visits) FROM t
        UNION ALL SELECT COUNT(*), 7, 8 FROM poll""",
        epsilon=3,
    )
    for row, intervals in zip(cursor.fetchall(), cursor.intervals, strict=True):
        assert intervals[0][0] < row[0] < intervals[0][1]
    assert [[cell is None for cell in row[1:]] for row in cursor.intervals] == [
        [False, False],
        [True, True],
    ]


def test_a_default_for_a_missing_group_has_no_interval(club):
    cursor = club.ask(
        """SELECT coalesce(n, 0) FROM (VALUES ('honorary'), ('gold')) v(tier)
        LEFT JOIN (SELECT tier, COUNT(*) n FROM members GROUP BY 1) USING (tier) ORDER BY 1"""
    )
    assert [row[0] is None for row in cursor.intervals] == [True, False]


def test_noise_that_no_interval_shows_is_told(club):
    sql = "FROM rooms r WHERE places > (SELECT SUM(age) FROM members WHERE age = r.places)"
    assert any("SUM(age) is mostly noise" in note for note in club.ask(sql, epsilon=1e-3).notes)
    assert not any("noise at" in note for note in club.ask(sql).notes)


@pytest.mark.parametrize("type_", ["INTEGER", "UBIGINT", "DOUBLE", "DECIMAL(9, 2)"])
def test_ids_of_different_number_types_are_one_person(make, type_):
    tables = {
        "t": "SELECT i AS id FROM range(50) t(i)",
        "u": f"SELECT i::{type_} id FROM range(9) t(i)",
    }
    world = make(tables, one_table('unit = "id"') + '[tables.u]\nsource = "u.parquet"\nunit = "id"')
    assert world.rows("SELECT COUNT(*) FROM t JOIN u USING (id)") == [(9,)]
    assert world.rows("SELECT COUNT(DISTINCT id) FROM (FROM t UNION ALL FROM u)") == [(50,)]


def test_ids_as_text_and_as_numbers_are_not_mixed(make):
    tables = {"t": "SELECT 7 AS id", "u": "SELECT '007' AS id"}
    world = make(tables, one_table('unit = "id"') + '[tables.u]\nsource = "u.parquet"\nunit = "id"')
    for rows in ("t JOIN u USING (id)", "(FROM t UNION ALL FROM u)"):
        with pytest.raises(dpsql.RefusedError, match="ids of different types"):
            world.ask(f"SELECT COUNT(*) FROM {rows}")


def test_sql_that_the_engine_cannot_bind_is_refused_before_the_charge(club, monkeypatch):
    monkeypatch.setattr(Rows, "sql", template("SELECT no_such_function(1)"))
    monkeypatch.setattr("dpsql.kernel.rows.check", lambda *_, **__: None)
    before = club.con.budget()
    with pytest.raises(dpsql.RefusedError, match="DuckDB cannot run"):
        club.ask("SELECT COUNT(*) FROM members")
    assert club.con.budget() == before
