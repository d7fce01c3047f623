"""Many answers to one query, by dpsql's own noise and release steps, without a ledger.

Only the exact SQL is spared. This is the one file of the benchmark that reaches into dpsql.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from unittest import mock

import dpsql
from benchmarks.tasks import Row
from dpsql.answer import Answer
from dpsql.curator.curator import Curator
from dpsql.privacy.accounting import Cost
from dpsql.rewrite.steps import Measure
from dpsql.sql.trees import Expr

__all__ = ["Answer", "answers", "at_once"]


def answers(
    connection: dpsql.Connection, sql: str, epsilon: float, delta: float, draws: int
) -> Iterator[Answer]:
    """Every round is run anew for each answer, so bounds are learned afresh."""
    curator = _curator(connection)
    plan, measure = curator.plan(sql, [], Cost(epsilon, delta)), curator._engine.measure
    results: dict[tuple[Expr, str], list[Any]] = {}

    def remembered(query: Expr, *tables: Any) -> list[Any]:
        if (key := (query, repr(tables))) not in results:
            results[key] = measure(query, *tables)
        return results[key]

    with mock.patch.object(curator._engine, "measure", remembered):
        for _ in range(draws):
            yield curator._run(plan, lambda: True)


def at_once(connection: dpsql.Connection, sql: str, epsilon: float, draws: int) -> list[Row]:
    """A row for each draw of a query with no keys and nothing to learn, which is far quicker.

    The one measured group is handed to the noise as so many groups.
    """
    curator = _curator(connection)
    plan, measure = curator.plan(sql, [], Cost(epsilon, 0)), curator._engine.measure
    (table,) = plan.tables
    if table.keys or [type(step) for step in table.rounds] != [Measure]:
        raise ValueError("The query must have no keys, and all its bounds must be declared.")

    def repeated(query: Expr, *tables: Any) -> list[Any]:
        return [(n, *row[1:]) for row in measure(query, *tables) for n in range(draws)]

    with mock.patch.object(curator._engine, "measure", repeated):
        many = replace(plan, tables=(replace(table, groups=((),) * draws),))
        return list(curator._run(many, lambda: False).rows)


def _curator(connection: dpsql.Connection) -> Curator:
    assert connection._session, "the connection is closed"
    return connection._session.curator
