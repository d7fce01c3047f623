import gzip

import pytest
from saved_files import ROWS, TYPES, faults, guesses, pinning, rows

from dpsql.errors import PolicyError

FIRST = '{"id": 1, "name": "Zoë €", "paid": 1234.5, "day": "2024-01-31"}\n'
SECOND = '{"id": 2, "name": "Bob", "paid": null, "day": "2024-02-01"}\n'
CLEAN = FIRST + SECOND

SAVED = {
    "clean": CLEAN,
    "bom, crlf and blank lines": "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
    "utf-16": CLEAN.encode("utf-16"),
    "keys absent or respelt": FIRST + '{"Day": "2024-02-01", " name": "Bob", "ID": 2}',
    "numbers as text": CLEAN.replace("1234.5", '"1,234.5"').replace("null", '"NA"'),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(engine, way):
    opened = engine(SAVED[way], suffix=".jsonl")
    assert (opened.columns["t"], rows(opened)) == (TYPES, ROWS)
    pinned = engine(policy=pinning(opened), suffix=".jsonl")
    assert (rows(pinned), guesses(pinned), faults(pinned)) == (ROWS, ((), ()), [])


def test_the_columns_are_the_keys_of_all_files(engine):
    files = [gzip.compress(text) for text in (b'{"a": 1}\n{}', b"", b'{"b": true}')]
    assert rows(engine(*files, suffix=".ndjson.gz")) == [(1, None), (None, None), (None, True)]


def test_values_keep_their_digits_and_their_text(engine):
    line = r'{"big": 18446744073709551617, "zip": "007", "note": "a,\n\"b\"", "in": [{"x": 1.10}]}'
    assert rows(engine(line, suffix=".jsonl")) == [(2**64 + 1, "007", 'a,\n"b"', '[{"x":1.10}]')]


def test_a_number_has_a_point_whatever_the_text_beside_it_has(engine):
    opened = engine(
        '{"x": 1.234}\n{"x": "1,5"}\n{"x": "2.000"}', policy='csv.decimal = ","', suffix=".jsonl"
    )
    assert rows(opened) == [(1.234,), (1.5,), (2000,)]


def test_a_bad_line_changes_only_itself_and_is_reported(engine):
    policy = pinning(engine(CLEAN, suffix=".jsonl"))
    bad = [b'{"id": 3, "name": "cut', b"[1]", b"[" * 100_000, b"\xff", b'{"id": [3], "new": 1}']
    opened = engine(
        b"\n".join([FIRST.encode(), *bad, SECOND.encode()]), policy=policy, suffix=".jsonl"
    )
    assert rows(opened) == [ROWS[0], (None,) * 4, ROWS[1]]
    assert faults(opened) == [
        (None, 4, dict.fromkeys((3, 4, 5, 6), "is not a JSON object, and is left out")),
        (None, 1, {7: "has a key that is no column's name, which is left out"}),
        ("id", 1, {7: "is not a number with a decimal point"}),
    ]


def test_a_line_added_to_an_open_file_adds_no_column(engine, tmp_path):
    opened = engine(CLEAN, suffix=".jsonl")
    (tmp_path / "t0.jsonl").write_text(CLEAN + '{"id": 3, "new": 1}\n{"id', encoding="utf-8")
    opened.refresh("t")
    assert rows(opened) == [*ROWS, (3, None, None, None)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ('[\n{"a": "secret"},\n{"a": 2}\n]', "is not JSON Lines"),
        ("".join(f'{{"secret{n}": 1}}\n' for n in range(1001)), "over 1,000 keys"),
    ],
    ids=["an array", "values as keys"],
)
def test_other_json_is_refused_without_quoting_it(engine, data, message):
    with pytest.raises(PolicyError, match=message) as caught:
        engine(data, suffix=".json")
    assert "secret" not in str(caught.value)


def test_a_glob_may_not_mix_kinds_of_file(engine, tmp_path):
    (tmp_path / "t0.jsonl").write_text('{"a": 1}')
    (tmp_path / "t1.csv").write_text("a\n1")
    with pytest.raises(PolicyError, match="different kinds of file"):
        engine(suffix="")


def test_a_number_in_a_column_of_text_stays_as_it_is_written(engine):
    text = '{"a": "x"}\n{"a": 1e2}\n{"a": 0.10}\n{"a": [1E2, -3, "4"]}\n{"a": ' + "9" * 5000 + "}"
    found = [a for (a,) in rows(engine(text, suffix=".jsonl"))]
    assert found == ["x", "1e2", "0.10", '[1E2,-3,"4"]', "9" * 5000]
