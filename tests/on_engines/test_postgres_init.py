"""`dpsql init` on a PostgreSQL database of its own."""

import os
import tomllib
from pathlib import Path

import psycopg
import pytest
from on_engines.postgres_server import PASSWORD, READER
from owner.test_draft import exactly, here, units  # noqa: F401
from owner.test_shape import DECLARED, DECLARED_UNITS

from dpsql.cli.main import main
from dpsql.owner.drafting import postgres as drafting

MORE = f"""
    CREATE SCHEMA logs; CREATE SCHEMA closed;
    CREATE TABLE closed.notes (x INT);
    CREATE TABLE logs.hits (who INT REFERENCES p, day DATE, extra JSONB) PARTITION BY RANGE (day);
    CREATE TABLE logs.early PARTITION OF logs.hits DEFAULT;
    GRANT USAGE ON SCHEMA logs TO {READER};
    GRANT SELECT ON ALL TABLES IN SCHEMA public, logs TO {READER}"""


@pytest.fixture
def database(postgres):
    """Makes one from SQL, and gives its URL, with the password."""

    def make(sql):
        name = postgres.new_schema()
        with postgres.as_owner() as owner:
            owner.execute(f"CREATE DATABASE {name}")
            options = {**owner.info.get_parameters(), "password": owner.info.password}
        with psycopg.connect(**{**options, "dbname": name}) as owner:
            owner.execute(sql)
        return f"{postgres.url.rpartition('/')[0]}/{name}"

    return make


def test_declared_keys_are_followed_and_the_password_is_kept_out(database, capsys, monkeypatch):
    url = database(DECLARED + MORE)
    assert main(["init", url]) == 1
    assert main(["init", url, "--public", "goods"]) == 0
    said, text = "".join(capsys.readouterr()), Path("dpsql.toml").read_text()
    assert PASSWORD not in said + text
    assert "PGPASSWORD" in said
    tables = tomllib.loads(text)["tables"]
    assert units(tables) == {**DECLARED_UNITS, "hits": "who"}
    assert tables["p"]["columns"]["b"] == {"hidden": True}
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert main(["check"]) == 0
    assert exactly("SELECT COUNT(*) FROM l JOIN o_x ON v = s AND u = n") == [(3,)]


def test_names_link_tables_of_which_only_the_first_rows_are_seen(database, monkeypatch):
    monkeypatch.setattr(drafting, "SAMPLE", 50)
    url = database(f"""
        CREATE TABLE orders AS SELECT i AS id, i % 90 AS user_id FROM generate_series(1, 400) i;
        CREATE TABLE lines AS SELECT 401 - i AS order_id FROM generate_series(1, 400) i;
        GRANT SELECT ON orders, lines TO {READER}""")
    assert main(["init", url]) == 0
    assert units(tomllib.loads(Path("dpsql.toml").read_text())["tables"]) == {
        "orders": "user_id",
        "lines": {"via": "order_id", "references": "orders.id"},
    }


def test_a_wrong_password_is_told_and_not_quoted(postgres, capsys):
    assert main(["init", postgres.url.replace(PASSWORD, "s3cret")]) == 1
    said = capsys.readouterr().err
    assert "the password or the role is wrong" in said
    assert "s3cret" not in said
    assert os.listdir() == []
