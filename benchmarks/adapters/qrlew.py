"""Qrlew, which rewrites a query into PostgreSQL that draws its own noise. DuckDB runs that."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import pyqrlew
import sqlalchemy as sa

from benchmarks.adapters import shared
from benchmarks.data.tpch import PEOPLE
from benchmarks.tasks import DELTA, Column, Gift, Question, Row, Statistic, UnsupportedError

CALLS = {
    "count": "COUNT(x) AS a",
    "sum": "SUM(x) AS a",
    "mean": "AVG(x) AS a",
    "var": "AVG(x) AS a, AVG(square) AS b",  # its VARIANCE does not square the mean
}
TYPES = {"text": sa.Text, "date": sa.Date, "int": sa.BigInteger, "float": sa.Float}
Tables = dict[str, dict[str, shared.Field]]


def statistic(column: Column, name: Statistic, epsilon: float, runs: int) -> Iterator[float]:
    centre, connection = column.centre(name), shared.centred(column, name)
    rows = "SELECT row_number() OVER () AS person, x, x * x AS square FROM t"
    connection.execute(f"CREATE {'VIEW' if runs == 1 else 'TABLE'} s AS {rows}")
    fields = {
        "person": shared.Field("int", None, None, None),
        "x": shared.Field("float", column.low - centre, column.high - centre, None),
        "square": shared.Field("float", 0, (column.high - centre) ** 2, None),
    }
    dataset = _dataset(connection, {"s": fields})
    dataset = dataset.with_constraint(None, "s", "person", pyqrlew.Dataset.CONSTRAINT_UNIQUE)
    text = _rewrite(dataset, f"SELECT {CALLS[name]} FROM s", [("s", [], "person")], epsilon, 1)
    while True:
        ((value, *square),) = connection.execute(text).fetchall()
        if name == "var":
            yield max(0, square[0] - value**2)
        else:
            yield min(max(value + centre, column.low), column.high) if name == "mean" else value


def question(data: Path, asked: Question, gift: Gift, epsilon: float) -> Iterator[dict[str, float]]:
    connection = shared.tables(data)
    connection.execute(f"CREATE TABLE t AS {asked.flat(folded=True)}")
    fields = {
        "person": shared.Field("int", None, None, None),
        "grp": shared.Field("text", None, None, list(gift.groups)),
        "x": shared.Field("float", 0, gift.norm, None),  # it clips a person to range × rows in L2
    }
    text = "SELECT grp, SUM(x) AS a FROM t GROUP BY grp"
    text = _rewrite(_dataset(connection, {"t": fields}), text, [("t", [], "person")], epsilon, 1)
    while True:
        yield dict(connection.execute(text).fetchall())


def sql(data: Path, text: str, epsilon: float) -> list[Row]:
    connection, dataset, rows = _tpch(data)
    units: list[Any] = [(table, [], person) for table, person in PEOPLE.items()]
    units.append(("lineitem", [("l_orderkey", "orders", "o_orderkey")], "o_custkey"))
    return connection.execute(_rewrite(dataset, text, units, epsilon, rows)).fetchall()


def _rewrite(dataset: Any, text: str, units: list[Any], epsilon: float, rows: int) -> str:
    try:
        private = dataset.relation(text).rewrite_with_differential_privacy(
            dataset,
            (units, False),  # ids are not hashed, which is faster
            {"epsilon": epsilon, "delta": DELTA},
            max_multiplicity=rows,
            max_multiplicity_share=1,
            max_privacy_unit_groups=rows,
        )
    except BaseException as error:  # it refuses some SQL by a panic
        if not isinstance(error, RuntimeError) and "not yet implemented" not in str(error):
            raise
        raise UnsupportedError(str(error)) from error
    return str(private.relation().to_query())


@cache
def _tpch(data: Path) -> tuple[duckdb.DuckDBPyConnection, Any, int]:
    connection = shared.tables(data)
    tables = {file.stem: shared.fields(connection, file.stem) for file in data.glob("*.parquet")}
    items = connection.sql(Question("items", "lineitem").flat(folded=True))
    rows = int(items.max("x").fetchall()[0][0])
    return connection, _dataset(connection, tables), rows


def _dataset(connection: duckdb.DuckDBPyConnection, tables: Tables) -> Any:
    """It reads schemas only through SQLAlchemy: show it empty tables, then state their sizes."""
    engine, metadata = sa.create_engine("sqlite://"), sa.MetaData()
    for table, fields in tables.items():
        columns = (sa.Column(name, TYPES[f.type], nullable=False) for name, f in fields.items())
        sa.Table(table, metadata, *columns)
    metadata.create_all(engine)
    empty = pyqrlew.Dataset.from_database("data", engine)
    sizes = json.loads(empty.size)
    for each in sizes["statistics"]["union"]["fields"]:
        ((rows,),) = connection.table(each["name"]).count("*").fetchall()
        each["statistics"]["struct"]["size"] = str(rows)
    heading = {"@type": "sarus_data_spec/sarus_data_spec.Dataset", "uuid": sizes["dataset"]}
    dataset = pyqrlew.Dataset.from_str(json.dumps(heading), empty.schema, json.dumps(sizes))
    for table, fields in tables.items():
        for name, field in fields.items():
            if field.values:
                dataset = dataset.with_possible_values(None, table, name, field.values)
            elif field.low is not None:
                dataset = dataset.with_range(None, table, name, field.low, field.high)
    return dataset
