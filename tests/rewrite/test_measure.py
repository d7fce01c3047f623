"""On neighbouring tables, no measurement moves by more than its plan claims."""

from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction

import pytest
from support import ample, build, one_table

from dpsql.analysis.analyse import analyse
from dpsql.curator.exact import bounds, rounds
from dpsql.kernel import noise
from dpsql.mechanisms import quantiles, radius, split_votes
from dpsql.mechanisms.tally import grid
from dpsql.privacy.accounting import Accounting, Cost
from dpsql.rewrite.measure import with_grids
from dpsql.rewrite.planner import plan
from dpsql.rewrite.tables import noisy_table
from dpsql.sql.data import Data, DataColumn

PEOPLE = """
    SELECT (i % 300)::DOUBLE + 1 AS id, i AS ref, ['a', 'b', 'c'][1 + i % 7 % 3] AS g,
        'k' || i % 4 AS k, (i % 100)::DOUBLE AS x, (i % 37 - 9)::DOUBLE AS y
    FROM range(1500) t(i)"""
WILD = "['nan', 'inf', '-inf', '1e300', '-1e300', '100', '33.3', '0', NULL][1 + i % 9]::DOUBLE"
HOSTILE = {
    "wild": f"SELECT 999, -1 - i, ['a', 'b', 'z', NULL][1 + i % 4], 'k' || i % 900, {WILD}, {WILD}",
    "greedy, with a NaN id": "SELECT 'nan'::DOUBLE, -1 - i, 'a', 'k1', 100, 1e9",
    "two zeros as id": "SELECT ['0', '-0.0'][1 + i % 2]::DOUBLE, -1 - i, 'b', 'k2', 99, -7",
}
COLUMNS = 'columns = { g = { values = ["a", "b", "c"] }, x = { min = 0, max = 100 } }'
POLICY = f"""
[tables.learned]
source = "t.parquet"
unit = "id"
{COLUMNS}
[tables.declared]
source = "t.parquet"
unit = "id"
max_rows = 3
{COLUMNS}
[tables.linked]
source = "t.parquet"
unit = {{ via = "ref", references = "learned.ref" }}
{COLUMNS}
[tables.single]
source = "single.parquet"
one_row_per_person = true
{COLUMNS}
"""
QUERIES = [
    "SELECT COUNT(*), SUM(x), AVG(x * x), VAR_POP(x - y) FROM {}",
    "SELECT g, COUNT(x), SUM(y), SUM(x - 50), STDDEV(100 - x) FROM {} GROUP BY g",
    "SELECT k, g, AVG(y), SUM(1 / x) FILTER (WHERE y > 0), COUNT(k::INT) FROM {} GROUP BY ALL",
    "SELECT x > 50, SUM(coalesce(y, 'nan'::DOUBLE)) FROM {} WHERE x <> 7 GROUP BY 1",
    "SELECT g, MEDIAN(x), quantile_disc(y, 0.9), MAX(x), MIN(y) FROM {} GROUP BY g",
    "SELECT MAX(y), MIN(y) FILTER (WHERE x > 5), COUNT(DISTINCT k), SUM(DISTINCT y) FROM {}",
    "SELECT g, COUNT(DISTINCT ref), AVG(DISTINCT x), VAR_POP(DISTINCT ref) FROM {} GROUP BY g",
    "SELECT g, CORR(x, y), COVAR_POP(x, 100 - x), REGR_SXY(x, 7) FROM {} GROUP BY g",
]
CASES = [query.format(t) for query in QUERIES for t in ("learned", "declared", "linked", "single")]
CASES += [
    f"SELECT {key} COUNT(DISTINCT id), COUNT(*) FROM {table} GROUP BY ALL"
    for key in ("", "k,")
    for table in ("learned", "declared")
]
CASES += [
    "SELECT a.g, COUNT(*), SUM(b.y) FROM learned a JOIN linked b USING (ref) GROUP BY 1",
    "SELECT COUNT(*), AVG(x) FROM (FROM learned UNION ALL FROM declared)",
    "SELECT g, COUNT(*), SUM(x) FROM (SELECT g, SUM(x) x FROM declared GROUP BY id, g) GROUP BY 1",
]


@pytest.fixture(scope="module")
def worlds(tmp_path_factory):
    found = {}
    for name, person in [("nobody", None), *HOSTILE.items()]:
        tables = {
            table: PEOPLE + (f" UNION ALL {person} FROM range({rows}) t(i)" if person else "")
            for table, rows in (("t", 4000), ("single", 1))
        }
        found[name] = build(tmp_path_factory.mktemp("neighbour"), tables, POLICY)
    yield found
    for world in found.values():
        world.con.close()


def distance(first, second):
    return sum(abs(first[cell] - second[cell]) for cell in {*first, *second})


def counted(rows):
    return Counter({row[:-1]: row[-1] for row in rows})


@pytest.mark.parametrize(
    ("sql", "epsilon", "accounting"),
    [(sql, epsilon, Accounting.BASIC) for sql in CASES for epsilon in (2.0, 3000.0)]
    + [(sql, 4.0, Accounting.ZCDP) for sql in CASES if "GROUP" in sql and "learned" in sql],
)
def test_one_person_moves_each_measurement_within_its_sensitivity(
    worlds, monkeypatch, sql, epsilon, accounting
):
    """Every round's very SQL is also run on each neighbour."""
    curator = worlds["nobody"].curator
    analysis = analyse(sql, [], curator.schema, curator._sandbox)
    (table,) = plan(analysis, Cost(epsilon, 1e-6), accounting).tables
    measured = []

    def engine(query, *tables):
        results = [measure(query, *tables) for measure in readings]
        measured.append((results, defaultdict(list)))
        return results[0]

    def watch(module, name, kind):
        def spy(*arguments, mechanism=getattr(module, name)):  # noqa: B008
            measured[-1][1][kind].append(arguments)
            return mechanism(*arguments)

        monkeypatch.setattr(module, name, spy)

    watch(noise, "laplace_threshold", check_votes)
    watch(noise, "gaussian_threshold", check_split_votes)
    watch(bounds, "_histograms", check_histograms)
    watch(rounds, "with_noise", check_tallies)
    watch(quantiles, "choose", check_probes)
    watch(radius, "choose", None)  # test_quantile_intervals checks these
    with ExitStack() as stack:
        readings = [stack.enter_context(w.curator._engine.reading()) for w in worlds.values()]
        rounds.run(table, engine, ample(accounting))

    for (without, *neighbours), uses in measured:
        ((check, calls),) = uses.items()
        for with_ in neighbours if check else ():
            check(without, with_, calls)


def check_votes(without, with_, calls):
    ((votes, rules),) = calls
    width = len(next(iter(votes)))
    for column in range(width, len(without[0])):  # the votes, and then those of a poll
        before, after = (Counter({r[:width]: r[column] for r in rows}) for rows in (without, with_))
        assert distance(before, after) == len(after - before) <= rules.votes


def check_split_votes(without, with_, calls):
    assert not counted(without) - counted(with_)
    added = counted(with_) - counted(without)
    assert sum(votes**2 for votes in added.values()) <= split_votes.VOTE**2
    assert len(set(added.values())) <= 1


def check_histograms(without, with_, calls):
    assert not counted(without) - counted(with_)
    added = counted(with_) - counted(without)
    assert max(Counter(lesson for lesson, *_ in added.elements()).values(), default=0) <= 1


def check_tallies(without, with_, calls):
    start = 1
    for _, tally, _ in calls:
        terms = range(start, start := start + tally.terms)
        before, after = (
            Counter({(row[0], i): row[i] for row in rows for i in terms})
            for rows in (without, with_)
        )
        assert all(type(value) is int for value in after.values())
        assert distance(before, after) <= grid(tally).limit
        squares = sum((before[cell] - after[cell]) ** 2 for cell in {*before, *after})
        assert squares <= grid(tally).length ** 2


def check_probes(without, with_, calls):
    for n, (*_, buckets, probe) in enumerate(calls):
        assert sum(bands(without, with_, n, probe, buckets)) <= probe.sensitivity


def bands(without, with_, n, probe, buckets):
    """In each group, the width of the band in which a probe's scores move."""
    for (group, shift), size in zip(probe.shifts.items(), buckets, strict=True):
        before, after = (
            quantiles.scores(
                {b: w for *at, b, w in rows if at == [n, group]}, size, probe.pivot, shift
            )
            for rows in (without, with_)
        )
        moves = [new - old for old, new in zip(before, after, strict=True)]
        assert all(type(move) is int for move in moves)
        yield max(moves) - min(moves)


@pytest.mark.parametrize("sql", ["SELECT COUNT(DISTINCT k) FROM t", "SELECT k FROM t GROUP BY k"])
@pytest.mark.parametrize("epsilon", [1, 300])
def test_no_choice_depends_on_the_number_of_an_anonymous_row(make, sql, epsilon):
    rows = "SELECT i % 50 + {} AS id, 'k' || i AS k FROM range(1000) t(i)"
    policy = one_table('unit = "id"\nmax_rows = 3')
    first, renumbered = make(rows.format(0), policy), make(rows.format(7), policy)
    curator = first.curator
    (aggregation,) = analyse(sql, [], curator.schema, curator._sandbox).aggregations
    source = replace(aggregation.source, anonymous=True)
    table = noisy_table(replace(aggregation, source=source), Fraction(epsilon), Fraction(1, 10**6))
    query = with_grids(table.rounds[0].sql, table.tallies)
    if "DISTINCT" in sql:  # the values themselves, and not only how many there are
        query = query.select("item", append=False)
    assert Counter(first.measure(query)) == Counter(renumbered.measure(query))


def test_a_person_over_the_limit_is_scaled_across_groups_and_uses_all_of_it(worlds):
    sql = "SELECT g, COUNT(*) * 1.0, SUM(x) FROM declared WHERE id = 999 AND x = 100 GROUP BY g"
    rows = worlds["wild"].rows(sql)
    assert [row[2] for row in rows] == pytest.approx([150, 150, 0], abs=1)


def test_a_row_is_in_one_group_even_if_two_have_the_same_key(club):
    (table,) = club.plan("SELECT vote, COUNT(*) FROM poll GROUP BY vote").tables
    twice = Data(
        "groups", [DataColumn("id", "INT", [0, 1]), DataColumn("key_1", "TEXT", ["no"] * 2)]
    )
    sql = with_grids(table.rounds[0].sql, table.tallies)
    assert club.measure(sql, twice) == [(0, 500)]


def test_a_key_that_its_text_cannot_name_makes_no_second_null_group(club):
    key = "make_date(CASE WHEN mark = 0 THEN (-2147483648)::INT END)"
    assert club.rows(f"SELECT {key}, COUNT(*) FROM poll WHERE mark = 1 GROUP BY 1") == [(None, 91)]


def test_the_measured_integers_do_not_depend_on_the_order_of_rows(make, worlds):
    rows = f"FROM '{worlds['wild'].policy.parent / 't.parquet'}' ORDER BY hash(ref)"
    shuffled = make({"t": rows, "single": rows}, POLICY)

    def engine(query, groups):
        first, second = (w.measure(query, groups) for w in (worlds["wild"], shuffled))
        assert Counter(first) == Counter(second)
        return first

    rounds.run(shuffled.plan(QUERIES[2].format("learned"), 50.0).tables[0], engine, ample())
