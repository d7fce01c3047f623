import math
import traceback

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import BOUNDLESS, one_table

import dpsql

ROWS = "SELECT i AS id, i % 2 AS half, i::VARCHAR AS text FROM range(100) t(i)"


def connect(folder, source, rest='unit = "id"'):
    (folder / "dpsql.toml").write_text(f"{BOUNDLESS}[tables.t]\nsource = '{source}'\n{rest}")
    return dpsql.connect(folder / "dpsql.toml", epsilon=1e6)


def ask(con, sql):
    return con.cursor().execute(sql).fetchall()


@pytest.mark.parametrize(
    "source", ["hive", "hive/", "hive/half*/*.parquet", "one [1].parquet", "t.csv"]
)
def test_files_globs_and_folders_are_found_from_the_policy(tmp_path, source):
    (folder := tmp_path / "[a] b'c").mkdir()
    duckdb.sql(ROWS).write_parquet(str(folder / "hive"), partition_by=["half"])
    for stray in ("_SUCCESS", "half=0/._data_0.parquet", "_temporary/0.parquet", ".old/0.parquet"):
        (folder / "hive" / stray).parent.mkdir(exist_ok=True)
        (folder / "hive" / stray).touch()
    duckdb.sql(ROWS).write_parquet(str(folder / "one [1].parquet"))
    duckdb.sql(ROWS).write_csv(str(folder / "t.csv"))
    with connect(folder, source) as con:
        assert ask(con, "SELECT half, COUNT(*) FROM t GROUP BY 1") == [(0, 50), (1, 50)]


@pytest.mark.parametrize("source", ["hive", "hive/*/*.parquet"])
def test_a_file_that_a_link_also_leads_to_is_read_once(tmp_path, source):
    duckdb.sql(ROWS).write_parquet(str(tmp_path / "hive"), partition_by=["half"])
    (tmp_path / "hive" / "current").symlink_to("half=1")
    with connect(tmp_path, source, "one_row_per_person = true") as con:
        assert ask(con, "SELECT half, COUNT(*) FROM t GROUP BY 1") == [(0, 50), (1, 50)]


@pytest.mark.parametrize("source", ["people", "main.people", "sales.recent"])
def test_a_duckdb_file_is_opened_read_only(tmp_path, source):
    with duckdb.connect(file := tmp_path / "shop.duckdb") as db:
        db.execute(f"""CREATE TABLE people (id INT, tier ENUM('z', 'a'), name TEXT COLLATE nocase);
            INSERT INTO people SELECT id, ['z', 'a'][1 + half], ['x', 'X'][1 + half] FROM ({ROWS});
            CREATE SCHEMA sales; CREATE VIEW sales.recent AS FROM main.people""")
    before = file.read_bytes()
    with connect(tmp_path, source, 'unit = "id"\n[engine]\nurl = "duckdb:shop.duckdb"') as con:
        assert ask(con, "SELECT tier, COUNT(*) FROM t GROUP BY 1") == [("z", 50), ("a", 50)]
        assert ask(con, "SELECT name, COUNT(*) FROM t GROUP BY 1") == [("X", 50), ("x", 50)]
        engine = con._session.curator._engine
        with engine.for_owner() as cursor, pytest.raises(duckdb.Error, match="read-only"):
            cursor.execute("DELETE FROM owner.people")
    assert file.read_bytes() == before
    with pytest.raises(dpsql.PolicyError, match="the database has no table `gone`"):
        connect(tmp_path, "gone", 'unit = "id"\n[engine]\nurl = "duckdb:shop.duckdb"')


def test_a_declared_type_is_applied_and_a_hidden_unit_still_names_the_person(make):
    columns = 'text = { type = "int", min = 0, max = 9 }\nhalf = { hidden = true }'
    world = make(ROWS, one_table('unit = "half"\nmax_rows = 5', columns))
    assert world.rows("SELECT SUM(text) FROM t") == [(90,)]
    (row,) = world.rows("SELECT COUNT(*), SUM(text::DOUBLE) FROM t")
    assert row == pytest.approx((10, 5 * (425 + 430) / 50), abs=0.01)  # each person's 50 rows as 5


def test_rows_that_belong_to_nobody_are_left_out(make):
    tables = {
        "orders": "FROM (VALUES (1, 'a'), (1, 'a'), (2, NULL), (NULL, 'b')) t(id, who)",
        "items": "FROM (VALUES (10, 1), (11, 1), (12, 2), (13, 3), (14, NULL)) t(id, order_id)",
        "notes": "SELECT unnest([10, 10, 11, 12, 13, 99]) AS item",
    }
    policy = """[tables]
        orders = { source = "orders.parquet", unit = "who" }
        items = { source = "items.parquet", unit = { via = "order_id", references = "orders.id" } }
        notes = { source = "notes.parquet", unit = { via = "item", references = "items.id" } }"""
    world = make(tables, policy)
    assert [world.rows(f"SELECT COUNT(*) FROM {name}")[0][0] for name in tables] == [3, 2, 3]


def test_a_filter_sees_nan_whatever_the_rows_around_it(make):
    """Arrow's statistics leave NaN out, and a filter may skip rows by them."""
    world = make("SELECT 1::DOUBLE AS x", one_table("one_row_per_person = true"))
    pq.write_table(pa.table({"x": [1, math.nan, 200]}), world.policy.with_name("t.parquet"))
    assert world.rows("SELECT COUNT(*) FROM t WHERE x > 1000") == [(1,)]


@pytest.mark.parametrize("privacy_unit", ['unit = "id"', "public = true"])
@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
def test_a_changed_file_is_read_as_it_now_is_or_not_at_all(tmp_path, privacy_unit, name):
    def save(query):
        duckdb.execute(f"COPY ({query}) TO '{tmp_path / name}'")

    save(ROWS)
    with connect(tmp_path, name, privacy_unit) as con:
        assert ask(con, "SELECT SUM(half) FROM t") == [(50,)]
        save(f"SELECT text, half, id FROM ({ROWS}) WHERE id < 40")
        assert ask(con, "SELECT SUM(half) FROM t") == [(20,)]
        before = con.budget()
        save("SELECT 1 AS id, 2 AS other")
        for _ in range(2):
            with pytest.raises(dpsql.OperationalError, match="`t` has changed"):
                ask(con, "SELECT SUM(half) FROM t")
        (tmp_path / name).unlink()
        with pytest.raises(dpsql.OperationalError, match="`t` has changed"):
            ask(con, "SELECT SUM(half) FROM t")
        assert con.budget() == before


def test_a_line_added_to_an_open_csv_keeps_its_types_and_is_never_named(tmp_path):
    (file := tmp_path / "t.csv").write_text("id,x\n1,5\n2,6\n")
    with connect(tmp_path, "t.csv") as con:
        file.write_text(file.read_text() + "3,NA\n")
        assert ask(con, "SELECT COUNT(*), SUM(x) FROM t") == [(3, 11)]
        for line in ("4,word\n", "4,too,many\n"):
            file.write_text(f"id,x\n1,5\n2,6\n{line}")
            with pytest.raises(dpsql.OperationalError, match=r"^\D*$") as error:
                ask(con, "SELECT COUNT(*) FROM t")
            assert error.value.__context__ is None


def test_a_cell_of_a_hidden_column_need_not_fit_its_type(tmp_path):
    (file := tmp_path / "t.csv").write_text("id,x\n1,5\n2,6\n")
    with connect(tmp_path, "t.csv", 'unit = "id"\ncolumns.x.hidden = true') as con:
        file.write_text(file.read_text() + "3,A31\n")
        assert ask(con, "SELECT COUNT(*) FROM t") == [(3,)]


def test_the_engines_message_never_reaches_the_analyst(tmp_path):
    with duckdb.connect(tmp_path / "d.duckdb") as db:
        db.execute("CREATE TABLE raw AS SELECT 1 id, upper('secret') AS x")
        db.execute("CREATE VIEW v AS SELECT id, x::INT AS x FROM raw")
    with (
        connect(tmp_path, "v", 'unit = "id"\n[engine]\nurl = "duckdb:d.duckdb"') as con,
        pytest.raises(dpsql.OperationalError) as error,
    ):
        ask(con, "SELECT SUM(x) FROM t")
    assert error.value.__context__ is None
    assert "SECRET" not in "".join(traceback.format_exception(error.value))


def test_the_sandbox_has_no_files_and_no_private_rows(club):
    club.ask("SELECT town, COUNT(*) FROM members GROUP BY town")
    club.ask("FROM rooms")
    db = club.curator._sandbox._database
    filled = "SELECT table_name FROM duckdb_tables() WHERE estimated_size > 0"
    assert db.execute(filled).fetchall() == [("rooms",)]
    with pytest.raises(duckdb.PermissionException):
        db.read_parquet(str(club.policy.with_name("members.parquet")))
