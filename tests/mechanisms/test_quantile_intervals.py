"""Intervals of quantiles, against plain DuckDB. Groups serve as independent trials."""

from fractions import Fraction

import pytest
from scipy import stats
from support import one_table, run

from dpsql.kernel.ranks import ChooseRadii, radius_scores

FALSE_ALARM = 1e-7
GROUPS = 150
COLUMNS = f"g = {{ min = 1, max = {GROUPS} }}\nx = {{ min = 0, max = 1000 }}"
UNIFORM = "((hash(g, i) % 99991 + 1) / 99991)"
VALUES = {
    "ties": f"(5 * {UNIFORM})::INT",
    "a gap at the median": f"CASE WHEN i < 149 THEN 100 ELSE 800 END + {UNIFORM}",
    "a heavy tail": f"least(1 / {UNIFORM}, 1000)",
    "one value between two marks": "333.337::DOUBLE",
}


def table(value):
    return f"""SELECT g, g * 1000 + i // 3 AS id, {value} AS x
        FROM range(1, {GROUPS + 1}) a(g), range(300) b(i)"""


@pytest.mark.parametrize("value", VALUES.values(), ids=VALUES)
@pytest.mark.parametrize(
    ("call", "privacy_unit", "epsilon"),
    [
        ("MEDIAN(x)", "one_row_per_person = true", 1),
        ("quantile_cont(x, 0.99)", "one_row_per_person = true", 1),
        ("quantile_disc(x, 0.05)", 'unit = "id"\nmax_rows = 3', 30),
    ],
)
@pytest.mark.long
def test_intervals_cover_the_true_quantile(make, value, call, privacy_unit, epsilon):
    world = make(table(value), one_table(privacy_unit, COLUMNS))
    sql = f"SELECT {call} FROM t GROUP BY g ORDER BY g"
    cursor, truths = world.ask(sql, epsilon=epsilon), world.plain.sql(sql).fetchall()
    ends = [each for (each,) in cursor.intervals]
    missed = sum(not low <= x <= high for (x,), (low, high) in zip(truths, ends, strict=True))
    assert missed <= stats.binom.isf(FALSE_ALARM, GROUPS, 0.05)
    assert all(low <= x <= high for (x,), (low, high) in zip(cursor, ends, strict=True))


def test_an_interval_is_narrow_and_a_side_with_too_few_rows_is_the_ranges_end(make):
    """500 rows is over 40 noise scales beyond the margin, so false alarms are under 1e-6."""
    rows = "SELECT i / 20 AS x FROM range(20000) t(i)"
    world = make(rows, one_table("one_row_per_person = true", "x = { min = 0, max = 1000 }"))
    (((low, high),),) = world.ask("SELECT MEDIAN(x) FROM t", epsilon=1).intervals
    assert 475 < low < high < 525
    few = world.ask("SELECT quantile_cont(x, 0.999) FROM t", epsilon=0.1).intervals
    assert few[0][0][1] == 1000


def test_without_noise_an_interval_is_the_value_and_extremes_have_none(club):
    sql = "SELECT MEDIAN(age), 2 * quantile_disc(age, 0.9), MAX(age), MEDIAN(joined) FROM members"
    cursor = club.ask(sql)
    ((median, twice, *_),) = cursor.fetchall()
    assert cursor.intervals == [((median, median), (twice, twice), None, None)]


def test_the_point_and_its_interval_spend_what_is_charged(club, spent):
    shares = spent.epsilon
    club.ask("SELECT MEDIAN(age) FROM members", epsilon=1)
    assert sum(shares) == 1
    assert shares[-1] == (1 - shares[0]) * Fraction(1, 5)
    lines = club.rows("EXPLAIN SELECT MEDIAN(age) FROM members", epsilon=1)
    assert any(f"ε = {float(shares[-1]):.4g} for its interval" in line for (line,) in lines)


def test_one_person_moves_the_scores_of_radii_within_their_sensitivity(make, monkeypatch):
    rows = "SELECT 1 + i % 3 AS g, i // 2 AS id, (i % 997)::DOUBLE AS x FROM range(6000) t(i)"
    wild = "['nan', 'inf', '-1e300', '500', '899', NULL][1 + i % 6]::DOUBLE"
    policy = one_table('unit = "id"\nmax_rows = 2', COLUMNS.replace(str(GROUPS), "3"))
    first = make(rows, policy)
    second = make(f"{rows} UNION ALL SELECT 1 + i % 5, -1, {wild} FROM range(900) t(i)", policy)
    results, bands, release = [], [], ChooseRadii.release

    def engine(query, *tables):
        results[:] = (world.measure(query, *tables) for world in (first, second))
        return results[0]

    def spy(search, *given):
        found, ((probe,), (rules,)) = release(search, *given), (search.probes, search.reaches)
        for group, centre in search.starts[0].items():
            room = (centre - search.candidates.first, search.candidates.last - centre)
            rings = ({ring: w for _, g, ring, w in each if g == group} for each in results)
            before, after = (radius_scores(each, probe, rules, group, room) for each in rings)
            moves = [new - old for old, new in zip(before, after, strict=True)]
            bands.append(Fraction(max(moves) - min(moves), search.sensitivity(probe)))
        return found

    monkeypatch.setattr(ChooseRadii, "release", spy)
    run(first.plan("SELECT g, quantile_cont(x, 0.9) FROM t GROUP BY g", 5).tables[0], engine)
    assert 0 < sum(bands) <= 1
