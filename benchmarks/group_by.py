"""Time a person-level GROUP BY on Parquet against the least that DuckDB must do for one.

    python benchmarks/group_by.py [--rows 20000000] [--people 1000000] [--runs 3]

The floor has no privacy: it groups by person and key, then by key. A dpsql query is timed whole,
from its text to its rows, with its charge, every round and the noise. All take turns in one
process, and the median of each is shown.
"""

import argparse
import os
import platform
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import duckdb

import dpsql
from dpsql.engines.duckdb import DuckDBEngine

GROUPS = 100
SHAPES = {
    "people in many groups": f"hash(i, 1) % {GROUPS}",
    "people in 3 groups": f"hash(person, hash(i, 1) % 3) % {GROUPS}",
}
KEY = f"key = {{ min = 0, max = {GROUPS - 1} }}"
VALUE = "value = { min = 0, max = 100 }"
DECLARED = {
    "all declared": f"max_rows = 50\ncolumns.{KEY}\ncolumns.{VALUE}",
    "limit learned": f"columns.{KEY}\ncolumns.{VALUE}",
    "nothing declared": "",
}
ROWS = """
    SELECT person::BIGINT AS person, ({key})::INTEGER AS key, hash(i, 2) % 100000 / 1000 AS value
    FROM (SELECT i, hash(i, 'person') % {people} AS person FROM range({rows}) t(i))"""
QUERY = "SELECT key, COUNT(*), SUM(value) FROM events GROUP BY key"
FLOOR = """
    SELECT key, SUM(n), SUM(total)
    FROM (SELECT person, key, COUNT(*) AS n, SUM(value) AS total FROM events GROUP BY ALL)
    GROUP BY key"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--people", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    sizes = parser.parse_args()
    warnings.simplefilter("ignore", dpsql.Warning)
    print(f"{QUERY}\n{sizes.rows:,} rows, {sizes.people:,} people, {GROUPS} groups, ε = 1")
    print(f"DuckDB {duckdb.__version__}, {platform.machine()}, {os.cpu_count()} cores")
    for shape, key in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            rows = ROWS.format(key=key, people=sizes.people, rows=sizes.rows)
            duckdb.sql(rows).write_parquet(f"{folder}/events.parquet")
            print(f"\n{shape:24}seconds  × floor  median error  rows into Python")
            compare(Path(folder), sizes.runs)


def compare(folder: Path, runs: int) -> None:
    plain = duckdb.connect()
    plain.read_parquet(str(folder / "events.parquet")).create_view("events")
    truth = {key: total for key, _, total in plain.execute(QUERY).fetchall()}
    cases: dict[str, Callable[[], Any]] = {"floor": partial(plain.execute, FLOOR)}
    for name, declared in DECLARED.items():
        (policy := folder / f"{name}.toml").write_text(
            "budget = { epsilon = 1000, delta = 1e-3 }\n"
            f'[tables.events]\nsource = "events.parquet"\nunit = "person"\n{declared}'
        )
        cases[name] = partial(dpsql.connect(policy, delta=1e-6).cursor().execute, QUERY, epsilon=1)
    turns = [{name: timed(run) for name, run in cases.items()} for _ in range(runs)]
    floor = statistics.median(turn["floor"][0] for turn in turns)
    for name in cases:
        seconds, answers, fetched = zip(*(turn[name] for turn in turns), strict=True)
        errors = [abs(total / truth[key] - 1) for rows in answers for key, _, total in rows]
        middle, error = statistics.median(seconds), statistics.median(errors)
        line = f"  {name:22}{middle:7.2f}{middle / floor:9.2f}"
        print(line + (f"{error:14.3%}{max(fetched):18,}" if name != "floor" else ""))


def timed(run: Callable[[], Any]) -> tuple[float, list[Any], int]:
    """Seconds, the answer, and how many rows of aggregates the engine handed to Python."""
    fetched, measure = [], DuckDBEngine.measure

    def counting(*arguments: Any) -> list[Any]:
        fetched.append(len(rows := measure(*arguments)))
        return rows

    with mock.patch.object(DuckDBEngine, "measure", counting):
        start = time.perf_counter()
        answer = run().fetchall()
        return time.perf_counter() - start, answer, sum(fetched)


if __name__ == "__main__":
    main()
