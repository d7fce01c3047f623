"""Open the engine that a policy names. Each is imported only when it is used."""

from collections.abc import Mapping
from pathlib import Path

from dpsql.engines import Engine
from dpsql.engines.duckdb.engine import DuckDBEngine
from dpsql.engines.frames.given import match_frames
from dpsql.errors import InterfaceError
from dpsql.policy.model import Policy
from dpsql.policy.urls import SPARK_SCHEMES


def open_engine(
    policy: Policy,
    *,
    tables: Mapping[str, object] | None = None,
    spark: object = None,
    store: str | Path | None = None,
) -> Engine:
    """`tables` has a frame for each table with no source. `spark` is a SparkSession.

    `store` is a private folder in which processes on one policy share the versions of its sources.
    """
    if tables is not None and (policy.url or spark is not None):
        other = "`spark`" if spark is not None else "this policy's engine.url"
        raise InterfaceError(
            f"Frames are read by the embedded DuckDB, so `tables` cannot be used with {other}. "
            "Give each table a `source` on that engine."
        )
    frames = match_frames(policy, tables)
    if spark is not None or policy.url.partition(":")[0] in SPARK_SCHEMES:
        from dpsql.engines.spark.engine import SparkEngine

        return SparkEngine(policy, spark, store)
    if policy.url:
        return _postgres(policy)
    return DuckDBEngine(policy, frames, store)


def _postgres(policy: Policy) -> Engine:
    try:
        import psycopg  # noqa: F401
    except ImportError:  # also if it finds no libpq
        fix = "Install dpsql with its `postgres` extra, or run: pip install 'psycopg[binary]'"
        raise policy.place.at("engine", "url").error("PostgreSQL needs psycopg 3", fix) from None
    from dpsql.engines.postgres.engine import PostgresEngine

    return PostgresEngine(policy)
