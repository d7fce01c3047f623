"""Text from data or queries stays text, and a pipe is read in bounded time and memory."""

import csv
import datetime as dt
import io
import random
import re
import sys
from decimal import Decimal

import pytest
from support import one_table, write

from dpsql.analysis.syntax.statements import split
from dpsql.answer import listing
from dpsql.cli import lines, script
from dpsql.cli.formats import as_csv
from dpsql.cli.table import rows_to_draw
from dpsql.cli.terminal import MAX_TABLE_ROWS, Terminal
from dpsql.errors import Error, RefusedError
from dpsql.session.local import LocalSession

ODD = "\x1b]0;x\x07\x9b\u202e\u2066[/b][red]:smile:"
SHOWN = r"\x1b]0;x\x07\x9b\u202e\u2066[/b][red]:smile:"
GROUPED = f'SELECT "{ODD}", COUNT(*) AS "n{ODD}" FROM t GROUP BY 1;\n'


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    rows = f"""SELECT i AS id, '{ODD}' AS "{ODD}", i AS "x{ODD}" FROM range(200) t(i)"""
    quoted = ODD.replace("\x1b", r"\u001b").replace("\x07", r"\u0007")
    policy = one_table('unit = "id"\nmax_rows = 1', f'"{quoted}".values = ["{quoted}"]')
    session = LocalSession(write(tmp_path_factory.mktemp("odd"), {"t": rows}, policy))
    yield session
    session.curator.close()


@pytest.mark.parametrize(
    "text",
    [
        GROUPED,
        f".mode csv\n{GROUPED}",
        f"EXPLAIN {GROUPED}",
        f'.preview SELECT SUM("x{ODD}") FROM t',
        f"{GROUPED}.chart\n.history\n.history 1",
        ".schema",
        f'SELECT SUM("x{ODD}") FROM t',
        f'SELECT "y{ODD}" FROM t',
        f"SELECT CAST('{ODD}' AS INT)",
        f"WITH a AS (ALTER x '{ODD}') SELECT 1",
        f".mode {ODD}",
    ],
    ids="table csv plan preview history schema note refusal failure log command".split(),  # noqa: SIM905
)
def test_nothing_can_drive_the_terminal(session, text, capsys, caplog, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "500")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setattr(Terminal, "_spinner", lambda _: io.StringIO())
    terminal = Terminal(session, "table")
    try:
        script.run(terminal, io.StringIO(text))
    except Error as error:
        terminal.say(str(error), "red")
    printed = re.sub("\x1b\\[[\\d;]*m", "", "".join(capsys.readouterr()))
    assert SHOWN in printed
    assert not set(printed) & set("\x1b\x07\x9b\u202e\u2066")
    assert not caplog.records


@pytest.mark.parametrize(
    "value",
    [
        *("=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\n=1", "\t1", "\r1", "\ufeff=1", "\x01=1"),
        *("\uff1d1+1", "-1e5+A1", dt.timedelta(-1)),
    ],
    ids=ascii,
)
def test_no_header_or_cell_of_a_csv_is_a_formula(value):
    text = as_csv(listing([str(value)], [(value,)]))
    assert list(csv.reader(io.StringIO(text, newline=""))) == [[f"'{value}"]] * 2


def test_negative_numbers_in_a_csv_stay_numbers():
    row = (-5, -0.5, -1e-7, Decimal("-1.50"), "-5", "-1e-07")
    assert as_csv(listing(list("abcdef"), [row])) == "a,b,c,d,e,f\n-5,-0.5,-1e-07,-1.50,-5,-1e-07"


@pytest.mark.parametrize(
    ("row", "drawn"),
    [((1,), 1000), ((1,) * 100, 500), (("x" * 10**5,), 20), (("x" * 10**7,), 1)],
    ids=["rows", "cells", "characters", "one"],
)
def test_a_table_draws_only_so_much(row, drawn):
    assert rows_to_draw(listing(["c"] * len(row), [row] * 1001), MAX_TABLE_ROWS) == drawn


def test_lines_give_the_statements_that_the_whole_text_has():
    words = ["a", ";", ";", "\n", "\n", "'", '"', "--", "/*", "*/", "$$", "$t$", "'';", "e'\\';'"]
    for seed in range(300):
        text = " ".join(random.Random(seed).choices(words, k=14)) + "\n"
        gathered = lines.Lines()
        found = [statement for line in io.StringIO(text) for statement in gathered.add(line)]
        assert (found, gathered.pending) == split(text), text


@pytest.mark.parametrize(("start", "line"), [("'", "'';\n"), ("1", "-- ;\n"), ("/*", ".;\n")])
def test_an_endless_statement_is_refused_without_being_read_again_and_again(
    session, monkeypatch, start, line
):
    splits = []
    monkeypatch.setattr(lines, "split", lambda text: splits.append(text) or split(text))
    pipe = io.StringIO(f"SELECT {start}\n{line * 100_000}")
    with pytest.raises(RefusedError, match="100,000 characters"):
        script.run(Terminal(session, "csv"), pipe)
    assert pipe.tell() < 100_010
    assert not splits
