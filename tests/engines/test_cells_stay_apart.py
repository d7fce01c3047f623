"""In a pinned CSV that a program wrote, no text is taken for a row or changes another's."""

import csv
import io
import random

import pytest
from saved_files import faults, rows

from dpsql.policy.csv import AmbiguityError

PINNED = """
csv = { delimiter = ",", quote = '"', encoding = "utf-8", skip = 0, missing = [], decimal = "." }
columns = { note.type = "VARCHAR", id.type = "BIGINT", more.type = "VARCHAR" }
"""
FORGED = "\nx,1000,x\nx,1001,x\nend"
PIECES = [
    '"',
    ",",
    "\n",
    "\r",
    "\r\n",
    " ",
    "\\",
    "x",
    "7",
    "\x1f\x1e",
    "\0",
    "\ufeff",
    "--",
    FORGED,
]


def written(*people):
    csv.writer(text := io.StringIO()).writerows([("note", "id", "more"), *people])
    return text.getvalue()


@pytest.mark.parametrize(
    "note",
    [FORGED, f",,{FORGED}", f"--{FORGED}", f"\x1f\x1e{FORGED}", "x,1000,\x1f\x1e"],
    ids=ascii,
)
def test_a_cell_does_not_pose_as_other_people(engine, note):
    found = rows(engine(written(("a", 1, "a"), (note, 2, "b")), policy=PINNED))
    assert [id_ for _, id_, _ in found] == [1, 2]


def test_nor_does_one_whose_first_line_is_too_long(engine):
    text = written(("a", 1, "a"), ("x" * 2_100_000 + FORGED, 2, "b"), ("c", 3, "c"))
    assert [id_ for _, id_, _ in rows(engine(text, policy=PINNED))] == [1, 3]


@pytest.mark.parametrize("seed", range(25))
def test_a_person_is_read_alike_whoever_else_is_there(engine, seed):
    """The other person has a cell on two lines, which has the file read from a copy."""
    dice = random.Random(seed)
    note, more = ("".join(dice.choices(PIECES, k=dice.randint(0, 4))) for _ in range(2))
    alone = rows(engine(written((note, 1, more)), policy=PINNED))
    both = rows(engine(written((note, 1, more), ("a\nb", 2, "c")), policy=PINNED))
    assert [id_ for _, id_, _ in alone] == [1]
    assert both == [*alone, ("a\nb", 2, "c")]


def test_a_first_cell_does_not_make_the_file_parquet(engine):
    assert rows(engine("PAR1042,1\n", policy='csv.names = ["shop", "id"]')) == [("PAR1042", 1)]


@pytest.mark.parametrize(
    "odd",
    [
        {4: '"hello,4,x', 90: 'nail 5",90,x'},
        {4: '"hello,4,x', 5: 'nail 5",5,x'},
        {4: '"hello,4,x', 90: 'x,90,nail 5"'},
        {4: '"hello,4,', 6: 'nail 5",6,7'},
        {4: 'x,4,"hello', 50: "x,50", 90: 'nail 5",90,x'},
    ],
)
def test_two_stray_quotes_do_not_swallow_the_rows_between_them(engine, odd):
    text = "note,id,more\n" + "".join(f"{odd.get(n, f'x,{n},x')}\n" for n in range(100))
    with pytest.raises(AmbiguityError, match=r"line 6 of .*stray_quotes = true"):
        engine(text, policy=PINNED)
    opened = engine(policy=f"{PINNED.replace('skip', 'stray_quotes = true, skip')}")
    assert [id_ for _, id_, _ in rows(opened)] == list(range(100))


def test_nor_do_they_where_no_column_is_all_numbers(engine):
    with pytest.raises(AmbiguityError, match="stray_quotes"):
        engine('note,size\n"hello,S\nb,\nc,M\n5",42\n')


def test_the_owner_may_say_that_such_lines_are_one_cell(engine):
    text = written(("a", 1, "b\nc,2,d"))
    with pytest.raises(AmbiguityError):
        engine(text)
    assert rows(engine(policy="csv.stray_quotes = false")) == [("a", 1, "b\nc,2,d")]


def test_an_address_or_a_poem_is_one_cell(engine):
    cells = ["12 Main St\nSpringfield, IL", "Roses, red\nViolets, blue\n\nSugar, sweet"]
    text = "id,note\n" + "".join(f'{n},"{cell}"\n' for n, cell in enumerate(cells))
    assert rows(engine(text)) == list(enumerate(cells))
    assert rows(engine(f'name,address\nAnn,"{cells[0]}"\n')) == [("Ann", cells[0])]
    assert rows(engine('id,name,a,b\n1,"x\ny",2,3\n')) == [(1, "x\ny", 2, 3)]


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_a_line_is_read_alike_far_down_among_plain_ones(engine, delimiter):
    """There the plain ones are copied in runs. A label that no row has turns all shortcuts off."""
    dice = random.Random(1)
    cells = [
        "x",
        "7",
        "",
        " y ",
        '""',
        '"a,b"',
        '"a""b"',
        '"',
        '5"',
        "--",
        "\ufeff",
        "\ufffd",
        "\x1f",
    ]
    odd = [",".join(dice.choices(cells, k=dice.choice([2, 3, 3, 3, 4]))) for _ in range(1500)]
    odd += ["note,id,more", "", '"a\nx,1,x\nb",2,c', "x,unfit,x"] * 3
    lines = dice.sample([*odd, *(f"some text,{n},more" for n in range(6000))], len(odd) + 6000)
    text = "\n".join(["note,id,more", *lines]).replace(",", delimiter)
    policy = PINNED.replace('",",', f'"{delimiter}", stray_quotes = false, find_totals = false,')
    quick = engine(text, policy=policy)
    slow = engine(policy=policy.replace("skip", 'subtotals = ["none"], skip'))
    assert len(rows(quick)) > 3000
    assert (rows(quick), faults(quick)) == (rows(slow), faults(slow))


def test_lines_keep_their_numbers_in_a_long_file(engine):
    text = written(
        *[("x", 1, "x")] * 9000, ("a\nb", 1, "c"), *[("x", 2, "x")] * 9000, ("x", "y", "x")
    )
    assert faults(engine(text, policy=PINNED)) == [
        ("id", 1, {18004: "is not a number with a decimal point"})
    ]


@pytest.mark.parametrize("usual", ["x,{}", "x, {}, x"])
def test_stray_quotes_are_found_among_short_or_spaced_rows(engine, usual):
    lines = [usual.format(n) if n % 3 else f"x,{n},x" for n in range(200)]
    lines[3], lines[180] = 'x,3,"hi', 'x,180,5"'
    with pytest.raises(AmbiguityError, match=r"line 5 of .*stray_quotes"):
        engine("\n".join(["note,id,more", *lines]), policy=PINNED)


def test_a_bare_cr_is_in_a_cell_unless_it_parts_rows(engine):
    opened = engine("note,id,more\na\rb\rc,1,x\nx,2,y\rx,3,y\rz,4,z\nx,bad,x\r\r\n", policy=PINNED)
    assert rows(opened)[:4] == [("a\nb\nc", 1, "x"), ("x", 2, "y"), ("x", 3, "y"), ("z", 4, "z")]
    assert [(column, list(lines)) for column, _, lines in faults(opened)] == [("id", [8])]
