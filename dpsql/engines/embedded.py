"""What both embedded DuckDBs, the engine and the sandbox, need."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import duckdb
from sqlglot import exp

from dpsql.sql.data import Data
from dpsql.sql.trees import literal, named, select, template, to_sql, try_cast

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


def connect(**settings: str) -> Connection:
    return duckdb.connect(":memory:", config={**_SETTINGS, **settings})


@contextmanager
def session(database: Connection, *tables: Data) -> Iterator[Connection]:
    """A cursor for one thread's use, which alone sees the given tables."""
    with database.cursor() as cursor:
        try:
            cursor.execute("SET enable_progress_bar = false")
            for table in tables:
                load(cursor, table)
            yield cursor
        except (KeyboardInterrupt, RuntimeError) as error:
            cursor.interrupt()  # or closing it would wait for the query
            if str(error) == "Query interrupted":  # how DuckDB passes on Ctrl-C
                raise KeyboardInterrupt from None
            raise


def fetch(cursor: Connection, query: exp.Expr) -> list[tuple[Any, ...]]:
    """A query's rows. It runs on a thread of its own, as DuckDB can be deaf to Ctrl-C for long."""
    sql = to_sql(query)
    with ThreadPoolExecutor(1) as pool:
        rows = pool.submit(lambda: cursor.execute(sql).fetchall())
        try:
            wait([rows])
        finally:
            while not rows.done():
                cursor.interrupt()
                wait([rows], timeout=0.05)
        return rows.result()


def first_line(error: Exception) -> str:
    """DuckDB's message without the name of the error and the echo of the SQL."""
    return str(error).split("\n")[0].split(" Error: ", 1)[-1].rstrip(".!")


def load(cursor: Connection, table: Data) -> None:
    """Make it a temporary table, in place of any of its name."""
    # One JSON text a column is many times quicker to bind than a Python list.
    cells = template("""UNNEST(from_json(?, '["VARCHAR"]'))""")
    items = [
        named(try_cast(cells, column.type), column.name, quoted=True) for column in table.columns
    ]
    values = [json.dumps(list(column.values)) for column in table.columns]
    create = exp.Create(
        this=exp.table_(table.name),
        kind="TABLE",
        replace=True,
        properties=exp.Properties(expressions=[exp.TemporaryProperty()]),
        expression=select(items or [named(literal(None), "nothing")]),
    )
    cursor.execute(to_sql(create), values)
