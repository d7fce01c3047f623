"""Queries on a long CSV, and the opening of a wide one."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb

import dpsql
from benchmarks.speed import events
from benchmarks.speed.timing import Ratio, asking, medians
from dpsql.sql.trees import literal, to_sql

_QUERY = "SELECT key, COUNT(*), SUM(value) FROM events WHERE value >= {} GROUP BY key"
_CELLS = (  # whole numbers, amounts, words and dates
    "hash(i, {0}) % 1000",
    "hash(i, {0}) % 100000 / 100",
    "'word' || chr(97 + (hash(i, {0}) % 26)::INT)",
    "DATE '2024-01-01' + (hash(i, {0}) % 366)::INT",
)


def long(work: Path, rows: int, turns: int) -> Iterator[Ratio]:
    """No query is asked twice, so that no answer can be given again."""
    parquet = events.generate(work, rows)
    file = _saved(parquet.with_suffix(".csv"), f"FROM {to_sql(literal(str(parquet)))}")
    levels = {
        "one row a person": "one_row_per_person = true",
        "person level": 'unit = "person"\nmax_rows = 50',
    }
    for level, whose in levels.items():
        facts = f"{whose}\n{events.declared()}"
        with (
            duckdb.connect() as plain,
            events.private(file, facts, "csv") as ours,
            events.private(parquet, facts) as stored,
        ):
            plain.read_csv(str(file)).create_view("events")
            runs = {"ours": _anew(ours), "plain": _anew(plain), "stored": _anew(stored)}
            medians(runs, 1)  # the first queries
            found = medians(runs, turns)
        what = f"{level}, a later query on a CSV of {rows:,} rows"
        yield Ratio(what, "plain DuckDB on the CSV", found["ours"], found["plain"], 1)
        yield Ratio(what, "dpsql on the same rows as Parquet", found["ours"], found["stored"])


def wide(work: Path, side: int, turns: int) -> Iterator[Ratio]:
    """Nothing is pinned, and each turn opens a new file."""
    cells = (f"{_CELLS[n % len(_CELLS)].format(n)} AS c{n}" for n in range(side))
    rows = f"SELECT {', '.join(cells)} FROM range({side}) t(i)"
    file = _saved(work / "speed" / f"wide-{side}.csv", rows)
    policy = events.policy(file, "one_row_per_person = true", "wide")

    def ours() -> None:
        file.touch()
        dpsql.connect(policy).close()

    def plain() -> None:
        with duckdb.connect() as database:
            database.execute("CREATE TABLE t AS FROM read_csv(?)", [str(file)])

    found = medians({"ours": ours, "plain": plain}, turns)
    what = f"opening a CSV of {side:,} × {side:,} cells"
    yield Ratio(what, "DuckDB's read into a table", found["ours"], found["plain"], 3)


def _anew(connection: object) -> Callable[[], object]:
    numbers = itertools.count()
    return lambda: asking(connection, _QUERY.format(next(numbers) / 100))()


def _saved(file: Path, query: str) -> Path:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        part = file.with_suffix(".part")
        with duckdb.connect() as database:
            database.execute(f"COPY ({query}) TO ? (FORMAT csv)", [str(part)])
        part.rename(file)
    return file
