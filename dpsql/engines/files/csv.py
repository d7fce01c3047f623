"""Find the header and the rows of a file in which a quoted cell may span lines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, islice

from dpsql.engines.embedded import Connection
from dpsql.engines.files import dialect as dialects
from dpsql.engines.files.dialect import NUMERIC, SEP_LINE, Aligned, Dialect, has_numbers
from dpsql.engines.files.text import File, Line, Run
from dpsql.engines.files.values import MISSING, POINT
from dpsql.policy.csv import AmbiguityError, CsvFormat, Setting
from dpsql.policy.model import Unit
from dpsql.sql.types import fold

HEAD = 100  # lines that the dialect and the header are guessed from
EMAIL = re.compile(r"[^@\s]{1,64}@[^@\s]+\.\w+")  # a person's, so never the name of a column
# What a database's client prints round its rows: a rule under the header, and their count.
_TRIM = r"[ +|]*--[-+|,;\t ]*|\(\d+ rows?( affected)?\)"
_Head = Sequence[tuple[int, list[str]]]  # the first rows, with their numbers


@dataclass(frozen=True)
class Rows:
    file: File
    lines: Iterator[Line]  # one for each row
    dialect: Dialect
    names: tuple[str, ...]  # none if the file is empty
    format: CsvFormat  # the settings that pin it
    header: str = ""  # its line


def read_csv(cursor: Connection, file: File, sample: str) -> Rows:
    csv, encoding = file.table.csv, file.encoding()
    file.pinned = None not in (csv.delimiter, csv.encoding, csv.quote, csv.skip)
    head = [text for _, text in islice(file.lines(encoding), HEAD) if text.strip()]
    dialect, lines = dialects.guess_dialect(cursor, file, head, sample), file.lines(encoding)
    escape = None if dialect.escape == dialect.quote else dialect.escape
    found = CsvFormat(dialect.delimiter, encoding, quote=dialect.quote, escape=escape)
    if isinstance(dialect, Aligned):
        return below_header(file, lines, dialect, found)
    rows = below_header(file, _joined(file, lines, dialect), dialect, found)
    # A writer of LF may leave a CR unquoted. That ends no line if the whole has just a row's cells.
    above, width = (rows.format.skip or 0) + (not csv.names), len(rows.names)
    file.is_row = lambda n, text: n > above and width > 1 and len(dialect.cells(text)) <= width
    rows = below_header(file, _joined(file, file.lines(encoding), dialect), dialect, found)
    return replace(rows, lines=_unjoined(file, rows))


def below_header(file: File, lines: Iterator[Line], dialect: Dialect, found: CsvFormat) -> Rows:
    """Without titles, empty rows, and the header where it comes again."""
    table = file.table
    blank = " \t\x1a" + (dialect.quote + dialect.delimiter) * (not isinstance(dialect, Aligned))
    lines = (line for line in lines if line[1].strip(blank))
    head = dict(islice(lines, HEAD))
    cells = [(n, dialect.cells(text)) for n, text in head.items() if not SEP_LINE.match(text)]
    cells = [(n, [cell.strip().replace(POINT, ".") for cell in row]) for n, row in cells]
    known = {
        *table.columns,
        *([fold(table.privacy_unit.column)] if isinstance(table.privacy_unit, Unit) else []),
    }
    number, names = _header(file, cells, known) if cells else (table.csv.skip or 0, ())
    names = table.csv.names or names
    header = head.get(number, file.above)
    below = [line for line in head.items() if line[0] > number]
    if isinstance(dialect, Aligned) and header and not table.csv.names:
        dialect = dialect.under(header, known, pinned=file.pinned)
        names = _names([name[0].strip('"') for name in dialect.header])
    trim = re.compile(f"{re.escape(header)}|{_TRIM}" if names[1:] else "(?!)").fullmatch
    rows = (line for line in chain(below, lines) if not trim(line[1]))
    return Rows(
        file, rows, dialect, names, replace(found, skip=number - (not table.csv.names)), header
    )


def _joined(file: File, lines: Iterator[Line], dialect: Dialect) -> Iterator[Line]:
    """Join the lines of a quoted cell. If its next quote ends no cell, the first began none."""
    quote, end, patterns = dialect.quote, dialect.delimiter, dialect.patterns
    begun: list[Line] = []
    for number, text in chain(lines, [(0, f"x{quote}\0")]):  # which ends what is still open
        if begun and not patterns["goes on"].fullmatch(quote + text + end):
            file.refuse_unless_pinned(begun[0][0], "opens a quote that is not closed")
            yield from begun
            begun = []
        rest = quote + text if begun else text
        if quote in rest and not isinstance(text, Run) and patterns["open"].fullmatch(rest + end):
            begun.append((number, text))
        elif begun:
            yield begun[0][0], "\n".join([*(part for _, part in begun), text])
            begun = []
        elif number:
            yield number, text
        file.in_quotes = bool(begun)


def _unjoined(file: File, rows: Rows) -> Iterator[Line]:
    """Two stray quotes look just like a cell that spans lines, but those lines look like rows."""
    stray = file.table.csv.stray_quotes
    for number, written in rows.lines:
        text = written.replace("\r", "\n") if "\r" in written else written
        if isinstance(text, Run) or "\n" not in text or stray is False or not _are_rows(text, rows):
            yield number, text
        elif stray:
            yield from (line for line in enumerate(text.split("\n"), number) if line[1].strip())
        else:
            problem = f"{file.at(number)} has a stray quote, or a cell whose lines look like rows"
            choices = [Setting("stray_quotes", True), Setting("stray_quotes", False)]
            raise AmbiguityError(file.table.place, problem, choices)


def _are_rows(text: str, rows: Rows) -> bool:
    """Whether all lines have a row's cells, or most have some of them."""
    width, cut, quote = len(rows.names), rows.dialect.cells, rows.dialect.quote
    lines = [line for line in text.split("\n") if line.strip()]
    if sum(1 < _reach(cut(line)) <= width for line in lines) > max(10, len(lines) / 2):
        return True
    if (prose := f"{rows.dialect.delimiter} ") not in "".join(text.split(quote)[::2]):
        lines = [line.replace(prose, " ") for line in lines]  # as in an address: it ends no cell
    cells = [cut(line) for line in lines]
    whole = [len(r) >= width >= _reach(r) and "".join(r) != quote for r in cells]
    short = [len(r) < width and _reach(r) > 1 for r in cells]
    return all(whole) or sum(whole) + sum(short) > max(3, len(lines) / 2)


def _header(file: File, head: _Head, known: set[str]) -> tuple[int, tuple[str, ...]]:
    """The number of the header's line, or else of the line above the rows, and its names.

    `known` has the names that the policy uses. Names are public, so no row is taken for them.
    """
    csv, rows = file.table.csv, [cells for _, cells in head]
    if csv.names:
        start = next((i for i, row in enumerate(rows) if 2 * len(row) > len(csv.names)), 0)
        is_row = list(map(fold, rows[start])) != list(map(fold, csv.names))
        return head[start][0] - is_row if csv.skip is None else csv.skip, ()
    width = dialects.commonest(map(_reach, rows))[0]
    named = [i for i, row in enumerate(rows) if known and known <= set(map(fold, row))]
    wide = (i for i, row in enumerate(rows) if 2 * sum(map(bool, row)) > width)
    wide = (i for i in wide if not _is_title(head[i:]))
    start = 0 if csv.skip is not None else next(chain(named, wide), 0)
    number, header = head[start]
    if csv.skip is None and not named and not _is_header(header, rows[start + 1 :]):
        choices = [Setting("skip", number - 1), Setting("names", _names([""] * width))]
        fix = f"If it is, write csv = {{ {choices[0]} }}. If the header is further down, skip the "
        fix += 'lines above it. If there is none, write csv = { names = ["id", ...] }.'
        problem = f"{file.at(number)} does not look like a header"
        raise AmbiguityError(file.table.place, problem, choices, fix)
    if file.pinned:  # no row may add a column
        unnamed = range(_reach(header) + 1, len(header) + 1)
        used = [_reach(header), *(n for n in unnamed if fold(_names(header[:n])[-1]) in known)]
    else:
        used = [_reach(row[: len(header)]) for row in rows[start:]]
    return number, _names(header[: max(used)])


def _is_title(head: _Head) -> bool:
    """Whether an empty line parts the first row from a header, with numbers all down a column."""
    if len(head) < 10 or head[1][0] == head[0][0] + 1:  # among fewer, words may be chance
        return False
    _, header, *rows = (cells for _, cells in head)
    is_named = _is_header(header, rows) and not any(re.fullmatch(MISSING, c) for c in header)
    return is_named and any(all(map(NUMERIC.fullmatch, c)) for c in zip(*rows, strict=False))


def _is_header(header: list[str], below: list[list[str]]) -> bool:
    below = [row for row in below if row != header]
    recurs = any(a and a == b for row in below for a, b in zip(header, row, strict=False))
    # A title or a heading over several columns has gaps where the header under it has none.
    under = below[0] if below and not has_numbers(below[0]) else []
    has_gaps = sum(map(bool, header[1:])) < sum(map(bool, under[1:]))
    return not (has_numbers(header) or recurs or has_gaps or any(map(EMAIL.fullmatch, header)))


def _names(header: list[str]) -> tuple[str, ...]:
    """As DuckDB names columns, empty and repeated names too."""
    names: dict[str, str] = {}
    for index, cell in enumerate(header):
        name = cell or f"column{index:0{len(str(len(header) - 1))}}"
        name = next(n for i in count() if fold(n := f"{name}_{i}" if i else name) not in names)
        names[fold(name)] = name
    return tuple(names.values())


def _reach(row: list[str]) -> int:
    """The number of cells up to the last that holds anything."""
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)
