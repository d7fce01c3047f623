import duckdb
import pytest

from benchmarks.data import queries, tpch
from benchmarks.errors import InputError
from benchmarks.parts.judge import Judge

COLUMNS = {
    "customer": "i AS c_custkey",
    "orders": """i AS o_orderkey, i // 4 AS o_custkey, 100.0 + i AS o_totalprice,
        DATE '1992-01-01' + i::INT AS o_orderdate, if(i % 3, 'F', 'O') AS o_orderstatus""",
    "lineitem": "i AS l_orderkey",
    "nation": "i % 5 AS n_regionkey",
}
BY_YEAR = "SELECT year(o_orderdate), COUNT(*), AVG(o_totalprice) FROM orders GROUP BY 1 ORDER BY 1"
TOP = "SELECT o_orderstatus, COUNT(*) AS n FROM orders GROUP BY 1 ORDER BY n DESC LIMIT 1"


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tpch")
    for name in tpch.TABLES:
        rows = duckdb.sql(f"SELECT {COLUMNS.get(name, 'i')} FROM range(2000) t(i)")
        rows.write_parquet(str(folder / f"{name}.parquet"))
    with Judge(folder) as made:
        yield made


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda rows: rows[::-1], None),
        (lambda rows: [(str(y), n - 1, a * 1.001) for y, n, a in rows], None),
        (lambda rows: [*rows, (2001, 0, None)], None),
        (lambda rows: [(y, n, a * 1.03) for y, n, a in rows], "should be"),
        (lambda rows: [(y, n, None) for y, n, _ in rows], "should be"),
        (lambda rows: [(y + 1, n, a) for y, n, a in rows], "should be"),
        (lambda rows: [*rows, (2001, 50, 1e5)], "not in the true answer"),
        (lambda rows: [*rows, rows[0]], "not in the true answer"),
        (lambda rows: rows[1:], "is missing"),
        (lambda rows: [row[:2] for row in rows], "columns"),
    ],
)
def test_verdicts(judge, change, fault):
    truth = judge.truth("by year", BY_YEAR)
    found = truth.fault(change(truth.rows))
    assert fault in found if fault else found is None


def test_small_groups_may_be_withheld_and_large_ones_may_not(judge):
    truth = judge.truth(
        "", "SELECT o_custkey < 3 AS few, COUNT(*) FROM orders GROUP BY 1 ORDER BY 1"
    )
    many, few = truth.rows
    assert truth.fault([many]) is None
    assert "is missing" in truth.fault([few])


def test_a_limit_may_end_on_a_tie_but_not_on_a_loser(judge):
    truth = judge.truth("top", TOP)
    assert "is missing" in truth.fault([truth.unlimited[-1]])
    assert "LIMIT" in truth.fault(truth.unlimited)
    tied = judge.truth("tied", "SELECT n_regionkey, COUNT(*) FROM nation GROUP BY 1 LIMIT 1")
    assert [tied.fault([row]) for row in tied.unlimited] == [None] * 5


def test_an_inner_aggregate_is_a_measure_unless_it_is_grouped_by(judge):
    inner = "(SELECT o_custkey, COUNT(*) AS n FROM orders GROUP BY 1)"
    assert judge.truth("", f"SELECT * FROM {inner}").measures == [False, True]
    assert judge.truth("", f"SELECT n, COUNT(*) FROM {inner} GROUP BY n").measures == [False, True]


@pytest.mark.parametrize("text", ["", "SELEC", "DROP TABLE orders", "SELECT 1; SELECT 2", "FROM t"])
def test_a_file_must_hold_one_query_that_runs(judge, text):
    with pytest.raises(InputError, match="mine"):
        judge.truth("mine", text)


def test_the_everyday_queries_are_all_read():
    found = queries.everyday()
    assert len(found) == 45
    assert all(text.startswith(("SELECT", "WITH")) and ";" not in text for text in found.values())
