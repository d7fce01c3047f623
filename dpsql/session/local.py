"""A session in this process, which so has the owner's file rights."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from dpsql import deadline
from dpsql.analysis.syntax.statements import Explain, Query
from dpsql.answer import Answer
from dpsql.curator.attempt import attempt
from dpsql.curator.curator import Curator
from dpsql.engines.opening import open_engine
from dpsql.inference.forecast import Preview
from dpsql.ledger import Ledger
from dpsql.policy.load import load
from dpsql.privacy.accounting import Cost, changed
from dpsql.session.catalog import catalog_of
from dpsql.session.service import QueryService
from dpsql.session.session import Result, Session


class LocalSession(Session):
    def __init__(
        self,
        policy: str | os.PathLike[str],
        epsilon: float | None = None,
        delta: float | None = None,
        *,
        tables: Mapping[str, object] | None = None,
        spark: object = None,
    ) -> None:
        changed(Cost(1.0), epsilon, delta)  # fail before anything is opened
        self._running: set[deadline.Halt] = set()
        self.curator = Curator(load(policy), partial(open_engine, tables=tables, spark=spark))
        self._service = QueryService(self.curator, shows_sources=True)
        super().__init__(catalog_of(self.curator.policy, self.curator.schema), epsilon, delta)

    @property
    def records(self) -> Ledger:
        return self.curator.ledger

    def cancel(self) -> None:
        for halt in self._running.copy():
            halt()

    def close(self) -> None:
        self.curator.close()

    def _ask(
        self, statement: str, found: Query | Explain, parameters: Sequence[object], requested: Cost
    ) -> Answer:
        return self._service.execute(found, parameters, requested)

    def _preview(self, query: str, epsilons: Sequence[float]) -> list[Preview]:
        return self._service.preview(query, [replace(self.requested, epsilon=e) for e in epsilons])

    def _attempt(self, work: Callable[[], Result]) -> Result:
        halt = deadline.Halt()
        try:
            self._running.add(halt)
            return attempt(self.curator.policy, work, cancel=halt)
        finally:
            self._running.discard(halt)
