"""Skewness, kurtosis and MAD by sample-and-aggregate."""

from collections import Counter
from datetime import timedelta
from fractions import Fraction

import pytest
from support import one_table, run

import dpsql
from dpsql.kernel import subsamples

LIKE_DUCKDB = [
    "SELECT skewness(age), kurtosis(age), kurtosis_pop(credit), mad(age), AVG(age) FROM members",
    "SELECT side, mad(joined), mad(credit * 1e-9), mad(credit::FLOAT) FROM members GROUP BY 1",
    "SELECT room, mad(fee), skewness(exp(fee)) FILTER (WHERE fee < 9) FROM visits GROUP BY 1",
    "SELECT mad(arrived), mad(minutes * 1e12), MEDIAN(fee), COUNT(DISTINCT id) FROM visits",
    "SELECT vote, kurtosis(mark), skewness(3), mad(3) FROM poll GROUP BY ROLLUP (vote)",
    "SELECT skewness(mark * places) FROM poll, rooms",
    "SELECT kurtosis(age), mad(age) FROM members WHERE id < 0",
    "SELECT AVG(s) FROM (SELECT mad(minutes) AS s FROM visits GROUP BY id)",
]


@pytest.mark.parametrize("sql", LIKE_DUCKDB)
def test_with_negligible_noise_the_answer_is_close_to_duckdbs(club, sql):
    both = (sorted(rows, key=repr) for rows in (club.rows(sql), club.plain.sql(sql).fetchall()))
    for got, want in zip(*both, strict=True):
        for ours, theirs in zip(got, want, strict=True):
            assert type(ours) is type(theirs)
            if isinstance(theirs, float):
                assert ours == pytest.approx(theirs, rel=1e-3 if "AVG" in sql else 1e-6, abs=1e-15)
            elif isinstance(theirs, timedelta):
                assert abs(ours - theirs) < timedelta(milliseconds=1)
            else:
                assert ours == theirs


PEOPLE = """SELECT (i % 600)::DOUBLE + 1 AS id, 1 + i % 7 % 5 AS g, sqrt(i) AS x
    FROM range(3000) t(i)"""
WILD = "['nan', 'inf', '-inf', '1e300', '-1e300', '1e-160', '0', NULL][1 + i % 8]::DOUBLE"
HOSTILE = [
    f"SELECT 999, i % 7, {WILD}",
    "SELECT 'nan'::DOUBLE, 1 + i % 5, 1e308",
    "SELECT ['0', '-0.0'][1 + i % 2]::DOUBLE, 1 + i % 5, i * i",
]


@pytest.mark.parametrize("call", ["skewness(x)", "kurtosis(x)", "mad(x)"])
@pytest.mark.parametrize(
    ("privacy_unit", "rows", "source", "groups"),
    [
        ('unit = "id"\nmax_rows = 2', 500, "t GROUP BY g", 2),
        ('unit = "id"', 500, "t", 1),
        ("one_row_per_person = true", 1, "t GROUP BY g", 1),
    ],
)
@pytest.mark.long
def test_one_person_changes_one_bucket_in_a_bounded_number_of_groups(
    make, monkeypatch, call, privacy_unit, rows, source, groups
):
    """The very same SQL, with the same key, is also run on each neighbour."""
    policy = one_table(privacy_unit, "g = { min = 1, max = 5 }")
    worlds = [make(PEOPLE, policy)]
    worlds += [make(f"{PEOPLE} UNION ALL {h} FROM range({rows}) t(i)", policy) for h in HOSTILE]
    results, claimed, median = [], [], subsamples.median

    def engine(query, *tables):
        results[:] = (Counter(world.measure(query, *tables)) for world in worlds)
        return list(results[0].elements())

    def spy(draw, values, plan):
        claimed.append(plan.groups)
        return median(draw, values, plan)

    monkeypatch.setattr(subsamples, "median", spy)
    run(worlds[0].plan(f"SELECT {call} FROM {source}", 5.0).tables[0], engine)
    without, *neighbours = results
    assert claimed == [groups]
    for with_ in neighbours:
        gone, new = (
            Counter(group for group, _ in rows.elements())
            for rows in (without - with_, with_ - without)
        )
        assert max((gone | new).values(), default=0) <= 1
        assert len(gone | new) <= groups


def test_equal_rows_are_spread_over_buckets_and_afresh_each_time(make):
    world = make("SELECT i % 2 AS x FROM range(3000) t(i)", one_table("one_row_per_person = true"))
    seen = []

    def engine(query, *tables):
        seen.append(world.measure(query, *tables))
        return seen[-1]

    for _ in range(2):
        run(world.plan("SELECT skewness(x) FROM t").tables[0], engine)
    assert len(seen[1]) == len(seen[3]) > 50
    assert sorted(seen[1]) != sorted(seen[3])


EXTREMES = {
    "DOUBLE": ["nan", "inf", "-inf", "1e308", "-1e308", "5e-324"],
    "DECIMAL(38, 10)": ["9" * 28, "-" + "9" * 28],
    "DECIMAL(4, 1)": ["999.9", "-999.9"],
    "HUGEINT": [str(2**127 - 1), str(1 - 2**127)],
    "DATE": ["infinity", "-infinity", "5881580-07-10", "5877642-06-25 (BC)"],
    "TIMESTAMP": ["infinity", "-infinity", "294247-01-10", "290309-12-22 (BC)"],
}


@pytest.mark.parametrize("type_", EXTREMES)
@pytest.mark.long
def test_no_value_makes_it_fail_across_people_or_within_one(make, type_):
    rows = f"""SELECT hash(i, x) % 12 AS id, x::{type_} AS x
        FROM range(12) a(i), unnest({EXTREMES[type_]}) b(x)"""
    world = make(rows, one_table('unit = "id"'))
    numeric = [] if type_ in ("DATE", "TIMESTAMP") else ["skewness", "kurtosis", "kurtosis_pop"]
    for name in ["mad", *numeric]:
        assert len(world.rows(f"SELECT {name}(x) FROM t")) == 1
    for name in ["mad", "entropy", *numeric]:
        for inner in ("AS s FROM t GROUP BY id", "OVER (PARTITION BY id) AS s FROM t"):
            assert len(world.rows(f"SELECT COUNT(s) FROM (SELECT {name}(x) {inner})")) == 1


def test_many_people_get_useful_answers_and_few_are_warned(make):
    """One answer in 1,000 at most strays beyond the buckets, so four of seven do under 1e-6."""
    rows = "SELECT -ln((hash(i) % 99991 + 1) / 99991) AS x, i FROM range(60000) t(i)"
    world = make(rows, one_table("one_row_per_person = true"))
    cursor = world.ask("SELECT skewness(x) FROM t WHERE i < 40", epsilon=1)
    assert "too few people" in cursor.notes[0] or "nobody" in cursor.notes[0]
    answers = sorted(world.rows("SELECT skewness(x) FROM t", epsilon=1) for _ in range(7))
    assert 1.5 < answers[3][0][0] < 2.5
    cursor = world.ask("SELECT skewness(x) FROM t", epsilon=1)
    assert cursor.intervals == [(None,)]
    assert "private median of its values in 73 random buckets" in cursor.notes[0]
    assert "too few people" not in cursor.notes[0]


@pytest.mark.parametrize("charged", ["0.7", "700000"])
def test_the_mechanisms_spend_exactly_what_is_charged(club, spent, charged):
    shares = spent.epsilon
    sql = "SELECT room, skewness(fee), kurtosis(fee), mad(minutes) FROM visits GROUP BY 1"
    club.ask(sql, epsilon=float(charged))
    assert sum(shares) == Fraction(charged)


def test_explain_gives_the_share_the_sensitivity_and_the_sql_without_the_key(club):
    text = "\n".join(line for (line,) in club.rows("EXPLAIN SELECT mad(mark) FROM poll", epsilon=1))
    for part in ("MAD(mark): ε = 0.8, sensitivity 2 ×", "sample-and-aggregate", "$key"):
        assert part in text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("entropy(town)", "Compute it from counts"),
        ("skewness(DISTINCT age)", "DISTINCT in `skewness`"),
        ("mad(make_timestamp(age)::TIME)", "only numbers, dates and timestamps"),
    ],
)
def test_what_a_subsample_cannot_estimate_is_refused(club, call, message):
    with pytest.raises(dpsql.RefusedError, match=message):
        club.rows(f"SELECT {call} FROM members")


def test_the_hint_for_entropy_gives_the_entropy(club):
    with pytest.raises(dpsql.RefusedError) as refused:
        club.rows("SELECT entropy(tier) FROM members")
    hint = next(line for line in str(refused.value).splitlines() if "log2" in line)
    ((found,),) = club.rows(hint.replace("...", "members", 1).replace("...", "tier"))
    assert (found,) == pytest.approx(
        club.plain.sql("SELECT entropy(tier) FROM members").fetchall()[0]
    )
