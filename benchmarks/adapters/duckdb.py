"""Plain DuckDB, with no privacy: the baseline for time and memory."""

from collections.abc import Iterator
from pathlib import Path

import duckdb

from benchmarks.adapters import shared
from benchmarks.tasks import CALLS, Column, Gift, Question, Statistic, by_group


def statistic(column: Column, name: Statistic, epsilon: float, runs: int) -> Iterator[float]:
    rows = duckdb.connect().read_parquet(str(column.path))
    while True:
        yield rows.aggregate(CALLS[name]).fetchall()[0][0]


def question(data: Path, asked: Question, gift: Gift, epsilon: float) -> Iterator[dict[str, float]]:
    connection = shared.tables(data)
    while True:
        yield by_group(connection.execute(asked.sql(joined=True)).fetchall())
