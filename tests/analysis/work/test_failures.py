"""A step that can fail is charged a failure on every row, and one that cannot is charged none."""

import duckdb
import pytest
from support import build

TABLES = {
    "people": """
        SELECT i AS id, (20 + i)::INT AS age, DATE '2020-01-31' + i::INT AS joined
        FROM range(9) r(i)""",
    # The ends of each type, and of the dates that are taken to be stored.
    "ends": """
        SELECT 1 AS id, i::INT AS i, u::UINTEGER AS u, m::DECIMAL(9, 2) AS m, f::DOUBLE AS f,
            d::DATE AS d, d::TIMESTAMP AS t, s, 100000 AS declared
        FROM (VALUES (2147483647, 4294967295, 9999999.99, 'inf', '9999-12-31', 'é'),
            (-2147483648, 0, -9999999.99, '-1e308', '0001-01-01', '')) v(i, u, m, f, d, s)""",
    "events": "SELECT (i >= 300)::INT AS id, i::INT AS x FROM range(303) r(i)",
    "days": "SELECT DATE '2015-01-01' + i::INT AS day FROM range(3650) r(i)",
    "bands": "SELECT i AS band, i * 10 AS low, i * 10 + 9 AS high FROM range(200) r(i)",
}
POLICY = "".join(
    f'[tables.{name}]\nsource = "{name}.parquet"\n{privacy_unit}\n'
    for name, privacy_unit in {
        "people": 'unit = "id"\nmax_rows = 1',
        "ends": 'unit = "id"\ncolumns.declared = { min = 0, max = 100 }',
        "events": 'unit = "id"',
        "days": "public = true",
        "bands": "public = true",
    }.items()
)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    world = build(tmp_path_factory.mktemp("failures"), TABLES, POLICY)
    with world.con:
        yield world


@pytest.mark.parametrize(
    "value",
    [
        *("i::BIGINT * i", "i / 7 + f * f", "i % 7", "i // 2", "m + m", "round(m * 1.5)", "i < m"),
        *("declared * 2", "abs(f)", "coalesce(i, 0)", "CASE WHEN i > 0 THEN m ELSE 0 END"),
        *("year(d) * 12 + month(d)", "d + 30", "d + INTERVAL 1 YEAR", "d < t", "t::DATE"),
        *("date_trunc('month', d)", "date_diff('day', d, t) * 2", "strftime(t, '%Y')"),
        *(f"{name}(f) + {name}(u)" for name in ("sqrt", "ln", "log", "log2", "exp", "tan", "acos")),
        *("pow(f, f) + pow(u, -1)", "log(u, f) + log(1, 2 + f)", "sin(f) + cos(f) + asin(f)"),
        *("lower(s)", "left(s, 3)", "s || 'a'", "s LIKE 'a%'", "i::TEXT"),
    ],
)
def test_a_step_that_cannot_fail_is_cheap(world, value):
    world.plain.execute(f"SELECT {value} FROM ends").fetchall()
    assert cost(world, value) < 10_000


@pytest.mark.parametrize(
    "value",
    [
        *("i + 1", "-i", "abs(i)", "u - 1", "i::UINTEGER", "i::SMALLINT", "i % u", "1 // u"),
        *("(i + 1) * 0.5e0", "m * m * m * m * m", "m::DECIMAL(8, 1)::DECIMAL(7, 1)", "f::INT"),
        *("s::INT", "i = s", "declared * 100000", "substr(s, '99999999999')"),
        *("d + 2147483647", "d + INTERVAL 300000 YEAR", "d + INTERVAL '300 millennia'"),
        *("(d + 999999999)::TIMESTAMP", "date_trunc('month', d + 999999999)", "t::TIMESTAMP_NS"),
    ],
)
def test_a_step_that_can_fail_costs_a_failure(world, value):
    with pytest.raises(duckdb.Error):
        world.plain.execute(f"SELECT {value} FROM ends").fetchall()
    assert cost(world, value) > 10_000


def cost(world, value):
    (each,) = world.plan(f"SELECT COUNT(*) FROM ends WHERE ({value}) IS NULL").inputs.values()
    return each.work.cost


@pytest.mark.parametrize(
    "sql",
    [
        """SELECT strftime(date_trunc('month', day), '%Y-%m'),
            AVG(date_diff('day', joined, day) / 7 + age * 2), AVG(abs(month(day) - month(joined))),
            SUM(round(age * 1.5) + year(day) - year(joined)), AVG(dayofweek(day) + 1)
        FROM people JOIN days ON day BETWEEN joined AND joined + INTERVAL 1 YEAR GROUP BY 1""",
        """SELECT year(day), month(day), COUNT(*)
        FROM people JOIN days ON day BETWEEN joined AND joined + INTERVAL 1 MONTH
        JOIN bands ON age BETWEEN low AND high GROUP BY 1, 2""",
        """SELECT band, COUNT(*) FROM people JOIN days ON day BETWEEN joined AND joined + 30
        JOIN bands ON age >= low AND age < high + 1 GROUP BY 1""",
    ],
    ids=["arithmetic by month", "an interval and bands", "days and bands"],
)
def test_ordinary_joins_with_a_calendar_are_planned(world, sql):
    (each,) = world.plan(sql).inputs.values()
    assert not each.work.leaves_out


def test_a_person_is_left_out_sooner_where_each_joined_row_can_fail(world):
    sql = "SELECT COUNT(*) FROM events a JOIN events b USING (id) WHERE {} >= 0"
    assert world.rows(sql.format("a.x::BIGINT * b.x")) == [pytest.approx((300**2 + 3**2,), abs=8)]
    assert world.rows(sql.format("a.x * b.x")) == [(3**2,)]
