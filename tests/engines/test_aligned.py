"""Columns that are aligned with spaces."""

import pytest
from saved_files import faults, guesses, pinning, rows

from dpsql.errors import PolicyError
from dpsql.policy.csv import AmbiguityError

ROWS = [(1, "New York", 30.5), (2, None, 4.0), (10, "Oslo", None), (11, "Rome", 7.25)]
SAVED = {
    "to the left": """\
id  home town  pay
1   New York   30.5
2              4
10  Oslo
11  Rome       7.25
""",
    "to the right": """\
id  home town   pay
 1   New York  30.5
 2                4
10       Oslo    NA
11       Rome  7.25
""",
    "with a title and a rule": """\
Monthly pay

id   home town   pay
--   ---------   ----
1    New York    30.5
2                4
10   Oslo
11   Rome        7.25
""",
    "with quotes, and one space at the least": """\
id "home town"   pay
 1  "New York"  30.5
 2          NA     4
10        Oslo    NA
11        Rome  7.25
""",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=list(SAVED))
def test_they_are_read_and_pinned(engine, text):
    opened = engine(text, suffix=".txt")
    assert (list(opened.columns["t"]), rows(opened)) == (["id", "home town", "pay"], ROWS)
    pinned = engine(policy=pinning(opened), suffix=".txt")
    assert (rows(pinned), guesses(pinned), faults(pinned)) == (ROWS, ((), ()), [])


def test_names_that_one_space_parts(engine):
    opened = engine("id age income\n 1  30  50000\n 2  41    700\n10 101 123456\n")
    assert list(opened.columns["t"]) == ["id", "age", "income"]
    assert rows(engine(policy=pinning(opened))) == [(1, 30, 50000), (2, 41, 700), (10, 101, 123456)]


def test_single_spaces_and_decimal_commas(engine):
    assert rows(engine("identifier x y\n1 5 7\n2 6 8\n")) == [(1, 5, 7), (2, 6, 8)]
    assert rows(engine("name  pay\nAnn   1,5\nBob  20,25\n")) == [("Ann", 1.5), ("Bob", 20.25)]


def test_a_line_whose_cells_cannot_be_told_apart_changes_only_itself(engine):
    policy, text = pinning(engine(SAVED["to the left"])), SAVED["to the left"]
    with pytest.raises(PolicyError, match="line 6 of"):
        engine(text + "12345 Rio de Janeiro 8\n")
    opened = engine(policy=policy)
    assert (rows(opened), [list(lines) for _, _, lines in faults(opened)]) == (ROWS, [[6]])


def test_one_column_of_names_and_padded_commas_are_not_taken_for_them(engine):
    assert rows(engine("full name\nAnn Lee\nBob  Ray\nCy Fox\n"))[1] == ("Bob  Ray",)
    assert rows(engine("id,   name\n1,    Ann\n22,   Bob\n")) == [(1, "Ann"), (22, "Bob")]


@pytest.mark.parametrize("text", ["room name\nFlat 1\nFlat 2\n", "full  name\nAnn  Lee\nBo  Li\n"])
def test_the_policy_says_whether_two_words_are_one_cell_or_two(engine, text):
    header, *lines = text.splitlines()
    with pytest.raises(AmbiguityError, match="one column or several") as caught:
        engine(text)
    several, one = (rows(engine(policy=f"csv.{choice}")) for choice in caught.value.choices)
    assert (list(map(len, several)), one) == ([2, 2], [(line,) for line in lines])
    assert rows(engine(policy=f'columns."{header}".type = "VARCHAR"')) == one
