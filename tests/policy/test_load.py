import pytest
from support import write

import dpsql
from dpsql.policy.load import load
from dpsql.privacy.accounting import Cost

ROWS = "SELECT 1 AS id, 'a' AS plan, 30 AS age, DATE '2025-01-01' AS day, [1] AS tags"
BUDGET = "[budget]\nepsilon = 1\n"
ZCDP = 'accounting = "zcdp"'
TABLE = '[tables.t]\nsource = "t.parquet"\n'
GOOD = f'{BUDGET}{TABLE}unit = "id"\n'
OTHER = '[tables.u]\nsource = "t.parquet"\n'


def via(references, column="id"):
    return f"unit = {{ via = {column!r}, references = {references!r} }}\n"


@pytest.mark.parametrize(
    ("policy", "key", "fix"),
    [
        ("[budget\n", "is not valid TOML", "line 1"),
        (BUDGET, "tables", "Add [tables.NAME]"),
        (GOOD.removeprefix(BUDGET), "budget.epsilon", "Add epsilon"),
        (GOOD.replace("epsilon", "epsilom"), "budget.epsilom", "Did you mean `epsilon`?"),
        (GOOD.replace("tables", "table"), "table", "Did you mean `tables`?"),
        (GOOD.replace("= 1", "= 0"), "budget.epsilon", "above 0"),
        (GOOD.replace("= 1", "= inf"), "budget.epsilon", "at most"),
        (GOOD.replace("= 1", '= "1"'), "budget.epsilon", "must be a number"),
        (GOOD.replace("= 1", "= 1\ndelta = 2"), "budget.delta", "below 1"),
        (GOOD.replace("= 1", '= 1\naccounting = "x"'), "budget.accounting", '"basic"'),
        (GOOD.replace("= 1", f"= 1\n{ZCDP}"), "budget.delta", "Write delta = 1e-6"),
        (GOOD + "[query]\nepsilon = 2e6", "query.epsilon", "at most 1e+06"),
        (GOOD + '[engine]\nurl = "oracle://me:secret@host"', "engine.url", "duckdb:FILE"),
        (GOOD + '[engine]\nurl = "duckdb:gone.duckdb"', "engine.url", "Name a DuckDB file"),
        *(
            (f"{GOOD}[engine]\ntime_limit = {value}", "engine.time_limit", "number of seconds")
            for value in ("0", "-1", "nan", "true", '"60s"')
        ),
        (GOOD + "[server]\nquerys = 2", "server.querys", "Did you mean `queries`?"),
        (GOOD + "[server]\nqueries = 0", "server.queries", "from 1 to 1,000"),
        (GOOD + "[server]\nrequests_per_second = 0.5", "server.requests_per_second", "whole"),
        *(
            (f"{GOOD}[server]\ntime_step = {value}", "server.time_step", "number of seconds")
            for value in ("-1", "61", "nan", "true", "3\n[engine]\ntime_limit = 5")
        ),
        (GOOD + "[engine]\nmemory_limit = 2", "engine.memory_limit", '"2GB"'),
        (GOOD + '[engine]\nmemory_limit = "2GB; SET x"', "engine.memory_limit", '"2GB"'),
        (GOOD + '[engine]\nmemory_limit = "0.1 gb"', "engine.memory_limit", '"256MB"'),
        (BUDGET + "[tables]\nt = 1", "tables.t", "[section]"),
        (BUDGET + '[tables.t]\nunit = "id"', "tables.t.source", "Add source"),
        (GOOD.replace("t.parquet", ""), "tables.t.source", "Write source"),
        (BUDGET + '[tables.t]\nunit = "id"\ncsv.skip = 1', "tables.t.csv", "Add the `source`"),
        (GOOD.replace("t.parquet", "gone/*.parquet"), "tables.t.source", "relative to"),
        (BUDGET + TABLE, "tables.t", "exactly one of"),
        (BUDGET + TABLE + "public = false", "tables.t", "exactly one of"),
        (GOOD + "public = true", "tables.t", "exactly one of"),
        (BUDGET + TABLE + 'public = "no"', "tables.t.public", "true or false"),
        (GOOD.replace('"id"', '"idd"'), "tables.t.unit", "Did you mean `id`?"),
        (GOOD.replace('"id"', '"tags"'), "tables.t.unit", "numbers or text"),
        (GOOD + "max_rows = 0", "tables.t.max_rows", "Write 1 to"),
        (GOOD + "max_rows = 1.5", "tables.t.max_rows", "whole number"),
        (BUDGET + TABLE + "public = true\nmax_rows = 2", "tables.t.max_rows", "Remove it"),
        (GOOD + TABLE.replace(".t]", ".T]") + "public = true", "tables.T", "Keep one"),
        (GOOD + OTHER + via("t"), "tables.u.unit", "TABLE.COLUMN"),
        (GOOD + OTHER + via("tt.id"), "tables.u.unit.references", "Did you mean `t`?"),
        (GOOD + OTHER + via("t.ib"), "tables.u.unit.references", "Did you mean `id`?"),
        (GOOD + OTHER + via("t.id", "plan"), "tables.u.unit", "the same `type`"),
        (GOOD + OTHER + via(["t.id", "t.age"]), "tables.u.unit", "same order"),
        (
            GOOD + OTHER + via(["t.id", "u.age"], ["id", "age"]),
            "tables.u.unit.references",
            "one table",
        ),
        (GOOD + OTHER + via(["t.id", "t.age"], ["id", "ID"]), "tables.u.unit.via", "each once"),
        (GOOD + OTHER + via(["t.id", "t.age"], ["id", 3]), "tables.u.unit.via", "in quotes"),
        (GOOD + OTHER + via(["t.id", "age"], ["id", "age"]), "tables.u.unit", "TABLE.COLUMN"),
        (GOOD + OTHER + via(["t.id", "t.day"], ["id", "age"]), "tables.u.unit", "the same `type`"),
        (GOOD + OTHER + via([], []), "tables.u.unit", "TABLE.COLUMN"),
        (BUDGET + TABLE + via("u.id") + OTHER + via("t.id"), "tables.u.unit.references", "circle"),
        (
            BUDGET + TABLE + via("u.id") + OTHER + "public = true",
            "tables.t.unit.references",
            "`unit`",
        ),
        (GOOD + "columns.agee.hidden = true", "tables.t.columns.agee", "Did you mean `age`?"),
        (GOOD + "columns.age.hiden = true", "tables.t.columns.age.hiden", "Did you mean `hidden`?"),
        (GOOD + "columns.age = { min = 9, max = 1 }", "tables.t.columns.age", "Swap"),
        (GOOD + "columns.age.max = nan", "tables.t.columns.age.max", "Write a number"),
        (GOOD + "columns.age.min = 2020-01-01", "tables.t.columns.age.min", "numbers by numbers"),
        (GOOD + 'columns.day.min = "2020-01-01"', "tables.t.columns.day.min", "without quotes"),
        (GOOD + "columns.plan.min = 1", "tables.t.columns.plan.min", "another `type`"),
        (GOOD + f"columns.age.values = [{10**400}]", "tables.t.columns.age.values", "List text"),
        (
            GOOD + "columns.day.min = 0001-01-01T00:00:00+14:00",
            "tables.t.columns.day.min",
            "offset",
        ),
        (GOOD + "columns.plan.values = []", "tables.t.columns.plan.values", "Write a list"),
        (GOOD + 'columns.age.values = ["a"]', "tables.t.columns.age.values", "only text in quotes"),
        (GOOD + 'columns.age.type = "INTT"', "tables.t.columns.age.type", "BIGINT"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(tmp_path, policy, key, fix):
    path = write(tmp_path, {"t": ROWS}, policy, budget="")
    with pytest.raises(dpsql.PolicyError) as error:
        dpsql.connect(path)
    assert str(error.value).startswith(f"{path}: {key}:")
    assert fix in str(error.value)
    assert "secret" not in str(error.value)
    assert not path.with_name("dpsql.ledger").exists()


@pytest.mark.parametrize("name", ["missing.toml", ".", "t.parquet"])
def test_what_is_no_policy_is_said_to_be_none(tmp_path, name):
    write(tmp_path, {"t": ROWS}, "")
    with pytest.raises(dpsql.PolicyError, match=r"no such policy|cannot be read|not UTF-8"):
        dpsql.connect(tmp_path / name)


@pytest.mark.parametrize(
    ("budget", "default"),
    [
        ("epsilon = 0.7\ndelta = 3e-5", Cost(0.07, 3e-7)),
        ("epsilon = 50", Cost(1, 0)),
        (f"epsilon = 2\ndelta = 1e-5\n{ZCDP}", Cost(0.2, 1e-7)),
        (f"epsilon = 1e9\ndelta = 1e-5\n{ZCDP}", Cost(1, 1e-7)),
    ],
)
def test_the_default_cost_of_a_query(tmp_path, budget, default):
    assert load(write(tmp_path, {}, GOOD.replace("epsilon = 1", budget), "")).query == default


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_policy_as_windows_saves_it(tmp_path, encoding):
    text = GOOD + 'columns.plan.values = ["é"]\n'
    (tmp_path / "p.toml").write_text(text, encoding=encoding, newline="\r\n")
    assert load(tmp_path / "p.toml").tables["t"].columns["plan"].values == ("é",)
