"""Compute a step that several measurements of a query share only once.

    WITH input AS (...), clipped AS MATERIALIZED (...) SELECT ... FROM clipped
    →  CREATE TEMP TABLE kept_1 AS WITH input AS (...) ...
       WITH clipped AS (FROM kept_1) SELECT ... FROM clipped

A step is used again only where its SQL, and every table that it reads, is the very same.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlglot import exp

from dpsql.engines.embedded import Connection, fetch, load
from dpsql.sql.data import Data
from dpsql.sql.trees import Expr, select, to_sql
from dpsql.sql.views import is_shared, names_in


class SharedSteps:
    """The temporary tables of one cursor, which go when it is closed."""

    def __init__(self, cursor: Connection) -> None:
        self._cursor = cursor
        self._given: dict[str, tuple[Data, int]] = {}  # with how often it has been replaced
        self._steps: dict[tuple[str, tuple[int, ...]], str] = {}

    def rows(self, query: Expr, tables: Iterable[Data]) -> list[tuple[Any, ...]]:
        """The query is taken apart, so it must be the caller's own copy."""
        for table in tables:
            self._give(table)
        steps = list(query.ctes) if isinstance(query, exp.Query) else []
        for i, step in enumerate(steps):
            if is_shared(step):
                name = self._table(_with_needed(step.this, steps[:i]))
                step.set("this", select([exp.Star()], name))
                step.set("materialized", False)
        query.set("with_", None)
        return fetch(self._cursor, _with_needed(query, steps))

    def _give(self, table: Data) -> None:
        before, times = self._given.get(table.name, (None, 0))
        if before != table:
            load(self._cursor, table)
            self._given[table.name] = (table, times + 1)

    def _table(self, query: Expr) -> str:
        read = tuple(self._given[name][1] for name in names_in(query) if name in self._given)
        if (key := (sql := to_sql(query), read)) not in self._steps:
            name = f"kept_{len(self._steps) + 1}"
            temporary = exp.Properties(expressions=[exp.TemporaryProperty()])
            create = exp.Create(this=exp.table_(name), kind="TABLE", properties=temporary)
            create.set("expression", exp.Var(this=sql))  # so that it is not printed again
            fetch(self._cursor, create)
            self._steps[key] = name
        return self._steps[key]


def _with_needed(query: Expr, steps: Sequence[exp.CTE]) -> Expr:
    wanted, needed = set(names_in(query)), list[exp.CTE]()
    for step in reversed(steps):
        if step.alias in wanted:
            wanted.update(names_in(step))
            needed.insert(0, step)
    if needed:
        query.set("with_", exp.With(expressions=needed))
    return query
