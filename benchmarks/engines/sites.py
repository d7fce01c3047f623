"""Each engine with the TPC-H tables in it, and the ways to run plain SQL there."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.data import policies, tpch
from benchmarks.engines.postgres_server import Server
from benchmarks.tasks import Row
from dpsql.engines.postgres.settings import settings
from dpsql.engines.spark import launch
from dpsql.engines.spark.settings import FIXED
from dpsql.policy.load import load

TABLES = ("orders", "lineitem")
MAX_ROWS = 50  # orders of a customer; nobody has more at scale 1

_POSTGRES_MEMORY = 2048  # MiB, which makes work_mem 256 MB
_SPARK_MEMORY = 5462  # MiB, which makes the heap 4 GB, as Tumult's is
_ADAPTIVE = {"spark.sql.adaptive.enabled": "true"}  # as by default, unless dpsql starts Spark
_SPARK_SETTINGS = {
    "dpsql's": FIXED,
    "default": _ADAPTIVE,
    "broadcast": _ADAPTIVE | {"spark.sql.autoBroadcastJoinThreshold": "1g"},
}


@dataclass(frozen=True)
class Site:
    name: str
    learned: Path  # a policy with no limit on a person
    declared: Path  # and one with MAX_ROWS
    plain: Mapping[str, Callable[[str], list[Row]]]  # by the name of its settings


@contextmanager
def postgres(data: Path, folder: Path) -> Iterator[Site]:
    def rows(first: str, sql: str) -> list[Row]:
        with reader.transaction():
            reader.execute(f"{first}; SET LOCAL search_path = {schema}")
            return reader.execute(sql, prepare=False).fetchall()

    with Server.running() as server, psycopg.connect(server.url, autocommit=True) as reader:
        schema = server.new_schema()
        for table in TABLES:
            server.load(data / f"{table}.parquet", f"{schema}.{table}")
        sources = {table: f"{schema}.{table}" for table in TABLES}
        learned, declared = _policies(folder, sources, server.url, _POSTGRES_MEMORY)
        plain = {"dpsql's": partial(rows, settings(load(learned))), "default": partial(rows, "")}
        version = reader.info.server_version
        yield Site(f"PostgreSQL {version // 10_000}.{version % 10_000}", learned, declared, plain)


@contextmanager
def spark(data: Path, folder: Path) -> Iterator[Site]:
    """All its sessions are in one JVM, with a shuffle partition for each core."""

    def rows(session: Any, sql: str) -> list[Row]:
        return list(map(tuple, session.sql(sql).collect()))

    sources = {table: data / f"{table}.parquet" for table in TABLES}
    learned, declared = _policies(folder, sources, "spark:local", _SPARK_MEMORY)
    root, plain = launch.session_on("local[*]", load(learned).memory_limit), {}
    try:
        for name, values in _SPARK_SETTINGS.items():
            session = root.newSession()
            for key, value in values.items():
                session.conf.set(key, value)
            for table, file in sources.items():
                session.read.parquet(str(file)).createTempView(table)
            plain[name] = partial(rows, session)
        yield Site(f"Spark {root.version}", learned, declared, plain)
    finally:
        root.stop()


def _policies(
    folder: Path, sources: Mapping[str, Path | str], url: str, memory: int
) -> tuple[Path, Path]:
    engine = f'[engine]\nurl = "{url}"\nmemory_limit = "{memory}MiB"'
    learned = {table: (source, tpch.TABLES[table]) for table, source in sources.items()}
    declared = {"orders": (sources["orders"], f"{tpch.TABLES['orders']}\nmax_rows = {MAX_ROWS}")}
    return (
        policies.write(folder / "learned.toml", learned, engine),
        policies.write(folder / "declared.toml", declared, engine),
    )
