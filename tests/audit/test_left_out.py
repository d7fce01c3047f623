"""A person who is left out moves the count of such people, and nothing else."""

from pathlib import Path

import pytest

from dpsql.analysis.work import leaving, loads
from dpsql.audit.copies import neighbours
from dpsql.audit.people import People
from dpsql.audit.replay import replay
from dpsql.policy.load import from_entries
from dpsql.policy.schema import fit
from dpsql.privacy.accounting import Cost
from dpsql.sql.trees import literal

# The hostile person has 24 rows, and 24⁵ is over the cap. The others have up to 6.
FIVE = "t " + " ".join(f"JOIN t t{i} USING (id)" for i in range(4))
PAIRS = "t JOIN t b USING (id)"


@pytest.fixture(scope="module")
def tables():
    budget = {"epsilon": 1, "delta": 0.1}
    entries = {"budget": budget, "tables": {"t": {"source": "t", "unit": "id"}}}
    policy = from_entries(entries, Path("dpsql.toml"))
    schema = fit(policy, {"t": {"id": "BIGINT", "x": "INTEGER"}})
    with neighbours(policy, schema, People(schema, {}, 0), ["in every group"]) as found:
        yield found


@pytest.mark.parametrize("rows", [FIVE, PAIRS], ids=["left out", "kept"])
def test_a_person_moves_the_count_or_the_table_within_its_sensitivity(tables, rows):
    found = replay(f"SELECT SUM(t.x) FROM {rows}", Cost(1, 1e-6), tables)
    assert found.faults == []
    assert found.first.draws[0].mechanism.in_parallel
    assert found.moved == 1


def test_the_audit_catches_a_person_who_moves_both(tables, monkeypatch):
    """With one list for the count and none for the rows, the count is no longer free."""
    real = leaving._not_listed

    def nobody(*given):
        join = real(*given)
        join.set("on", literal(False))
        return join

    monkeypatch.setattr(leaving, "_not_listed", nobody)
    monkeypatch.setattr(leaving._Steps, "filter", lambda *_, **__: None)
    monkeypatch.setattr(loads, "MAX_ROWS", 100)
    monkeypatch.setattr("dpsql.kernel.rows.check", lambda *_, **__: None)  # which stops it sooner
    found = replay(f"SELECT COUNT(*) FROM {PAIRS}", Cost(1, 1e-6), tables)
    assert "the draws that moved cost" in found.faults[0]
