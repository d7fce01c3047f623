import duckdb
import pytest
from support import write

from dpsql.ledger import Ledger
from dpsql.owner.checking.check import check
from dpsql.owner.checking.finding import Topic
from dpsql.policy.load import load
from dpsql.privacy.accounting import Cost

MODEST = "[budget]\nepsilon = 2\ndelta = 1e-6\n"
CHAIN = """
[tables.parts]
source = "parts.parquet"
unit = { via = "item", references = "items.item" }
max_rows = 2
[tables.items]
source = "items.parquet"
unit = { via = "ord", references = "orders.ord" }
[tables.orders]
source = "orders.parquet"
unit = "who"
max_rows = 2
"""
SHOPS = """
[tables.orders]
source = "orders.parquet"
unit = "who"
[tables.lines]
source = "lines.parquet"
unit = { via = ["shop", "ord"], references = ["orders.shop", "orders.ord"] }
"""
SHOP_TABLES = {
    "orders": """FROM (VALUES ('x', 1, 'a'), ('y', 1, 'b'), ('x', 2, 'b'), ('x', 2, 'b'),
        (NULL, 3, 'a'), (NULL, 3, 'b')) t(shop, ord, who)""",
    "lines": "FROM (VALUES ('x', 1), ('y', 1), ('y', 2), (NULL, 3)) t(shop, ord)",
}
ONE = '[tables.t]\nsource = "t.parquet"\nunit = "id"\n'
CSV = '[tables.t]\nsource = "t.csv"\nunit = "id"\n'


@pytest.fixture
def found(tmp_path):
    def found(tables, policy, budget=MODEST):
        write(tmp_path, tables, policy, budget)
        return check(load(tmp_path / "dpsql.toml"))

    return found


def counts(findings):
    return sorted((f.topic.value, f.table, f.column or "", f.count) for f in findings)


def chain(orders, items="(1, 10)", parts="(1)"):
    return {
        "orders": f"FROM (VALUES {orders}) t(ord, who)",
        "items": f"FROM (VALUES {items}) t(item, ord)",
        "parts": f"FROM (VALUES {parts}) t(item)",
    }


def test_sound_data_has_no_findings_and_gets_a_ledger_with_nothing_spent(found, tmp_path):
    assert found(chain("(10, 'a'), (11, 'a')"), CHAIN) == []
    assert (tmp_path / "dpsql.ledger").exists()
    assert Ledger(tmp_path / "dpsql.ledger", Cost(2)).entries() == []


def test_a_key_of_two_columns_is_judged_by_both(found):
    findings = found(SHOP_TABLES, SHOPS)
    assert counts(findings) == [
        ("duplicate_key", "orders", "(shop, ord)", 1),
        ("null_key", "orders", "(shop, ord)", 2),
        ("null_unit", "lines", "(shop, ord)", 1),
        ("orphan_key", "lines", "(shop, ord)", 1),
    ]
    assert any("such as 'y, 2'" in finding.problem for finding in findings)
    shared = SHOP_TABLES | {"orders": SHOP_TABLES["orders"] + " UNION ALL SELECT 'y', 1, 'c'"}
    assert [f.topic for f in found(shared, SHOPS) if f.is_failure] == [Topic.SHARED_KEY]


def test_rows_are_followed_to_their_person_through_two_keys(found):
    findings = found(
        chain(
            orders="(10, 'a'), (11, 'a'), (11, 'a'), (12, NULL), (13, 'b')",
            items="(1, 10), (2, 11), (3, 12), (4, 99), (5, NULL), (6, 13)",
            parts="(1), (1), (2), (2), (3), (4), (7), (7), (7), (6), (6)",
        ),
        CHAIN,
    )
    assert counts(findings) == [
        ("duplicate_key", "orders", "ord", 1),
        ("null_unit", "items", "ord", 1),
        ("null_unit", "orders", "who", 1),
        ("orphan_key", "items", "ord", 1),  # 99
        ("orphan_key", "items", "ord", 1),  # 12, which is nobody's
        ("orphan_key", "parts", "item", 2),  # 3 and 4, likewise
        ("orphan_key", "parts", "item", 3),
        ("over_max_rows", "orders", "", 1),
        ("over_max_rows", "parts", "", 1),
    ]
    assert not any(finding.is_failure for finding in findings)
    assert any("max_rows = 2, and the most is 4." in finding.problem for finding in findings)


@pytest.mark.parametrize(
    ("tables", "table", "key"),
    [
        (chain("(10, 'a'), (10, 'b'), (11, NULL)"), "orders", "'10'"),
        (chain("(10, 'a'), (11, 'b'), (12, NULL)", "(1, 10), (1, 11)"), "items", "'1'"),
    ],
)
def test_a_key_of_two_people_is_the_first_finding_and_a_failure(found, tables, table, key):
    first, *rest = found(tables, CHAIN)
    assert (first.topic, first.table, first.count) == (Topic.SHARED_KEY, table, 1)
    assert key in first.problem
    assert [finding.is_failure for finding in (first, *rest)] == [True, False]


def test_values_outside_what_is_declared_are_counted(found):
    rows = """FROM (VALUES
        (1, -1, 'a', 0.1::FLOAT, TIMESTAMP '2025-01-31 23:00', 1.50),
        (2, 101, 'A', 'nan'::FLOAT, TIMESTAMP '2025-02-01', 2.50),
        (3, 102, NULL, 'inf'::FLOAT, TIMESTAMP 'infinity', NULL),
        (4, NULL, 'b', NULL, TIMESTAMP '2025-01-01', 1.50)) t(id, n, k, x, seen, d)"""
    columns = """[tables.t.columns]
        n = { min = 0, max = 100 }
        k = { values = ["a", "b"], nullable = true }
        x = { min = -1e100, max = 0.1 }
        seen = { min = 2025-01-01, max = 2025-01-31 }
        d = { values = [1.5] }"""
    findings = found({"t": rows}, ONE + columns)
    assert [(f.column, f.problem) for f in findings] == [
        ("n", "1 row has a value below min = 0, such as '-1'."),
        ("n", "2 rows have a value above max = 100, such as '101'."),
        ("n", "1 row has NULL."),
        ("k", "1 row has a value that is not among the `values`, such as 'A'."),
        ("x", "1 row has a value above max = 0.1, such as 'inf'."),
        ("seen", "2 rows have a value above max = 2025-01-31, such as '2025-02-01 00:00:00'."),
        ("d", "1 row has a value that is not among the `values`, such as '2.50'."),
        ("d", "1 row has NULL."),
    ]


def test_empty_tables_have_no_findings(found):
    assert found({n: f"{q} LIMIT 0" for n, q in chain("(10, 'a')").items()}, CHAIN) == []


@pytest.mark.parametrize(
    ("budget", "warned"),
    [("epsilon = 10\ndelta = 4e-4", ""), ("epsilon = 11", "ε"), ("epsilon = 1\ndelta = 5e-4", "δ")],
)
def test_a_budget_too_large_is_warned_of(found, budget, warned):
    findings = found(
        {"t": "SELECT i % 2000 AS id FROM range(9000) t(i)"}, ONE, f"[budget]\n{budget}\n"
    )
    assert [(f.topic, f.problem[:11]) for f in findings] == [
        (Topic.BUDGET, f"The total {letter}") for letter in warned
    ]


def test_a_public_table_with_the_persons_column_is_warned_of(found):
    policy = '[tables.t]\nsource = "t.parquet"\nunit = "who"\n'
    policy += '[tables.open]\nsource = "t.parquet"\npublic = true\n'
    assert [f.topic for f in found({"t": "SELECT 1 AS who"}, policy)] == [Topic.PUBLIC_PERSON]


def test_unreadable_cells_have_their_line_and_cause(found, tmp_path):
    (tmp_path / "t.csv").write_text("Title\n\nid,age\n1,30\n2,thirty\n3,NA\n4,31\n5\n")
    findings = found({}, CSV + 'columns.age.type = "BIGINT"')
    [cells] = [f for f in findings if f.topic is Topic.UNREADABLE_CELLS]
    [lines] = [f for f in findings if f.topic is Topic.MALFORMED_LINES]
    assert (cells.column, cells.count, cells.is_failure) == ("age", 1, False)
    assert "t.csv, line 5: the cell is not" in cells.details[0]
    assert "t.csv, line 8: has too few cells" in lines.details[0]


def test_the_lines_that_are_offered_pin_all_that_was_guessed(found, tmp_path):
    (tmp_path / "t.csv").write_text('id;"a ""b""";day\n1;2,5;31/01/2025\n2;3,25;01/02/2025\n')
    written, types = found({}, CSV)
    assert written.topic is types.topic is Topic.GUESSED
    pins = ["[tables.t.csv]", *written.details, "[tables.t.columns]", *types.details]
    assert found({}, CSV + "\n".join(pins)) == []
    assert found({}, CSV.replace('unit = "id"', "public = true")) == []


def test_each_source_that_cannot_be_used_fails_and_the_rest_are_checked(found, tmp_path):
    damaged = tmp_path / "damaged.parquet"
    duckdb.sql("SELECT i AS id, 'x' || i AS note FROM range(5000) t(i)").write_parquet(str(damaged))
    data = damaged.read_bytes()
    damaged.write_bytes(data[:-9000] + bytes(8000) + data[-1000:])
    policy = ONE + "".join(
        f'[tables.{name}]\nsource = "{file}.parquet"\nunit = {unit}\n'
        for name, file, unit in [
            ("gone", "gone", '"id"'),
            ("damaged", "damaged", '"id"'),
            ("misnamed", "t", '"di"'),
            ("child", "t", '{ via = "id", references = "gone.id" }'),
        ]
    )
    findings = found({"t": "SELECT NULL::INT AS id"}, policy)
    assert [(f.table, f.is_failure) for f in findings] == [
        ("gone", True),
        ("damaged", True),
        ("misnamed", True),
        ("t", False),
    ]


def test_a_damaged_ledger_fails_and_is_left_as_it_is(found, tmp_path):
    (tmp_path / "dpsql.ledger").write_text("not a ledger")
    [finding] = found({"t": "SELECT 1 AS id"}, ONE)
    assert (finding.topic, finding.is_failure) == (Topic.LEDGER, True)
    assert (tmp_path / "dpsql.ledger").read_text() == "not a ledger"


def test_a_collation_that_gives_one_row_to_two_people_fails(found, tmp_path):
    with duckdb.connect(tmp_path / "shop.duckdb") as db:
        db.execute("CREATE TABLE o AS FROM (VALUES ('a', 1), ('A', 2), ('b', 3)) t(k, who)")
        db.execute("CREATE TABLE i (k VARCHAR COLLATE NOCASE); INSERT INTO i VALUES ('a'), ('B')")
    policy = """
        engine.url = "duckdb:shop.duckdb"
        budget.epsilon = 1
        tables.o = { source = "o", unit = "who" }
        tables.i = { source = "i", unit = { via = "k", references = "o.k" } }
    """
    assert counts(found({}, policy, budget="")) == [("shared_key", "i", "k", 1)]


@pytest.mark.parametrize(("hidden", "failures"), [("false", 1), ("true", 0)])
def test_a_cell_that_fails_is_a_failure_unless_no_query_can_read_it(tmp_path, hidden, failures):
    with duckdb.connect(tmp_path / "d.db") as db:
        db.execute("""CREATE TABLE raw AS SELECT n, if(n = 7, 'x', '1') AS v FROM range(99) t(n);
            CREATE VIEW t AS SELECT n, v::INT AS v FROM raw""")
    table = f'source = "t"\none_row_per_person = true\ncolumns.v.hidden = {hidden}'
    policy = write(tmp_path, {}, f'[engine]\nurl = "duckdb:d.db"\n[tables.t]\n{table}', MODEST)
    assert [f.topic for f in check(load(policy))] == [Topic.SOURCE] * failures
