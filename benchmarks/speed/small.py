"""What a query and a start cost when there are hardly any rows."""

import itertools
import sqlite3
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import sqlglot
from sqlglot.optimizer import optimize

from benchmarks.speed import events
from benchmarks.speed.timing import Ratio, asking, medians

_ROWS, _GROUPS = 1000, 10
_QUERY = "SELECT key, COUNT(*), AVG(value) FROM events WHERE value > {} GROUP BY key"
_SCHEMA: dict[str, Any] = {"events": {"person": "BIGINT", "key": "INTEGER", "value": "DOUBLE"}}
_POLICIES = {
    "one row a person": f"one_row_per_person = true\n{events.declared(_GROUPS)}",
    "limit declared": f'unit = "person"\nmax_rows = 10\n{events.declared(_GROUPS)}',
    "limit learned": f'unit = "person"\n{events.declared(_GROUPS)}',
}
_IMPORTS = "import duckdb, numpy, opendp.measurements, sqlglot"


def queries(work: Path, turns: int) -> Iterator[Ratio]:
    """No query is asked twice."""
    file = events.generate(work, _ROWS, groups=_GROUPS)
    with closing(sqlite3.connect(file.with_name("commits.db"))) as log, events.plain(file) as plain:
        log.execute("PRAGMA synchronous = FULL")
        log.execute("CREATE TABLE IF NOT EXISTS log (query TEXT)")

        def parts(sql: str) -> None:
            optimize(sqlglot.parse_one(sql, dialect="duckdb"), _SCHEMA, dialect="duckdb")
            asking(plain, sql)()
            with log:
                log.execute("INSERT INTO log VALUES (?)", [sql])

        for name, facts in _POLICIES.items():
            with events.private(file, facts) as ours:
                whole = _anew(lambda sql: asking(ours, sql)())
                found = medians({"ours": whole, "parts": _anew(parts)}, 20 * turns)
            baseline = "optimize + plain query + SQLite commit"
            yield Ratio(f"{_ROWS:,} rows, {name}", baseline, found["ours"], found["parts"], 3)


def cold_start(work: Path, turns: int) -> Iterator[Ratio]:
    file = events.generate(work, _ROWS, groups=_GROUPS)
    policy = events.policy(file, _POLICIES["one row a person"])
    commands = {
        "ours": ["-m", "dpsql", "-p", str(policy), "-c", _QUERY.format(0)],
        "imports": ["-c", _IMPORTS],
    }
    run = partial(subprocess.run, check=True, capture_output=True)
    runs = {name: partial(run, [sys.executable, *each]) for name, each in commands.items()}
    found = medians(runs, 2 * turns)
    yield Ratio("dpsql -c from a cold start", _IMPORTS, found["ours"], found["imports"], 1.5)


def _anew(run: Callable[[str], object]) -> Callable[[], object]:
    numbers = itertools.count()
    return lambda: run(_QUERY.format(next(numbers) / 100))
