"""Parquet files that differ in their columns, and types that a policy pins on stored ones."""

import datetime as dt
from contextlib import closing

import duckdb
import pytest
from saved_files import faults, guesses, rows

from dpsql.engines.duckdb.engine import DuckDBEngine
from dpsql.policy.load import load

DAY = dt.date(2024, 1, 31)


@pytest.fixture
def parquet(engine, tmp_path):
    def open_(*selected, policy=""):
        for index, items in enumerate(selected):
            duckdb.execute(f"COPY (SELECT {items}) TO '{tmp_path}/t{index}.parquet'")
        return engine(policy=policy, suffix=".parquet")

    return open_


def test_columns_are_matched_whatever_their_order_case_and_spaces(parquet):
    opened = parquet("1 AS a, 'x' AS b", """'y' AS "B ", 2 AS A, true AS c""", "3 AS a")
    assert opened.columns["t"] == {"a": "INTEGER", "b": "VARCHAR", "c": "BOOLEAN"}
    assert rows(opened) == [(1, "x", None), (2, "y", True), (3, None, None)]
    assert (guesses(opened), faults(opened)) == (((), ()), [])


@pytest.mark.parametrize(
    ("first", "second", "declared", "values"),
    [
        ("1", "3000000000", "", [1, 3_000_000_000]),
        ("16777217", "0.5::FLOAT", "", [16_777_217, 0.5]),
        ("3000000000", "0.5::DECIMAL(38, 30)", "", [3_000_000_000, 0.5]),
        ("NULL", "DATE '2024-01-31'", "", [None, DAY]),
        (
            "DATE '9999-01-01'",
            "TIMESTAMP_NS '2024-01-31'",
            "",
            [dt.datetime(9999, 1, 1), dt.datetime(2024, 1, 31)],
        ),
        ("1", "'007'", "", ["1", "007"]),
        ("1", "DATE '2024-01-31'", "", ["1", "2024-01-31"]),
        ("1", "[1]", "", ["1", "[1]"]),
        ("1", "'2'", "min = 0", [1, 2]),
        ("2.0::DOUBLE", "2.5::DOUBLE", 'type = "BIGINT"', [2, None]),
        ("'inf'::DOUBLE", "2.5", 'type = "BIGINT"', [None, None]),
        ("'2.5'", "9007199254740993", 'type = "HUGEINT"', [None, 2**53 + 1]),
        ("1", "DATE '2024-01-31'", 'type = "DATE"', [None, DAY]),
        ("DATE '9999-01-01'", "'soon'", 'type = "TIMESTAMP_NS"', [None, None]),
    ],
)
def test_no_cell_fails_where_types_differ(parquet, first, second, declared, values):
    opened = parquet(f"{first} AS x", f"{second} AS x", policy=f"columns.x = {{ {declared} }}")
    assert [x for (x,) in rows(opened)] == values


def test_cells_that_do_not_fit_are_reported_by_their_row(parquet):
    texts = "unnest(['1', 'NA', 'x', NULL, '2.5']) AS x"
    opened = parquet("1 AS x", texts, policy='columns.x.type = "INT"')
    assert faults(opened) == [("x", 2, {3: "does not fit INTEGER", 5: "does not fit INTEGER"})]


def test_folder_names_are_columns_of_files_that_differ(tmp_path):
    for year, items in {2024: "1 AS a", 2025: "2 AS b"}.items():
        (folder := tmp_path / "t" / f"year={year}").mkdir(parents=True)
        duckdb.execute(f"COPY (SELECT {items}) TO '{folder}/0.parquet'")
    assert _opened(tmp_path, 'source = "t"') == ([(1, None, 2024), (None, 2, 2025)], [])


def test_a_table_of_a_database_has_faults_too(tmp_path):
    with duckdb.connect(tmp_path / "d.duckdb") as db:
        db.execute("CREATE SCHEMA logs; CREATE TABLE logs.json AS SELECT unnest(['1', 'x']) AS x")
    rest = 'source = "logs.json"\ncolumns.x.type = "BIGINT"\n[engine]\nurl = "duckdb:d.duckdb"'
    assert _opened(tmp_path, rest) == ([(1,), (None,)], [("x", 1, {2: "does not fit BIGINT"})])


def _opened(folder, rest):
    (folder / "dpsql.toml").write_text(f"[budget]\nepsilon = 1\n[tables.t]\npublic = true\n{rest}")
    with closing(DuckDBEngine(load(folder / "dpsql.toml"))) as opened:
        return rows(opened), faults(opened)


def _save(folder, files):
    for path, items in files.items():
        (file := folder / "t" / path).parent.mkdir(parents=True, exist_ok=True)
        duckdb.execute(f"COPY (SELECT {items}) TO '{file}'")


def test_each_file_has_the_columns_of_its_own_folders(tmp_path):
    files = {"year=2025/a.parquet": "2 AS a", "year=2025/m=7/a.parquet": "3 AS a"}
    _save(tmp_path, {"old.parquet": "1 AS a, 2024 AS year", **files})
    found, _ = _opened(tmp_path, 'source = "t"')
    assert sorted(found) == [(1, 2024, None), (2, 2025, None), (3, 2025, 7)]


def test_a_pinned_column_of_folders_is_read_alike_whatever_other_folders_there_are(tmp_path):
    policy = 'source = "t"\ncolumns = { d.type = "VARCHAR", n.type = "INTEGER" }'
    _save(tmp_path, {"D=2025-1-2/n=5/a.parquet": "1 AS a"})
    assert _opened(tmp_path, policy) == ([(1, "2025-1-2", 5)], [])
    _save(tmp_path, {"D=unknown/n=__HIVE_DEFAULT_PARTITION__/a.parquet": "2 AS a"})
    assert _opened(tmp_path, policy) == ([(1, "2025-1-2", 5), (2, "unknown", None)], [])
