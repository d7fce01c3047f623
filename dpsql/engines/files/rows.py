"""Have DuckDB read the cells of a table's files, as text.

Left to itself, its reader lets one stray quote swallow the rows below it, and numbers no lines. So
it reads a copy in which each row is well formed and says where it came from.
"""

import fnmatch
import glob
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from dpsql.engines.embedded import Connection, fetch
from dpsql.engines.files.csv import Rows
from dpsql.engines.files.dialect import Dialect
from dpsql.engines.files.values import constant, quoted
from dpsql.sql.types import fold

MAX_LINE = 2_000_000  # bytes
_TOTAL = re.compile("(?i)(grand )?totals?:?")
_END = "\x1f"  # of a cell, in the copy


def read_cells(cursor: Connection, copy: str, width: int) -> str:
    """The SQL of the rows: their `file`, line `number` and `place` among its rows, and c0, c1..."""
    columns = dict.fromkeys(("file", "number", "place"), "BIGINT")
    columns |= {f"c{i}": "VARCHAR" for i in range(width)}
    query = f"""FROM read_csv({constant(glob.escape(copy))}, columns = {columns}, delim = '{_END}',
        quote = '"', escape = '"', new_line = '\\n', header = false, auto_detect = false,
        hive_partitioning = false, parallel = false, max_line_size = {MAX_LINE + 100})"""
    fetch(cursor, f"COPY ({query}) TO {constant(copy + '.parquet')}")
    return f"read_parquet({constant(glob.escape(copy) + '.parquet')}, hive_partitioning = false)"


def copied(index: int, rows: Rows, names: Sequence[str], types: Mapping[str, str]) -> Iterator[str]:
    """Each row for the copy. Only that row and the policy decide what becomes of it."""
    file, dialect, csv = rows.file, rows.dialect, rows.file.table.csv
    places = {fold(name): place for place, name in enumerate(rows.names)}
    order = [places[fold(name)] for name in names]
    # A plain line needs only its delimiters changed, which is many times quicker than the rest.
    end = re.escape(dialect.delimiter)
    cell = rf'(?:(?!\s)[^{end}"{_END}\ufffd]++(?<!\s)|"[^{end}"{_END}\ufffd]*+")?'
    plain = re.compile(rf"(?!\W*(?i:grand|total)){cell}(?:{end}{cell}){{{len(names) - 1}}}")
    is_usual = (
        dialect == Dialect(dialect.delimiter) and order == sorted(order) and not csv.subtotals
    )
    labels = re.compile("|".join(fnmatch.translate(x) for x in csv.subtotals or () if x) or "(?!)")
    is_typed = types.get(fold(rows.names[0]), "VARCHAR") != "VARCHAR"
    held = deque(islice(rows.lines, csv.footer or 0))
    for line in rows.lines:
        held.append(line)
        (number, text), file.length = held.popleft(), file.length + 1
        start = f"{index}{_END}{number}{_END}{file.length}{_END}"
        if is_usual and len(text) < MAX_LINE // 4 and plain.fullmatch(text):
            yield f"{start}{text.replace(dialect.delimiter, _END)}\n"
            continue
        cells = dialect.cells(text)
        padded = cells + [""] * len(names)
        written = _END.join(quoted(padded[place]) for place in order)
        if any(map(labels.match, cells)) or (not padded[0] and "" in (csv.subtotals or ())):
            continue
        if any(cell.strip(dialect.quote + " ") for cell in cells[len(names) :]):
            file.refuse_unless_pinned(number, f"has more cells than the {len(names)} with names")
            file.note(number, f"has more cells than the {len(names)} with names, and is left out")
        elif len(written.encode(errors="replace")) > MAX_LINE:
            file.note(number, "is over 2 MB long, and is left out")
        elif file.pinned and file.has_totals and is_typed and _TOTAL.fullmatch(padded[0].strip()):
            file.note(number, "is a total, and is left out")
        else:
            if len(cells) < len(names):
                file.note(number, "has too few cells, and is padded with NULL")
            if dialect.has_stray_quote(text):
                file.note(number, "has a quote out of place, which is read as text")
            if "\ufffd" in text and rows.format.encoding:
                file.note(number, "has bytes that are not in its encoding, which are read as �")
            yield f"{start}{written}\n"
