"""Spark reads a source as DuckDB does, whatever its rows hold, or says clearly that it cannot."""

import datetime as dt
import math
import os
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from on_engines.spark_server import count, policy_of, rows

import dpsql

pytestmark = pytest.mark.usefixtures("spark")
PUBLIC = "public = true"


def parquet(path, query):
    path.parent.mkdir(parents=True, exist_ok=True)
    with duckdb.connect() as db:
        db.sql(query).write_parquet(str(path))


def ids(path, start, stop, more="1 AS x"):
    parquet(path, f"SELECT i AS id, {more} FROM range({start}, {stop}) t(i)")


def assert_as_on_duckdb(folder, source, more=""):
    found = []
    for url in ("spark:local", ""):
        with dpsql.connect(policy_of(folder, source, f"{PUBLIC}\n{more}", url)) as con:
            types = con._session.curator._engine.columns
            texts = ", ".join(f'"{name}"::VARCHAR' for name in types["t"])
            found.append((types, rows(con, f"SELECT {texts} FROM t ORDER BY ALL")))
    assert found[0] == found[1]
    assert found[0][1]


def test_parquet_has_duckdbs_types_and_values(tmp_path):
    parquet(
        tmp_path / "t.parquet",
        f"""SELECT 255::UTINYINT a, 65535::USMALLINT b, {2**32 - 1}::UINTEGER c,
            {2**64 - 1}::UBIGINT d, -1::TINYINT e, m::DATE f, m::TIMESTAMP g, m::TIMESTAMPTZ h,
            uuid() u, TIME '23:59:59.5' AS "o`clock ${{x}}", 1.5::DECIMAL(30, 4) i, 'nan'::FLOAT j,
            '\\xFF'::BLOB k, TRUE l
        FROM unnest(['infinity', '-infinity', '0001-01-01', '1582-10-10 01:02:03.4', NULL]) t(m)""",
    )
    assert_as_on_duckdb(tmp_path, "t.parquet")


def test_no_timestamp_makes_the_reader_fail(tmp_path):
    numbers = [1_500_000_000_000, 2**63 - 1, 2**62, -(2**62)]
    clocks = {unit: pa.array(numbers, pa.timestamp(unit)) for unit in ("ms", "us", "ns")}
    pq.write_table(pa.table(clocks), tmp_path / "t.parquet")
    with dpsql.connect(policy_of(tmp_path, "t.parquet", PUBLIC)) as con:
        assert rows(con, "SELECT ms, ns FROM t WHERE year(ms) = 2017") == [
            (dt.datetime(2017, 7, 14, 2, 40), dt.datetime(1970, 1, 1, 0, 25))
        ]
        assert count(con, "ms = 'infinity' AND ns = 'infinity'") == 1
    with pytest.raises(dpsql.PolicyError, match="nanoseconds"):
        dpsql.connect(policy_of(tmp_path, "t.parquet", 'unit = "ns"'))


def test_files_may_differ_in_columns_and_folders_give_some(tmp_path):
    parquet(tmp_path / "d/year=2024/to=a%20b/[1].parquet", "SELECT 1::INT AS n, 'a' AS word")
    parquet(
        tmp_path / "d/year=2025/to=__HIVE_DEFAULT_PARTITION__/*.parquet",
        "SELECT 2.5::DOUBLE AS x, 5::BIGINT AS N",
    )
    assert_as_on_duckdb(tmp_path, "d")
    assert_as_on_duckdb(tmp_path, "d", 'columns.x.type = "INTEGER"')


def test_files_at_different_depths_have_the_columns_of_their_own_folders(tmp_path):
    parquet(tmp_path / "d/old.parquet", "SELECT 1 AS n, 2020::BIGINT AS year")
    parquet(tmp_path / "d/year=2025/a.parquet", "SELECT 2 AS n")
    parquet(tmp_path / "d/year=2025/m=2/a.parquet", "SELECT 3 AS n")
    assert_as_on_duckdb(tmp_path, "d")


def test_folders_give_the_values_that_duckdb_reads(tmp_path):
    for i, town in enumerate(["Z%C3%BCrich", "Zürich", "a+b%2Fc", "", "007"]):
        ids(tmp_path / f"site=x/d/town={town}/n={i}/a.parquet", i, i + 1)
    assert_as_on_duckdb(tmp_path, "site=x/d")


def test_parquet_of_other_writers_is_read_as_on_duckdb(tmp_path):
    table = pa.table(
        {
            "clock": pa.array([1500, None], pa.time32("ms")),
            "stamp": pa.array([-(10**16), 5], pa.timestamp("us")),
            "money": pa.array([Decimal("1.25"), None], pa.decimal128(5, 2)),
            "word": pa.array(["a", "b"]).dictionary_encode(),
            "bytes": pa.array([b"ab", None], pa.binary(2)),
        }
    )
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    pq.write_table(table, tmp_path / "b.parquet", store_decimal_as_integer=True)
    assert_as_on_duckdb(tmp_path, "*.parquet")


def test_each_file_is_read_once_whatever_its_name(tmp_path):
    ids(tmp_path / "_a {b}%20.parquet", 0, 100)
    os.symlink(tmp_path / "_a {b}%20.parquet", tmp_path / "link.parquet")
    with dpsql.connect(policy_of(tmp_path, "*.parquet", "one_row_per_person = true")) as con:
        assert count(con) == 100


def test_text_files_are_read_as_on_duckdb(tmp_path):
    (tmp_path / "t.csv").write_text(
        f'id;note;paid;on;big\n1;"two\n7;x;1;;\nlines";1,5;31.01.2024;{10**30}\n'
        '2;?;NA;;1\n3;5" nail\n'
    )
    assert_as_on_duckdb(tmp_path, "t.csv", "csv.stray_quotes = false")
    (tmp_path / "t.jsonl").write_text('{"id": 1, "at": "12:30:00"}\nbroken\n{"id": 2}\n')
    assert_as_on_duckdb(tmp_path, "t.jsonl")


def test_a_changed_csv_is_seen_and_keeps_its_types(tmp_path):
    (tmp_path / "t.csv").write_text("id,n\n1,5\n")
    with dpsql.connect(policy_of(tmp_path, "t.csv", PUBLIC)) as con:
        assert rows(con, "SELECT n FROM t") == [(5,)]
        (tmp_path / "t.csv").write_text("id,n\n1,5\n2,NA\n")
        assert rows(con, "SELECT n FROM t ORDER BY id") == [(5,), (None,)]
        (tmp_path / "t.csv").write_text("id,n\n1,5\n2,many\n")
        with pytest.raises(dpsql.OperationalError, match="has changed"):
            rows(con, "SELECT n FROM t")
        copy = con._session.curator._engine._readers["t"]._state.parts[0].files[0]
    assert not os.path.exists(copy)


def test_statistics_hide_no_nan(tmp_path):
    table = pa.table({"id": range(100), "x": [1.0, math.nan] * 50})
    pq.write_table(table, tmp_path / "t.parquet")
    with dpsql.connect(policy_of(tmp_path, "t.parquet")) as con:
        assert count(con, "x > 5") == 50


def test_text_that_is_not_utf8_is_null(tmp_path):
    words = pa.array([b"\xff", b"\xfe", b"a"] * 30).view(pa.string())
    pq.write_table(pa.table({"id": range(90), "k": words}), tmp_path / "t.parquet")
    with dpsql.connect(policy_of(tmp_path, "t.parquet")) as con:
        assert dict(rows(con, "SELECT k, COUNT(*) FROM t GROUP BY 1")) == {None: 60, "a": 30}


def test_nested_columns_are_left_out(tmp_path):
    ids(tmp_path / "t.parquet", 0, 9, "[1] AS l, {id: 1} AS s, MAP {1: 2} AS m")
    hidden = f"{PUBLIC}\ncolumns.m.hidden = true"
    for source in ("t.parquet", (tmp_path / "t.parquet").as_uri()):
        with dpsql.connect(policy_of(tmp_path, source, hidden)) as con:
            assert rows(con, "SELECT * FROM t WHERE id = 3") == [(3,)]
    with pytest.raises(dpsql.PolicyError, match="does not read on Spark"):
        dpsql.connect(policy_of(tmp_path, "t.parquet", 'unit = "s"'))


@pytest.mark.parametrize("is_uri", [False, True])
def test_changes_are_seen_before_the_charge(tmp_path, is_uri):
    ids(tmp_path / "d/a.parquet", 0, 50)
    with dpsql.connect(policy_of(tmp_path, (tmp_path / "d").as_uri() if is_uri else "d")) as con:
        ids(tmp_path / "d/b.parquet", 50, 80)
        assert count(con) == 80
        assert tmp_path.name not in str(rows(con, "EXPLAIN SELECT COUNT(*) FROM t"))
        before = con.budget()
        ids(tmp_path / "d/c.parquet", 80, 90, "1 AS other")
        for _ in range(2):
            with pytest.raises(dpsql.OperationalError, match=r"`t`.*Nothing was charged") as error:
                count(con)
            assert tmp_path.name not in str(error.value)
            for file in (tmp_path / "d").iterdir():
                file.unlink()
        assert con.budget() == before


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("none.parquet", "there is no file"),
        ("no_table", "not found by Spark"),
        ("file:///no/such/folder", "not found by Spark"),
        ("file:///data/{a,a}.parquet", "twice"),
        ("file:///data/t.csv", "URI of text"),
    ],
)
def test_a_source_that_cannot_be_read_is_a_policy_error(tmp_path, source, problem):
    with pytest.raises(dpsql.PolicyError, match=problem):
        dpsql.connect(policy_of(tmp_path, source))


def test_a_catalog_table_has_plain_texts_and_its_new_rows(spark, tmp_path):
    owner = spark.session()
    owner.sql(f"""CREATE TABLE padded (c CHAR(4), k STRING COLLATE UTF8_LCASE, at TIMESTAMP_NTZ)
        USING parquet LOCATION '{tmp_path / "d"}'""")
    try:
        owner.sql("INSERT INTO padded VALUES ('a', 'x', TIMESTAMP_NTZ '2020-01-02 03:04:05')")
        with dpsql.connect(policy_of(tmp_path, "default.padded", PUBLIC)) as con:
            assert rows(con, "FROM t") == [("a", "x", dt.datetime(2020, 1, 2, 3, 4, 5))]
            owner.sql("INSERT INTO padded VALUES ('b', 'X', NULL)")
            assert count(con) == 2
        with dpsql.connect(policy_of(tmp_path, "padded", "one_row_per_person = true")) as con:
            assert count(con, "k = 'x' AND c = 'a' OR k = 'x' AND c = 'b'") == 1
        for source in ("padded", "d"):
            with pytest.raises(dpsql.PolicyError, match="collation"):
                dpsql.connect(policy_of(tmp_path, source, 'unit = "k"'))
    finally:
        owner.sql("DROP TABLE padded")
