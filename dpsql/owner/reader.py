"""Open a policy's sources one by one, as the engine does, and read them exactly."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import duckdb
from sqlglot import exp

from dpsql.engines.duckdb.engine import DuckDBEngine
from dpsql.engines.embedded import Connection, described, fetch, first_line
from dpsql.engines.sources import Source, open_source
from dpsql.policy.model import Policy, Table
from dpsql.sql.trees import Expr, cast, select
from dpsql.sql.views import source_table


@dataclass(frozen=True)
class Opened:
    table: Table
    source: Source
    types: dict[str, str]  # by column name
    is_whole: bool = True  # or the view has only the first rows of a server's table


@dataclass(frozen=True)
class Reader:
    policy: Policy
    cursor: Connection

    def open(self, table: Table) -> Opened:
        """Make the view `source.NAME`, or raise PolicyError."""
        with blaming(table):
            source = open_source(self.cursor, table, self.policy, {})
            view = source_table(table.name)
            self.rows(exp.Create(this=view, kind="VIEW", replace=True, expression=source.query))
            return Opened(table, source, described(self.cursor, select([exp.Star()], view)))

    def rows(self, query: Expr) -> list[tuple[Any, ...]]:
        return fetch(self.cursor, query)

    def as_table(self, name: str, query: Expr) -> exp.Table:
        """The query's rows as a temporary table."""
        table = exp.table_(name, quoted=True)
        temporary = exp.Properties(expressions=[exp.TemporaryProperty()])
        self.rows(exp.Create(this=table, kind="TABLE", properties=temporary, expression=query))
        return table

    def text(self, value: Expr, type_: str) -> Expr:
        return cast(value, "VARCHAR")


@contextmanager
def reading(policy: Policy) -> Iterator[Reader]:
    """A reader with the policy's database and memory limit, and no table open yet."""
    with closing(DuckDBEngine(replace(policy, tables={}))) as engine, engine.for_owner() as cursor:
        yield Reader(policy, cursor)


@contextmanager
def blaming(table: Table) -> Iterator[None]:
    """Turn a failure to read into a PolicyError with its cause, which an owner may see."""
    try:
        yield
    except (duckdb.Error, OSError, UnicodeError) as error:
        problem = f"`{table.source}` cannot be read: {first_line(error) or 'it is damaged'}"
        raise table.place.at("source").error(problem, "Check that it is whole.") from None
