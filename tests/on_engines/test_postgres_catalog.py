"""Sources, the types of their columns, and copies of public tables."""

import pytest
from on_engines.postgres_site import COUNT, PEOPLE, engine_of, rows

import dpsql
from dpsql.sql.trees import template

PUBLIC = "public = true\n"
TYPES = """CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE pair AS (a int, b int);
    CREATE DOMAIN price AS numeric(6, 2) NOT NULL; CREATE DOMAIN fee AS price;
    CREATE DOMAIN code AS varchar(5) COLLATE "C";
    CREATE COLLATION blind (PROVIDER = icu, LOCALE = 'und-u-ks-level2', DETERMINISTIC = false);
    CREATE EXTENSION IF NOT EXISTS citext SCHEMA public;"""
ZONED = "TIMESTAMP WITH TIME ZONE"
# A type of PostgreSQL's, DuckDB's for it, and values as each writes them.
CELLS = [
    ("bool", "BOOLEAN", {"t": "true"}),
    ("int2", "SMALLINT", {"-32768": "-32768"}),
    ("oid", "BIGINT", {"4294967295": "4294967295"}),
    ("real", "FLOAT", {"0.1": "0.1", "NaN": "nan"}),
    ("float8", "DOUBLE", {"5e-324": "5e-324", "-Infinity": "-inf", "-0": "-0.0"}),
    ("numeric(6, 2)", "DECIMAL(6,2)", {"-9999.99": "-9999.99", "NaN": None}),
    ("numeric(2, -3)", "DECIMAL(5,0)", {"99000": "99000"}),
    ("numeric(2, 4)", "DECIMAL(4,4)", {"0.0099": ".0099"}),
    ("numeric(39)", "DOUBLE", {"1e38": "1e+38"}),
    ("numeric", "DOUBLE", {"-1e999": "-inf", "1e-999": "0.0", "NaN": "nan", "Infinity": "inf"}),
    ("money", "DECIMAL(19,2)", {"-92233720368547758.08": "-92233720368547758.08"}),
    ("fee", "DECIMAL(6,2)", {"1.5": "1.50"}),
    ("text", "VARCHAR", {t: t for t in ("", " ", 'a,"b"\r\nc\n', "\\.", "\\N", "NULL", "é😀")}),
    ("char(4)", "VARCHAR", {"ab": "ab"}),
    *((type_, "VARCHAR", {"Ab": "Ab"}) for type_ in ("name", "code", "public.citext")),
    ("text COLLATE blind", "VARCHAR", {"Ab": "Ab"}),
    ("mood", "VARCHAR", {"glad": "glad"}),
    ("pair", "VARCHAR", {"(,)": "(,)"}),
    ("json", "VARCHAR", {'{"a":  1}': '{"a":  1}'}),
    ("int[]", "VARCHAR", {"{1,NULL}": "{1,NULL}"}),
    ("interval", "VARCHAR", {"1 month": "1 mon"}),
    ("inet", "VARCHAR", {"192.0.2.1": "192.0.2.1"}),
    ("bytea", "BLOB", {"\\x00ff41": "\\x00\\xFFA", "\\x": ""}),
    ("uuid", "UUID", {"0" * 32: "00000000-0000-0000-0000-000000000000"}),
    ("time", "TIME", {"24:00": "24:00:00"}),
    ("date", "DATE", {"0044-03-15 BC": "0044-03-15 (BC)", "5874897-12-31": "5874897-12-31"}),
    ("date", "DATE", {"-infinity": "-infinity"}),
    ("timestamp", "TIMESTAMP", {"0044-03-15 1:02:03.4 BC": "0044-03-15 (BC) 01:02:03.4"}),
    ("timestamp", "TIMESTAMP", {"infinity": "infinity", "294276-01-01": None}),
    ("timestamptz", ZONED, {"2025-06-01 12:00+02": "2025-06-01 10:00:00"}),
    ("timestamptz", ZONED, {"0044-03-15 0:00Z BC": "0044-03-15 (BC) 00:00:00"}),
    ("timestamptz", ZONED, {"-infinity": "-infinity"}),
]


def test_each_type_is_read_and_copied_whatever_the_roles_settings_are(site):
    site.sql(TYPES)
    for n, (type_, _, cells) in enumerate(CELLS):
        site.sql(f"CREATE TABLE t{n} (x {type_})")
        for cell in [*cells, *[None] * (type_ != "fee")]:
            site.owner.execute(f"INSERT INTO t{n} VALUES (%s)", [cell])
    odd = ("DateStyle%3DGerman", "TimeZone%3DAsia/Kolkata", "IntervalStyle%3Diso_8601")
    url = f"{site.server.url}?client_encoding=LATIN1&options=-c{'%20-c'.join(odd)}"
    con = site.connect(url=url, **{f"t{n}": PUBLIC for n in range(len(CELLS))})
    for n, (type_, ours, cells) in enumerate(CELLS):
        assert engine_of(con).columns[f"t{n}"] == {"x": ours}
        value = "timezone('UTC', x)" if ours == ZONED else "x"
        with con._session.curator._sandbox._database.cursor() as sandbox:
            rows(con, f"SELECT COUNT(*) FROM t{n}")
            found = sandbox.execute(f"SELECT {value}::VARCHAR FROM source.t{n}").fetchall()
        assert [x for (x,) in found] == [*cells.values(), *[None] * (type_ != "fee")], type_


def test_texts_of_any_collation_are_compared_by_their_bytes(site):
    site.sql(
        f"""{TYPES} CREATE TABLE t (id int, a text COLLATE blind, b code, c public.citext, d name);
        INSERT INTO t SELECT i, x, 'a', x, x
        FROM generate_series(1, 100) AS i, substr('aA', 1 + i % 2, 1) AS x"""
    )
    con = site.connect()
    for test in ("a = b", "b = c", "d IS NOT DISTINCT FROM b", "a LIKE 'a%'", "c < b"):
        assert rows(con, f"{COUNT} WHERE {test}") == [(50,)]
    assert rows(con, "SELECT a, COUNT(*) FROM t GROUP BY a ORDER BY a") == [("A", 50), ("a", 50)]


@pytest.mark.parametrize("type_", ["public.citext", "text COLLATE blind", "interval", "jsonb"])
def test_an_id_with_several_spellings_is_a_policy_error(site, type_):
    site.sql(f"{TYPES} CREATE TABLE t (id {type_}, who int); CREATE TABLE c (k text)")
    child = 'unit = { via = "k", references = "t.ID" }'
    for tables in ({}, {"t": 'unit = "who"', "c": child}):
        with pytest.raises(dpsql.PolicyError, match=r"`id` cannot be an id.*Name a view"):
            site.connect(**tables)
    site.sql('CREATE VIEW v AS SELECT lower(CAST(id AS text)) COLLATE "default" AS id FROM t')
    site.connect(v='unit = "id"')


@pytest.mark.parametrize(
    ("pinned", "people"), [(None, 5), ("VARCHAR", 5), ("HUGEINT", 3), ("DECIMAL(38,1)", 4)]
)
def test_a_numeric_id_neither_merges_nor_splits_people(site, pinned, people):
    ids = "(7), (7.00), (7.1), (7.11), (1e30), (1e30 + 1), ('NaN')"
    site.sql(f"CREATE TABLE t (id numeric); INSERT INTO t VALUES {ids}")
    pin = f'columns.id.type = "{pinned}"' if pinned else ""
    assert rows(site.connect(t=f'unit = "id"\nmax_rows = 1\n{pin}'), COUNT) == [(people,)]


def test_a_pinned_type_reads_a_numeric_exactly(site):
    cells = "(9007199254740993), (0.125), (99.994), (99.995), (1e999), ('NaN'), ('-Infinity')"
    site.sql(f"CREATE TABLE t AS SELECT x AS a, x AS b FROM (VALUES {cells}) AS v(x)")
    con = site.connect(t=PUBLIC + 'columns.a.type = "int8"\ncolumns.b.type = "numeric(4, 2)"')
    assert rows(con, "SELECT a, b::VARCHAR FROM t WHERE a IS NOT NULL OR b IS NOT NULL") == [
        (2**53 + 1, None),
        (None, "0.13"),
        (None, "99.99"),
    ]
    with pytest.raises(dpsql.PolicyError, match="may become equal as DOUBLE"):
        site.connect(t='unit = "a"\ncolumns.a.type = "DOUBLE"')
    with pytest.raises(dpsql.PolicyError, match=r"columns\.a\.type"):
        site.connect(t=PUBLIC + 'columns.a.type = "INTT"')


def test_indexes_apply_to_ids(site):
    site.sql(f"{TYPES} CREATE DOMAIN key AS int; CREATE TABLE t (id key UNIQUE, v varchar UNIQUE)")
    engine = engine_of(site.connect())
    for test in ("id = 1", "v = 'a'"):
        sql = engine.bind(template(f"SELECT id FROM source.t WHERE {test}"))
        assert "Index Cond" in str(site.sql(f"EXPLAIN {sql}"))


def test_every_kind_of_source_and_odd_names(site):
    site.sql(
        f"""{PEOPLE} CREATE MATERIALIZED VIEW m AS TABLE t;
        CREATE TABLE p (LIKE t) PARTITION BY LIST (x); CREATE TABLE rest PARTITION OF p DEFAULT;
        INSERT INTO p TABLE t;
        CREATE VIEW "Odd.""%s" AS SELECT id, x AS "100% ""$1"" {{0}}" FROM t;
        CREATE EXTENSION IF NOT EXISTS file_fdw SCHEMA public;
        CREATE SERVER {site.schema} FOREIGN DATA WRAPPER file_fdw;
        CREATE FOREIGN TABLE f (id int) SERVER {site.schema} OPTIONS (program 'seq 100')"""
    )
    for source in ("m", "p", "f", '"Odd.""%s"'):
        named = f"source = '{site.schema}.{source}'\n"
        con = site.connect(t=named + 'unit = "id"\nmax_rows = 1', open=named + PUBLIC)
        assert rows(con, COUNT) == rows(con, "SELECT COUNT(*) FROM open") == [(100,)]
    assert rows(con, f'{COUNT} WHERE "100% ""$1"" {{0}}" = 1') == [(10,)]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{}.ordrs", 'no table or view .* Did you mean `{}."Orders"`'),
        ("{}.Orders", 'Did you mean `{}."Orders"`'),
        ("{}.t; DROP TABLE t", "no table or view"),
        ("(SELECT 1 AS id) AS t", "no table or view"),
        ("a.b.c.d", "no table or view"),
        ('"', "no table or view"),
        ("{}.numbers", "no table or view"),
        ("{}.unfilled", "has not been populated"),
        ("{}.twins", "differ only in case"),
    ],
)
def test_a_source_that_cannot_be_used_is_a_policy_error(site, source, message):
    site.sql(
        f"""{PEOPLE} CREATE TABLE "Orders" (id int); CREATE SEQUENCE numbers;
        CREATE MATERIALIZED VIEW unfilled AS TABLE t WITH NO DATA;
        CREATE TABLE twins (id int, "ID" int)"""
    )
    with pytest.raises(dpsql.PolicyError, match=message.format(site.schema)):
        site.connect(t=f"source = '{source.format(site.schema)}'\nunit = 'id'")


@pytest.mark.parametrize("source", ["p", "v"])
def test_a_public_table_is_copied_again_just_when_it_has_changed(site, source):
    site.sql("CREATE TABLE p AS SELECT 1 AS a, 2 AS b; CREATE VIEW v AS TABLE p")
    con = site.connect(p=f'{PUBLIC}source = "{site.schema}.{source}"')
    version = engine_of(con).refresh("p")
    site.sql(PEOPLE)
    assert engine_of(con).refresh("p") == version
    for change in (
        "UPDATE p SET a = -1",
        "INSERT INTO p VALUES (3, NULL), (3, NULL)",
        "ALTER TABLE p RENAME a TO c; ALTER TABLE p RENAME b TO a; ALTER TABLE p RENAME c TO b",
        "DELETE FROM p WHERE ctid = (SELECT max(ctid) FROM p)",
        "TRUNCATE p",
    ):
        site.sql(change)
        assert rows(con, "SELECT a, b FROM p") == site.sql(f"SELECT a, b FROM {source}")


def test_listed_groups_follow_a_public_table(site):
    site.sql(f"{PEOPLE} CREATE TABLE p AS SELECT 1 AS x")
    con = site.connect(t='unit = "id"\nmax_rows = 1', p=PUBLIC)
    query = "SELECT p.x, COUNT(*) FROM t JOIN p USING (x) GROUP BY 1 ORDER BY 1"
    assert rows(con, query) == [(1, 10)]
    site.sql("INSERT INTO p VALUES (77)")
    assert rows(con, query) == [(1, 10), (77, 0)]


def test_long_rows_and_many_rows_are_copied(site):
    site.sql(
        """CREATE TABLE p AS SELECT repeat(E'a\\n', CASE i WHEN 9 THEN 5000000 ELSE 20 END) AS x
        FROM generate_series(1, 200000) AS i"""
    )
    found = rows(site.connect(p=PUBLIC), "SELECT COUNT(*), SUM(length(x)) FROM p")
    assert found == site.sql("SELECT count(*), sum(length(x)) FROM p")


ORDERS = """CREATE TABLE t (id int, total int, qty int, x int GENERATED ALWAYS AS (total / qty) {});
    INSERT INTO t SELECT i, 60, 3 FROM generate_series(1, 100) AS i;"""


@pytest.fixture
def virtual(site):
    """A table whose column `x` fails when it is read on one of the rows."""
    if site.server.version < 18:
        pytest.skip("virtual columns came with PostgreSQL 18")
    site.sql(ORDERS.format("VIRTUAL") + "INSERT INTO t VALUES (0, 60, 0)")
    return site


def test_a_query_that_reads_a_virtual_column_is_refused_for_nothing(virtual):
    con = virtual.connect()
    before = con.budget()
    for sql in (
        "SELECT SUM(x) FROM t WHERE id = 0",
        "SELECT x > 1, COUNT(*) FROM t WHERE id = 7 GROUP BY 1",
        "SELECT COUNT(*) FROM t a WHERE EXISTS (FROM t WHERE id = a.id AND x = 1)",
    ):
        with pytest.raises(dpsql.RefusedError, match="computes `x`"):
            rows(con, sql)
    assert con.budget() == before
    assert rows(con, "SELECT COUNT(*), COUNT(x) FROM (SELECT total // qty AS x FROM t)") == [
        (101, 100)
    ]


def test_a_virtual_column_cannot_be_an_id_or_be_read_by_a_view(virtual):
    virtual.sql("""CREATE VIEW every AS SELECT * FROM t; CREATE VIEW above AS SELECT * FROM every;
        CREATE VIEW whole AS SELECT id, CAST(t AS text) AS line FROM t;
        CREATE VIEW part AS SELECT id, qty FROM t""")
    unit = 'unit = "id"'
    for tables in ({"t": 'unit = "x"'}, {"every": unit}, {"above": unit}):
        with pytest.raises(dpsql.PolicyError, match="virtual column `x`"):
            virtual.connect(**tables)
    with pytest.raises(dpsql.PolicyError, match="virtual column `x`"):
        virtual.connect(whole=unit)
    assert rows(virtual.connect(part=unit), "SELECT COUNT(*) FROM part") == [(101,)]


def test_a_column_that_becomes_virtual_is_not_read(virtual):
    virtual.sql("ALTER TABLE t DROP x, ADD x int")
    con = virtual.connect()
    virtual.sql("ALTER TABLE t DROP x, ADD x int GENERATED ALWAYS AS (total / qty) VIRTUAL")
    with pytest.raises(dpsql.OperationalError, match=r"now virtual.*Nothing was charged"):
        rows(con, "SELECT SUM(x) FROM t")


def test_a_stored_generated_column_is_read(site):
    site.sql(ORDERS.format("STORED"))
    assert rows(site.connect(), "SELECT count_if(x = 20) FROM t") == [(100,)]
