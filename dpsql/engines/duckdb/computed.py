"""Views and generated columns of a DuckDB file, whose rows are computed once and kept.

It is not enough that a view can be read whole. DuckDB moves a query's filter into it, where that
can meet a row that the view itself leaves out, and fail on it.
"""

import json
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path
from typing import Any

from sqlglot import exp

from dpsql.engines.embedded import Connection, fetch
from dpsql.sql.trees import Expr, call, literal, select, to_sql

_BARE = {"LOGICAL_GET", "LOGICAL_PROJECTION", "BOUND_REF", "seq_scan", "range"}
_INSIDE = {"seq_scan", "range", "generate_series", "unnest"}  # table functions that read no file
_CLOCKS = ("now", "today", "age", "transaction_timestamp")
_CLOCK_PREFIXES = ("current_", "get_current_")


class Rows(Enum):
    STORED = auto()  # no expression is evaluated to read them
    COUNTED = auto()  # the numbers of a bare range(), in which there is nothing to check
    COMPUTED = auto()  # from the database alone
    LIVE = auto()  # from other files or the clock, so they can change unseen


def kind_of_rows(cursor: Connection, query: Expr) -> Rows:
    """Judged by its bound plan, in which views, macros and generated columns are written out."""
    [(text,)] = fetch(cursor, select([call("json_serialize_plan", literal(to_sql(query)))]))
    if (plan := json.loads(text))["error"]:  # a scan of files cannot be serialized
        return Rows.LIVE
    parts = set()
    for node in _nodes(plan):
        is_operator = str(node.get("type")).startswith("LOGICAL_")
        part = node["type"] if is_operator else node.get("expression_class")
        function = node["qname"]["path"][-1] if part and "qname" in node else ""
        if part == "LOGICAL_GET" and function not in _INSIDE:
            return Rows.LIVE
        if function in _CLOCKS or function.startswith(_CLOCK_PREFIXES):
            return Rows.LIVE
        parts |= {part, function}
    if parts - {None, ""} - _BARE or {"seq_scan", "range"} <= parts:
        return Rows.COMPUTED
    return Rows.STORED if "seq_scan" in parts else Rows.COUNTED


def keep(cursor: Connection, rows: Expr, database: str, file: Path | None = None) -> None:
    """Attach a new database, in memory unless it has a file, with a table of these rows."""
    cursor.execute(f"ATTACH {to_sql(literal(str(file or ':memory:')))} AS {database}")
    fetch(cursor, f"CREATE TABLE {database}.main.kept AS {to_sql(rows)}")


def kept_in(database: str) -> exp.Select:
    return select([exp.Star()], exp.table_("kept", "main", database))


def _nodes(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _nodes(item)
