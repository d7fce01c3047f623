"""What the owner learns of a source: what was guessed, what is unclear and what does not fit."""

import datetime as dt

import pytest
from saved_files import CLEAN, ROWS, faults, guesses, pinning, rows, source_of

from dpsql.errors import PolicyError
from dpsql.policy.csv import AmbiguityError, Setting


def test_what_the_policy_declares_is_not_called_a_guess(engine):
    policy = """csv = { delimiter = ",", decimal = "." }
        columns = { id = { min = 0 }, name = { values = ["Bob"] }, paid = { type = "DOUBLE" } }"""
    settings, types = guesses(engine(CLEAN, policy=policy))
    assert (set(settings), types) == ({"encoding", "skip", "quote", "date_format"}, ("id", "day"))


def test_a_setting_in_which_files_differ_stays_a_guess(engine):
    opened = engine(CLEAN, CLEAN.replace(",", ";"))
    pinned = engine(policy=pinning(opened))
    assert (rows(pinned), guesses(pinned)) == (ROWS * 2, (("delimiter",), ()))


def test_each_column_may_have_its_own_date_format_and_decimal_mark(engine):
    opened = engine("a;b;c;d\n31/01/2024;01/31/2024;1,5;1.5\n02/03/2024;02/03/2024;1.000;1,000\n")
    second = (dt.date(2024, 3, 2), dt.date(2024, 2, 3), 1000, 1000)
    assert rows(opened)[1] == second
    unclear = "a;b;c;d\n02/03/2024;02/03/2024;1.000;1,000\n"
    assert rows(engine(unclear, policy=pinning(opened))) == [second]


@pytest.mark.parametrize(
    ("data", "key", "column", "values"),
    [
        ("a,b c\nx,03/04/2025\n", "date_format", "b c", ["%d/%m/%Y", "%m/%d/%Y"]),
        ("a,b\nx,31.01.99\n", "date_format", "b", ["%d.%m.%y"]),
        ("a;b\nx;1.234\n", "decimal", "b", [".", ","]),
        ("a,b;c\nx,y;z\n", "delimiter", None, [",", ";"]),
    ],
)
def test_an_ambiguity_offers_the_settings_that_settle_it(engine, data, key, column, values):
    with pytest.raises(AmbiguityError) as caught:
        engine(data)
    error = caught.value
    assert (error.table, list(error.choices)) == ("t", [Setting(key, v, column) for v in values])
    assert f"csv = {{ {error.choices[0]} }}" in str(error)
    answers = {rows(engine(policy=f"csv = {{ {choice} }}"))[0] for choice in error.choices}
    assert len(answers) == len(values)


def test_a_first_line_that_may_be_a_row_is_offered_as_either(engine):
    with pytest.raises(AmbiguityError) as caught:
        engine("Title\nx, 5\ny, 6\n")
    opened = [engine(policy=f"csv.{choice}") for choice in caught.value.choices]
    assert [rows(each) for each in opened] == [[("y", 6)], [("x", 5), ("y", 6)]]
    assert rows(engine(policy=pinning(opened[1]))) == [("x", 5), ("y", 6)]


def test_a_setting_for_a_column_that_is_not_there_is_refused(engine):
    with pytest.raises(PolicyError, match=r"csv\.columns: the source has no column `days`"):
        engine(CLEAN, policy='csv.columns.days.date_format = "%d/%m/%Y"')


def test_cells_that_do_not_fit_are_counted_and_the_first_are_placed(engine):
    data = 'Title\n\nn,day,note\nx,NA,"a\nb"\n\n1.5,2024-02-30,c\n?,,d\n2,2024-01-01,e\ny,?,f\n'
    data += "z,,\n" * 4
    opened = engine(data, policy='columns = { n.type = "INT", day.type = "DATE" }')
    numbers = {4: "is not a number with a decimal point", 7: "is a number that INTEGER cannot hold"}
    assert faults(opened) == [
        ("n", 7, numbers | dict.fromkeys((10, 11, 12), numbers[4])),
        ("day", 1, {7: "is not a date written as %Y-%m-%d"}),
    ]


def test_faults_are_totalled_over_files_and_name_their_own(engine, tmp_path):
    opened = engine("a,b\n1,x\nbad,x\n", "b;a\nx;bad\n", policy="columns.a.min = 0")
    with opened.for_owner() as cursor:
        (found,) = source_of(opened).faults(cursor)
    places = [(str(tmp_path / "t0.csv"), 3), (str(tmp_path / "t1.csv"), 2)]
    assert (found.count, [(fault.file, fault.line) for fault in found.first]) == (2, places)


MALFORMED = {
    b"3,y,1,2024-01-01,extra": ([], "more cells"),
    b"3,y": ([(3, "y", None, None)], "too few cells"),
    b'3,"y,1,': ([(3, '"y', 1.0, None)], "quote out of place"),
    b"3,\xff,,": ([(3, "\ufffd", None, None)], "not in its encoding"),
    b"3," + b"y" * 3_000_000: ([], "over 2 MB"),
    b"Total,,1234.5,": ([], "is a total"),
}


@pytest.mark.parametrize("line", MALFORMED, ids=[cause for _, cause in MALFORMED.values()])
def test_once_all_is_pinned_a_malformed_line_changes_only_itself_and_is_reported(engine, line):
    policy, (read, cause) = pinning(engine(CLEAN)), MALFORMED[line]
    opened = engine(CLEAN.encode().replace(b"\n2", b"\n" + line + b"\n2"), policy=policy)
    assert rows(opened) == [ROWS[0], *read, ROWS[1]]
    ((column, count, causes),) = faults(opened)
    assert (column, count, cause in causes[3]) == (None, 1, True)


def test_once_all_is_pinned_no_rows_refuse_the_file_or_add_a_column(engine):
    policy = pinning(engine(CLEAN))
    odd = "".join(f"#{n},x,{n}$,{n}/1/24,\n" for n in range(20)) + "3,x,,,more\n"
    opened = engine(CLEAN.replace("\n", ",\n") + odd, policy=policy)
    assert rows(opened) == ROWS + [(None, "x", None, None)] * 20
    assert [found[:2] for found in faults(opened)] == [
        (None, 1),
        ("id", 20),
        ("paid", 20),
        ("day", 20),
    ]


@pytest.mark.parametrize(
    ("above", "row", "below"),
    [
        ("a|b\n", "{0}|{0}", "(12 rows)\n"),
        (" a | b \n---+---\n", " {0} | {0}", "(12 rows)\n\n"),
        ("a,b\n--,-\n", "{0},{0}", "\n(12 rows affected)\n"),
        ("Report,Sales\n\na,b\n", "{0},{0}", ""),
        ("Report\nExported by,Bob\n,\na,b\n", "{0},{0}", ""),
        ("a,b\n\n", "{0},{0}", ""),
    ],
)
def test_what_an_export_prints_round_its_rows_is_no_row(engine, above, row, below):
    opened = engine(above + "".join(f"{row.format(n)}\n" for n in range(12)) + below)
    assert opened.columns["t"] == {"a": "BIGINT", "b": "BIGINT"}
    assert rows(opened) == rows(engine(policy=pinning(opened))) == [(n, n) for n in range(12)]


def test_a_zero_date_is_missing_and_a_column_of_women_is_text(engine):
    opened = engine("day,sex,paid\n2024-01-31,F,T\n0000-00-00,F,F\n", policy="csv.skip = 0")
    assert rows(opened) == [(dt.date(2024, 1, 31), "F", True), (None, "F", False)]


def test_a_clean_file_has_no_fault_and_leaves_one_parquet_file(engine):
    opened = engine(CLEAN)
    left = sorted(file.suffix for file in source_of(opened).entry.folder.iterdir())
    assert (faults(opened), left) == ([], ["", ".parquet", ".pickle"])


@pytest.mark.parametrize(
    ("privacy_unit", "ours", "theirs", "type_"),
    [
        ('unit = "id"', "007", "7", "BIGINT"),
        ('unit = "id"', "007", "007", "VARCHAR"),
        ('unit = { via = "id", references = "t.id" }', "007", "7", "BIGINT"),
        ('unit = { via = "id", references = "t.id" }', "7", "007", "BIGINT"),
        ('unit = { via = "id", references = "t.id" }', "007", "x7", "VARCHAR"),
    ],
)
def test_ids_with_leading_zeros_are_integers_if_another_table_has_them_so(
    engine, tmp_path, privacy_unit, ours, theirs, type_
):
    (tmp_path / "u.csv").write_text(f"id,n\n{theirs},1\n")
    other = f'[tables.u]\nsource = "u.csv"\n{privacy_unit}'
    opened = engine(f"ID,n\n{ours},1\n", privacy_unit='unit = "id"', policy=other)
    assert (opened.columns["t"]["ID"], opened.columns["u"]["id"]) == (type_, type_)
    assert "ID" in guesses(opened)[1]
