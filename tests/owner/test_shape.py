"""The unit and the keys are found from the tables' shape, whatever their columns are called."""

import tomllib
from pathlib import Path

import duckdb
import pytest
from owner.test_draft import drafted, exactly, here, save, units  # noqa: F401

import dpsql
from dpsql.owner.checking.check import check
from dpsql.policy.load import load


def rows(count, **columns):
    items = ", ".join(f"{sql} AS {name}" for name, sql in columns.items())
    return f"SELECT {items} FROM range({count}) t(i)"


def some(count, salt=0):
    return f"(1 + hash(hash(i) + {salt}::HUGEINT) % {count})::INT"


def files(**tables):
    return save({f"{name}.parquet": query for name, query in tables.items()})


def link(via, references):
    return {"via": via, "references": references}


@pytest.mark.parametrize("name", ["household_id", "talous_id", "kotitalous", "домохозяйство", "k"])
@pytest.mark.parametrize("is_listed", [True, False])
def test_the_column_that_the_tables_share_is_the_unit(name, is_listed):
    tables = {
        "a": rows(300, **{name: "i + 1" if is_listed else some(300)}, size=some(6)),
        "b": rows(2000, **{name: some(300)}, tuote_id=some(150, 1), amount=some(90, 2)),
        "c": rows(900, **{name: some(300, 3)}, amount=some(90, 4)),
        "d": rows(700, id="i + 1", **{name: some(300, 5)}),
    }
    assert units(drafted(files(**tables))) == dict.fromkeys(tables, name)
    assert check(load("dpsql.toml")) == []


def test_a_household_is_the_unit_only_if_it_ties_more_tables_than_the_person():
    paths = files(
        members=rows(90, person_id="i", household_id="i // 3"),
        bills=rows(200, household_id="i % 30"),
    )
    assert units(drafted(paths)) == {"members": "household_id", "bills": "household_id"}
    assert units(drafted(paths[:1], "one.toml")) == {"members": "person_id"}


SHOP = {
    "asiakkaat": rows(300, id="i + 1", maa_id=some(8)),
    "tilaukset": rows(1500, id="i + 1", asiakas_id=some(300)),
    "rivit": rows(4000, tilaus_id=some(1500), tuote_id=some(120, 1)),
    "tuotteet": rows(120, id="i + 1", hinta=some(90)),
    "maat": rows(8, id="i + 1"),
}


def test_a_chain_is_followed_and_no_lookup_table_is_made_public_unasked():
    with pytest.raises(dpsql.PolicyError) as error:
        drafted(files(**SHOP))
    assert "--unit asiakkaat.id  # would settle asiakkaat, tilaukset, rivit" in str(error.value)
    assert units(drafted(files(**SHOP), public=["tuotteet", "maat"])) == {
        "asiakkaat": "id",
        "tilaukset": "asiakas_id",
        "rivit": link("tilaus_id", "tilaukset.id"),
        "tuotteet": None,
        "maat": None,
    }
    assert "Only the tables' shape suggests that id names" in Path("dpsql.toml").read_text()


@pytest.mark.parametrize("spelled", ["{}", "md5({}::TEXT)", "{} * 7919 + 10000000"])
def test_names_that_mean_nothing_are_no_obstacle(spelled):
    def id_(number, table):
        return spelled.format(f"({number})" if spelled == "{}" else f"({number} + {table}0000)")

    paths = files(
        t1=rows(300, c1=id_("i + 1", 1), c2=some(70)),
        t2=rows(1500, c1=id_("i + 1", 2), c2=id_(some(300), 1), c3=some(60, 1)),
        t3=rows(4000, c1=id_(some(1500), 2), c2=some(5)),
    )
    assert units(drafted(paths)) == {"t1": "c1", "t2": "c2", "t3": link("c1", "t2.c1")}


def test_codes_are_matched_under_other_names_where_no_table_lists_them():
    paths = files(
        a=rows(900, x=f"'K' || {some(200)}", n=some(9)), b=rows(500, y=f"'K' || {some(200, 1)}")
    )
    assert units(drafted(paths)) == {"a": "x", "b": "y"}


@pytest.mark.parametrize(
    ("tables", "options"),
    [
        (  # the buyers and what they buy have the same shape
            {
                "ostot": rows(2000, ostaja_id=some(300), tuote_id=some(120, 1)),
                "tuotteet": rows(120, tuote_id="i + 1"),
            },
            ["tuotteet.tuote_id", "ostot.ostaja_id"],
        ),
        (  # everything leads to the regions, but they are few
            {
                "alueet": rows(25, alue_id="i + 1"),
                "asukkaat": rows(600, asukas_id="i + 1", alue_id=some(25)),
                "laskut": rows(2000, asukas_id=some(600)),
            },
            ["alueet.alue_id", "asukkaat.asukas_id"],
        ),
        ({"ostot": rows(900, ostaja_id=some(300))}, ["ostot.ostaja_id"]),
        ({"a": rows(900, ika=some(70)), "b": rows(500, ika=some(70, 1))}, []),
        ({"orders": rows(300, order_id="i"), "lines": rows(900, order_id="i % 300")}, []),
    ],
)
def test_what_the_shape_leaves_open_is_asked(tables, options):
    with pytest.raises(dpsql.PolicyError, match="Nothing says whose") as error:
        drafted(files(**tables))
    assert all(f"--unit {option} " in str(error.value) for option in options)


def test_email_addresses_show_which_table_lists_people():
    paths = files(
        a=rows(300, a_id="i + 1", x="i || '@example.org'"),
        b=rows(2000, a_id=some(300), tuote_id=some(120, 1)),
    )
    assert units(drafted(paths)) == {"a": "a_id", "b": "a_id"}


def test_a_key_of_several_columns_is_found_in_files():
    key = {"day": "DATE '2025-01-01' + (i % 400 // 50)::INT", "ticket": "i % 50"}
    paths = files(sales=rows(400, **key, customer_id=some(90)), lines=rows(900, **key, n=some(4)))
    found = units(drafted(paths))["lines"]
    assert found == link(["day", "ticket"], ["sales.day", "sales.ticket"])
    assert exactly("SELECT COUNT(*) FROM lines JOIN sales USING (day, ticket)") == [(900,)]


# No name or value would show these keys, and `a` in `w` is not what it seems.
DECLARED = """
    CREATE TABLE p (a INT PRIMARY KEY, b TEXT);
    CREATE TABLE goods (id INT PRIMARY KEY);
    CREATE TABLE "O x" (s INT, n INT, c INT REFERENCES p, d INT REFERENCES p, PRIMARY KEY (s, n));
    CREATE TABLE l (id INT PRIMARY KEY, u INT, v INT, g INT REFERENCES goods,
        FOREIGN KEY (v, u) REFERENCES "O x" (s, n));
    CREATE TABLE w (a INT REFERENCES l);
    INSERT INTO p VALUES (1, 'ann@example.org'), (2, 'bo@example.org');
    INSERT INTO goods VALUES (1);
    INSERT INTO "O x" VALUES (1, 2, 1, 2), (2, 1, 2, NULL);
    INSERT INTO l VALUES (1, 2, 1, 1), (2, 2, 1, 1), (3, 1, 2, 1);
    INSERT INTO w VALUES (1), (2);
"""
DECLARED_UNITS = {
    "p": "a",
    "goods": None,
    "o_x": "c",
    "l": link(["v", "u"], ["o_x.s", "o_x.n"]),
    "w": link("a", "l.id"),
}


def test_the_keys_that_a_duckdb_file_declares_are_followed():
    with duckdb.connect("shop.duckdb") as db:
        db.execute(DECLARED)
    assert units(drafted(["shop.duckdb"], public=["goods"])) == DECLARED_UNITS
    assert "# d may name people too" in Path("dpsql.toml").read_text()
    assert check(load("dpsql.toml")) == []
    assert exactly("SELECT COUNT(*) FROM l JOIN o_x ON v = s AND u = n") == [(3,)]
    assert tomllib.loads(Path("dpsql.toml").read_text())["engine"] == {"url": "duckdb:shop.duckdb"}


def test_two_names_for_the_same_people_are_one_kind():
    paths = files(people=rows(300, id="i + 1"), stays=rows(900, patient_id=some(300)))
    assert units(drafted(paths)) == {"people": "id", "stays": "patient_id"}


def test_parts_of_one_table_do_not_make_an_amount_the_unit():
    paths = files(**{name: rows(900, summa=some(200, n)) for n, name in enumerate("abc")})
    with pytest.raises(dpsql.PolicyError, match="Nothing says whose"):
        drafted(paths)


def test_a_file_that_cannot_be_read_can_be_left_out():
    paths = [*files(a=rows(9, user_id="i")), *save({"old-copy.parquet": b"PAR1"})]
    with pytest.raises(dpsql.PolicyError, match="add --leave-out old_copy"):
        drafted(paths)
    assert list(drafted(paths, left_out=["old-copy"])) == ["a"]
