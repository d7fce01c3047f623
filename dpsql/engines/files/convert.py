"""Convert text files, JSON Lines and workbooks into Parquet, once.

Left to itself, DuckDB's reader lets one stray quote swallow the rows below it. So it reads a copy
in which each row is well formed and has its line's number.
"""

import fnmatch
import glob
import re
import uuid
import zlib
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from tempfile import TemporaryDirectory

from dpsql.engines.embedded import Connection, fetch
from dpsql.engines.files.csv import HEAD, Rows, read_csv
from dpsql.engines.files.dialect import Aligned
from dpsql.engines.files.faults import FIRST, Fault, Faults
from dpsql.engines.files.guess import Column, guess_cells
from dpsql.engines.files.json_lines import JSON, read_json_lines
from dpsql.engines.files.scan import Scan
from dpsql.engines.files.text import TOTAL, File
from dpsql.engines.files.values import Reading, alike, constant, quoted, stacked, typed
from dpsql.engines.files.workbook import is_workbook, read_workbook
from dpsql.policy.csv import CsvFormat
from dpsql.policy.model import Nobody, Table
from dpsql.policy.schema import require_column
from dpsql.sql.trees import column, named, select, template, try_cast
from dpsql.sql.types import fold

MAX_LINE = 2_000_000  # bytes
_END = "\x1f"  # of a cell, in the copy
_AS_TEXT = ("HUGEINT", "UHUGEINT", "INTERVAL")  # Parquet would round them
_KEPT = ("BIGINT", "DOUBLE", "VARCHAR", "DATE", "BOOLEAN")  # which need no cast when they are read


@dataclass(frozen=True)
class Converted:
    path: str  # of the Parquet file
    types: dict[str, str]  # by column name
    format: CsvFormat  # this and the rest are as in `Scan`
    guessed_settings: tuple[str, ...]
    guessed_types: tuple[str, ...]
    faults: tuple[Faults, ...]
    padded: tuple[str, ...]

    def scan(self) -> Scan:
        rows = template(
            "FROM read_parquet($p, hive_partitioning = false)", p=glob.escape(self.path)
        )
        items = [
            column(n) if t in _KEPT else named(try_cast(column(n), t), n, quoted=True)
            for n, t in self.types.items()
        ]
        query = select(items, rows.args["from_"].this)
        guessed = self.guessed_settings, self.guessed_types, self.padded
        return Scan(query, lambda *_: self.faults, self.format, *guessed)


def convert(
    cursor: Connection, table: Table, paths: Sequence[str], folder: str, types: Mapping[str, str]
) -> Converted:
    """Write one new file into the private `folder`. `types` are settled, by folded name."""
    files, path = [File(table, each) for each in paths], f"{folder}/{uuid.uuid4().hex}.parquet"
    with TemporaryDirectory(dir=folder) as scratch:
        try:
            names, formats = _copy(cursor, files, scratch, types)
        except (EOFError, zlib.error):
            raise OSError from None  # a damaged .gz, which is reported as any unreadable file is
        cells = (
            f"read_parquet({constant(glob.escape(scratch) + '/cells')}, hive_partitioning = false)"
        )
        sample = fetch(cursor, f"FROM {cells} LIMIT {HEAD}")
        columns = [
            Column(table, i, n, {row[i + 3] for row in sample}, types.get(fold(n)))
            for i, n in enumerate(names)
        ]
        # A workbook's text is taken as that between semicolons is.
        delimiter = ";" if formats[0].sheet else formats[0].delimiter or ","
        guesses = guess_cells(cursor, columns, cells, delimiter, pinned=files[0].pinned)
        laid = [s for f in formats for s in f.settings() if getattr(table.csv, s.key) is None]
        differ = {s.key for s in laid if any(getattr(f, s.key) != s.value for f in formats)}
        differ |= {"quote", "escape"} if differ & {"quote", "escape"} else set()
        found = table.csv.having(*(s for s in laid if s.key not in differ), *guesses)
        readings = [c.reading(found) for c in columns]
        if _has_totals(files[0]) and table.csv.find_totals is not False:
            from dpsql.engines.files.totals import refuse_totals  # which loads NumPy

            for index, file in enumerate(files):
                refuse_totals(cursor, file, f"(FROM {cells} WHERE file = {index})", readings)
        faults = [faults for file in files for faults in file.faults.values()]
        said = [r for c, r in zip(columns, readings, strict=True) if c.declared or c.implied]
        faults += _unfit(cursor, cells, said, names, paths)
        items = (
            f"v{c.place}{'::VARCHAR' * (c.type in _AS_TEXT)} AS {quoted(c.name)}" for c in columns
        )
        fetch(
            cursor,
            f"COPY (SELECT {', '.join(items)} FROM {typed(readings, cells)}) TO {constant(path)}",
        )
    keys = tuple(dict.fromkeys(setting.key for setting in (*laid, *guesses)))
    guessed = tuple(c.name for c in columns if not c.declared)
    padded = tuple(fold(c.name) for c in columns if c.type == "VARCHAR" and c.all("digits"))
    return Converted(
        path, {c.name: c.type for c in columns}, found, keys, guessed, tuple(faults), padded
    )


def _has_totals(file: File) -> bool:
    return not isinstance(file.table.whose, Nobody) and not file.path.lower().endswith(JSON)


def _copy(
    cursor: Connection, files: Sequence[File], scratch: str, types: Mapping[str, str]
) -> tuple[tuple[str, ...], list[CsvFormat]]:
    """Write all cells as text to `scratch`/cells. Return their names, and each file's format."""
    table, names, formats = files[0].table, tuple[str, ...](), list[CsvFormat]()
    source = table.place.at("source")
    if (
        len(kinds := {(f.path.lower().endswith(JSON), is_workbook(f.path)): f.path for f in files})
        > 1
    ):
        raise source.error(
            f"{' and '.join(kinds.values())} are different kinds of file",
            "Write a glob that matches one kind.",
        )
    [(is_json, is_book)] = kinds
    each = (read_workbook(f) if is_book else read_csv(cursor, f, scratch) for f in files)
    with open(f"{scratch}/rows", "w", encoding="utf-8", errors="replace", newline="") as copy:
        for index, rows in enumerate(read_json_lines(files) if is_json else each):
            if rows.names:
                names, formats = names or rows.names, [*formats, rows.format]
                if set(map(fold, rows.names)) != set(map(fold, names)):
                    problem = f"{files[index].path} and the files before it differ in columns"
                    raise source.error(problem, "Give them the same ones, in any order.")
                copy.writelines(_well_formed(index, files[index], rows, names, types))
    if not names:
        fix = "Correct `skip`." if table.csv.skip else "Give it a header, or `names` under `csv`."
        raise source.error(f"`{table.source}` is empty", fix)
    for own in table.csv.columns:
        require_column(own.column or "", names, table.place.at("csv", "columns"))
    columns = dict.fromkeys(("file", "number", "place"), "BIGINT")
    columns |= {f"c{i}": "VARCHAR" for i in range(len(names))}
    fetch(
        cursor,
        f"""COPY (FROM read_csv({constant(glob.escape(scratch) + "/rows")}, columns = {columns},
        delim = '{_END}', quote = '"', escape = '"', new_line = '\\n', header = false,
        auto_detect = false, hive_partitioning = false, max_line_size = {MAX_LINE + 100},
        parallel = false)) TO {constant(scratch + "/cells")} (FORMAT parquet)""",
    )
    return names, formats


def _well_formed(
    index: int, file: File, rows: Rows, names: Sequence[str], types: Mapping[str, str]
) -> Iterator[str]:
    """Each row for the copy. Only that row and the policy decide what becomes of it."""
    csv, dialect, width = file.table.csv, rows.dialect, len(names)
    order = list(
        map({fold(name): i for i, name in enumerate(rows.names)}.__getitem__, map(fold, names))
    )
    other = f'[^{re.escape(dialect.delimiter + dialect.quote)}"\\\\{_END}\ufffd]'
    cell = rf'(?:(?!\s){other}*+(?<!\s)|"{other}*+")' if dialect.quote == '"' else "(?!)"
    plain = re.compile(
        rf"(?!\W*(?i:grand|total)){cell}(?:{re.escape(dialect.delimiter)}{cell}){{{width - 1}}}"
    )
    is_quick = order == sorted(order) and not csv.subtotals and not isinstance(dialect, Aligned)
    labels = re.compile("|".join(fnmatch.translate(x) for x in csv.subtotals or () if x) or "(?!)")
    is_labelled = (
        file.pinned and _has_totals(file) and types.get(fold(rows.names[0]), "VARCHAR") != "VARCHAR"
    )
    held = deque(line for _, line in zip(range(csv.footer or 0), rows.lines, strict=False))
    for line in rows.lines:
        held.append(line)
        (number, text), file.length = held.popleft(), file.length + 1
        start = f"{index}{_END}{number}{_END}{file.length}{_END}"
        if is_quick and len(text) < MAX_LINE // 4 and plain.fullmatch(text):
            yield f"{start}{text.replace(dialect.delimiter, _END)}\n"
            continue
        cells = dialect.cells(text)
        padded = cells + [""] * width
        written = _END.join(quoted(padded[i]) for i in order)
        if any(map(labels.match, cells)) or ("" in (csv.subtotals or ()) and not padded[0]):
            continue
        if any(cell.strip(dialect.quote + " ") for cell in cells[width:]):
            file.refuse_unless_pinned(
                number, problem := f"has more cells than the {width} with names"
            )
        elif len(written.encode(errors="replace")) > MAX_LINE:
            problem = "is over 2 MB long"
        elif is_labelled and TOTAL.fullmatch(padded[0].strip()):
            problem = "is a total"
        else:
            if len(cells) < width:
                file.note(number, "has too few cells, and is padded with NULL")
            if dialect.has_stray_quote(text):
                file.note(number, "has a quote out of place, which is read as text")
            if "\ufffd" in text and rows.format.encoding:
                file.note(
                    number, "has bytes that are not in its encoding, which are read as \ufffd"
                )
            yield f"{start}{written}\n"
            continue
        file.note(number, f"{problem}, and is left out")


def _unfit(
    cursor: Connection,
    cells: str,
    readings: Sequence[Reading],
    names: Sequence[str],
    paths: Sequence[str],
) -> Iterator[Faults]:
    found = []
    for reading, places in alike(r for r in readings if r.type != "VARCHAR").items():
        found += fetch(
            cursor,
            f"""SELECT i, count(*), min((file, number, {reading.cause()}), {FIRST})
            FROM {stacked(places, reading.markers, cells)} WHERE {reading.is_unfit()} GROUP BY i""",
        )
    for place, count, first in sorted(found):
        yield Faults(names[place], count, tuple(Fault(paths[f], n, why) for f, n, why in first))
