"""DuckDB, as the reader of Parquet files for the libraries that have none of their own."""

from dataclasses import dataclass
from pathlib import Path

import duckdb

from benchmarks.tasks import Column, Statistic


@dataclass(frozen=True)
class Field:
    """All that a schema can say of a column."""

    type: str
    low: float | None
    high: float | None
    values: list[str] | None


def tables(data: Path) -> duckdb.DuckDBPyConnection:
    """A view for each Parquet file in a folder."""
    connection = duckdb.connect()
    for file in data.glob("*.parquet"):
        connection.read_parquet(str(file)).create_view(file.stem)
    return connection


def centred(column: Column, name: Statistic) -> duckdb.DuckDBPyConnection:
    """A view t of the column, less its centre."""
    connection, centre = duckdb.connect(), column.centre(name)
    connection.read_parquet(str(column.path)).select(f"x - {centre:.17e} AS x").create_view("t")
    return connection


def fields(connection: duckdb.DuckDBPyConnection, table: str) -> dict[str, Field]:
    """The true range of each number, and the true values of each text that has at most 25."""
    found, rows = {}, connection.table(table)
    for name, type_ in zip(rows.columns, rows.types, strict=True):
        if type_.id == "varchar":
            values = [value for (value,) in rows.select(name).distinct().limit(26).fetchall()]
            found[name] = Field("text", None, None, values if len(values) <= 25 else None)
        elif type_.id == "date":
            found[name] = Field("date", None, None, None)
        else:
            ((low, high),) = rows.aggregate(f"min({name}), max({name})").fetchall()
            kind = "int" if isinstance(low, int) else "float"
            found[name] = Field(kind, float(low), float(high), None)
    return found
