"""Copy each frame into a table of the engine, once.

Reading a frame in place would save the copy, but even an Arrow table can share its memory with a
NumPy array that is still written to. Rows that changed between two measurements would escape their
clipping. With a copy no conversion is left to a query, and every thread sees the same table.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import duckdb
from sqlglot import exp

from dpsql.engines.embedded import Connection, is_ctrl_c
from dpsql.engines.frames.given import no_frame
from dpsql.errors import OperationalError
from dpsql.policy.model import Policy, Table
from dpsql.sql.trees import select, to_sql
from dpsql.sql.types import fold

_SCHEMA = "frame"
_SLICE = 8 * 122_880  # rows converted at a time: whole row groups of DuckDB's


def store_frames(cursor: Connection, policy: Policy, frames: Mapping[str, object]) -> None:
    """`frames` are by folded name. Other libraries' messages quote cells, so none is passed on."""
    for key, frame in frames.items():
        table = policy.tables[key]
        columns, ids = _columns(table, frame), policy.ids(table)
        unread = {n for n in columns if table.declared(n).hidden and fold(n) not in ids}
        if (fault := _copy(cursor, table, columns, unread)) is None:
            continue
        if issubclass(fault, duckdb.OutOfMemoryException | MemoryError):
            raise OperationalError(
                f"There is not enough memory to copy the frame for `{table.name}`. Raise "
                "engine.memory_limit, or save the frame as Parquet and name that as the source."
            )
        if name := next((n for n in columns if not _has_sql_type(cursor, columns[n])), None):
            problem = f"the frame's column `{name}` has a type that DuckDB cannot read"
            raise table.place.error(problem, "Convert it, or leave it out.")
        fix = "The cause is withheld, as it could quote a row."
        raise table.place.error(f"the frame cannot be read ({fault.__name__})", fix)


def stored_frame(cursor: Connection, table: Table) -> exp.Table:
    with suppress(duckdb.CatalogException):
        cursor.sql(to_sql(select([exp.Star()], _stored(table))))
        return _stored(table)
    raise no_frame(table)


def _stored(table: Table) -> exp.Table:
    return exp.table_(table.name, _SCHEMA, quoted=True)


def _columns(table: Table, frame: object) -> dict[str, Any]:
    from dpsql.engines.frames.columns import columns_of  # brings in pyarrow

    found = None
    with suppress(Exception):
        found = columns_of(frame)
    if found is None:
        fix = "The cause is withheld, as it could quote a row. For a LazyFrame, collect() shows it."
        raise table.place.error("the frame cannot be read", fix)
    if not found:
        raise table.place.error("the frame has no columns")
    columns, seen = {}, set()
    for number, (name, column) in enumerate(found, 1):
        if not isinstance(name, str) or not re.fullmatch(r"[^\0\ud800-\udfff]+", name):
            problem = f"the name of the frame's column {number} is empty or is not text"
            raise table.place.error(problem, "Rename it. Names of columns are public.")
        if fold(name) in seen:
            problem = f"the frame has two columns called `{name}`, whatever their case"
            raise table.place.error(problem, "Rename one, or leave it out.")
        seen.add(fold(name))
        columns[name] = column
    return columns


def _copy(
    cursor: Connection, table: Table, columns: Mapping[str, Any], unread: set[str]
) -> type[Exception] | None:
    """Give the class of what went wrong, if anything did. `unread` columns are left NULL."""
    import pyarrow as pa

    from dpsql.engines.frames.columns import to_arrow

    def incoming(start: int, stop: int) -> None:
        arrays = {
            name: pa.nulls(stop - start, to_arrow(column, 0, 0).type)
            if name in unread
            else to_arrow(column, start, stop)
            for name, column in columns.items()
        }
        cursor.register("incoming rows", pa.table(arrays))

    stored, rows = to_sql(_stored(table)), len(next(iter(columns.values())))
    try:
        cursor.execute(f"CREATE SCHEMA IF NOT EXISTS {_SCHEMA}")
        incoming(0, 0)  # so the types are settled before any row is seen
        cursor.execute(f'CREATE TABLE {stored} AS FROM "incoming rows"')
        for start in range(0, rows, _SLICE):
            incoming(start, min(start + _SLICE, rows))
            cursor.execute(f'INSERT INTO {stored} FROM "incoming rows"')
        cursor.unregister("incoming rows")
    except Exception as error:
        if is_ctrl_c(error):
            raise
        return type(error)
    return None


def _has_sql_type(cursor: Connection, column: Any) -> bool:
    import pyarrow as pa

    from dpsql.engines.frames.columns import to_arrow

    with suppress(Exception):
        return bool(cursor.from_arrow(pa.table({"x": to_arrow(column, 0, 0)})).types)
    return False
