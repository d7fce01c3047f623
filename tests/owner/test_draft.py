import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import duckdb
import openpyxl
import pytest

import dpsql
from dpsql.owner.checking.check import check
from dpsql.owner.checking.finding import Topic
from dpsql.owner.drafting import draft as drafting
from dpsql.owner.drafting.dialog import Said
from dpsql.owner.drafting.sources import find_database
from dpsql.policy.load import load

USERS = "SELECT i AS id, 'u' || i || '@example.com' AS contact, 7700 + i AS age FROM range(60) t(i)"
ORDERS = "SELECT i AS id, i % 60 AS userId, i % 7 AS product_id FROM range(200) t(i)"
PRODUCTS = "SELECT i AS product_id, 'thing ' || i AS name FROM range(7) t(i)"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(files):
    """SQL is saved in the format of the file's ending, and bytes as they are."""
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            Path(name).write_bytes(content)
        else:
            rows = duckdb.sql(content)
            (rows.write_csv if name.endswith("csv") else rows.write_parquet)(os.path.abspath(name))
    return list(files)


def drafted(paths, target="dpsql.toml", **said):
    drafting.draft(paths, target, Said(**said), None)
    return tomllib.loads(Path(target).read_text("utf-8"))["tables"]


def units(tables):
    return {name: table.get("unit") for name, table in tables.items()}


def exactly(sql, policy="dpsql.toml"):
    text = Path(policy).read_text("utf-8")
    Path(policy).write_text(text.replace("epsilon = 5.0", "epsilon = 1e9"), "utf-8")
    with dpsql.connect(policy, epsilon=1e6) as con:
        cursor = con.cursor()
        cursor.execute(sql)
        return cursor.fetchall()


def test_a_shop_is_tied_to_its_people_at_any_depth_and_answers_at_once():
    files = {
        "taxes.parquet": "SELECT i AS line_no, 2 AS rate FROM range(300) t(i)",
        "lines.parquet": "SELECT i AS line_no, i % 200 AS order_id FROM range(300) t(i)",
        "orders.parquet": ORDERS,
        "users.csv": USERS,
        "products.parquet": PRODUCTS,
    }
    tables = drafted(save(files), public=["products.parquet"])
    assert units(tables) == {
        "taxes": {"via": "line_no", "references": "lines.line_no"},
        "lines": {"via": "order_id", "references": "orders.id"},
        "orders": "userId",
        "users": "id",
        "products": None,
    }
    assert tables["users"]["columns"]["contact"] == {"type": "VARCHAR", "hidden": True}
    assert tables["products"] == {"source": "products.parquet", "public": True}
    assert not re.search(
        r"\b77\d\d|example|thing \d|\b(60|200|300)\b", Path("dpsql.toml").read_text()
    )
    assert check(load("dpsql.toml")) == []
    joined = "FROM taxes JOIN lines USING (line_no) JOIN orders o ON o.id = order_id"
    assert exactly(f"SELECT COUNT(*) {joined} JOIN users u ON u.id = userId") == [(300,)]


def test_prefixed_and_shortened_names_are_matched():
    files = {
        "customer.parquet": "SELECT i AS c_custkey, i % 5 AS c_nationkey FROM range(60) t(i)",
        "orders.parquet": "SELECT i AS o_orderkey, i % 50 AS o_custkey FROM range(99) t(i)",
        "lineitem.parquet": "SELECT i % 99 AS l_orderkey, i % 30 AS l_partkey FROM range(300) t(i)",
        "part.parquet": "SELECT i AS p_partkey, i AS p_size FROM range(40) t(i)",
        "partsupp.parquet": "SELECT i % 40 AS ps_partkey, i AS ps_cost FROM range(99) t(i)",
        "nation.parquet": "SELECT i AS n_nationkey, i AS n_regionkey FROM range(5) t(i)",
    }
    lookups = ["part", "partsupp", "nation"]
    with pytest.raises(dpsql.PolicyError, match="rows of part, partsupp, nation are"):
        drafted(save(files))
    assert units(drafted(list(files), left_out=lookups)) == {
        "customer": "c_custkey",
        "orders": "o_custkey",
        "lineitem": {"via": "l_orderkey", "references": "orders.o_orderkey"},
    }


def test_keys_are_found_from_values_but_small_numbers_are_not_enough():
    files = {
        "visits.parquet": "SELECT i AS visit_id, md5(i::TEXT) AS tag, i % 9 AS patient_id "
        "FROM range(200) t(i)",
        "samples.parquet": "SELECT md5((i % 50)::TEXT) AS taken_at FROM range(99) t(i)",
        "notes.parquet": "SELECT i % 150 AS about_id FROM range(400) t(i)",
        "stock.parquet": "SELECT i AS id, i AS amount, i % 30 AS shelf_id FROM range(190) t(i)",
    }
    with pytest.raises(dpsql.PolicyError, match="rows of stock are"):
        drafted(save(files))
    assert units(drafted(list(files), left_out=["stock"])) == {
        "visits": "patient_id",
        "samples": {"via": "taken_at", "references": "visits.tag"},
        "notes": {"via": "about_id", "references": "visits.visit_id"},
    }
    assert Path("dpsql.toml").read_text().count("Values can match by chance") == 2


@pytest.mark.parametrize(("option", "said"), [("--public", "public"), ("--leave-out", "left_out")])
def test_a_table_that_would_be_left_out_is_an_error_with_options_that_settle_it(option, said):
    files = save({"orders.pq": ORDERS, "products.pq": PRODUCTS})
    with pytest.raises(dpsql.PolicyError, match=f"(?s)the unit, orders.userId.*{option} products "):
        drafted(files)
    assert not Path("dpsql.toml").exists()
    assert ("products" in drafted(files, **{said: ["products"]})) == (said == "public")


def test_a_placeholder_is_no_policy_until_it_is_filled_in():
    drafted(save({"users.parquet": USERS}))
    text = Path("dpsql.toml").read_text().replace("# age =", "age =")
    with pytest.raises(tomllib.TOMLDecodeError):
        tomllib.loads(text)
    filled = tomllib.loads(text.replace("...", "1"))
    assert filled["tables"]["users"]["columns"]["age"] == {"min": 1, "max": 1}


@pytest.mark.parametrize(
    ("header", "said", "message"),
    [
        ("id,age", {}, "--one-row-per-person t "),
        ("patient_id,doctor_id", {}, "--unit t.patient_id\n    --unit t.doctor_id"),
        ("who,age", {"units": ["woh"]}, "Did you mean `who`"),
        ("who,age", {"public": ["u"]}, "The tables are: t."),
        ("who,age", {"public": ["t"], "one_row_per_person": ["t"]}, "cannot be both"),
        ("who,age", {"csv": ["t.skip"]}, "not valid TOML"),
        ("who,age", {"csv": ["skip = 1"]}, "does not name a table"),
        ("who,age", {"csv": ["t.skp = 1"]}, "Did you mean `skip`"),
    ],
)
def test_what_is_not_settled_is_an_error_and_writes_nothing(header, said, message):
    with pytest.raises(dpsql.PolicyError, match=message):
        drafted(save({"t.pq": f"FROM (VALUES (1, 2)) t({header})"}), **said)
    assert os.listdir() == ["t.pq"]


def test_a_bare_id_is_the_persons_only_in_their_table():
    files = save({"orders.parquet": ORDERS, "users.parquet": USERS})
    assert units(drafted(files, units=["ID"])) == {"orders": "userId", "users": "id"}


def test_a_second_person_in_a_row_is_pointed_out():
    files = save({"t.pq": "SELECT 1 AS referrer_user_id, 2 AS user_id"})
    assert units(drafted(files)) == {"t": "user_id"}
    assert "# referrer_user_id may name people too" in Path("dpsql.toml").read_text()


def test_identifiers_are_hidden_by_name_or_by_look():
    hidden = {
        "FirstName": "'Ann' || i",
        '"E-Mail"': "NULL::TEXT",
        "phone_number": "5550000 + i",
        "address_line_1": "'Somewhere'",
        "a": "'+44 20 7946 ' || (1000 + i)",
        "b": "'(202) 555-' || (1000 + i)",
        "c": "'192.0.2.' || i",
        "d": "i || ' Mill Road, Leeds'",
        "e": "'DE89 3704 0044 0532 0130 00'",
    }
    shown = {
        "user_id": "i",
        "address": "['U', 'R'][1 + i % 2]",
        "product_name": "'Kettle'",
        "email_opt_in": "'never'",
        "hotel": "'Grand'",
        "day": "'2025-01-31 10:00'",
    }
    items = ", ".join(f"{sql} AS {name}" for name, sql in (hidden | shown).items())
    tables = drafted(save({"t.parquet": f"SELECT {items} FROM range(40) t(i)"}))
    assert tables["t"]["columns"] == {name.strip('"'): {"hidden": True} for name in hidden}


def test_an_email_that_tables_are_joined_on_stays_visible():
    files = save(dict.fromkeys(["a.pq", "b.pq"], "SELECT 'a@b.co' AS email, 1 AS x"))
    drafted(files, units=["email"])
    assert exactly("SELECT COUNT(*) FROM a JOIN b USING (email)") == [(1,)]
    assert drafted(files[:1], "one.toml", units=["email"])["a"]["columns"]["email"]["hidden"]


@pytest.mark.parametrize(
    ("ids", "type_", "joined"),
    [
        ("007 8", "BIGINT", 2),
        ("7.0 8.0", "BIGINT", 2),
        ("7 8.10", "VARCHAR", 1),
    ],
)
def test_ids_that_are_written_differently_get_one_type(ids, type_, joined):
    rows = "".join(f"{id_},1\n" for id_ in ids.split())
    files = {
        "a.parquet": "SELECT unnest([7, 8]) AS user_id",
        "b.csv": f"user_id,x\n{rows}".encode(),
    }
    assert drafted(save(files))["b"]["columns"]["user_id"] == {"type": type_}
    assert check(load("dpsql.toml")) == []
    assert exactly("SELECT COUNT(*) FROM a JOIN b USING (user_id)") == [(joined,)]


def test_odd_names_give_valid_toml_and_stay_text():
    odd = ['a "b".c', "line\n[tables.x]", "größe", "\x1b[31m\x7f\u202e", "back\\slash", "#'"]
    items = ", ".join(f"""1 AS "{name.replace('"', '""')}\"""" for name in odd)
    names = ["a/t.csv", "b/t.parquet", '2025 "q"\n[1].v2.pq', "~größe*.pq", "---.pq"]
    paths = save(dict.fromkeys(names, f"SELECT 1 AS user_id, {items}"))
    tables = drafted([*paths, "a/../a/t.csv"])
    assert list(tables) == ["t", "t_2", "t_2025_q_1_v2", "größe", "data"]
    assert list(tables["t"]["columns"]) == ["user_id", *odd]
    assert Path("dpsql.toml").read_text("utf-8").replace("\n", "").isprintable()
    assert exactly("SELECT COUNT(*) FROM t_2025_q_1_v2") == [(1,)]


def test_folders_and_globs_are_relative_to_the_policy():
    names = ["users.pq", "orders/2025-01.pq", "orders/2025-02.pq", "hits/y=1/a.parquet"]
    save({f"data/{name}": ORDERS for name in [*names, "hits/y=2/a.parquet"]})
    save({"data/README.md": b"", "logs/jan.pq": ORDERS, "logs/feb.pq": ORDERS, "p/x": b""})
    tables = drafted(["data", os.path.abspath("logs/*.pq")], "p/policy.toml", units=["userId"])
    assert {name: table["source"] for name, table in tables.items()} == {
        "hits": "../data/hits",
        "orders": "../data/orders",
        "users": "../data/users.pq",
        "logs": "../logs/*.pq",
    }
    assert check(load("p/policy.toml")) == []
    assert exactly("SELECT COUNT(*) FROM logs", "p/policy.toml") == [(400,)]


def test_a_database_gives_its_tables_beside_files():
    with duckdb.connect("shop.db") as db:
        db.execute(f'CREATE TABLE users AS {USERS}; CREATE SCHEMA "a b"')
        db.execute(f'CREATE VIEW "a b"."order" AS {ORDERS}')
    save({"more.data": b"user_id,x\n1,2\n"})
    tables = drafted(["shop.db", "more.data"])
    assert units(tables) == {"order": "userId", "users": "id", "more": "user_id"}
    assert exactly('SELECT COUNT(*) FROM "order"') == [(200,)]


def test_a_dialect_is_pinned_so_that_nothing_is_left_to_guess():
    text = "Export\r\n\r\nuser_id;größe;day\r\n1;1.234,5;31.01.2025\r\n2;NA;01.02.2025\r\n"
    table = drafted(save({"t.csv": text.encode("cp1252")}))["t"]
    assert (table["csv"]["delimiter"], table["csv"]["skip"]) == (";", 2)
    assert table["columns"]["größe"] == {"type": "DOUBLE"}
    assert Topic.GUESSED not in {finding.topic for finding in check(load("dpsql.toml"))}
    assert exactly("SELECT COUNT(*) FROM t WHERE größe = 1234.5 AND day = '2025-01-31'") == [(1,)]


def test_aligned_columns_are_drafted_and_a_total_below_them_is_asked_about():
    text = "user_id  home town  paid\n" + "".join(f"{i:<8} New York   {i + 5}\n" for i in range(9))
    files = save({"t.txt": f"{text}Razem               81\n".encode()})
    with pytest.raises(dpsql.PolicyError, match=r"--csv 't\.footer = 1'"):
        drafted(files)
    assert drafted(files, csv=["t.footer = 1"])["t"]["csv"]["delimiter"] == "spaces"
    assert exactly("""SELECT COUNT(*) FROM t WHERE "home town" = 'New York'""") == [(9,)]


def test_a_column_that_a_stray_cell_made_text_is_pointed_out():
    rows = "".join(f"{i},{i if i else 'ten'},{i:05},x{i}\n" for i in range(9))
    drafted(save({"t.csv": f"user_id,n,zip,word\n{rows}".encode()}))
    text = Path("dpsql.toml").read_text()
    assert re.findall(r'# (\w+) is read as text.*type = "(\w+)"', text) == [("n", "BIGINT")]


def test_json_lines_and_the_sheets_of_a_workbook_are_pinned_too():
    book = openpyxl.Workbook()
    for name, rows in {
        "A": [["user_id", "paid"], [1, 2.5]],
        "B": [["tax", "rate"], ["low", 5]],
    }.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")
    files = ["book.xlsx", "book.xlsx", *save({"log.jsonl": b'{"user_id": 1, "a.b": "x"}\n'})]
    with pytest.raises(dpsql.PolicyError, match=r"""--csv 'book\.sheet = "B"'"""):
        drafted(files)
    tables = drafted(files, csv=['book.sheet = "A"', 'book_2.sheet = "B"'], public=["book_2"])
    assert units(tables) == {"book": "user_id", "book_2": None, "log": "user_id"}
    assert check(load("dpsql.toml")) == []
    assert exactly("SELECT COUNT(*) FROM book JOIN log USING (user_id) WHERE paid = 2.5") == [(1,)]


def test_no_file_is_replaced_even_one_that_appears_meanwhile(monkeypatch):
    files = save({"users.pq": USERS})
    os.symlink("nowhere", "link.toml")
    monkeypatch.setattr(drafting, "fit", lambda *_: Path("dpsql.toml").write_text("mine"))
    for target in ("dpsql.toml", "users.pq", "link.toml"):
        with pytest.raises(dpsql.PolicyError, match="is there already"):
            drafted(files, target)
    assert Path("dpsql.toml").read_text() == "mine"
    assert sorted(os.listdir()) == ["dpsql.toml", "link.toml", "users.pq"]


@pytest.mark.parametrize(
    ("path", "target", "message"),
    [
        ("gone.csv", "p.toml", "no file or folder at `gone.csv`"),
        ("", "p.toml", "no file or folder"),
        ("bad.parquet", "p.toml", "`bad.parquet` cannot be read"),
        ("empty.csv", "p.toml", "is empty"),
        ("empty.csv", "gone/p.toml", "no folder"),
    ],
)
def test_bad_paths_are_named(path, target, message):
    save({"bad.parquet": b"PAR1", "empty.csv": b""})
    with pytest.raises(dpsql.PolicyError, match=message):
        drafted([path], target)


def test_a_file_above_the_policy_is_named_by_its_direct_path(tmp_path):
    save({"t.csv": b"user_id,n\n1,2\n"})
    Path("a/b").mkdir(parents=True)
    drafted(["t.csv"], "a/b/dpsql.toml")
    save({"t.csv": b"user_id,n\n1,x\n"})
    [finding] = check(load("a/b/dpsql.toml"))
    assert finding.details[0].startswith(f"{tmp_path.resolve() / 't.csv'}, line 2:")


@pytest.mark.parametrize("unit", ["id", "t.id"])
def test_the_unit_that_is_given_shows_the_header(unit):
    files = save({"t.csv": b"Export,Sales,Europe\nid,2024,2025\n1,2,3\n"})
    assert list(drafted(files, units=[unit])["t"]["columns"]) == ["id", "2024", "2025"]


def test_a_rare_stray_cell_is_null_and_the_check_names_its_line():
    rows = "".join(f"{i},{i},{i}.5,2025-01-31,03/04/2025,{i}\n" for i in range(40))
    data = f"user_id,n,x,day,unclear,invoice_no\n{rows}40,ten,1.5x,2025-02-30,soon,C1\n"
    columns = drafted(save({"t.csv": data.encode()}))["t"]["columns"]
    types = [column["type"] for column in columns.values()]
    assert types == ["BIGINT", "BIGINT", "DOUBLE", "DATE", "VARCHAR", "VARCHAR"]
    assert "# n is read as whole numbers" in Path("dpsql.toml").read_text()
    found = [(f.column, ", line 42:" in f.details[0]) for f in check(load("dpsql.toml"))]
    assert found == [("n", True), ("x", True), ("day", True)]


def test_ids_with_leading_zeros_in_one_table_are_drafted_alike_or_else_warned_of():
    drafted(save({"a.csv": b"user_id,n\n007,1\n", "b.csv": b"user_id,m\n7,1\n"}))
    assert check(load("dpsql.toml")) == []
    policy = Path("dpsql.toml")
    policy.write_text(policy.read_text().replace('"BIGINT"', '"VARCHAR"', 1))
    [finding] = check(load("dpsql.toml"))
    assert finding.details == ["a.user_id is VARCHAR", "b.user_id is BIGINT"]


def test_a_column_in_two_spellings_stays_text():
    rows = "".join(f"{i};{i}{'.,'[i % 2]}25\n" for i in range(40))
    columns = drafted(save({"t.csv": f"user_id;x\n{rows}".encode()}))["t"]["columns"]
    assert columns["x"] == {"type": "VARCHAR"}


def test_an_email_address_is_never_drafted_as_the_name_of_a_column():
    lines = b'{"user_id": 1, "ann@example.com": true}\n{"user_id": 2}\n'
    assert "ann@" not in str(drafted(save({"t.jsonl": lines})))
    headless = save({"t.csv": b"ann@example.com,Ann,flu\nbo@example.com,Bo,gout\n"})
    with pytest.raises(dpsql.PolicyError, match=r"line 1 .* does not look like a header"):
        drafted(headless, "other.toml", one_row_per_person=["t"])


def test_a_header_over_nothing_but_text_is_left_for_the_owner_to_confirm():
    said = Said(one_row_per_person=["t"])
    (table,) = drafting.draft(save({"t.csv": b"Ann,flu\nBo,gout\n"}), "dpsql.toml", said, None)
    assert "names are not a person's row" in table.doubts[0]


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_numbered_files_with_columns_of_their_own_are_not_parts_of_one_table(ending):
    save({f"d/t{n}.{ending}": f"SELECT 1 AS user_id, 2 AS {x}" for n, x in enumerate("ab")})
    assert list(drafted(["d"])) == ["t0", "t1"]


def test_columns_that_are_aligned_with_spaces_are_drafted_and_answer():
    wards = ["North wing", "East"]
    lines = "".join(f"{i:>7}   {wards[i % 2]:<12} {i / 4:6.2f}\n" for i in range(40))
    table = drafted(save({"t.txt": f"user_id   ward           cost\n{lines}".encode()}))["t"]
    assert table["csv"]["delimiter"] == "spaces"
    assert check(load("dpsql.toml")) == []
    assert exactly("SELECT COUNT(*) FROM t WHERE ward = 'North wing' AND cost < 5") == [(10,)]


def test_looking_for_a_database_leaves_its_writer_the_lock(tmp_path):
    code = "import fcntl; fcntl.lockf(open('d.duckdb', 'r+b'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    with duckdb.connect(tmp_path / "d.duckdb"):
        assert find_database(["d.duckdb"], tmp_path) == ("d.duckdb", [])
        other = subprocess.run([sys.executable, "-Sc", code], capture_output=True)
    assert b"BlockingIOError" in other.stderr
