"""A row that sums up others is never read as a person, and never left out unasked."""

import openpyxl
import pytest
from saved_files import faults, pinning, rows

from dpsql.policy.csv import AmbiguityError, Setting

PAY = [("Ann", 31, 1200.5), ("Bob", 45, 980.25), ("Cy", 28, 1530.1), ("Di", 52, 2210.4)]
PEOPLE = "name;age;pay\n" + "".join(f"{n};{a};{p}\n".replace(".", ",") for n, a, p in PAY)
CLOSING = {
    "Sum": "Sum;156;5921,25\n",
    "an unknown label": "Razem;;5.921,25\n",
    "no label": ";;5921,25\n",
    "rounded": "Yhteensä;;5921\n",
    "a cent out": "Razem;;5921,26\n",
    "with its currency": "Razem;;5921,25 €\n",
    "means": "Keskiarvo;39;1480,31\n",
    "a mean and a sum": "Alle;39,0;5921,25\n",
    "a footnote below": "Razem;;5921,25\n\nSource: payroll\n",
    "a mean below": "Razem;156;5921,25\nSrednia;39;1480,31\n",
    "a footnote alone": "Figures are before tax\n",
    "a formula with no result": "Gesamt;;\n",
    "Total, whatever its numbers": "Total;;9999\n",
    "a longer label, out of date": "Total pay;;3710,85\n",
    "a word below": "Total;;3710,85\nConfidential\n",
    "extremes": "Max;52;2210,4\nMin;28;980,25\n",
    "a count": "Count;4;4\n",
    "a note in two cells": "Source:;payroll\n",
    "a formula": ";;=SUM(C2:C5)\n",
}


@pytest.mark.parametrize("closing", CLOSING.values(), ids=list(CLOSING))
@pytest.mark.long
def test_a_closing_row_is_refused_until_the_policy_leaves_it_out(engine, closing):
    pinned = pinning(engine(PEOPLE))
    for policy in ("", pinned):
        with pytest.raises(AmbiguityError, match=r"line 6 of .* is a total") as caught:
            engine(PEOPLE + closing, policy=policy)
    assert "5921" not in str(caught.value).partition(" is a total")[2]
    assert rows(engine(policy=f"csv.{caught.value.choices[0]}")) == PAY


def test_in_a_workbook(engine, tmp_path):
    book = openpyxl.Workbook()
    for row in (["name", "age", "pay"], *PAY, [], [None, None, 5921.25], ["Made by Eve"]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(AmbiguityError, match=r"row 7 of .*footer = 2"):
        engine(suffix=".xlsx")
    assert rows(engine(policy="csv.footer = 2", suffix=".xlsx")) == PAY


def test_below_a_long_file(engine):
    text = "name,pay\n" + "".join(f"a,{n % 7}\n" for n in range(28_000))
    with pytest.raises(AmbiguityError, match="line 28002 of"):
        engine(text + "b,84000\n")


@pytest.mark.parametrize(("label", "said"), [("Razem {}", "Razem *"), ("", "")])
def test_subtotals_are_refused_until_the_policy_has_their_label(engine, label, said):
    groups = {"north": (10, 20), "south": (5, 7, 9), "west": (4, 4)}
    text = "name,pay\n" + "".join(
        "".join(f"x,{n}\n" for n in pay) + f"{label.format(name)},{sum(pay)}\n"
        for name, pay in groups.items()
    )
    with pytest.raises(AmbiguityError, match=r"line 4 of .*subtotals = "):
        engine(text)
    opened = engine(policy=f'csv.subtotals = ["{said}"]')
    assert ([n for _, n in rows(opened)], faults(opened)) == ([10, 20, 5, 7, 9, 4, 4], [])


@pytest.mark.parametrize(
    "pay",
    [(1, 1, 2), (0,) * 9, (10,) * 9, (10, 20, 30), (1, 3, 2, 2), (0, 0, 5, 0, 5), (1, 1, 2, 1)],
)
def test_a_person_who_may_well_have_the_sum_or_the_mean_is_read(engine, pay):
    opened = engine("id,pay\n" + "".join(f"{i},{n}\n" for i, n in enumerate(pay, 1)))
    assert tuple(n for _, n in rows(opened)) == pay


def test_a_label_or_a_sentence_that_others_have_too_is_a_persons(engine):
    assert len(rows(engine("grade,n\naverage,5\ngood,9\naverage,2\n"))) == 3
    assert len(rows(engine("said,n\nI do not know,\nyes,9\nNot at all,\n"))) == 3


def test_the_owner_may_say_that_it_is_a_person_and_a_public_table_is_left_alone(engine):
    with pytest.raises(AmbiguityError) as caught:
        engine(PEOPLE + "Eve;156;5921,25\n")
    assert caught.value.choices == (Setting("footer", 1), Setting("find_totals", False))
    assert len(rows(engine(policy="csv.find_totals = false"))) == 5
    assert len(rows(engine(privacy_unit="public = true"))) == 5


@pytest.mark.parametrize("first", ["All staff;;5921,25", "Total;;9999"])
def test_a_total_above_its_rows(engine, first):
    with pytest.raises(AmbiguityError, match=r"line 2 of .*subtotals") as caught:
        engine(PEOPLE.replace("\n", f"\n{first}\n", 1))
    assert caught.value.choices == (Setting("find_totals", False),)
    assert rows(engine(policy=f'csv.subtotals = ["{first.split(";")[0]}"]')) == PAY


def test_a_total_both_above_and_below(engine):
    with pytest.raises(AmbiguityError, match="line 7 of"):
        engine(PEOPLE.replace("\n", "\nTotal;;5921,25\n", 1) + "Total;;5921,25\n")


def test_subtotals_above_their_groups(engine):
    with pytest.raises(AmbiguityError, match="line 5 of"):
        engine("name,pay\nBerlin,2181\na,1200\nb,981\nParis,4741\nc,1530\nd,2211\ne,1000\n")


def test_in_json_lines(engine):
    lines = (
        f'{{"name": "{name}", "pay": {pay}}}\n' for name, _, pay in [*PAY, ("All", 0, 5921.25)]
    )
    with pytest.raises(AmbiguityError, match=r"line 5 of .*footer = 1"):
        engine("".join(lines), suffix=".jsonl")


def test_max_is_a_person_unless_he_has_the_largest_numbers(engine):
    assert len(rows(engine(PEOPLE + "Max;60;1111,5\n"))) == 5
