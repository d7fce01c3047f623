"""A table whose cells come as text: from its files to typed columns, and to what does not fit."""

import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

from sqlglot import exp

from dpsql.engines.embedded import Connection, fetch
from dpsql.engines.files.csv import Layout, last_row, open_rows
from dpsql.engines.files.faults import Fault, Faults, find_faults
from dpsql.engines.files.guess import guess_cells, markers
from dpsql.engines.files.scan import Scan, union
from dpsql.engines.files.survey import Column
from dpsql.engines.files.text import (
    MAX_LINE,
    TextFile,
    may_have_long_line,
    private_copy,
    scan_lines,
)
from dpsql.engines.files.values import Conversion
from dpsql.policy.csv import Setting
from dpsql.policy.model import Table
from dpsql.policy.schema import require_column
from dpsql.sql.trees import Expr, call, column, literal, named, select, template
from dpsql.sql.types import fold

Opener = Callable[[Connection, Table, Sequence[str]], Iterator[tuple[TextFile, Layout | None]]]

_NUMBERED = """
    SELECT CAST(substr(line, 1, 12) AS BIGINT) AS file,
           CAST(substr(line, 13, 12) AS BIGINT) AS number, substr(line, 25) AS line FROM (SELECT 1)
"""


@dataclass(frozen=True)
class _Part:
    """Files that are written alike."""

    table: Table
    layout: Layout
    files: Sequence[TextFile]
    names: Sequence[str]  # the table's, in its order
    pinned: Mapping[str, str]

    def texts(self, rows: exp.Select, *more: Expr) -> exp.Select:
        """The text of each cell as c0, c1..., and whether it is stored as a number as n0, n1..."""
        items = [named(self.layout.text(name), f"c{i}") for i, name in enumerate(self.names)]
        for index, name in enumerate(self.names if self.files[0].is_copy else ()):
            bare = template("NOT starts_with($cell, '\"')", cell=self.layout.cell(name))
            items.append(named(bare, f"n{index}"))
        query = select([*items, *more], rows.subquery())
        return query.where(*(exp.Not(this=test) for test in self.left_out().values()), copy=False)

    def left_out(self) -> dict[str, Expr]:
        layout = self.layout
        tests = {f"has more cells than the {len(layout.names)} with names": layout.overflows()}
        if layout.pinned and self.pinned.get(fold(layout.names[0]), "VARCHAR") != "VARCHAR":
            tests["is a total"] = layout.is_total(self.table)
        return tests


def scan_cells(
    cursor: Connection,
    table: Table,
    paths: Sequence[str],
    opener: Opener,
    pinned: Mapping[str, str],
) -> Scan:
    """`pinned` has the types that are settled, by folded column name."""
    try:
        groups = _groups(cursor, table, paths, opener)
        first = next(iter(groups))
        parts = [
            _Part(table, layout, files, first.names, pinned) for layout, files in groups.items()
        ]
        each = [part.texts(open_rows(cursor, table, part.layout, part.files)) for part in parts]
    except (EOFError, zlib.error):
        raise OSError from None  # a damaged .gz, which is reported as any unreadable file is
    for own in table.csv.columns:
        require_column(own.column or "", first.names, table.place.at("csv", "columns"))
    texts = union(each).subquery()
    columns = [
        Column(
            table,
            name,
            column(f"c{index}"),
            column(f"n{index}") if parts[0].files[0].is_copy else None,
            [cell for row in first.sample for cell in row[index : index + 1]],
            pinned.get(fold(name)),
        )
        for index, name in enumerate(first.names)
    ]
    # A workbook has no commas between cells, so its text is taken as that between semicolons is.
    delimiter = ";" if first.format.sheet else first.dialect.delimiter
    types, guesses = guess_cells(cursor, columns, texts, delimiter, trusting=first.pinned)
    agreed, guessed = _layout_guesses(table, list(groups))
    found = table.csv.having(*agreed, *guesses)
    conversions = {}
    for c in columns:  # from the format alone, so that a policy which has it reads the same
        own_format = replace(found.of(c.name), missing=markers(table, found, c.name))
        conversions[c.name] = Conversion(types[c.name], own_format, c.text, c.is_number)
    return Scan(
        select([named(c.value(), name, quoted=True) for name, c in conversions.items()], texts),
        partial(_faults, parts, conversions),
        found,
        tuple(dict.fromkeys([*guessed, *(setting.key for setting in guesses)])),
        tuple(c.name for c in columns if not c.declared_type),
    )


def _groups(
    cursor: Connection, table: Table, paths: Sequence[str], opener: Opener
) -> dict[Layout, list[TextFile]]:
    groups: dict[Layout, list[TextFile]] = {}
    for file, layout in opener(cursor, table, paths):
        if layout:
            groups.setdefault(layout, []).append(file)
    if (first := next(iter(groups), None)) is None:
        fix = (
            "Correct `skip`."
            if table.csv.skip
            else "Give it a header, or give `names` under `csv`."
        )
        raise table.place.at("source").error(f"`{table.source}` is empty", fix)
    for layout, files in groups.items():
        if set(map(fold, layout.names)) != set(map(fold, first.names)):
            problem = f"{groups[first][0].name} and {files[0].name} differ in columns"
            raise table.place.at("source").error(problem, "Give them the same ones, in any order.")
    return groups


def _layout_guesses(table: Table, layouts: Sequence[Layout]) -> tuple[list[Setting], list[str]]:
    """The guesses in which all files agree, and the keys of all guesses."""
    declared = {setting.key for setting in table.csv.settings()}
    each = [[s for s in layout.format.settings() if s.key not in declared] for layout in layouts]
    agreed = [setting for setting in each[0] if all(setting in other for other in each)]
    keys = [setting.key for settings in each for setting in settings]
    if "escape" in keys and not {"quote", "escape"} <= {setting.key for setting in agreed}:
        agreed = [setting for setting in agreed if setting.key not in ("quote", "escape")]
    return agreed, keys


def _faults(
    parts: Sequence[_Part], conversions: Mapping[str, Conversion], cursor: Connection, first: int
) -> Iterator[Faults]:
    """Files that have any are read again, through a copy in which each row has its place."""
    cells = [(name, cause) for name, c in conversions.items() if (cause := c.fault()) is not None]
    for part in parts:
        for file in part.files:
            yield from (Faults(None, 1, (Fault(file.name, *loss),)) for loss in file.losses())
        in_lines, in_cells = _suspects(cursor, part, cells)
        if not in_lines and not in_cells:
            continue
        too_long: list[Faults] = []
        copy = private_copy(cursor, _numbered(part, too_long))
        try:
            lines = template(_NUMBERED)
            lines.args["from_"].this.replace(exp.Subquery(this=scan_lines([copy], 0, 2 * MAX_LINE)))
            rows, names = part.layout.rows(lines), [file.name for file in part.files]
            yield from too_long
            if in_lines:
                yield from find_faults(cursor, rows, names, _line_causes(part), first)
            texts = part.texts(rows, column("file"), column("number"))
            yield from find_faults(cursor, texts, names, in_cells, first)
        finally:
            os.remove(copy)


def _suspects(
    cursor: Connection, part: _Part, cells: Sequence[tuple[str, Expr]]
) -> tuple[bool, Sequence[tuple[str, Expr]]]:
    """Whether a line may be malformed, and the columns that may have a cell that does not fit.

    DuckDB finds that out by itself, which is much quicker but numbers no lines.
    """
    layout, paths = part.layout, [file.path for file in part.files]
    if not layout.in_place or any(map(may_have_long_line, paths)):
        return True, cells
    rows = layout.rows(scan_lines(paths, layout.skip))
    odd = exp.or_(layout.is_total(part.table), *_line_tests(part).values())
    if fetch(cursor, select([call("bool_or", odd)], rows.subquery()))[0][0]:
        return True, cells
    counts = [call("count", cause) for _, cause in cells]
    found = fetch(cursor, select(counts, part.texts(rows).subquery()))[0] if cells else ()
    return False, list(compress(cells, found))


def _numbered(part: _Part, too_long: list[Faults]) -> Iterator[str]:
    for index, file in enumerate(part.files):
        for number, text in part.layout.records(part.table, file):
            if len(text.encode(errors="replace")) < MAX_LINE:
                yield f"{index:012}{number:012}{text}"
            else:
                fault = Fault(file.name, number, "is over 2 MB long, and is left out")
                too_long.append(Faults(None, 1, (fault,)))


def _line_causes(part: _Part) -> list[tuple[None, Expr]]:
    layout, tests = part.layout, _line_tests(part)
    if layout.pinned and "is a total" not in part.left_out():
        last = [last_row(part.table, layout, file)[0] for file in part.files]
        is_last = template(
            "number = list_extract($last, file + 1)", last=exp.array(*map(literal, last))
        )
        tests["may be a total, but is read as a row"] = exp.and_(
            layout.is_total(part.table), is_last
        )
    return [(None, exp.case().when(test, literal(cause))) for cause, test in tests.items()]


def _line_tests(part: _Part) -> dict[str, Expr]:
    layout = part.layout
    tests = {f"{cause}, and is left out": test for cause, test in part.left_out().items()}
    if not part.files[0].is_copy:
        short = template("len(cells) < $n", n=len(layout.names))
        tests["has too few cells, and is padded with NULL"] = short
        tests["has a quote out of place, which is read as text"] = layout.has_stray_quote()
    if part.layout.format.encoding:
        replaced = template("contains(line, $mark)", mark="\ufffd")
        tests["has bytes that are not in its encoding, which are read as \ufffd"] = replaced
    return tests
