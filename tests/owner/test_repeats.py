"""`one_row_per_person` fails where people repeat, and passes where only their traits do."""

import pytest
from owner.test_check import MODEST
from support import one_table, write

from dpsql.owner.checking.check import check
from dpsql.policy.load import load

EACH = "one_row_per_person = true"
TRAITS = """(18 + hash(hash({0}) // 1) % 70)::INT AS age,
    ['f', 'm'][1 + (hash(hash({0}) // 2) % 2)::INT] AS sex,
    (10000 + hash(hash({0}) // 3) % 400)::INT AS zip_code, 'town ' || zip_code // 10 AS city,
    'state ' || zip_code // 100 AS state, (hash(hash(i) // 4) % 500)::INT AS paid"""


def rows(columns, person="i"):
    return {"t": f"SELECT {columns}, {TRAITS.format(person)} FROM range(2000) t(i)"}


def found(folder, tables, columns="", more=""):
    findings = check(load(write(folder, tables, one_table(EACH, columns) + more, MODEST)))
    return {f.column: "failure" if f.is_failure else "warning" for f in findings}


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ("i // 10", "person_id"),
        ("least(i, 1998)", "patientNo"),
        ("i // 2", "customer"),
        ("i // 10", "id"),
        ("(i // 10)::DOUBLE", "kundennr"),
        ("'p' || i // 10 || '@example.org'", "x"),
        ("md5((i // 10)::TEXT)", "email"),
        ("'+44 20 7946 ' || 1000 + i // 3", "x"),
    ],
)
def test_a_persons_id_that_repeats_fails_even_if_it_is_hidden(tmp_path, value, name):
    tables = rows(f"{value} AS {name}")
    assert found(tmp_path, tables, f"{name}.hidden = true") == {name: "failure"}


@pytest.mark.parametrize(
    ("value", "name", "level"),
    [
        ("i // 10", "asiakas_id", "failure"),
        ("md5((i // 10)::TEXT)", "x", "failure"),
        ("i // 10", "x", "warning"),
    ],
)
def test_an_id_in_any_language_is_known_by_the_traits_that_it_settles(tmp_path, value, name, level):
    assert found(tmp_path, rows(f"{value} AS {name}", "i // 10")) == {name: level}


@pytest.mark.parametrize(
    "columns",
    [
        "i AS n",
        "i // 3 AS household_id, i % 40 AS school_id",
        "i AS patient_id, i % 50 AS doctor_id",
        "['yes', 'no'][1 + i % 2] AS student, i % 30 AS visitors, i % 2 AS email",
    ],
)
def test_what_different_people_share_passes(tmp_path, columns):
    assert found(tmp_path, rows(columns)) == {}


def test_a_placeholder_or_a_few_shared_addresses_are_only_warned_of(tmp_path):
    email = "CASE WHEN i % 3 = 0 THEN 'none' ELSE least(i, 1990) || '@example.org' END AS email"
    assert found(tmp_path, rows(email)) == {"email": "warning"}


def test_the_unit_of_another_table_may_not_repeat(tmp_path):
    other = '[tables.u]\nsource = "t.parquet"\nunit = "x"\n'
    assert found(tmp_path, rows("i // 2 AS x"), more=other) == {"x": "failure"}


def test_the_line_that_is_given_settles_a_false_alarm(tmp_path):
    tables = rows("i % 50 AS doctor_id")
    [finding] = check(load(write(tmp_path, tables, one_table(EACH), MODEST)))
    assert 'unit = "doctor_id"' in finding.fix
    assert found(tmp_path, tables, *finding.details) == {}
