import re

import pytest
from support import one_table


def test_learned_bounds_are_written_out(make):
    rows = "SELECT i // 3 AS id, 1e6 + i AS x, i % 7 AS y FROM range(900) t(i)"
    world = make(rows, one_table('unit = "id"'))
    total, pair, _ = world.ask("SELECT SUM(x), CORR(x, y) FROM t").notes
    assert re.search(r"limit of [\d,]{9,} in all", total)
    assert re.search(r"learned ranges of \S+ to [\d,]{9,} and \S+ to \S+ and each person", pair)


def test_a_subquery_is_called_one(club):
    sql = "SELECT AVG((SELECT SUM(fee) FROM visits v WHERE v.id = m.id)) FROM members m"
    assert club.ask(sql).notes[0].startswith("AVG(subquery): ")


def test_a_large_gap_between_winners_is_written_out(make):
    rows = "SELECT i % 3 AS k, 1e7 AS x FROM range(900) t(i)"
    columns = "k = { values = [0, 1, 2] }\nx = { min = 0, max = 1e7 }"
    world = make(rows, one_table("one_row_per_person = true", columns))
    cursor = world.ask("SELECT k FROM t GROUP BY k ORDER BY SUM(x) DESC LIMIT 1", epsilon=1)
    assert re.search(r"closer than about \d\d,\d00,000 can", cursor.notes[0])


@pytest.mark.parametrize(
    ("value", "rows", "epsilon", "is_told"),
    [("1", 40, 1, True), ("50", 40, 1, False), ("1", 4, 1, False), ("1", 40, 1000, False)],
)
def test_a_noisy_mean_of_low_values_points_to_the_quotient(make, value, rows, epsilon, is_told):
    """Each outcome is over 30 noise scales from the other, so a false alarm is under 1e-9."""
    query = f"SELECT i % 2000 AS id, {value} AS x FROM range({2000 * rows}) t(i)"
    policy = one_table(f'unit = "id"\nmax_rows = {rows}', "x = { min = 0, max = 100 }")
    notes = make(query, policy).ask("SELECT AVG(x) FROM t", epsilon=epsilon).notes
    assert any("SUM(x) / COUNT(*)" in note for note in notes) == is_told
