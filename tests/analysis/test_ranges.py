import math
import random

import pytest
from support import one_table

from dpsql.privacy.range import Range

COLUMNS = """
a = { min = -7, max = 12 }
b = { min = 1, max = 5, nullable = true }
f = { min = -2.5, max = 0.75 }
d = { min = 0.01, max = 0.29 }
day = { min = 2023-12-30, max = 2024-01-02 }
"""
ROWS = """
SELECT a::INT AS a, b::INT AS b, f::DOUBLE AS f, d::DECIMAL(4, 2) AS d, u::DOUBLE AS u,
    DATE '2023-12-30' + n::INT AS day
FROM range(-7, 13) a(a), unnest([1, 2, 5, NULL]) b(b), unnest([-2.5, -0.5, 0, 0.75]) f(f),
    unnest([0.01, 0.29]) d(d), unnest([-1e6, 0.5, 1e6]) u(u), range(0, 4, 3) n(n)"""
LEAVES = [
    "a",
    "b",
    "f",
    "d",
    "u",
    "2",
    "-3",
    "0.5",
    "100",
    "year(day)",
    "(day - DATE '2024-01-01')",
]
FORMS = [
    *(f"({{}} {operator} {{}})" for operator in ("+", "-", "*", "/", "//", "%")),
    *(f"{name}({{}}, {{}})" for name in ("least", "greatest", "coalesce", "nullif")),
    *(f"{name}({{}})" for name in ("abs", "floor", "ceil", "round", "trunc", "sign", "-")),
    *(f"{name}({{}})" for name in ("sqrt", "ln", "exp", "cbrt", "sin")),
    *("round({}, 1)", "round({}, -1)", "pow({}, 2)", "pow({}, 3)", "pow({}, 0.5)"),
    *("({})::INT", "({})::DECIMAL(18, 1)", "({0} * {0})", "CASE WHEN a > 0 THEN {} ELSE {} END"),
]
FILTERS = [
    "true",
    "a > 2",
    "3 >= a AND b < 5",
    "a IN (1, 4) OR a = 9",
    "u BETWEEN 0 AND 1",
    "f < 0",
]


@pytest.fixture
def world(make):
    return make(ROWS, one_table("one_row_per_person = true", COLUMNS))


def derived(world, value, where="true"):
    return world.plan(f"SELECT SUM({value}) FROM t WHERE {where}").tables[0].quantities[1].values


@pytest.mark.parametrize(
    ("value", "where", "low", "high"),
    [
        ("a * a", "true", 0, 144),
        ("a * b - 1", "true", -36, 59),
        ("a", "a > 2 AND a <= 9", 3, 9),
        ("a", "a > 200", 12, 12),
        ("u", "u BETWEEN 1 AND 2", 1, 2),
        ("u", "u >= 1", 1, math.inf),
        ("least(greatest(u, 0), 10)", "true", 0, 10),
        ("least(b, u)", "true", -math.inf, math.inf),
        ("CASE WHEN u > 0 THEN b ELSE -1 END", "true", -1, 5),
        ("u > 0", "true", 0, 1),
        ("1 / a", "true", -math.inf, math.inf),
        ("date_diff('day', day, DATE '2024-01-03')", "true", 1, 4),
    ],
)
def test_ranges_are_tight(world, value, where, low, high):
    assert derived(world, value, where) == Range(low, high)


@pytest.mark.long
def test_a_derived_range_holds_every_value(world):
    rng = random.Random(5)

    def expression(depth):
        if depth == 0:
            return rng.choice(LEAVES)
        return rng.choice(FORMS).format(expression(depth - 1), expression(rng.randrange(depth)))

    finite = 0
    for _ in range(300):
        value, where = expression(rng.randint(1, 3)), rng.choice(FILTERS)
        if not any(column in value for column in ("a ", "a)", "b", "f ", "f)", "d ", "d)", "u")):
            continue
        found = derived(world, f"CASE WHEN true THEN {value} END", where)
        sql = f"SELECT min(x), max(x) FROM (SELECT TRY({value})::DOUBLE x FROM t WHERE {where})"
        low, high = world.plain.execute(f"{sql} WHERE NOT isnan(x)").fetchone()
        if low is not None:
            slack = 1e-6 * max(1, min(found.magnitude, 1e99))
            assert found.low - slack <= low <= high <= found.high + slack, (value, where)
        finite += found.finite
    assert finite > 100
