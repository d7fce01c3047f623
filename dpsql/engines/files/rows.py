"""Have DuckDB read the cells of a file, as text.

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
from dpsql.engines.files.dialect import DELIMITERS, Dialect
from dpsql.engines.files.text import MAX_LINE, Run
from dpsql.engines.files.values import constant, quoted
from dpsql.sql.types import fold

_TOTAL = re.compile("(?i)(grand )?totals?:?")


def save_cells(
    cursor: Connection, rows: Rows, names: Sequence[str], types: Mapping[str, str], path: str
) -> None:
    """Write the cells to Parquet as c0, c1..., in the order of `names`."""
    end = rows.dialect.delimiter if rows.dialect.delimiter in DELIMITERS else ","
    with open(f"{path}.csv", "w", encoding="utf-8", errors="replace", newline="") as copy:
        kept = 0
        for number, place, text in _repaired(rows, end, types):
            start = f"{number - kept}{end}{place - kept}{end}"  # the same all through a run
            kept += 1 + text.count("\n") if isinstance(text, Run) else 1
            text = text.replace("\n", f"\n{start}") if isinstance(text, Run) else text
            copy.write(f"{start}{text}\n")
    places = {fold(name): f"c{place}" for place, name in enumerate(names)}
    columns = {"line_offset": "BIGINT", "row_offset": "BIGINT"}
    columns |= {places[fold(name)]: "VARCHAR" for name in rows.names}
    query = f"""FROM read_csv({constant(glob.escape(path) + ".csv")}, columns = {columns},
        delim = '{end}', quote = '"', escape = '"', new_line = '\\n', header = false,
        auto_detect = false, hive_partitioning = false, parallel = false,
        max_line_size = {MAX_LINE + 100})"""
    fetch(cursor, f"COPY ({query}) TO {constant(path)} (FORMAT parquet)")


def saved_cells(paths: Sequence[str]) -> str:
    """The SQL of those rows, with their `file`, line `number` and `place` among its rows."""
    listed = ", ".join(constant(glob.escape(path)) for path in paths)
    return f"""(SELECT file_index AS file, file_row_number + line_offset AS number,
        file_row_number + row_offset AS place, COLUMNS('^c')
        FROM read_parquet([{listed}], hive_partitioning = false))"""


def _repaired(rows: Rows, end: str, types: Mapping[str, str]) -> Iterator[tuple[int, int, str]]:
    """Each row with its line and place. Only that row and the policy decide what becomes of it."""
    file, dialect, csv, width = rows.file, rows.dialect, rows.file.table.csv, len(rows.names)
    plain = _plain(rows) if dialect == Dialect(end) and not csv.subtotals else None
    file.plain = None if csv.footer else plain
    labels = re.compile("|".join(fnmatch.translate(x) for x in csv.subtotals or () if x) or "(?!)")
    is_typed = types.get(fold(rows.names[0]), "VARCHAR") != "VARCHAR"
    held = deque(islice(rows.lines, csv.footer or 0))
    for line in rows.lines:
        held.append(line)
        (number, text), place = held.popleft(), file.length + 1
        file.length += 1 + text.count("\n") if isinstance(text, Run) else 1
        is_short = len(text) < MAX_LINE // 4
        if isinstance(text, Run) or (plain and is_short and plain.fullmatch(f"{text}\n")):
            yield number, place, text
            continue
        cells = dialect.cells(text)
        padded = cells + [""] * (width - len(cells))
        written = end.join(map(quoted, padded[:width]))
        if any(map(labels.match, cells)) or (not padded[0] and "" in (csv.subtotals or ())):
            continue
        if any(cell.strip(dialect.quote + " ") for cell in cells[width:]):
            file.refuse_unless_pinned(number, f"has more cells than the {width} with names")
            file.note(number, f"has more cells than the {width} with names, and is left out")
        elif len(written.encode(errors="replace")) > MAX_LINE:
            file.note(number, "is over 2 MB long, and is left out")
        elif file.pinned and file.is_private and is_typed and _TOTAL.fullmatch(padded[0].strip()):
            file.note(number, "is a total, and is left out")
        else:
            if len(cells) < width:
                file.note(number, "has too few cells, and is padded with NULL")
            if dialect.has_stray_quote(text):
                file.note(number, "has a quote out of place, which is read as text")
            if "\ufffd" in text and rows.format.encoding:
                file.note(number, "has bytes that are not in its encoding, which are read as �")
            yield number, place, written


def _plain(rows: Rows) -> re.Pattern[str]:
    """Matches lines that are each a row with nothing to repair, leave out or note."""
    end = re.escape(rows.dialect.delimiter)
    cell = rf'(?:(?!\s)[^{end}"\r\n\ufffd]++(?<!\s)|(?:"[^"\r\n\ufffd]*+")++)?+'
    suspect = rf"\ufeff|[^\w\n]*+(?:\n|(?i:grand|total))|{re.escape(rows.header)}\n"
    return re.compile(rf"(?:(?!{suspect}){cell}(?:{end}{cell}){{{len(rows.names) - 1}}}\n)++")
