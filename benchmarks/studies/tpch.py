"""Measure accuracy on the 22 TPC-H queries, with customers as people.

    python -m benchmarks.studies.tpch --queries FOLDER [--scale 1] [--data FOLDER] [--runs 5]
        [--only 1 6 14]

The queries are the TPC's to license, so they are not included. FOLDER holds q01.sql to q22.sql, as
extension/tpch/dbgen/queries does in DuckDB's source; DuckDB's tpch extension lists the same texts
with `FROM tpch_queries()`. The rows come from tpchgen-cli, which the bench extra installs.

error, interval  medians over cells and runs of the error and the 95% half-width, over the truth
rows             the share of the true rows that appear, matched on their keys
noisy            how many runs had a note that the answer is mostly noise
"""

import argparse
import math
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dpsql
from benchmarks.errors import first_line
from benchmarks.studies import worlds
from benchmarks.tasks import DELTA, Row

EPSILON = 1
# How many leading columns tell the rows of an answer apart, for the queries that can be charged.
KEYS = {1: 2, 4: 1, 5: 1, 7: 3, 8: 1, 9: 2, 12: 1, 13: 1, 15: 4, 20: 2, 21: 1, 22: 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--queries", type=Path, required=True, help="has q01.sql to q22.sql")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--data", type=Path, help="keep the rows here, for the next time")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", type=int, nargs="+", default=range(1, 23), metavar="N")
    options = parser.parse_args()
    try:
        queries = {n: (options.queries / f"q{n:02}.sql").read_text() for n in options.only}
    except OSError as error:
        parser.error(str(error))
    print(f"TPC-H at scale {options.scale:g}, ε = {EPSILON}, δ = {DELTA}")
    print(f"\n{'':14}     error  interval  rows  noisy")
    with worlds.of_tpch(options.scale, options.data) as world:
        for number, sql in queries.items():
            try:
                line = measure(world, sql, KEYS.get(number, 0), options.runs)
            except dpsql.RefusedError as error:
                line = first_line(error)
            print(f"Q{number:<4}{line}", flush=True)


def measure(world: worlds.World, sql: str, keys: int, runs: int) -> str:
    connection, plain = world
    truth = {row[:keys]: row for row in plain.execute(sql).fetchall()}
    cells, present, noisy = list[tuple[float, float | None]](), [], 0
    for _ in range(runs):
        cursor = connection.cursor().execute(sql, epsilon=EPSILON, delta=DELTA)
        if not (cursor.cost and cursor.cost.epsilon):
            return "free"
        rows = cursor.fetchall()
        for row, intervals in zip(rows, cursor.intervals, strict=True):
            if row[:keys] in truth:
                cells += errors(row[keys:], intervals[keys:], truth[row[:keys]][keys:])
        if truth:
            present.append(len(truth.keys() & {row[:keys] for row in rows}) / len(truth))
        noisy += any("mostly noise" in note for note in cursor.notes)
    error = percent([error for error, _ in cells], 2)
    width = percent([width for _, width in cells if width is not None], 2)
    share = percent([statistics.mean(present)] if present else [], 0)
    return f"answered {error:>10}{width:>10}{share:>6}{f'{noisy}/{runs}':>7}"


def errors(row: Row, intervals: Any, truth: Row) -> Iterator[tuple[float, float | None]]:
    """The relative error and half-width of each cell whose true value is not 0 or NULL."""
    for value, interval, true in zip(row, intervals, truth, strict=True):
        if true:
            size = abs(float(true))
            error = math.inf if value is None else abs(float(value) - float(true)) / size
            yield error, float(interval[1] - interval[0]) / 2 / size if interval else None


def percent(values: list[float], digits: int) -> str:
    return f"{statistics.median(values):.{digits}%}" if values else "–"


if __name__ == "__main__":
    main()
