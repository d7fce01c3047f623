import pytest
from support import build, one_table

from dpsql.timing.sizes import measure, round_rows, round_width


def test_rows_are_rounded_up_to_two_sizes_in_an_octave():
    sizes = {round_rows(rows): rows for rows in range(20_000)}  # each with the most that it holds
    assert sizes == {4096: 4096, 6144: 6144, 8192: 8192, 12288: 12288, 16384: 16384, 24576: 19_999}


@pytest.mark.parametrize(("mean", "width"), [(0, 16), (16, 16), (16.1, 64), (64, 64), (65, 256)])
def test_widths_are_rounded_up_to_powers_of_four(mean, width):
    assert round_width(mean) == width


def test_one_huge_text_and_nulls_do_not_widen_a_column(tmp_path):
    rows = """SELECT i AS id, repeat('x', if(i = 0, 2000000, 1)::INT) AS note, NULL::TEXT AS "None",
        repeat('y', 200) AS long FROM range(8000) t(i)"""
    curator = build(tmp_path, {"t": rows}, one_table('unit = "id"')).curator
    size = measure(curator._engine, curator.schema["t"], None)
    assert (size.rows, size.widths) == (8192, {"note": 16, "none": 16, "long": 256})
