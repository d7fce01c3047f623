"""On neighbouring tables, no measurement moves by more than its plan claims."""

from collections import Counter

import pytest
from support import build

from dpsql.curator import rounds
from dpsql.privacy import noise
from dpsql.rewrite.measure import with_grids
from dpsql.rewrite.steps import LearnLimits, LearnRanges, SelectGroups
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
]
CASES = [query.format(t) for query in QUERIES for t in ("learned", "declared", "linked", "single")]
CASES += [
    f"SELECT {key} COUNT(DISTINCT id), COUNT(*) FROM {table} GROUP BY ALL"
    for key in ("", "k,")
    for table in ("learned", "declared")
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


@pytest.mark.parametrize("epsilon", [2.0, 3000.0])
@pytest.mark.parametrize("sql", CASES)
def test_one_person_moves_each_measurement_within_its_sensitivity(
    worlds, monkeypatch, sql, epsilon
):
    """Every round's very SQL is also run on each neighbour."""
    (table,) = worlds["nobody"].plan(sql, epsilon).tables
    measured, claimed, laplace = [], [], noise.laplace

    def engine(query, groups):
        measured.append([world.curator._engine.measure(query, groups) for world in worlds.values()])
        return measured[-1][0]

    def spy(values, sensitivity, epsilon):
        claimed.append(sensitivity)
        return laplace(values, sensitivity, epsilon)

    monkeypatch.setattr(noise, "laplace", spy)
    rounds.run(table, engine)

    for step, (without, *neighbours) in zip(table.rounds, measured, strict=True):
        for with_ in neighbours:
            if isinstance(step, SelectGroups):
                added = counted(with_) - counted(without)
                assert distance(counted(with_), counted(without)) == len(added) <= claimed[0]
            elif isinstance(step, LearnRanges | LearnLimits):
                assert not counted(without) - counted(with_)
                added = counted(with_) - counted(without)
                tallies = Counter(tally for tally, *_ in added.elements())
                assert max(tallies.values(), default=0) <= 1
            else:
                start, limits = 1, claimed[-len(table.tallies) :]
                for tally, limit in zip(table.tallies.values(), limits, strict=True):
                    terms = range(start, start := start + tally.shape.terms)
                    cells = [
                        Counter({(row[0], i): row[i] for row in rows for i in terms})
                        for rows in (without, with_)
                    ]
                    assert all(type(value) is int for value in cells[1].values())
                    assert distance(*cells) <= limit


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
    assert club.curator._engine.measure(sql, twice) == [(0, 500)]


def test_a_key_that_its_text_cannot_name_makes_no_second_null_group(club):
    key = "make_date(CASE WHEN mark = 0 THEN (-2147483648)::INT END)"
    assert club.rows(f"SELECT {key}, COUNT(*) FROM poll WHERE mark = 1 GROUP BY 1") == [(None, 91)]


def test_the_measured_integers_do_not_depend_on_the_order_of_rows(make, worlds):
    rows = f"FROM '{worlds['wild'].policy.parent / 't.parquet'}' ORDER BY hash(ref)"
    shuffled = make({"t": rows, "single": rows}, POLICY)

    def engine(query, groups):
        first, second = (
            w.curator._engine.measure(query, groups) for w in (worlds["wild"], shuffled)
        )
        assert Counter(first) == Counter(second)
        return first

    rounds.run(shuffled.plan(QUERIES[2].format("learned"), 50.0).tables[0], engine)
