import pytest

TYPO = "'Gold' is not a declared value of tier. Did you mean `gold`?"


def typos(notes):
    return [note for note in notes if "not a declared value" in note]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT COUNT(*) FROM members WHERE tier = 'Gold'",
        "SELECT COUNT(*) FROM members WHERE age > 90 OR 'Gold' <> tier",
        "SELECT COUNT(*) FILTER (WHERE tier IN ('basic', 'Gold')) FROM members",
        "SELECT AVG(CASE WHEN tier = 'Gold' THEN 1 ELSE 0 END) FROM (FROM members)",
        "SELECT COUNT(*) FROM (FROM members WHERE tier = 'Gold') JOIN visits USING (id)",
    ],
)
def test_a_text_outside_the_declared_values_gets_a_note(club, sql):
    assert typos(club.ask(sql).notes) == [TYPO]
    assert (f"Note: {TYPO}",) in club.rows(f"EXPLAIN {sql}")


@pytest.mark.parametrize(
    "condition", ["tier = 'gold'", "upper(tier) = 'GOLD'", "town = 'Nowhere'", "tier LIKE 'g%'"]
)
def test_no_other_text_does(club, condition):
    assert not typos(club.ask(f"SELECT COUNT(*) FROM members WHERE {condition}").notes)
