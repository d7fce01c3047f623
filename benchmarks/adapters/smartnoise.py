"""SmartNoise SQL, whose PostgreSQL dialect DuckDB runs."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import snsql
from snsql.sql.reader.postgres import PostgresReader

from benchmarks.adapters import shared
from benchmarks.data.tpch import PEOPLE
from benchmarks.tasks import DELTA, Column, Gift, Question, Row, Statistic, UnsupportedError

CALLS = {"count": "COUNT(x)", "sum": "SUM(x)", "mean": "AVG(x)", "var": "VAR(x)"}
TYPES = {"text": "string", "date": "datetime", "int": "int", "float": "float"}


class Reader(PostgresReader):  # type: ignore[misc]
    """Hands each exact row over `copies` times, and so gets as many draws of its noise."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, copies: int = 1) -> None:
        super().__init__(conn=connection)
        self.copies = copies

    def execute(self, query: str, *ignore: Any, accuracy: bool = False) -> list[Row]:
        # DuckDB takes no random() in a window's order, so it is drawn one level down.
        query = query.replace(
            "RANDOM ( ) ) AS row_num FROM ( SELECT ",
            "lot) AS row_num FROM (SELECT random() AS lot, ",
        )
        rows = self.conn.execute(query).fetchall()
        return [tuple(each[0] for each in self.conn.description), *rows * self.copies]


def statistic(column: Column, name: Statistic, epsilon: float, runs: int) -> Iterator[float]:
    """It refuses large noise, so here and for people the values are scaled to at most 1."""
    centre, text = column.centre(name), f"SELECT {CALLS[name]} FROM s"
    connection, low, high = shared.centred(column, name), column.low - centre, column.high - centre
    unit = max(-low, high)
    connection.execute(f"CREATE VIEW s AS SELECT x / {unit:.17e} AS x FROM t")
    x = {"type": "float", "lower": low / unit, "upper": high / unit}
    table = {"row_privacy": True, "censor_dims": False, "clamp_counts": True, "x": x}
    private = _private(Reader(connection, runs), {"s": table}, text, epsilon)
    factor = unit ** {"count": 0, "sum": 1, "mean": 1, "var": 2}[name]
    while True:
        for (scaled,) in private.execute(text)[1:]:
            value = scaled * factor
            yield min(max(value, low), high) + centre if name == "mean" else value


def question(data: Path, asked: Question, gift: Gift, epsilon: float) -> Iterator[dict[str, float]]:
    bounds, connection = gift.laplace, shared.tables(data)
    rows = connection.sql(asked.flat(folded=bounds.folded))
    rows.select(f"person, grp, x / {bounds.high:.17e} AS x").create("t")
    table = {
        "max_ids": bounds.rows,
        "censor_dims": False,  # the groups are public, and none is empty
        "person": {"type": "int", "private_id": True},
        "grp": {"type": "string"},
        "x": {"type": "float", "lower": 0, "upper": 1},
    }
    text = "SELECT grp, SUM(x) FROM t GROUP BY grp"
    private = _private(Reader(connection), {"t": table}, text, epsilon)
    while True:
        yield {group: total * bounds.high for group, total in private.execute(text)[1:]}


def sql(data: Path, text: str, epsilon: float) -> list[Row]:
    reader, tables = _tpch(data)
    try:
        rows = _private(reader, tables, text, epsilon, DELTA).execute(text)[1:]
    except ValueError as error:
        raise UnsupportedError(str(error)) from error
    return [tuple(row) for row in rows]


def _private(
    reader: Reader, tables: dict[str, Any], text: str, epsilon: float, delta: float = 0
) -> Any:
    """Its ε is for each noisy column, so divide the query's by their number."""

    def sharing(columns: int) -> Any:
        privacy = snsql.Privacy(epsilon=epsilon / columns, delta=delta / columns)
        return snsql.sql.PrivateReader(reader, {"": {"": tables}}, privacy)

    # Its public `get_privacy_cost` composes these, which overflows at a large ε.
    return sharing(sum(map(bool, sharing(1)._get_mechanism_costs(text))) or 1)


@cache
def _tpch(data: Path) -> tuple[Reader, dict[str, Any]]:
    """It follows no foreign key, so lineitem is given a column that names its person."""
    connection = shared.tables(data)
    connection.execute("ALTER VIEW lineitem RENAME TO items")
    connection.execute("""CREATE TABLE lineitem AS SELECT items.*, o_custkey AS l_custkey
        FROM items JOIN orders ON l_orderkey = o_orderkey""")
    people, tables = {**PEOPLE, "lineitem": "l_custkey"}, dict[str, Any]()
    for name in (file.stem for file in data.glob("*.parquet")):
        tables[name] = {"clamp_counts": True}
        for column, field in shared.fields(connection, name).items():
            bounds = {} if field.low is None else {"lower": field.low, "upper": field.high}
            tables[name][column] = {"type": TYPES[field.type], **bounds}
        if person := people.get(name):
            sizes = connection.table(name).aggregate("count(*) AS n", person)
            tables[name]["max_ids"] = sizes.max("n").fetchall()[0][0]
            tables[name][person] = {"type": "int", "private_id": True}
    return Reader(connection), tables
