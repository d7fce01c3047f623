"""A range that ends today follows the clock, in a process that is never restarted."""

import datetime as dt

import pytest
from support import one_table, write

import dpsql
from dpsql.owner.checking.check import check
from dpsql.owner.checking.finding import Topic
from dpsql.policy import model
from dpsql.policy.load import load

ROWS = """SELECT i AS id, DATE '2025-01-30' + (i % 4)::INT AS day, day + INTERVAL 23 HOURS AS seen
    FROM range(400) t(i)"""
RANGES = "\n".join(f'{name} = {{ min = 2025-01-30, max = "today" }}' for name in ("day", "seen"))
POLICY = one_table('unit = "id"\nmax_rows = 1', RANGES)


@pytest.fixture
def set_day(monkeypatch):
    return lambda text: monkeypatch.setattr(model, "today", lambda: dt.date.fromisoformat(text))


def test_groups_and_bounds_grow_at_midnight_and_the_policy_stays_the_same(make, set_day):
    set_day("2025-01-31")
    world = make(ROWS, POLICY)
    for today, days in (("2025-01-31", 2), ("2025-02-01", 3)):
        set_day(today)
        for key in ("day", "seen::DATE"):
            rows = world.rows(f"SELECT {key}, COUNT(*) FROM t GROUP BY 1 ORDER BY 1", delta=0)
            assert [count for _, count in rows] == [100] * days
        assert str(world.rows("SELECT MAX(day) FROM t")[0][0]) == today
        plan = world.rows("EXPLAIN SELECT day, COUNT(*) FROM t GROUP BY 1")
        assert (f"Groups: {days}, public",) in plan
        assert load(world.policy) == world.curator.policy
    assert world.con._session.catalog.columns()[1]["declared"] == "from 2025-01-30 to today"


def test_today_is_the_day_that_queries_call_current_date(make):
    world = make(ROWS, POLICY)
    before = world.rows("SELECT current_date")[0][0]
    found = world.curator.policy.tables["t"].declared("day").max
    assert before <= found <= world.rows("SELECT current_date")[0][0]


def test_the_check_counts_rows_after_today_and_suggests_it_for_a_stale_max(tmp_path, set_day):
    def found(policy):
        findings = check(load(write(tmp_path, {"t": ROWS}, policy)))
        return [finding for finding in findings if finding.topic is Topic.OUT_OF_BOUNDS]

    stale = found(POLICY.replace('"today"', "2025-01-31"))
    assert ['max = "today"' in finding.fix for finding in stale] == [True, True]
    set_day("2025-02-01")
    assert [(f.count, "after today" in f.problem) for f in found(POLICY)] == [(100, True)] * 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('id = { max = "today" }', "today cannot bound a BIGINT"),
        ('day = { min = "today" }', 'end at max = "today"'),
        ('day = { max = "now" }', 'end at max = "today"'),
        ('day = { min = 9000-01-01, max = "today" }', "min that is past"),
    ],
)
def test_a_wrong_use_is_explained(tmp_path, line, message):
    with pytest.raises(dpsql.PolicyError, match=message):
        dpsql.connect(write(tmp_path, {"t": ROWS}, one_table('unit = "id"', line)))
