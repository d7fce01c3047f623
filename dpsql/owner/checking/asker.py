"""Ask exact questions of a policy's tables, on any engine."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

from sqlglot import exp

from dpsql.engines import Engine
from dpsql.engines.opening import open_engine
from dpsql.errors import OperationalError, PolicyError, RefusedError
from dpsql.policy.model import Policy
from dpsql.sql.keys import as_text, can_be_key
from dpsql.sql.trees import Expr


class Asker(Protocol):
    """Runs the check's aggregate queries. On DuckDB that is a `Reader`."""

    @property
    def policy(self) -> Policy: ...

    def rows(self, query: Expr) -> list[tuple[Any, ...]]: ...

    def as_table(self, name: str, query: Expr) -> Expr:
        """An item of FROM that has the query's rows."""

    def text(self, value: Expr, type_: str) -> Expr:
        """A value as it is shown to the owner, or NULL if it cannot be."""


@dataclass(frozen=True)
class EngineAsker:
    """On PostgreSQL or Spark. Only aggregates leave the engine."""

    policy: Policy
    engine: Engine
    unopened: dict[str, PolicyError]  # by the table's name

    def rows(self, query: Expr) -> list[tuple[Any, ...]]:
        """Each query has its own snapshot, so that one's failure does not end the others."""
        try:
            with self.engine.snapshot():
                self.engine.bind(query)
                with self.engine.reading() as measure:
                    return measure(query)
        except RefusedError:
            raise OperationalError("The engine cannot run a query of the check.") from None

    def as_table(self, name: str, query: Expr) -> Expr:
        """It is computed for each use, as the engine may allow no temporary table."""
        return exp.Subquery(this=query)

    def text(self, value: Expr, type_: str) -> Expr:
        return as_text(value, type_) if can_be_key(type_) else exp.Null()


@contextmanager
def asking_engine(policy: Policy) -> Iterator[EngineAsker]:
    """An asker of the tables that can be opened. The analysts' time limit does not hold for it."""
    policy, unopened = replace(policy, time_limit=math.inf), {}
    try:
        engine = open_engine(policy)
    except PolicyError:
        unopened = _unopened(policy)
        rest = {key: table for key, table in policy.tables.items() if table.name not in unopened}
        engine = open_engine(replace(policy, tables=rest))
    with closing(engine):
        yield EngineAsker(policy, engine, unopened)


def _unopened(policy: Policy) -> dict[str, PolicyError]:
    errors = {}
    with closing(open_engine(replace(policy, tables={}))):  # fails once if no table is at fault
        for key, table in policy.tables.items():
            try:
                open_engine(replace(policy, tables={key: table})).close()
            except PolicyError as error:
                errors[table.name] = error
    return errors
