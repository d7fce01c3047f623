"""The cost of expressions on one row follows the texts that they make."""

import pytest

from dpsql.analysis.work.costs import row_cost

LONG = f"replace(lpad(town, 999, 'a'), 'a', '{'a' * 10}')"
LONGER = f"replace(lpad(town, 999, 'a'), 'a', '{'a' * 100}')"
PAD = "lpad(town, 999, 'a')"
LISTED = "SELECT id, list(town) AS l FROM members GROUP BY id"


@pytest.fixture
def cost(club):
    def cost(sql):
        (each,) = club.plan(sql).inputs.values()
        return row_cost(each.rows)

    return cost


def test_an_ordinary_row_costs_about_a_microsecond(cost):
    assert 10 < cost("SELECT tier, AVG(age + 1) FROM members WHERE active GROUP BY 1") < 2000


@pytest.mark.parametrize(
    ("test", "power"),
    [
        ("md5(x) = ''", 1),
        ("upper(x) = ''", 1),
        ("regexp_matches(x, 'a+b')", 1),
        ("contains(x, x)", 2),
        ("strpos(x, x) = 1", 2),
        ("trim(x, x) = ''", 2),
        ("split_part(x, x, 1) = ''", 2),
        ("regexp_replace(x, 'a+', '', 'g') = ''", 1),
    ],
)
def test_a_function_is_linear_or_a_product_of_two_lengths(cost, test, power):
    short, long = (
        cost(f"SELECT COUNT(*) FROM (SELECT {text} AS x FROM members) WHERE {test}")
        for text in (LONG, LONGER.replace("a" * 100, "a" * 20))
    )
    assert long / short == pytest.approx(2**power, rel=0.1)


@pytest.mark.parametrize(
    "rows",
    [
        f"(WITH a AS (SELECT {LONG} AS y FROM members) SELECT y AS x FROM a)",
        f"(SELECT town AS x FROM members UNION ALL SELECT {LONG} FROM members)",
        f"(SELECT id, max({LONG}) AS x FROM members GROUP BY id)",
        f"(SELECT lag({LONG}) OVER (PARTITION BY id ORDER BY age) AS x FROM members)",
        f"(SELECT (SELECT {LONG}) AS x FROM members)",
        f"members, LATERAL (SELECT {LONG} AS x)",
    ],
    ids=["CTE", "union", "group", "window", "subquery", "lateral"],
)
def test_a_length_is_followed_through_subqueries(cost, rows):
    assert cost(f"SELECT COUNT(*) FROM {rows} WHERE contains(x, x)") > 9990**2 / 2


@pytest.mark.parametrize(
    ("rows", "length"),
    [
        (f"SELECT id, list({PAD})::TEXT AS x FROM members GROUP BY id", 2 * 999),
        (f"SELECT id, quantile_disc({PAD}, [0, 1])::TEXT AS x FROM members GROUP BY id", 4 * 999),
        (
            f"SELECT (quantile_disc({PAD}, [0, 1]) OVER (PARTITION BY id))::TEXT x FROM members",
            3996,
        ),
        (f"SELECT {PAD}::BLOB::TEXT AS x FROM members", 4 * 999),
        (f"SELECT concat_ws('{'-' * 99}', l) AS x FROM ({LISTED})", 99 * 32),
    ],
    ids=["list", "quantiles", "over a window", "blob", "separators"],
)
def test_escapes_and_separators_lengthen_a_text(cost, rows, length):
    assert cost(f"SELECT COUNT(*) FROM ({rows}) WHERE contains(x, x)") > length**2 / 2


def test_a_pattern_costs_by_its_size_once_repeats_are_written_out(cost):
    small, large = (
        cost(f"SELECT COUNT(*) FROM members WHERE regexp_matches(town, '(a|b){{{n}}}')")
        for n in (20, 180)
    )
    assert large / small == pytest.approx(9, rel=0.1)
