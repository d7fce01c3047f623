"""Read CSV files so that no row can make a query fail, or change how another is read.

DuckDB's reader only finds the lines, and SQL cuts each into cells. Left to itself, the reader
lets one stray quote swallow the rows below it. A file whose rows are not lines of UTF-8 is read
from a private copy in which they are.
"""

import codecs
import glob
import gzip
import re
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from sqlglot import exp

from dpsql.engines.csv_types import readers
from dpsql.engines.embedded import Connection
from dpsql.errors import PolicyError
from dpsql.policy.csv import SEP_LINE, Dialect, Line, find_header, guess_dialect
from dpsql.policy.model import Nobody, Table, Unit
from dpsql.sql.trees import Expr, column, literal, named, select, template, to_sql
from dpsql.sql.types import fold

_HEAD = 100  # lines that the dialect and the header are guessed from
_MAX_LINE = 2_000_000  # bytes
_BREAK = "\ufdd0"  # a line break inside a cell, in a copy; Unicode keeps it for such uses

_LINES = """
    SELECT line FROM read_csv($files, columns = {line: 'VARCHAR'}, skip = $skip, header = false,
        auto_detect = false, hive_partitioning = false, delim = $never, quote = '', escape = '',
        new_line = '\\n', max_line_size = $longest, strict_mode = false, ignore_errors = true)
    WHERE ltrim(line, $blank) <> '' AND line <> $header
"""
# The first two ways give what the third does, many times faster.
_CELLS = """
    CASE WHEN NOT contains(line, $quote) THEN string_split(line, $delimiter)
         WHEN regexp_full_match(line, $simple) THEN string_split(line, $delimiter)
         ELSE regexp_extract_all(replace(line, $break_, chr(10)) || $delimiter, $cell, 1, 's') END
"""
_TEXT = """
    CASE WHEN trim($cell) LIKE $quoted
         THEN nullif(replace(array_slice(trim($cell), 2, -2), $escaped, $quote), '')
         ELSE nullif(trim($cell), '') END
"""
_OVERFLOWS = """
    CASE WHEN len(cells) <= $n THEN false
         ELSE trim(array_to_string(list_slice(cells, $n + 1, -1), ''), $blank) <> '' END
"""


@dataclass(frozen=True)
class _Layout:
    """How a file is written. Files that are written alike are read together."""

    encoding: str
    in_place: bool  # whether DuckDB can decode it
    dialect: Dialect
    skip: int  # lines above the first row
    header: str  # which may come again where files were joined
    names: tuple[str, ...]
    sample: list[list[str]] = field(compare=False)  # the first rows


def scan_csv(
    cursor: Connection, table: Table, files: list[str], pinned: dict[str, str]
) -> exp.Select:
    """The query that reads a table's files. `pinned` has declared types by folded column name."""
    groups: dict[_Layout, list[str]] = {}
    try:
        for path in files:
            if layout := _layout(table, path):
                groups.setdefault(layout, []).append(path)
        rows = {layout: _open(cursor, table, layout, paths) for layout, paths in groups.items()}
    except (EOFError, zlib.error):
        raise OSError from None  # a damaged .gz, which is reported as any unreadable file is
    if (first := next(iter(groups), None)) is None:
        fix = "Give it a header, or correct `skip`." if table.csv.skip else "Give it a header."
        raise table.place.at("source").error(f"`{table.source}` is empty", fix)
    for layout, paths in groups.items():
        if set(map(fold, layout.names)) != set(map(fold, first.names)):
            problem = f"{groups[first][0]} and {paths[0]} differ in columns"
            raise table.place.at("source").error(problem, "Give them the same ones, in any order.")
    texts = _union([_texts(rows[layout], layout, first.names) for layout in groups]).subquery()
    sample = {n: [c for r in first.sample for c in r[i : i + 1]] for i, n in enumerate(first.names)}
    values = readers(cursor, table, texts, sample, pinned, first.dialect.delimiter)
    return select([exp.alias_(v, name, quoted=True) for name, v in values.items()], texts)


def _layout(table: Table, path: str) -> _Layout | None:
    csv, place = table.csv, table.place.at("csv")
    encoding = csv.encoding or _guess_encoding(table, path)
    in_place = codecs.lookup(encoding).name == "utf-8" and (not csv.encoding or _is_utf8(path))
    dialect = guess_dialect(list(islice(_lines(table, path, encoding), _HEAD)), csv, place, path)
    filled = (row for row in _records(table, path, encoding, dialect) if any(dialect.cells(row[1])))
    head = dict(islice((row for row in filled if not SEP_LINE.match(row[1])), _HEAD))
    if not head and not csv.names:
        return None
    known = {*table.columns, *([fold(table.whose.column)] if isinstance(table.whose, Unit) else [])}
    cells = [(n, dialect.cells(text.replace(_BREAK, "\n"))) for n, text in head.items()]
    skip, names = find_header(cells, csv, known, place, path)
    header = head.get(skip, "") if len(names) > 1 else ""
    sample = [row for n, row in cells if n > skip and head[n] != header]
    return _Layout(encoding, in_place, dialect, skip, header, names, sample)


def _open(cursor: Connection, table: Table, layout: _Layout, paths: list[str]) -> exp.Select:
    """Each `line` and its `cells`. Refuses a row that would be lost, or be taken for a person."""

    def records(path: str) -> Iterator[Line]:
        found = _records(table, path, layout.encoding, layout.dialect)
        return (record for record in found if record[0] > layout.skip)

    rows = _rows(paths, layout.skip, layout)
    if not layout.in_place or any(map(layout.dialect.unclosed, _odd(cursor, rows, layout.dialect))):
        rows = _rows([_copy(cursor, chain.from_iterable(map(records, paths)))], 0, layout)
    for line in _where(cursor, rows, _overflows(layout)):
        for path, number in ((p, n) for p in paths for n, text in records(p) if text == line):
            problem = f"has more cells than the {len(layout.names)} that have names"
            raise _malformed(table, path, number, problem)
    total = f'(?i)^[ "]*(grand )?totals?:?[ "]*{layout.dialect.separator}'
    totals = _where(cursor, rows, template("regexp_matches(line, $total)", total=total))
    if not isinstance(table.whose, Nobody) and 0 < len(found := list(totals)) <= len(paths):
        for path in paths:
            number, text = max((r for r in records(path) if r[1].strip()), default=(0, ""))
            if text in found:
                fix = "Remove it, or move it up if it is a person's row."
                raise table.place.at("source").error(f"line {number} of {path} is a total", fix)
    return rows


def _guess_encoding(table: Table, path: str) -> str:
    start = next(_chunks(path), b"")
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        fix = "Save or unpack it as CSV."
        raise table.place.at("source").error(f"{path} is a workbook or an archive", fix)
    if b"\0" in start[:2]:
        return "utf-16-be" if start[0] == 0 else "utf-16-le"
    if _is_utf8(path):
        return "utf-8"
    # Western text has no valid UTF-8 in it, no long run of accented letters, and no unused byte.
    foreign = re.compile(rb"[\x80-\xff]{4}|[\x81\x8d\x8f\x90\x9d]")
    if all(c.decode(errors="ignore").isascii() and not foreign.search(c) for c in _chunks(path)):
        return "cp1252"
    number = next((n for n, text in _lines(table, path, "utf-8") if "\ufffd" in text), 1)
    problem = f"line {number} of {path} is not UTF-8, and the file is not Windows-1252"
    fix = 'Name its encoding, or write csv = { encoding = "utf-8" } to read bad bytes as \ufffd.'
    raise table.place.at("csv", "encoding").error(problem, fix)


def _is_utf8(path: str) -> bool:
    try:
        return all(codecs.iterdecode(_chunks(path), "utf-8"))
    except UnicodeDecodeError:
        return False


def _chunks(path: str) -> Iterator[bytes]:
    with (gzip.open if path.endswith(".gz") else open)(path, "rb") as stream:
        yield from iter(lambda: stream.read(1 << 20), b"")


def _lines(table: Table, path: str, encoding: str) -> Iterator[Line]:
    opener: Any = gzip.open if path.endswith(".gz") else open
    with opener(path, "rt", encoding=encoding, errors="replace") as stream:
        for number, text in enumerate(stream, 1):
            if number > (table.csv.skip or 0):
                yield number, text.rstrip("\n").lstrip("\ufeff")


def _records(table: Table, path: str, encoding: str, dialect: Dialect) -> Iterator[Line]:
    """Each row as one line, with the number of the last line that it takes in the file."""
    lines, quote = _lines(table, path, encoding), dialect.quote
    closes = re.compile(f"{dialect.quoted}(?:{dialect.separator}|$)")
    for number, text in lines:
        first, parts = number, [text]
        while dialect.unclosed(text):
            number, more = next(lines, (0, ""))
            text = quote + more
            if not number or not (closes.match(text) or re.fullmatch(dialect.opened, text)):
                raise _malformed(table, path, first, "opens a quote that is not closed")
            parts.append(more)
        yield number, _BREAK.join(parts)


def _copy(cursor: Connection, records: Iterator[Line]) -> str:
    """Write rows into the engine's own folder, which is private and goes when the engine does."""
    [(folder,)] = cursor.execute("SELECT current_setting('temp_directory')").fetchall()
    handle, path = tempfile.mkstemp(".csv", dir=folder)
    with open(handle, "w", encoding="utf-8", errors="replace", newline="\n") as copy:
        copy.writelines(f"{text}\n" for _, text in records)
    return path


def _rows(paths: list[str], skip: int, layout: _Layout) -> exp.Select:
    dialect = layout.dialect
    quote, delimiter, separator = dialect.quote, dialect.delimiter, dialect.separator
    lines = template(
        _LINES,
        files=exp.array(*(literal(glob.escape(path)) for path in paths)),
        skip=skip,
        never="\x1f\x1e",
        longest=_MAX_LINE,
        blank=f" \t\x1a{quote}{delimiter}",
        header=layout.header,
    )
    plain = f"[^{quote}{separator}]*"
    cell = rf" *{quote}[^{quote}{separator}{_BREAK}\\]*{quote} *|{plain}"
    cells = template(
        _CELLS,
        quote=quote,
        delimiter=delimiter,
        simple=f"(?:{cell})(?:{separator}(?:{cell}))*",
        break_=_BREAK,
        cell=dialect.cell,
    )
    return select([column("line"), named(cells, "cells")], exp.Subquery(this=lines))


def _odd(cursor: Connection, rows: exp.Select, dialect: Dialect) -> Iterator[str]:
    """The lines that have a quote out of place."""
    cell = f"(?:{dialect.quoted}|[^{dialect.quote}{dialect.separator}]*)"
    whole = f"{cell}(?:{dialect.separator}{cell})*"
    odd = "contains(line, $quote) AND NOT regexp_full_match(line, $whole)"
    return _where(cursor, rows, template(odd, quote=dialect.quote, whole=whole))


def _where(cursor: Connection, rows: exp.Select, condition: Expr) -> Iterator[str]:
    found = cursor.execute(to_sql(select([column("line")], rows.subquery()).where(condition)))
    return (line for (line,) in iter(found.fetchone, None))


def _overflows(layout: _Layout) -> Expr:
    return template(_OVERFLOWS, n=len(layout.names), blank=f" \t{layout.dialect.quote}")


def _texts(rows: exp.Select, layout: _Layout, names: tuple[str, ...]) -> exp.Select:
    """The text of each cell, NULL where it is empty, as columns c0, c1 and so on."""
    places = {fold(name): index for index, name in enumerate(layout.names, 1)}
    quote, items = layout.dialect.quote, []
    marks = {"quote": quote, "quoted": f"{quote}%{quote}", "escaped": layout.dialect.escape + quote}
    for index, name in enumerate(names):
        cell = template("list_extract(cells, $place)", place=places[fold(name)])
        items.append(named(template(_TEXT, cell=cell, **marks), f"c{index}"))
    return select(items, rows.subquery()).where(exp.Not(this=_overflows(layout)), copy=False)


def _union(queries: list[exp.Select]) -> exp.Query:
    """A balanced tree, as there may be more layouts than a tree may be deep."""
    if len(queries) == 1:
        return queries[0]
    half = len(queries) // 2
    left, right = (exp.Subquery(this=_union(part)) for part in (queries[:half], queries[half:]))
    return exp.Union(this=left, expression=right, distinct=False)


def _malformed(table: Table, path: str, number: int, problem: str) -> PolicyError:
    fix = "Correct the line. If the file is whole, set `delimiter`, `skip` or `names` to fit it."
    return table.place.at("csv").error(f"line {number} of {path} {problem}", fix)
