"""A session on a dpsql server."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from dpsql.analysis.syntax.parse import as_literals
from dpsql.analysis.syntax.statements import Explain, Query
from dpsql.answer import Answer
from dpsql.ledger import Entry
from dpsql.privacy.accounting import Accounting, Budget, Cost, changed
from dpsql.rewrite.forecast import Preview
from dpsql.session import wire
from dpsql.session.client import Client, NotFound
from dpsql.session.session import Session
from dpsql.tagged import tagged


class RemoteSession(Session):
    def __init__(
        self, url: str, token: str | None, epsilon: float | None, delta: float | None
    ) -> None:
        changed(Cost(1.0), epsilon, delta)  # fail before anything is sent
        self._client = Client(url, token)
        super().__init__(self._client.get("schema", wire.catalog_from), epsilon, delta)

    @property
    def records(self) -> "_OwnRecords":
        return _OwnRecords(self._client, self.catalog.accounting)

    def close(self) -> None:
        """No connection is held between requests."""

    def _ask(
        self, statement: str, found: Query | Explain, parameters: Sequence[object], offer: Cost
    ) -> Answer:
        as_literals(parameters)  # refuses those that could not be sent, as the server would
        body = {"sql": statement, "parameters": tagged(list(parameters)), **vars(offer)}
        return self._client.post("query", body, wire.answer_from, key=uuid.uuid4().hex)

    def _preview(self, query: str, epsilons: Sequence[float]) -> list[Preview]:
        body = {"sql": query, "epsilons": epsilons, "delta": self.offer.delta}
        return self._client.post("preview", body, wire.previews_from)


@dataclass(frozen=True)
class _OwnRecords:
    client: Client
    accounting: Accounting

    def budget(self) -> Budget:
        return self.client.get("budget", wire.budget_from)

    def entries(self, latest: int | None = None) -> list[Entry]:
        found, more = self.client.get("history", wire.entries_from)
        while more and (latest is None or len(found) < latest):
            earlier, more = self.client.get(f"history?before={found[0].id}", wire.entries_from)
            found = earlier + found
        return found[-latest:] if latest else found

    def answer(self, id_: int) -> Answer | None:
        try:
            return self.client.get(f"history/{id_}", wire.answer_from)
        except NotFound:
            return None
