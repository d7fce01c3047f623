"""The owner's commands find on every engine what they find on the files."""

import pytest
from owner import test_repeats
from owner.test_check import CHAIN, MODEST, ONE, SHOP_TABLES, SHOPS, chain
from support import CLUB_POLICY, CLUB_TABLES, one_table, write

from dpsql.audit import audit
from dpsql.owner.checking.check import check
from dpsql.owner.checking.finding import Topic
from dpsql.policy.load import load

VALUES = """FROM (VALUES
    (1, -1, 'a', 0.1::FLOAT, TIMESTAMP '2025-01-31 23:00', 1.50, true, DATE '2025-01-01', 1e300),
    (2, 101, 'A', 'nan'::FLOAT, TIMESTAMP '2025-02-01', 2.50, false, DATE '2024-01-01', 0),
    (3, 102, NULL, 'inf'::FLOAT, TIMESTAMP '2026-01-01', NULL, NULL, NULL, NULL),
    (4, NULL, 'b', NULL, TIMESTAMP '2025-01-01', 1.50, true, NULL, 1))
    t(id, n, k, x, seen, d, yes, day, y)"""
DECLARED = """[tables.t.columns]
    n = { min = 0, max = 100 }
    k = { values = ["a", "b"], nullable = true }
    x = { min = -1e100, max = 0.1 }
    seen = { min = 2025-01-01T00:00:00, max = 2025-01-31 }
    d = { values = [1.5, 1e50] }
    yes = { values = [true] }
    day = { values = [2025-01-01] }
    y = { max = 5 }"""
CASES = {
    "sound": (CLUB_TABLES, CLUB_POLICY),
    "values": ({"t": VALUES}, ONE + DECLARED),
    "nobody's rows": (
        chain(
            orders="(10, 'a'), (11, 'a'), (11, 'a'), (12, NULL), (13, 'b')",
            items="(1, 10), (2, 11), (3, 12), (4, 99), (5, NULL), (6, 13)",
            parts="(1), (1), (2), (2), (3), (4), (7), (7), (7), (6), (6)",
        ),
        CHAIN,
    ),
    "shared keys": (
        chain("(10, 'a'), (10, 'A'), (11, 'b')", "('k', 10), ('k', 11)", "('K')"),
        CHAIN,
    ),
    "a key of two columns": (SHOP_TABLES, SHOPS),
    "people who repeat": (
        test_repeats.rows("i // 10 AS asiakas_id, i % 2 = 0 AS yes", "i // 10"),
        one_table(test_repeats.EACH),
    ),
    "people as bytes": (chain("(10, 'a'::BLOB), (10, 'b'::BLOB)"), CHAIN),
    "empty": ({name: f"{query} LIMIT 0" for name, query in chain("(10, 'a')").items()}, CHAIN),
}


@pytest.mark.parametrize(("tables", "policy"), CASES.values(), ids=CASES)
def test_the_findings_are_those_on_files(server, tmp_path, tables, policy):
    path = write(tmp_path, tables, policy, MODEST)
    expected = check(load(path))
    server.move(path)
    assert check(load(path)) == expected


def test_a_table_that_cannot_be_opened_does_not_hide_the_others(server, tmp_path):
    path = write(tmp_path, {"t": "SELECT NULL::INT AS id"}, ONE, MODEST)
    server.move(path)
    gone = '[tables.gone]\nsource = "gone"\nunit = "id"\n'
    path.write_text(path.read_text() + gone)
    found = [(finding.table, finding.topic) for finding in check(load(path))]
    assert found == [("gone", Topic.SOURCE), ("t", Topic.NULL_UNIT)]


def test_a_postgres_view_that_fails_does_not_hide_the_others(site):
    site.sql("CREATE TABLE t AS SELECT 'x' AS a, NULL::int AS id")
    site.sql("CREATE VIEW v AS SELECT a::int AS id FROM t")
    failed, *rest = check(load(site.policy(v='unit = "id"', t='unit = "id"')))
    assert failed.is_failure
    assert failed.problem.startswith("`v` could not be checked.")
    assert Topic.NULL_UNIT in [finding.topic for finding in rest]


def test_the_audit_takes_only_the_schema_from_the_engine(server, tmp_path):
    path = write(tmp_path, {"t": "SELECT 1 AS id, 2.5 AS x"}, one_table('unit = "id"'), MODEST)
    server.move(path)
    findings = audit.audit(load(path), ["SELECT COUNT(*) FROM t WHERE x > 1"])
    replayed = next(findings)
    findings.close()
    assert replayed.observed.moved
    assert not replayed.faults
    assert not (tmp_path / "dpsql.ledger").exists()
