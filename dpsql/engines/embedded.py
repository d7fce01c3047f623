"""What both embedded DuckDBs, the engine and the sandbox, need."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import duckdb
from sqlglot import exp

from dpsql.sql.data import Data, DataColumn
from dpsql.sql.trees import to_sql

Connection = duckdb.DuckDBPyConnection

_SETTINGS = {
    "autoinstall_known_extensions": "false",
    "autoload_known_extensions": "false",
    "python_enable_replacements": "false",
    "disable_database_invalidation": "true",  # one query's fault must not stop the next
    "arrow_lossless_conversion": "true",
    # This pass evaluates functions on a column's smallest and largest value, outside any TRY.
    "disabled_optimizers": "statistics_propagation",
}
_FEW_ROWS = 200


def connect(**settings: str) -> Connection:
    return duckdb.connect(":memory:", config={**_SETTINGS, **settings})


@contextmanager
def session(database: Connection, *tables: Data, brief: bool = False) -> Iterator[Connection]:
    """A cursor for one thread's use, which alone sees the given tables.

    A `brief` one is for work that ends before DuckDB would draw a progress bar.
    """
    with database.cursor() as cursor:
        try:
            if not brief:
                cursor.execute("SET enable_progress_bar = false")
            for table in tables:
                load(cursor, table)
            yield cursor
        except (KeyboardInterrupt, RuntimeError) as error:
            cursor.interrupt()  # or closing it would wait for the query
            if str(error) == "Query interrupted":  # how DuckDB passes on Ctrl-C
                raise KeyboardInterrupt from None
            raise


def fetch(cursor: Connection, query: exp.Expr | str) -> list[tuple[Any, ...]]:
    """A query's rows. It runs on a thread of its own, as DuckDB can be deaf to Ctrl-C for long."""
    sql = query if isinstance(query, str) else to_sql(query)
    with ThreadPoolExecutor(1) as pool:
        rows = pool.submit(lambda: cursor.execute(sql).fetchall())
        try:
            wait([rows])
        finally:
            while not rows.done():
                cursor.interrupt()
                wait([rows], timeout=0.05)
        return rows.result()


def inlined(query: exp.Expr, tables: Sequence[Data]) -> tuple[str, list[Data]]:
    """The query's SQL with the short tables written into it, and the tables still to be loaded.

    Loading takes a statement, but tells DuckDB a table's length, by which it orders joins.
    """
    steps, long = [], []
    for table in tables:
        if table.columns and len(table.columns[0].values) > _FEW_ROWS:
            long.append(table)
        else:
            steps.append(f"{_quoted(table.name)} AS NOT MATERIALIZED ({_rows(table)})")
    sql = to_sql(query)
    if not steps or sql.startswith("WITH RECURSIVE "):
        return sql, list(tables)
    rest = f", {sql.removeprefix('WITH ')}" if sql.startswith("WITH ") else f" {sql}"
    return f"WITH {', '.join(steps)}{rest}", long


def first_line(error: Exception) -> str:
    """DuckDB's message without the name of the error and the echo of the SQL."""
    return str(error).split("\n")[0].split(" Error: ", 1)[-1].rstrip(".!")


def load(cursor: Connection, table: Data) -> None:
    cursor.execute(f"CREATE OR REPLACE TEMPORARY TABLE {_quoted(table.name)} AS {_rows(table)}")


def _rows(table: Data) -> str:
    """As text: a tree would take longer to build and print than DuckDB takes to run it."""
    items = (f"{_cells(column)} AS {_quoted(column.name)}" for column in table.columns)
    empty = table.columns and not table.columns[0].values
    return f"SELECT {', '.join(items) or 'NULL AS nothing'}{' LIMIT 0' if empty else ''}"


def _cells(column: DataColumn) -> str:
    if not column.values:
        return f"CAST(NULL AS {column.type})"
    # One JSON text a column is many times quicker than a list. It is ASCII, and has no quote.
    text = json.dumps(list(column.values)).replace("'", r"\u0027")
    return f"""TRY_CAST(UNNEST(from_json('{text}', '["VARCHAR"]')) AS {column.type})"""


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
