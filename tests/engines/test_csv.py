import datetime as dt
import gzip
from decimal import Decimal

import duckdb
import pytest
from saved_files import CLEAN, ROWS, TYPES, guesses, pinning, rows

from dpsql.errors import PolicyError

SEMICOLONS = CLEAN.replace(",", ";")


SAVED = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1).replace("31\n", "31\r"),
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "titles": "Payments\n\nAll, so far\n" + CLEAN,
    "titles and crlf": ("\ufeff\n\nPayments,,,\n\n,,,\n\n" + CLEAN).replace("\n", "\r\n"),
    "titles with commas": "Paid, so far\nBy day, in €\n" + SEMICOLONS.replace(".", ","),
    "single quotes": "'id','name','paid','day'\n"
    + CLEAN.partition("\n")[2].replace("Bob", "'Bob'"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": '"id", "name","paid","day"\n"1", "Zoë €","1234.5","2024-01-31"\n2,Bob,"",2024-02-01',
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters in rows": CLEAN.replace("1\n", "1,\n"),
    "repeated header": CLEAN.replace("\n2", "\nid,name,paid,day\n2"),
    "joined with their marks": CLEAN.replace("\n2", "\n\ufeffid,name,paid,day\n2"),
    "decimal commas": SEMICOLONS.replace("1234.5", "1.234,5"),
    "spaces inside quotes": CLEAN.replace("1234.5", '" 1234.5 "'),
    "thousands": CLEAN.replace("1234.5", '"1,234.50"'),
    "day first": CLEAN.replace("2024-01-31", "31.01.2024").replace("2024-02-01", "01.02.2024"),
    "month first": CLEAN.replace("2024-01-31", "1/31/2024").replace("2024-02-01", "2/1/2024"),
    "month names": CLEAN.replace("2024-01-31", "31 Jan 2024").replace("2024-02-01", "1 Feb 2024"),
    "full month names": CLEAN.replace("2024-01-31", '"Wednesday, January 31, 2024"').replace(
        "2024-02-01", '"Thu, Feb 1, 2024"'
    ),
    "?": CLEAN.replace(",,", ",?,"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "NULL": CLEAN.replace(",,", ",NULL,"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(engine, way):
    opened = engine(SAVED[way])
    assert (opened.columns["t"], rows(opened)) == (TYPES, ROWS)
    pinned = engine(policy=pinning(opened))
    assert (pinned.columns["t"], rows(pinned), guesses(pinned)) == (TYPES, ROWS, ((), ()))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_gzip(engine, encoding):
    assert rows(engine(gzip.compress(CLEAN.encode(encoding)), suffix=".csv.gz")) == ROWS


def test_files_are_matched_by_column_name(engine):
    first, second = CLEAN.partition("\n2")[0], "Day;paid;name;id\n2024-02-01;;Bob;2\n"
    assert rows(engine(first, "", second)) == ROWS


def test_a_clean_file_reads_as_in_plain_duckdb(engine, tmp_path):
    opened = engine(
        ",a,A,zip,phone,long,flag,at,clock,ratio,none,text\n"
        '0,1,x,01234,+491,99999999999999999999,yes,2024-01-01 10:00:00,10:30,1.234,,"a,""b"""\n'
        '1,-2,None,90210,+492,1,no,2024-01-02 11:00:00.5,11:45,2.345,," c "\n'
    )
    with duckdb.connect() as database:
        plain = database.read_csv(str(tmp_path / "t0.csv"))
        assert opened.columns["t"] == dict(zip(plain.columns, map(str, plain.types), strict=True))
        assert rows(opened) == plain.fetchall()


def test_a_quoted_cell_may_span_lines(engine):
    opened = engine('id,"the\nnote"\r\n1,"a,\r\n\r\n""b"""\r\n2,"c\nd"\r\n3,e\r\n')
    assert list(opened.columns["t"]) == ["id", "the\nnote"]
    assert rows(opened) == [(1, 'a,\n\n"b"'), (2, "c\nd"), (3, "e")]


@pytest.mark.parametrize(
    ("written", "value"),
    [('"a,"""', 'a,"'), ('"C:\\"', "C:\\"), (r'"a \"b\", c"', 'a "b", c'), ('5" nail', '5" nail')],
)
def test_quotes_inside_a_cell(engine, written, value):
    assert rows(engine(f"id,note\n1,{written}\n2,x\n")) == [(1, value), (2, "x")]


def test_types_fit_the_whole_file(engine):
    opened = engine("a,b\n" + "1,2\n" * 50_000 + "1.5,x\n")
    assert opened.columns["t"] == {"a": "DOUBLE", "b": "VARCHAR"}


COLUMNS = [
    ('type = "INTEGER"', "1 1.5 2.0 1e+05 y 3000000000", [1, None, 2, 100_000, None, None]),
    ('type = "DECIMAL(4, 2)"', "1,25 100", [Decimal("1.25"), None]),
    ('type = "VARCHAR"', "1 NA", ["1", None]),
    ('type = "DATE"', "20240131 epoch", [dt.date(2024, 1, 31), None]),
    ("min = 0, max = 9", "1 unknown 07", [1, None, 7]),
    ("min = 0, max = 9", "1.5 unknown", [1.5, None]),
    ("min = 2024-01-01", "31/01/2024 soon 1/2/24", [dt.date(2024, 1, 31), None, None]),
    ('values = ["F", "T"]', "F T", ["F", "T"]),
    ("values = [1, 2]", "1 other", [1, None]),
    ("values = [true, false]", "1 no maybe", [True, False, None]),
    ("", "1_May_2024 2_May_2024", [dt.date(2024, 5, 1), dt.date(2024, 5, 2)]),
    ("", "31JAN2024", [dt.date(2024, 1, 31)]),
    ("", "Private ? NA None -", ["Private", None, None, "None", "-"]),
    ("", "DE NA ? FR", ["DE", "NA", None, "FR"]),
    ('values = ["Private", "?"]', "Private ? NA", ["Private", "?", None]),
    ('values = ["DE", "FR"]', "DE NA", ["DE", None]),
    ("", "1.234,5 2.000", [1234.5, 2000.0]),
    ("", "1.234.567 2.000", [1_234_567, 2000]),
    ("", "13/01/2024_1:05_PM", [dt.datetime(2024, 1, 13, 13, 5)]),
]


@pytest.mark.parametrize(("declared", "cells", "values"), COLUMNS)
def test_a_column_is_read_as_the_policy_implies(engine, declared, cells, values):
    data = "k;x\n" + "".join(f"k;{cell.replace('_', ' ')}\n" for cell in cells.split())
    found = [x for _, x in rows(engine(data, policy=f"columns.x = {{ {declared} }}"))]
    assert (found, list(map(type, found))) == (values, list(map(type, values)))


@pytest.mark.parametrize(
    ("policy", "first"),
    [
        ("csv.missing = []", (-99, "?", "NA")),
        ('csv.missing = ["-99", "NA"]', (None, "?", None)),
        ('csv.columns.land.missing = ["NA"]', (-99, None, None)),
    ],
)
def test_the_policy_may_say_what_is_missing(engine, policy, first):
    opened = engine("n,job,land\n-99,?,NA\nNA,cook,DE\n", policy=policy)
    assert rows(opened) == [first, (None, "cook", "DE")]


@pytest.mark.parametrize(
    "ids",
    [["7", "007"], ["1.1", "1.10"], ["1e3", "1000"], ["t", "true"], [2**53, 2**53 + 1, 2**64]],
)
def test_different_ids_stay_different(engine, ids):
    opened = engine("id\n" + "\n".join(map(str, ids)), privacy_unit='unit = "id"')
    assert [value for (value,) in rows(opened)] == ids


LATER = {
    b"x,y,z,w": [(None, "y", None, None)],
    b"1.5,y": [(None, "y", None, None)],
    b'3,"y,1': [(3, '"y', 1.0, None)],
    b'3,y"z,1e,2024-02-30\r': [(3, 'y"z', None, None)],
    b"3,\0": [(3, "\0", None, None)],
    b"3,\xff": [(3, "\ufffd", None, None)],
    b"3,y,1,2024-01-01,extra": [],
    b"3," + b"y" * 3_000_000: [],
}


def test_no_later_row_fails_a_query_or_changes_another(engine, tmp_path):
    opened = engine(policy=pinning(engine(CLEAN)))
    for line, read in LATER.items():
        (tmp_path / "t0.csv").write_bytes(CLEAN.encode().replace(b"\n2", b"\n" + line + b"\n2"))
        opened.refresh("t")
        assert rows(opened) == [ROWS[0], *read, ROWS[1]]


UNCLEAR = [
    (
        "a,b\nsecret,01/02/2024\n",
        "csv.date_format",
        'date_format = "%d/%m/%Y"',
        dt.date(2024, 2, 1),
    ),
    ("a,b\nsecret,31/01/24\n", "two digits", 'date_format = "%d/%m/%y"', dt.date(2024, 1, 31)),
    ("a;b\nsecret;1.234\n", "csv.decimal", 'decimal = ","', 1234),
    ("a;b\nsecret;1,234\n", "csv.decimal", 'decimal = ","', 1.234),
    ('a,b\nsecret,"1,2"\n', "csv.decimal", 'decimal = "."', "1,2"),
    ("a,b;c\nsecret,x;y\n", "csv.delimiter", 'delimiter = ";"', "y"),
    ("Title\nsecret, 5\nx, 6\n", "line 2 of .* header", 'names = ["a", "b"]', 5),
    ("secret,yes\nx,yes\n", "line 1 of .* header", 'names = ["a", "b"]', True),
    ("land,2024\nsecret,5\n", "line 1 of .* header", "skip = 0", 5),
    ("By:,secret,\na,b,c\nx,y,5\n", "line 1 of .* header", "skip = 1", 5),
    ("a,b\nsecret,Иван\n".encode("cp1251"), "line 2 of", 'encoding = "cp1251"', "Иван"),
    ("a,b\né,secret".encode() + b"\xff", "line 2 of", 'encoding = "utf-8"', "secret\ufffd"),
]


@pytest.mark.parametrize(("data", "message", "key", "value"), UNCLEAR)
def test_what_is_unclear_is_refused_until_the_policy_says(engine, data, message, key, value):
    with pytest.raises(PolicyError, match=message) as caught:
        engine(data)
    assert "dpsql.toml: tables.t.csv" in str(caught.value)
    assert "secret" not in str(caught.value)
    assert rows(engine(data, policy=f"csv = {{ {key} }}"))[0][-1] == value


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["a,b\n1,x\n\n2,secret,y\n3,z\n"], "line 4 of .* more cells"),
        (['a,b\n1,x\n2,"secret\n3,"z"\n'], "line 3 of .* quote"),
        (["a,b\n" + "1,x\n" * 200 + '2,"secret\n3,z\n'], "line 202 of .* quote"),
        (["a,b\nx,1\ny,2\nTotal,3\n"], "line 4 of .* total"),
        (["a,b\n1,x\n", "a,secret\n1,x\n"], "differ in columns"),
        (["\n"], "is empty"),
        ([b"PK\3\4secret"], "workbook"),
    ],
)
def test_a_malformed_file_is_refused_without_quoting_it(engine, files, message):
    with pytest.raises(PolicyError, match=message) as caught:
        engine(*files)
    assert "secret" not in str(caught.value)
    assert caught.value.__context__ is None


def test_a_declared_column_that_would_be_mostly_null_is_refused(engine):
    with pytest.raises(PolicyError, match="most cells of `x` are not BIGINT"):
        engine("x\n" + "".join(f"${n}\n" for n in range(20)), policy="columns.x = { min = 0 }")


def test_a_cut_off_gzip_is_refused(engine):
    with pytest.raises(PolicyError, match="cannot be read"):
        engine(gzip.compress(CLEAN.encode())[:-12], suffix=".csv.gz")


@pytest.mark.parametrize(
    "entry",
    [
        'delimiter = ";;"',
        'encoding = "hex"',
        "skip = -1",
        'names = ["a", "A"]',
        "names = []",
        'date_format = "DD/MM/YYYY"',
        'decimal = ";"',
        "header = false",
        'quote = "`"',
        'escape = "x"',
        "missing = [-99]",
    ],
)
def test_a_wrong_key_is_named(engine, entry):
    with pytest.raises(PolicyError, match=f"tables.t.csv.{entry.split()[0]}: "):
        engine(CLEAN, policy=f"csv = {{ {entry} }}")
